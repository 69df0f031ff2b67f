// Every pipeline on one page, the worst first.

/** @import {Health} from "./health.js" */
/** @import {Pipeline, Server} from "./types.js" */
import { reloadButton } from "./actions.js";
import { h } from "./dom.js";
import { UNKNOWN, bytes, count, duration, plural, rate } from "./format.js";
import { overallHealth } from "./frame.js";
import { TONES, isLogNearlyFull, ranked, summaryOf } from "./health.js";
import { Listing } from "./listing.js";
import { live } from "./live.js";
import { TONE_NAMES, badge, bar, callout, card, emptyState, icon, numberHead, pageHead, table, when } from "./parts.js";
import { NEW, linkTo } from "./route.js";

const listing = new Listing("pipelines", 100);

/** @param {Server} server */
export function overviewPage(server) {
  const tools = server.can_manage
    ? h("div.row", {}, reloadButton(), h("a.button.primary", { href: NEW }, "New pipeline"))
    : h("p.note", {}, "Read-only. Making changes takes logwake serve with a token.");
  return [
    pageHead("Pipelines", tools),
    live.pipelines.length > 0 && summary(),
    server.problems.map((problem) => callout("warn", problem)),
    live.pipelines.length > 0 ? list() : welcome(server),
  ];
}

/** @param {Server} server */
function welcome({ can_manage }) {
  return emptyState(
    "No pipelines yet",
    h("p", {}, "A pipeline copies a source's tables to a target, and keeps the copy equal."),
    can_manage
      ? h("a.button.primary", { href: NEW }, "Create the first")
      : h("p", {}, "Add one to the configuration file."),
  );
}

function summary() {
  const { tone, headline } = overallHealth();
  const { counts } = summaryOf(live.pipelines);
  const rows = live.pipelines.reduce((sum, pipeline) => sum + pipeline.rows_per_second, 0);
  return h(
    `section.card.summary.${tone}`,
    { "aria-label": "Health" },
    icon(tone),
    h(
      "div.grow",
      {},
      h("p.headline", { role: "status" }, headline),
      h("p.note", {}, `${plural(live.pipelines.length, "pipeline")} · ${rate(rows)} rows/s`),
    ),
    h(
      "dl.counts",
      {},
      TONES.map((tone) =>
        h(
          counts[tone] > 0 ? `div.${tone}` : "div",
          {},
          h("dt", {}, TONE_NAMES[tone]),
          h("dd", {}, count(counts[tone])),
        ),
      ),
    ),
  );
}

function list() {
  const { rows, filter, pager } = listing.show(ranked(live.pipelines), ({ pipeline }) => pipeline.name);
  const heads = ["Pipeline", "State", ...["Rows/s", "Lag", "Retained log", "Last commit"].map(numberHead)];
  return card("All pipelines", filter, h("div.pipelines", {}, table("Pipelines", heads, rows.map(row))), pager);
}

/** @param {Health & {pipeline: Pipeline}} ranking */
function row({ pipeline, tone, label, concerns }) {
  const { name, retained_bytes: retained, retained_limit_bytes: limit } = pipeline;
  const route = `${pipeline.source} → ${pipeline.target}`;
  const more = concerns.length > 1 ? ` (and ${count(concerns.length - 1)} more)` : "";
  return h(
    "tr",
    { key: name },
    h(
      "th",
      { scope: "row" },
      h("a.name", { href: linkTo(name) }, name),
      h("p.note.clipped", { title: route }, route),
      concerns.length > 0 && h(`p.concern.${tone}`, {}, concerns[0].reason + more),
    ),
    h(
      "td",
      {},
      badge(tone, label),
      pipeline.next_run !== null && h("p.note", {}, "Next run ", when(pipeline.next_run)),
    ),
    h("td.number", { "data-label": "Rows/s" }, pipeline.state === "RUNNING" ? rate(pipeline.rows_per_second) : UNKNOWN),
    h("td.number", { "data-label": "Lag" }, duration(pipeline.lag_seconds)),
    h(
      "td.number",
      { "data-label": "Retained log" },
      bytes(retained),
      retained !== null &&
        limit !== null && [
          h("span.note", {}, ` of ${bytes(limit)}`),
          bar(`Log retained for ${name}`, retained, limit, isLogNearlyFull(pipeline) ? "warn" : "busy"),
        ],
    ),
    h("td.number", { "data-label": "Last commit" }, when(pipeline.last_commit)),
  );
}
