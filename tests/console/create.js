// Creates a pipeline with the keyboard alone, from a source whose names and values look like markup.

/** @import {Locator} from "playwright-core" */
import assert from "node:assert/strict";
import { audit } from "./audit.js";
import { button, field, given, region, see, visit } from "./browser.js";

const ODD_TABLE = "public.<img src=x onerror=alert(1)>";

await visit(async (page, address) => {
  const { keyboard } = page;

  /** Tabs to a control, and types there or presses a key. @param {Locator} control @param {string} keys */
  async function enter(control, keys) {
    const element = (await control.elementHandle()) ?? assert.fail();
    for (let presses = 0; ; presses++) {
      const way = await element.evaluate((wanted) => {
        const place = document.activeElement?.compareDocumentPosition(wanted) ?? 0;
        return place === 0 ? null : place & Node.DOCUMENT_POSITION_FOLLOWING ? "Tab" : "Shift+Tab";
      });
      if (way === null) break;
      assert.ok(presses < 100, `the keyboard doesn't reach ${control}`);
      await keyboard.press(way);
    }
    await (keys === "Enter" || keys === "Space" ? keyboard.press(keys) : keyboard.insertText(keys));
  }

  /** @param {string} column @param {string} letter */
  async function mask(column, letter) {
    await enter(field(page, `Mask ${column}`), "");
    await keyboard.press(letter);
  }

  await page.goto(address);
  await see(page, "No pipelines yet");
  await enter(page.getByRole("link", { name: "Create the first" }), "Enter");
  await enter(field(page, "Name"), "shop");
  await enter(field(page, "Source URL"), ` ${given("SOURCE")} `);
  await enter(field(page, "Target URL"), given("TARGET"));
  await keyboard.press("Enter");
  await enter(field(page, "Token"), "not the token at all");
  await keyboard.press("Enter");
  await see(page, "The server refused that token");
  await enter(field(page, "Token"), given("TOKEN"));
  await keyboard.press("Enter");
  await see(page, "Both ends are ready. 3 tables can be taken.");

  await enter(field(page, "Take public.audit"), "Space");
  await enter(button(page, `Columns of ${ODD_TABLE}`), "Enter");
  await mask("__proto__", "r");
  await enter(field(page, "Keep ${HOME}"), "Space");
  await enter(button(page, "Preview"), "Enter");
  const preview = page.getByRole("table", { name: "Preview" });
  await preview.waitFor();
  assert.deepEqual(await preview.locator("th, td").allTextContents(), [
    ...["id", "<b>bold</b>", "__proto__"],
    ...["1", "<script>alert(1)</script>", "***"],
  ]);
  assert.equal(await page.locator("main :is(img, script, th b)").count(), 0);

  await enter(button(page, "Columns of public.customers"), "Enter");
  await enter(field(page, "Rename name to"), "full_name");
  await enter(field(page, "Cast zip to"), "text");
  await enter(button(page, "Preview"), "Enter");
  await see(preview, "ada@example.com");
  await mask("email", "h");
  assert.equal(await preview.count(), 0, "a preview of other rules is still shown");
  await enter(field(page, "Key for hashes"), given("MASK_KEY"));

  // The masks outlast their table's tick, and a check that doesn't find the table.
  await enter(field(page, "Take public.customers"), "Space");
  await keyboard.press("Space");
  await enter(field(page, "Tables to look at"), "'!public.customers'");
  await keyboard.press("Enter");
  await see(page, "email of public.customers was to be masked with hash");
  await enter(button(page, "Review"), "Enter");
  await see(region(page, "3. Review and start"), "for which you made a rule");
  await enter(field(page, "Tables to look at"), "public.*");
  await keyboard.press("Enter");

  await enter(button(page, "Review"), "Enter");
  await see(page.getByRole("table", { name: "Plan" }), "email masked with hash");
  await audit(page);
  await enter(button(page, "Start the pipeline"), "Enter");
  await see(page, "Streaming");
  await see(region(page, "Tables"), ODD_TABLE);
  assert.equal(await page.locator("main img").count(), 0);

  await page.getByRole("link", { name: "New pipeline" }).click();
  await field(page, "Name").fill("nightly");
  await field(page, "Source URL").fill(given("SOURCE"));
  await field(page, "Target URL").fill(given("TARGET"));
  await field(page, "Tables to look at").fill("public.audit");
  await button(page, "Check both ends").click();
  await field(page, "On a schedule").check();
  await field(page, "Schedule").fill("0 3 * * *");
  await button(page, "Review").click();
  await button(page, "Create it stopped").click();
  await see(region(page, "Details"), "0 3 * * *");
  await see(page.getByRole("status"), "Stopped");
});
