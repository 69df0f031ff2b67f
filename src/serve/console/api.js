// The only code that makes requests. They go below the page's own address, so a proxy's prefix is kept.

/** @import {Problem} from "./types.js" */

const TOKEN = "logwake.token";
const READ_TIMEOUT_MS = 10_000;

export class Failure extends Error {
  /** @param {Problem} problem @param {number} [status] Absent if the server gave no answer. */
  constructor(problem, status) {
    super(problem.reason);
    this.problem = problem;
    this.status = status;
  }
}

/** @param {unknown} error */
export function asFailure(error) {
  return error instanceof Failure ? error : new Failure({ reason: String(error), remedy: "load the page again" });
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(TOKEN, token);
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
}

/** @param {string} name */
export function pathOf(name) {
  return `pipelines/${encodeURIComponent(name)}`;
}

/**
 * @template Answer
 * @param {"GET" | "POST" | "DELETE"} method @param {string} path @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function request(method, path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers({ "X-Requested-With": "logwake" });
  if (body) headers.set("Content-Type", "application/json");
  // A header holds only bytes, and a mistyped token may have any character.
  if (token) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`);
  const response = await fetch(new URL(`api/${path}`, location.origin + location.pathname), {
    method,
    headers,
    body: JSON.stringify(body),
    cache: "no-store",
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
  }).catch(() => {
    throw new Failure({ reason: "the server doesn't answer", remedy: "see whether logwake runs and can be reached" });
  });
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN)) forgetToken();
  const answer = await response.json().catch(() => null);
  if (response.ok && answer !== null) return answer;
  const foreign = {
    reason: `the answer, with status ${response.status}, is not logwake's`,
    remedy: "see whether logwake runs, and check any proxy in front of it",
  };
  throw new Failure(typeof answer?.reason === "string" ? answer : foreign, response.status);
}
