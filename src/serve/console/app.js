// Chooses the page, and keeps it up to date.

import { focusOn, h, mount, redraw } from "./dom.js";
import { formPage } from "./form/page.js";
import { frame, overallHealth } from "./frame.js";
import { live, refresh } from "./live.js";
import { overviewPage } from "./overview.js";
import { pageHead } from "./parts.js";
import { pipelinePage } from "./pipeline.js";
import { currentRoute } from "./route.js";

function page() {
  const route = currentRoute();
  if (!live.server) return [pageHead("Pipelines"), !live.failure && h("p.note", {}, "Loading…")];
  if (route.page === "pipeline") return pipelinePage(route.name);
  return route.page === "new" ? formPage(live.server) : overviewPage(live.server);
}

function entitle() {
  const route = currentRoute();
  const { tone, headline } = overallHealth();
  const name = route.page === "pipeline" ? route.name : { overview: "Pipelines", new: "New pipeline" }[route.page];
  const title = `${tone === "bad" || tone === "warn" || live.failure ? `${headline} · ` : ""}${name} · logwake`;
  if (document.title !== title) document.title = title;
}

mount(/** @type {HTMLElement} */ (document.getElementById("app")), () => {
  entitle();
  return frame(page());
});
addEventListener("hashchange", () => {
  focusOn("title");
  scrollTo(0, 0);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
redraw();
refresh();
