// Judges pipelines. Only one that runs and gives no cause for concern is called healthy.

/** @import {Pipeline, Problem} from "./types.js" */
import { bytes, count, duration, plural } from "./format.js";

/**
 * @typedef {"bad" | "warn" | "good" | "idle"} Tone
 * @typedef {{tone: Tone, label: string, concerns: Problem[]}} Health
 */

// As in the alert rules.
const LONG_LAG_SECONDS = 300;
const NEARLY_FULL = 0.7;
const MUCH_LOG_BYTES = 10e9;

/** The worst comes first. @type {Tone[]} */
export const TONES = ["bad", "warn", "good", "idle"];

const STATES = { RUNNING: "Running", PAUSED: "Paused", STOPPED: "Stopped", FAILED: "Failed" };
const ACTIVITIES = {
  starting: "Starting",
  standing_by: "Standing by",
  copying: "Copying",
  streaming: "Streaming",
  retrying: "Retrying",
  waiting: "Scheduled",
};

/** @param {Pipeline} pipeline @returns {Health} */
export function healthOf(pipeline) {
  const { state, activity } = pipeline;
  const concerns = concernsOf(pipeline);
  const label = activity ? ACTIVITIES[activity] : STATES[state];
  if (state === "FAILED") return { tone: "bad", label, concerns };
  if (concerns.length > 0 || activity === "retrying") return { tone: "warn", label, concerns };
  const isAtWork = state === "RUNNING" && activity !== "standing_by" && activity !== "starting";
  return { tone: isAtWork ? "good" : "idle", label, concerns };
}

/** @param {Pipeline} pipeline */
export function isLogNearlyFull({ retained_bytes: retained, retained_limit_bytes: limit }) {
  return retained !== null && limit !== null && retained >= limit * NEARLY_FULL;
}

/** @param {Pipeline} pipeline @returns {Problem[]} */
function concernsOf(pipeline) {
  const { reason, remedy, lag_seconds: lag, dead_letters: letters, verification } = pipeline;
  const concerns = [
    reason !== null && { reason, remedy },
    isLogNearlyFull(pipeline) && {
      reason: `The slot retains ${bytes(pipeline.retained_bytes)} of log, and its limit is ${bytes(pipeline.retained_limit_bytes)}`,
      remedy: "let the pipeline catch up, or raise the limit; past it, every table must be copied again",
    },
    pipeline.retained_limit_bytes === null &&
      (pipeline.retained_bytes ?? 0) > MUCH_LOG_BYTES && {
        reason: `The slot retains ${bytes(pipeline.retained_bytes)} of log, with no limit`,
        remedy: "let the pipeline catch up before the source's disk fills, and set max_slot_wal_keep_size",
      },
    pipeline.activity === "streaming" &&
      lag !== null &&
      lag > LONG_LAG_SECONDS && {
        reason: `The target is ${duration(lag)} behind`,
        remedy: "if the lag doesn't fall, look for a slow or locked target",
      },
    pipeline.stalled_tables > 0 && {
      reason: `${plural(pipeline.stalled_tables, "table")} not being replicated`,
      remedy: "mend the cause, and copy a parked table again",
    },
    letters !== null &&
      letters > 0 && {
        reason: `${plural(letters, "dead letter")} set aside`,
        remedy: "mend what had them rejected, then replay them",
      },
    pipeline.filed_dead_letters > 0 && {
      reason: `${plural(pipeline.filed_dead_letters, "message")} set aside in a file of dead letters`,
      remedy: "the file gives the reason for each",
    },
    verification?.verdict === "different" && {
      reason: "The last verification didn't find the copy equal",
      remedy: "repair the tables that differ, or copy them again",
    },
    verification?.verdict === "failed" && {
      reason: "The last verification failed",
      remedy: "mend its cause, and verify again",
    },
  ];
  return concerns.filter((concern) => concern !== false);
}

/** Each with its health, the worst first. @param {Pipeline[]} pipelines */
export function ranked(pipelines) {
  return pipelines
    .map((pipeline) => ({ pipeline, ...healthOf(pipeline) }))
    .sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone) || a.pipeline.name.localeCompare(b.pipeline.name));
}

/** @param {Pipeline[]} pipelines @returns {{tone: Tone, headline: string, counts: Record<Tone, number>}} */
export function summaryOf(pipelines) {
  const counts = { bad: 0, warn: 0, good: 0, idle: 0 };
  for (const pipeline of pipelines) counts[healthOf(pipeline).tone] += 1;
  const troubled = counts.bad + counts.warn;
  if (troubled > 0) {
    const headline = `${plural(troubled, "pipeline")} ${troubled === 1 ? "needs" : "need"} attention`;
    return { tone: counts.bad > 0 ? "bad" : "warn", headline, counts };
  }
  if (counts.good === 0) return { tone: "idle", headline: "No pipeline is at work", counts };
  if (counts.idle === 0) return { tone: "good", headline: "Every pipeline is healthy", counts };
  return { tone: "idle", headline: `${count(counts.good)} healthy, ${count(counts.idle)} idle`, counts };
}
