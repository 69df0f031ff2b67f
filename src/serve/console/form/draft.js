// What the user has entered. It lasts until the pipeline is created, and only in memory, since URLs hold passwords.
// A column's rule goes only when the user takes it off: not with its table's tick, nor with a new check of the ends.

/** @import {Planned} from "../types.js" */

/**
 * @typedef {{connection: string, url: string}} End
 * @typedef {{rename: string, cast: string, mask: string, isLeftOut: boolean}} Rule
 */

/** @type {Rule} */
const NO_RULE = { rename: "", cast: "", mask: "", isLeftOut: false };

function blank() {
  return {
    name: "",
    source: { connection: "", url: "" },
    target: { connection: "", url: "" },
    patterns: "",
    write: "",
    existing: "",
    other: "",
    /** As the last check of the ends found them, before any rule. */
    tables: /** @type {Planned[]} */ ([]),
    /** With their patterns, since the next check may not find them. */
    unticked: /** @type {Map<string, string>} */ (new Map()),
    /** Null until the user says. */
    takesLater: /** @type {boolean | null} */ (null),
    /** By table and column. A name may be anything, such as `__proto__`, so these are maps. */
    rules: /** @type {Map<string, Map<string, Rule>>} */ (new Map()),
    maskKey: "",
    isScheduled: false,
    schedule: "",
  };
}

export const draft = blank();

export function clearDraft() {
  Object.assign(draft, blank());
}

/** @param {string} table */
export function isTicked(table) {
  return !draft.unticked.has(table);
}

/** @param {string} table @param {boolean} isWanted */
export function tick(table, isWanted) {
  if (isWanted) draft.unticked.delete(table);
  else draft.unticked.set(table, draft.tables.find(({ name }) => name === table)?.pattern ?? table);
}

export function chosenTables() {
  return draft.tables.filter(({ name }) => isTicked(name));
}

/** Somebody who picks tables is not given others without asking for them. */
export function takesLaterTables() {
  return draft.tables.length === 0 || (draft.takesLater ?? draft.unticked.size === 0);
}

/** @param {string} table */
export function rulesOf(table) {
  return [...(draft.rules.get(table) ?? [])];
}

/** @param {string} table @param {string} column */
export function ruleOf(table, column) {
  return draft.rules.get(table)?.get(column) ?? NO_RULE;
}

/** @param {string} table @param {string} column @param {Partial<Rule>} change */
export function changeRule(table, column, change) {
  const rule = { ...ruleOf(table, column), ...change };
  const rules = draft.rules.get(table) ?? new Map();
  if (rule.rename || rule.cast || rule.mask || rule.isLeftOut) rules.set(column, rule);
  else rules.delete(column);
  if (rules.size > 0) draft.rules.set(table, rules);
  else draft.rules.delete(table);
  if (change.mask === "hash" && !draft.maskKey) draft.maskKey = randomKey();
}

/** @param {string} table @param {string} column */
export function dropRule(table, column) {
  changeRule(table, column, NO_RULE);
}

function randomKey() {
  return Array.from(crypto.getRandomValues(new Uint8Array(24)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function needsMaskKey() {
  return [...draft.rules.keys()]
    .filter(isTicked)
    .flatMap(rulesOf)
    .some(([, rule]) => rule.mask === "hash" && !rule.isLeftOut);
}

/** The rules whose table or column the last check didn't find. It may be there under another name. */
export function strayRules() {
  return [...draft.rules.keys()].flatMap((table) => {
    const found = draft.tables.find(({ name }) => name === table);
    if (found && !isTicked(table)) return [];
    return rulesOf(table)
      .filter(([column]) => !found?.columns.some(({ name }) => name === column))
      .map(([column, rule]) => ({ table, column, rule }));
  });
}

/** What is in force of a rule: a column that is left out needs no more, and a mask decides the type. @param {Rule} rule */
export function inForce({ rename, cast, mask, isLeftOut }) {
  return isLeftOut
    ? { ...NO_RULE, isLeftOut }
    : { rename: rename.trim(), cast: mask ? "" : cast.trim(), mask, isLeftOut };
}

/** @param {Rule} rule */
export function describeRule(rule) {
  const { rename, cast, mask, isLeftOut } = inForce(rule);
  const parts = [
    isLeftOut && "left out",
    mask && `masked with ${mask}`,
    cast && `cast to ${cast}`,
    rename && `renamed to ${rename}`,
  ];
  return parts.filter(Boolean).join(", ") || "unchanged";
}
