// What surrounds every page: each pipeline's health, and whether the server still answers.

/** @import {Child} from "./dom.js" */
/** @import {Tone} from "./health.js" */
import { forgetToken, hasToken } from "./api.js";
import { focusOn, h } from "./dom.js";
import { clock } from "./format.js";
import { ranked, summaryOf } from "./health.js";
import { canManage, live, refresh } from "./live.js";
import { messageList } from "./messages.js";
import { TONE_NAMES, button, callout, icon, unseen } from "./parts.js";
import { NEW, OVERVIEW, currentRoute, linkTo } from "./route.js";
import { askForToken } from "./token.js";

/** @returns {{tone: Tone, headline: string}} */
export function overallHealth() {
  if (live.failure || !live.server) return { tone: "idle", headline: "Health unknown" };
  const { tone, headline } = summaryOf(live.pipelines);
  const isAmiss = live.server.problems.length > 0 && (tone === "good" || tone === "idle");
  return isAmiss ? { tone: "warn", headline: "The configuration needs attention" } : { tone, headline };
}

/** @param {Child} page */
export function frame(page) {
  return [
    h("button.skip", { type: "button", onclick: () => focusOn("title") }, "Skip to the page"),
    h(
      "header.side",
      { "data-stale": live.failure !== null },
      h(
        "a.brand",
        { href: OVERVIEW },
        h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }),
        "logwake",
      ),
      navigation(),
      standing(),
    ),
    h(
      "main",
      {},
      h("div.outage", { role: "alert" }, outage()),
      h("div.page", { key: location.hash, "data-stale": live.failure !== null }, page),
      messageList(),
    ),
  ];
}

function navigation() {
  const route = currentRoute();
  /** @param {string} href @param {boolean} isCurrent @param {Child[]} label */
  const link = (href, isCurrent, ...label) => h("a", { href, "aria-current": isCurrent && "page" }, label);
  const item = (/** @type {ReturnType<typeof ranked>[number]} */ { pipeline: { name }, tone }) =>
    h(
      "li",
      { key: name },
      link(
        linkTo(name),
        route.page === "pipeline" && route.name === name,
        icon(tone),
        h("span.clipped", { title: name }, name),
        unseen(`: ${TONE_NAMES[tone]}`),
      ),
    );
  return h(
    "nav",
    { "aria-label": "Pages" },
    link(OVERVIEW, route.page === "overview", "Overview"),
    canManage() && link(NEW, route.page === "new", "New pipeline"),
    live.pipelines.length > 0 && h("ul", { "aria-label": "Pipelines" }, ranked(live.pipelines).map(item)),
  );
}

function standing() {
  if (!live.server) return null;
  return h(
    "div.standing",
    {},
    hasToken() &&
      button(
        "Forget the token",
        () => {
          forgetToken();
          refresh();
        },
        { look: "quiet" },
      ),
    h("span", {}, `${live.failure ? "Not connected" : "Live"} · version ${live.server.version}`),
  );
}

function outage() {
  const { failure, updated } = live;
  if (!failure) return null;
  if (failure.status === 401) {
    return callout(
      "warn",
      { reason: "This server shows nothing without its token.", remedy: null },
      button("Enter the token", unlock),
    );
  }
  const since = updated ? `What you see is from ${clock(updated)}` : "Nothing can be shown";
  return callout(
    "bad",
    { ...failure.problem, reason: `${since}: ${failure.problem.reason}` },
    button("Try now", refresh),
  );
}

async function unlock() {
  for (let wasRefused = false; live.failure?.status === 401 && (await askForToken(wasRefused)); wasRefused = true) {
    await refresh();
  }
}
