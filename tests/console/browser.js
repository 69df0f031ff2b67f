// Opens the console in headless Chromium, and fails a visit that errs, breaks the content policy or leaves the origin.

/** @import {Locator, Page} from "playwright-core" */
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

// The limit only keeps a broken test from hanging.
const PATIENCE_MS = 120_000;

/** @param {string} name */
export function given(name) {
  return process.env[name] ?? assert.fail(`${name} is not set`);
}

function launch() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-lcd-text", "--font-render-hinting=none"];
  if (process.env.LOGWAKE_CHROMIUM) return chromium.launch({ args, executablePath: process.env.LOGWAKE_CHROMIUM });
  const root = `${given("LOGWAKE_TOOLS")}/chromium`;
  const env = {
    LD_LIBRARY_PATH: `${root}/libraries:${root}/libraries/pulseaudio`,
    FONTCONFIG_FILE: `${root}/fonts.conf`,
  };
  return chromium.launch({ args, env, executablePath: `${root}/usr/lib/chromium/chromium-headless-shell` });
}

/** @param {(page: Page, address: string) => Promise<void>} scenario */
export async function visit(scenario) {
  const address = given("CONSOLE");
  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (message) => {
    // The browser logs each refusal by the API, which the console is there to show.
    const isRefusal = message.text().startsWith("Failed to load resource") && message.location().url.includes("/api/");
    if (message.type() === "error" && !isRefusal) faults.push(`${message.text()} at ${message.location().url}`);
  });
  page.on("request", (request) => request.url().startsWith(`${address}/`) || faults.push(`asked for ${request.url()}`));
  try {
    await scenario(page, address);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

/** @param {Page | Locator} within @param {string} name */
export function button(within, name) {
  return within.getByRole("button", { name, exact: true });
}

/** @param {Page} page @param {string} name */
export function field(page, name) {
  return page.getByLabel(name, { exact: true });
}

/** @param {Page} page @param {string} name */
export function region(page, name) {
  return page.getByRole("region", { name, exact: true });
}

/** @param {Page | Locator} within @param {string} text */
export function see(within, text) {
  return within.getByText(text).first().waitFor();
}

/** Returns once a read that began after this call has been drawn. @param {Page} page */
export async function poll(page) {
  await page.waitForRequest("**/api/server");
  await page.waitForRequest("**/api/server");
}
