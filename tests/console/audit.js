// Checks what is on the page for contrast, labels and roles, in both colour schemes, and for its fit on a phone.

/** @import {Page} from "playwright-core" */
import assert from "node:assert/strict";
import axe from "axe-core";

/** @param {Page} page */
export async function audit(page) {
  await page.evaluate(`globalThis.axe || (() => { ${axe.source} })(); null`);
  const backgrounds = new Set();
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    const runOnly = colorScheme === "dark" ? ["color-contrast"] : ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"];
    /** @type {axe.Result[]} */
    const violations = await page.evaluate(
      async (options) => (await Reflect.get(globalThis, "axe").run(options)).violations,
      { runOnly, resultTypes: ["violations"], preload: false },
    );
    assert.deepEqual(
      violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${colorScheme} ${id}: ${html}`)),
      [],
    );
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);

  const wide = page.viewportSize() ?? assert.fail();
  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await page.setViewportSize(wide);
}
