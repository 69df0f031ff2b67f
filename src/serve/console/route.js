// The page is named after the #, so the server has one address to serve.

/** @typedef {{page: "overview"} | {page: "new"} | {page: "pipeline", name: string}} Route */

export const OVERVIEW = "#/";
export const NEW = "#/new";
const PIPELINE = "#/pipelines/";

/** @param {string} name */
export function linkTo(name) {
  return PIPELINE + encodeURIComponent(name);
}

/** @returns {Route} */
export function currentRoute() {
  if (location.hash === NEW) return { page: "new" };
  if (!location.hash.startsWith(PIPELINE)) return { page: "overview" };
  const name = location.hash.slice(PIPELINE.length);
  try {
    return { page: "pipeline", name: decodeURIComponent(name) };
  } catch {
    // Typed by hand, with a bare %.
    return { page: "pipeline", name };
  }
}
