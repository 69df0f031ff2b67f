// What the server last said. While `failure` is set, the rest is out of date and must not be shown as present.

/** @import {Failure} from "./api.js" */
/** @import {Detail, Pipeline, Server} from "./types.js" */
import { asFailure, pathOf, request } from "./api.js";
import { redraw } from "./dom.js";
import { currentRoute } from "./route.js";

const POLL_MS = 2000;
// A hidden tab still shows the health in its title.
const HIDDEN_POLL_MS = 30_000;

export const live = {
  server: /** @type {Server | null} */ (null),
  pipelines: /** @type {Pipeline[]} */ ([]),
  detail: /** @type {Detail | null} */ (null),
  failure: /** @type {Failure | null} */ (null),
  updated: /** @type {Date | null} */ (null),
};

let latest = 0;
let timer = 0;

export function canManage() {
  return live.server?.can_manage === true;
}

/** Reads now, and goes on polling. An answer that a later read has overtaken is dropped. */
export async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const news = await read().catch((error) => ({ failure: asFailure(error) }));
  if (turn !== latest) return;
  timer = window.setTimeout(refresh, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  Object.assign(live, news);
  redraw();
}

/** @returns {Promise<typeof live>} */
async function read() {
  const route = currentRoute();
  /** @type {[Server, Pipeline[]]} */
  const [server, pipelines] = await Promise.all([request("GET", "server"), request("GET", "pipelines")]);
  const shown = pipelines.find(({ name }) => route.page === "pipeline" && name === route.name);
  return { server, pipelines, detail: shown ? await readDetail(shown.name) : null, failure: null, updated: new Date() };
}

/** @param {string} name @returns {Promise<Detail | null>} */
async function readDetail(name) {
  try {
    return await request("GET", pathOf(name));
  } catch (error) {
    if (asFailure(error).status === 404) return null;
    throw error;
  }
}
