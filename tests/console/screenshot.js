// Takes the manual's picture, for scripts/harness/screenshot.py.

import { given, region, see, visit } from "./browser.js";

await visit(async (page, address) => {
  await page.setViewportSize({ width: 1280, height: 856 });
  await page.goto(`${address}/#/pipelines/analytics`);
  await see(region(page, "Schema changes"), "tier");
  await page.screenshot({ path: given("PICTURE") });
});
