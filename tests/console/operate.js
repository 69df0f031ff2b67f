// Reads the health of a sound and a failed pipeline, and presses each button.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { audit } from "./audit.js";
import { button, field, given, poll, region, see, visit } from "./browser.js";

/** @param {"SOURCE" | "TARGET"} end @param {string} sql */
function run(end, sql) {
  return execFileSync(`${given("LOGWAKE_TOOLS")}/postgres-18/bin/psql`, ["-XAtqc", sql, given(end)], {
    encoding: "utf8",
  }).trim();
}

await visit(async (page, address) => {
  const [actions, dialog] = [page.getByRole("group", { name: "Actions", exact: true }), page.getByRole("dialog")];
  const verification = region(page, "Last verification");
  const state = (/** @type {string} */ label) => see(page.locator(".page-head").getByRole("status"), label);

  const pipeline = { source: { url: given("SOURCE") }, target: { url: given("TARGET"), dead_letters: "table" } };
  const headers = { Authorization: `Bearer ${given("TOKEN")}` };
  const created = await page.request.post(`${address}/api/pipelines`, {
    headers,
    data: { name: "shop", pipeline, start: true },
  });
  assert.equal(created.status(), 201, await created.text());

  await page.goto(address);
  await see(region(page, "Health"), "1 pipeline needs attention");
  await see(page.getByRole("row", { name: "shop" }).last(), "Streaming");
  assert.match(await page.locator("tbody tr").first().innerText(), /^z\/<i>\?#%[^]*Failed/);
  await button(page, "Reload the file").click();
  await field(page, "Token").fill(given("TOKEN"));
  await button(dialog, "Continue").click();
  await see(page, "The configuration is in force");
  await audit(page);

  await page.locator("tbody").getByRole("link").first().click();
  await state("Failed");
  const { remedy } = await (
    await page.request.get(`${address}/api/pipelines/${encodeURIComponent("z/<i>?#%")}`)
  ).json();
  await see(page.locator(".callout"), `Remedy: ${remedy}`);
  assert.equal(await button(actions, "Delete").count(), 0);

  await page.goto(`${address}/#/pipelines/shop`);
  await page.reload();
  await see(page.getByRole("row", { name: "public.t" }), "Complete");
  await button(actions, "Pause").click();
  await state("Paused");
  await button(actions, "Resume").click();
  await state("Streaming");

  run("TARGET", "ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100)");
  run("SOURCE", "ALTER TABLE t ADD COLUMN note text");
  await see(region(page, "Schema changes"), "note");
  run("SOURCE", "INSERT INTO t VALUES (100)");
  await see(page, "1 dead letter set aside");
  await audit(page);
  run("TARGET", "ALTER TABLE t DROP CONSTRAINT small");
  await button(page, "Replay").click();
  await button(dialog, "Replay").click();
  await see(page, "1 dead letter applied");

  run("TARGET", "DELETE FROM t WHERE id = 1");
  await button(verification, "Verify").click();
  await see(verification.getByRole("status"), "Different");
  await button(verification, "Repair").click();
  await button(dialog, "Repair").click();
  await see(verification.getByRole("status"), "Equal");
  assert.equal(run("TARGET", "SELECT string_agg(id::text, ' ' ORDER BY id) FROM t"), "1 2 100");

  await field(page, "public.u").check();
  await button(region(page, "Tables"), "Resync").click();
  await button(dialog, "Resync").click();
  await see(page, "1 table will be copied again");

  await button(actions, "Delete").click();
  await page.keyboard.press("Enter");
  await poll(page);
  await state("Streaming");
  await button(actions, "Stop").click();
  await button(dialog, "Stop").click();
  await state("Stopped");
  await button(actions, "Start").click();
  await state("Streaming");

  await button(actions, "Delete").click();
  await button(dialog, "Delete").click();
  await see(page, "Deleted shop");
  await region(page, "Health").waitFor();
});
