// Shows answers that are slow to bring about for real, through a proxy that adds a prefix to the path.

/** @import {Detail, Table} from "../../src/serve/console/types.js" */
import assert from "node:assert/strict";
import { audit } from "./audit.js";
import { button, field, poll, region, see, visit } from "./browser.js";

/** @param {number} index @returns {Table} */
function table(index) {
  const counts = { rows_copied: 250, estimated_rows: 1000, dead_letters: 0, substituted_values: 0 };
  return { name: `public.t${index}`, phase: index === 4321 ? "snapshot" : "stream", reason: null, ...counts };
}

await visit(async (page, address) => {
  const real = async (/** @type {string} */ path) => (await page.request.get(`${address}/api/${path}`)).json();
  const server = await real("server");
  /** @type {Detail} */
  const detail = {
    ...(await real("pipelines/shop")),
    ...{ state: "RUNNING", activity: "streaming", reason: null, retained_bytes: 1024, retained_limit_bytes: 10_240 },
    ...{ dead_letters: null, substituted_values: null },
    tables: Array.from({ length: 5000 }, (_, index) => table(index)),
    history: [10, 30, 20].map((rows, at) => ({
      time: `2030-01-01T00:00:${at}0Z`,
      rows_per_second: rows,
      lag_seconds: at || null,
    })),
  };
  const pipelines = () => [{ ...detail, tables: [] }];
  /** @type {"up" | "down" | "locked"} */
  let condition = "up";
  await page.route("**/*", async (route) => {
    const path = route.request().url().split(`${address}/behind/proxy/`).at(1) ?? assert.fail("the prefix was lost");
    if (!path.startsWith("api/")) return route.fulfill({ response: await route.fetch({ url: `${address}/${path}` }) });
    if (condition === "down") return route.abort();
    if (condition === "locked" && route.request().headers().authorization !== "Bearer sesame") {
      return route.fulfill({ status: 401, json: { reason: "a token is needed", remedy: null } });
    }
    return route.fulfill({ json: { "api/server": server, "api/pipelines": pipelines() }[path] ?? detail });
  });

  await page.goto(`${address}/behind/proxy/`);
  await see(page, "Every pipeline is healthy");
  condition = "down";
  await see(region(page, "Health"), "Health unknown");
  await see(page.getByRole("alert"), "the server doesn't answer");
  condition = "locked";
  detail.retained_bytes = 9216;
  await button(page, "Enter the token").click();
  await field(page, "Token").fill(" sesame ");
  await page.keyboard.press("Enter");
  await see(page, "The slot retains 9 KiB of log, and its limit is 10 KiB");
  assert.match(await page.title(), /^1 pipeline needs attention/);

  await page.locator("tbody").getByRole("link").click();
  const rows = region(page, "Tables").locator("tbody tr");
  await see(rows.first(), "250 of about 1,000");
  assert.equal(await rows.count(), 15);
  const chart = page.getByRole("slider", { name: "Throughput over time" });
  await chart.press("ArrowLeft");
  assert.match((await chart.getAttribute("aria-valuetext")) ?? "", /^30 rows\/s at/);

  // A poll that reorders the rows leaves the filter, the tick, the focus and the selection.
  await field(page, "Filter tables").fill("t499");
  await field(page, "public.t4995").check();
  await page
    .getByRole("rowheader", { name: "public.t4995" })
    .evaluate((cell) => getSelection()?.selectAllChildren(cell));
  detail.tables[4995] = { ...table(4995), phase: "stale", reason: "a value doesn't fit" };
  await see(rows.first(), "a value doesn't fit");
  assert.equal(await rows.count(), 11);
  assert.equal(await rows.first().locator(":checked:focus").count(), 1);
  assert.equal(await page.evaluate(() => getSelection()?.toString().trim()), "public.t4995");

  await button(region(page, "Tables"), "Resync").click();
  server.can_manage = false;
  await poll(page);
  await see(page.getByRole("dialog"), "This reads public.t4995 from the source");
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.deepEqual(await page.getByRole("main").getByRole("button").allTextContents(), []);
  await audit(page);
});
