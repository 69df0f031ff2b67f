// Turns the draft into a pipeline's settings. Where they couldn't say all that the user chose, it throws.

/** @import {Planned} from "../types.js" */
/** @import {End} from "./draft.js" */
import { Failure } from "../api.js";
import { chosenTables, draft, inForce, needsMaskKey, rulesOf, strayRules, takesLaterTables } from "./draft.js";

/** @typedef {Record<string, unknown>} Settings */

const OWN_KEYS = ["tables", "transforms", "mask_key", "schedule"];

/** @param {string} reason @param {string} remedy */
function refusal(reason, remedy) {
  return new Failure({ reason, remedy });
}

/** The server would take `${` in a value for a variable. @param {string} name */
function literal(name) {
  return name.replaceAll("${", () => "$${");
}

/** @param {unknown} value @returns {value is Settings} */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** @param {Settings} own @param {Settings} other @returns {Settings} */
function merged(own, other) {
  const added = Object.entries(other).map(([key, value]) => {
    const present = Object.hasOwn(own, key) ? own[key] : undefined;
    if (present === undefined) return [key, value];
    if (isObject(present) && isObject(value)) return [key, merged(present, value)];
    throw refusal(`The other settings have ${key}, which the form sets`, "take it out of them");
  });
  return { ...own, ...Object.fromEntries(added) };
}

function otherSettings() {
  const remedy = 'write an object, such as {"on_table_error": "park"}';
  let other;
  try {
    other = JSON.parse(draft.other.trim() || "{}");
  } catch (error) {
    throw refusal(`The other settings aren't JSON: ${error instanceof Error ? error.message : error}`, remedy);
  }
  if (!isObject(other)) throw refusal("The other settings aren't an object", remedy);
  const taken = OWN_KEYS.find((key) => key in other);
  if (taken) throw refusal(`The other settings have ${taken}, which the form sets`, "take it out of them");
  return other;
}

/** @param {End} end */
function endOf({ connection, url }) {
  return connection ? { connection } : { url: url.trim() };
}

/** A remedy gives a pattern in quotes, which get pasted with it. */
function patterns() {
  return draft.patterns
    .split(",")
    .map((pattern) => pattern.trim().replace(/^(['"])(.*)\1$/, "$2"))
    .filter(Boolean);
}

/** Before any choice of tables or columns. */
export function endsRequest() {
  const own = {
    source: endOf(draft.source),
    target: { ...endOf(draft.target), existing: draft.existing || undefined },
    write: draft.write || undefined,
    tables: patterns().length > 0 ? patterns() : undefined,
  };
  return { name: draft.name.trim(), pipeline: merged(own, otherSettings()) };
}

function tablePatterns() {
  const chosen = chosenTables();
  // An empty list would mean every table.
  if (chosen.length === 0 && draft.tables.length > 0) throw refusal("No table is ticked", "tick one or more");
  if (!takesLaterTables()) return chosen.map(({ pattern }) => literal(pattern));
  const all = [...patterns(), ...[...draft.unticked.values()].map((pattern) => `!${literal(pattern)}`)];
  return all.length > 0 ? all : undefined;
}

/** @param {Planned} table */
function transformOf({ name }) {
  const rules = rulesOf(name).map(([column, rule]) => ({ column, ...inForce(rule) }));
  const mapOf = (/** @type {"rename" | "cast" | "mask"} */ part) =>
    Object.fromEntries(rules.filter((rule) => rule[part]).map((rule) => [rule.column, literal(rule[part])]));
  const exclude = rules.filter(({ isLeftOut }) => isLeftOut).map(({ column }) => literal(column));
  return {
    rename: mapOf("rename"),
    cast: mapOf("cast"),
    mask: mapOf("mask"),
    exclude: exclude.length > 0 ? exclude : undefined,
  };
}

function transforms() {
  const [stray] = strayRules();
  if (stray) {
    throw refusal(
      `The source has no ${stray.column} in ${stray.table}, for which you made a rule`,
      "under Tables and columns, drop the rule, and make it again where it belongs",
    );
  }
  const found = new Map();
  for (const table of chosenTables().filter(({ name }) => draft.rules.has(name))) {
    if (found.has(table.pattern)) {
      throw refusal(
        `No pattern tells ${table.name} from another table that has rules`,
        "rename one of them at the source",
      );
    }
    found.set(table.pattern, transformOf(table));
  }
  return Object.fromEntries(found);
}

/** With the tables and their rules. */
export function shapedRequest() {
  const { name, pipeline } = endsRequest();
  const mask_key = needsMaskKey() ? draft.maskKey : undefined;
  return { name, pipeline: { ...pipeline, tables: tablePatterns(), transforms: transforms(), mask_key } };
}

export function wholeRequest() {
  const { name, pipeline } = shapedRequest();
  return { name, pipeline: { ...pipeline, schedule: draft.isScheduled ? draft.schedule.trim() : undefined } };
}
