// One pipeline's page.

/** @import {Child} from "./dom.js" */
/** @import {Detail, Pipeline} from "./types.js" */
import { actionButton, pause, remove, replay, resync, start, stop } from "./actions.js";
import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { UNKNOWN, bytes, count, duration, plural, rate, short } from "./format.js";
import { healthOf, isLogNearlyFull } from "./health.js";
import { live } from "./live.js";
import { Notices } from "./notices.js";
import { badge, bar, callout, card, emptyState, pageHead, when } from "./parts.js";
import { OVERVIEW } from "./route.js";
import { Tables } from "./tables.js";
import { LastVerification } from "./verification.js";

/** The parts that remember what the user did, which must not carry over to another pipeline. @param {string} name */
function partsFor(name) {
  return {
    name,
    throughput: new Chart(
      "Throughput",
      (sample) => sample.rows_per_second,
      (rows) => `${rate(rows)} rows/s`,
      short,
    ),
    lag: new Chart("Lag", (sample) => sample.lag_seconds, duration, duration),
    tables: new Tables(),
    verification: new LastVerification(),
    errors: new Notices("Errors and warnings", ["error", "warning", "dead_letter"]),
    changes: new Notices("Schema changes", ["schema_change"]),
  };
}

let parts = partsFor("");

/** @param {string} name */
export function pipelinePage(name) {
  const detail = live.detail?.name === name ? live.detail : null;
  const pipeline = detail ?? live.pipelines.find((pipeline) => pipeline.name === name);
  if (!pipeline) {
    return [pageHead(name), emptyState("There is no such pipeline", h("a", { href: OVERVIEW }, "See all pipelines"))];
  }
  if (parts.name !== name) parts = partsFor(name);
  const { tone, label, concerns } = healthOf(pipeline);
  return [
    pageHead(name, h("span.grow", { role: "status" }, badge(tone, label)), buttons(pipeline)),
    h("p.route", {}, `${pipeline.source} → ${pipeline.target}`),
    concerns.map((concern, index) => callout(index === 0 ? tone : "warn", concern)),
    figures(pipeline),
    detail ? sections(detail) : h("p.note", {}, "Loading…"),
  ];
}

/** @param {Pipeline} pipeline */
function buttons(pipeline) {
  const { state } = pipeline;
  return h(
    "div.row",
    { role: "group", "aria-label": "Actions" },
    state === "RUNNING"
      ? actionButton("Pause", pause, pipeline)
      : actionButton(state === "PAUSED" ? "Resume" : "Start", start, pipeline, { look: "primary" }),
    actionButton("Stop", stop, pipeline, { isOff: state === "STOPPED" }),
    actionButton("Resync", resync, pipeline),
    pipeline.origin === "api" && actionButton("Delete", remove, pipeline, { look: "risky" }),
  );
}

/** @param {string} label @param {Child} value @param {Child[]} notes */
function figure(label, value, ...notes) {
  return h("div.card", {}, h("dt", {}, label), h("dd.figure", {}, value), h("dd.note", {}, notes));
}

/** @param {Pipeline} pipeline */
function figures(pipeline) {
  const { lag_bytes: behind, retained_bytes: retained, retained_limit_bytes: limit } = pipeline;
  const throughput = pipeline.state === "RUNNING" ? `${rate(pipeline.rows_per_second)} rows/s` : UNKNOWN;
  const tone = isLogNearlyFull(pipeline) ? "warn" : "busy";
  return h(
    "dl.figures",
    {},
    figure("Throughput", throughput, `${short(pipeline.rows_copied)} copied · ${short(pipeline.changes)} changed`),
    figure("Lag", duration(pipeline.lag_seconds), behind !== null && `${bytes(behind)} of log`),
    figure(
      "Retained log",
      bytes(retained),
      retained !== null &&
        (limit === null ? "No limit is set" : [`of ${bytes(limit)}`, bar("Retained log", retained, limit, tone)]),
    ),
    deadLetters(pipeline),
  );
}

/** @param {Pipeline} pipeline */
function deadLetters(pipeline) {
  const { dead_letters: waiting, filed_dead_letters: filed, substituted_values: substituted } = pipeline;
  return figure(
    "Dead letters",
    h("span.row.apart", {}, count(waiting), Boolean(waiting) && actionButton("Replay", replay, pipeline)),
    filed > 0 && h("p", {}, `${count(filed)} more in a file`),
    substituted !== null && h("p", {}, `${plural(substituted, "value")} stored as NULL`),
  );
}

/** @param {Detail} detail */
function sections(detail) {
  return [
    h("div.pair", {}, parts.throughput.view(detail.history), parts.lag.view(detail.history)),
    parts.tables.view(detail),
    h("div.pair", {}, parts.errors.view(detail.notices), parts.changes.view(detail.notices)),
    h("div.pair", {}, parts.verification.view(detail), facts(detail)),
  ];
}

/** @param {Pipeline} pipeline */
function facts(pipeline) {
  /** @type {[string, Child][]} */
  const all = [
    ["Last commit", when(pipeline.last_commit)],
    ["Runs", pipeline.schedule === null ? "Continuously" : ["On the schedule ", h("code", {}, pipeline.schedule)]],
    ["Next run", pipeline.next_run && when(pipeline.next_run)],
    ["Retries", count(pipeline.retries)],
    ["Position", pipeline.position && h("code", {}, pipeline.position)],
    ["Slot", pipeline.slot && h("code", {}, pipeline.slot)],
    ["Job", pipeline.job && h("code", {}, pipeline.job)],
    ["Defined", pipeline.origin === "api" ? "Through the console or the API" : "In the server's configuration"],
  ];
  const known = all.filter(([, value]) => value);
  return card(
    "Details",
    null,
    h(
      "dl.facts.card-body",
      {},
      known.map(([key, value]) => h("div", { key }, h("dt", {}, key), h("dd", {}, value))),
    ),
  );
}
