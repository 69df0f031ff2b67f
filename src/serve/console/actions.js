// The buttons that change something. One that writes at an end, or ends a job, first says what it will do.

/** @import {Deleted, Pipeline, Replayed, Resynced, Server} from "./types.js" */
import { asFailure, pathOf } from "./api.js";
import { ask } from "./dialog.js";
import { h, redraw } from "./dom.js";
import { count, plural, some } from "./format.js";
import { canManage, live, refresh } from "./live.js";
import { tell } from "./messages.js";
import { button, explained } from "./parts.js";
import { OVERVIEW, linkTo } from "./route.js";
import { send } from "./token.js";

/**
 * An action takes the chosen tables, where none stands for all.
 * @typedef {(pipeline: Pipeline, tables: string[]) => Promise<void>} Action
 */

/** The pipelines that have an action under way. Null stands for the server. @type {Set<string | null>} */
const busy = new Set();

/** @param {string | null} subject @param {string} label @param {() => Promise<void>} action */
async function perform(subject, label, action) {
  busy.add(subject);
  try {
    await action();
  } catch (error) {
    tell("bad", [
      h("b", {}, `${label} failed${subject === null ? "" : ` for ${subject}`}`),
      explained(asFailure(error).problem),
    ]);
  }
  await refresh();
  busy.delete(subject);
  redraw();
}

/**
 * @param {string} label @param {Action} action @param {Pipeline} pipeline
 * @param {{tables?: string[], look?: "primary" | "risky" | "plain", isOff?: boolean}} [options]
 */
export function actionButton(label, action, pipeline, { tables = [], look = "plain", isOff = false } = {}) {
  const act = () => perform(pipeline.name, label, () => action(pipeline, tables));
  return canManage() && button(label, act, { look, isOff: isOff || busy.has(pipeline.name) || live.failure !== null });
}

export function reloadButton() {
  return button("Reload the file", () => perform(null, "Reloading", reload), { isOff: busy.has(null) });
}

async function reload() {
  /** @type {Server} */
  const { problems } = await send("POST", "reload");
  if (problems.length === 0) tell("good", "The configuration is in force.");
  else tell("bad", `The configuration has ${plural(problems.length, "problem")}, so some of it is not in force.`);
}

/** @param {string[]} tables */
function scopeOf(tables) {
  // A pattern can't spell * or start with !, but ? matches those.
  return tables.length > 0 ? { tables: tables.map((name) => name.replace(/^!|\*/g, "?")) } : {};
}

/** @param {string[]} tables */
function named(tables) {
  return tables.length > 0 ? some(tables) : "every table";
}

/** @param {string} text */
function paragraph(text) {
  return h("p", {}, text);
}

/** @param {Pipeline} pipeline */
function slotWarning({ slot }) {
  return slot === null ? "" : " Until it runs again, its slot makes the source retain log.";
}

/** @type {Action} */
export async function start({ name }) {
  await send("POST", `${pathOf(name)}/start`);
  tell("good", `Started ${name}.`);
}

/** @type {Action} */
export async function pause(pipeline) {
  await send("POST", `${pathOf(pipeline.name)}/pause`);
  tell("good", `Paused ${pipeline.name}.${slotWarning(pipeline)}`);
}

/** @type {Action} */
export async function stop(pipeline) {
  const effect = `This ends its job. The next start goes on from its checkpoint.${slotWarning(pipeline)}`;
  if (!(await ask(`Stop ${pipeline.name}?`, "Stop", "danger", [paragraph(effect)]))) return;
  await send("POST", `${pathOf(pipeline.name)}/stop`);
  tell("good", `Stopped ${pipeline.name}.`);
}

/** @type {Action} */
export async function resync({ name }, tables) {
  const effect = [
    paragraph(`This reads ${named(tables)} from the source again, and replaces the copy at the target.`),
    paragraph(
      "A large table loads the source for a long time. A pipeline that isn't running copies at its next start.",
    ),
  ];
  if (!(await ask(`Resync ${name}?`, "Resync", "danger", effect))) return;
  /** @type {Resynced} */
  const answer = await send("POST", `${pathOf(name)}/resync`, scopeOf(tables));
  tell("good", `${plural(answer.tables.length, "table")} will be copied again.`);
}

/** @type {Action} */
export async function verify({ name }, tables) {
  await send("POST", `${pathOf(name)}/verify`, scopeOf(tables));
  tell("good", `Comparing ${named(tables)} with the source.`);
}

/** @type {Action} */
export async function repair({ name }, tables) {
  const effect = `This compares ${named(tables)}, then writes, overwrites or deletes each row of the target that differs from the source. The pipeline waits while it writes.`;
  if (!(await ask(`Repair ${name}?`, "Repair", "danger", [paragraph(effect)]))) return;
  await send("POST", `${pathOf(name)}/verify`, { ...scopeOf(tables), repair: true });
  tell("good", `Repairing ${named(tables)}.`);
}

/** @type {Action} */
export async function replay({ name }, tables) {
  const effect = `This writes the waiting dead letters of ${named(tables)} to the target. It skips any whose row has changed since.`;
  if (!(await ask(`Replay the dead letters of ${name}?`, "Replay", "primary", [paragraph(effect)]))) return;
  /** @type {Replayed} */
  const { applied, superseded, refused } = await send("POST", `${pathOf(name)}/replay`, scopeOf(tables));
  const result = `${plural(applied, "dead letter")} applied, ${count(superseded)} superseded.`;
  if (refused.length === 0) tell("good", result);
  else tell("bad", [h("b", {}, `${result} Some are still rejected:`), paragraph(some([...new Set(refused)]))]);
}

/** @type {Action} */
export async function remove({ name }) {
  const answer = await ask(`Delete ${name}?`, "Delete", "danger", [
    paragraph(
      "This stops the pipeline, forgets its settings, and drops its checkpoint, and any slot and publication that logwake made. The data at the target stays. It can't be undone.",
    ),
    h(
      "label.choice",
      {},
      h("input", { type: "checkbox", name: "keep" }),
      "Keep the checkpoint and the slot, which goes on retaining log",
    ),
  ]);
  if (!answer) return;
  /** @type {Deleted} */
  const { removed } = await send("DELETE", pathOf(name) + (answer.has("keep") ? "?keep_state=true" : ""));
  tell("good", `Deleted ${name}.${removed.length > 0 ? ` Removed: ${some(removed)}.` : ""}`);
  if (location.hash === linkTo(name)) location.hash = OVERVIEW;
}
