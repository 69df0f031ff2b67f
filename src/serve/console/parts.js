// The pieces that pages share. A tone always shows as a shape and in words too, never by colour alone.

/** @import {Child, Props} from "./dom.js" */
/** @import {Problem} from "./types.js" */
import { h } from "./dom.js";
import { UNKNOWN, moment, relative } from "./format.js";

const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13";
const SHAPES = {
  good: `${RING}M5.3 8.2l1.9 1.9l3.5-3.9`,
  warn: "M8 1.8l6.7 12H1.3zM8 6.5v3M8 11.6v.1",
  bad: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2",
  idle: `${RING}M5.5 8h5`,
  busy: `${RING}M8 4.6V8l2.3 1.5`,
  news: `${RING}M8 7.5V11M8 5v.1`,
};

/** @typedef {keyof typeof SHAPES} Look */

export const TONE_NAMES = { bad: "Failed", warn: "Warning", good: "Healthy", idle: "Idle" };

/** @param {Look} tone */
export function icon(tone) {
  return h(`svg.icon.${tone}`, { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: SHAPES[tone] }));
}

/** @param {Look} tone @param {string} label */
export function badge(tone, label) {
  return h(`span.badge.${tone}`, {}, icon(tone), label);
}

/** For screen readers only. @param {string} text */
export function unseen(text) {
  return h("span.unseen", {}, text);
}

/**
 * One that is off can still have the focus, which `disabled` would drop.
 * @param {Child} label @param {() => unknown} act
 * @param {{look?: "primary" | "risky" | "quiet" | "plain", isOff?: boolean} & Props} [options]
 */
export function button(label, act, { look = "plain", isOff = false, ...props } = {}) {
  return h(
    `button.${look}`,
    { type: "button", "aria-disabled": isOff, onclick: () => isOff || act(), ...props },
    label,
  );
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} change @param {Props} [props] */
export function checkbox(label, checked, change, props = {}) {
  const oninput = (/** @type {Event} */ event) => change(/** @type {HTMLInputElement} */ (event.target).checked);
  return h("input", { type: "checkbox", "aria-label": label, checked, oninput, ...props });
}

/** @param {string} value @param {(value: string) => void} change @returns {Props} */
function bound(value, change) {
  return { value, oninput: (event) => change(/** @type {HTMLInputElement} */ (event.target).value) };
}

/** @param {string} value @param {(value: string) => void} change @param {Props} [props] @param {string} [tag] */
export function input(value, change, props = {}, tag = "input") {
  return h(tag, { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props, ...bound(value, change) });
}

/**
 * @param {string} value @param {(value: string) => void} change
 * @param {[value: string, label: string, disabled?: boolean][]} options @param {Props} [props]
 */
export function select(value, change, options, props = {}) {
  return h(
    "select",
    { ...props, ...bound(value, change) },
    options.map(([value, label, disabled]) => h("option", { key: value, value, disabled }, label)),
  );
}

/** @param {string} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  return h("section.card", { "aria-label": title }, h("div.card-head", {}, h("h2", {}, title), tools), content);
}

/** @param {string} title @param {Child[]} tools */
export function pageHead(title, ...tools) {
  return h("div.page-head", {}, h("h1", { id: "title", tabindex: -1 }, title), tools);
}

/** @param {string} title @param {Child[]} content */
export function emptyState(title, ...content) {
  return h("div.card.empty", {}, h("h2", {}, title), content);
}

/** @param {Problem} problem */
export function explained({ reason, remedy }) {
  return h(
    "div.grow",
    {},
    h("p.reason", {}, reason),
    remedy !== null && h("p.remedy", {}, h("b", {}, "Remedy: "), remedy),
  );
}

/** @param {Look} tone @param {Problem} problem @param {Child} [tools] */
export function callout(tone, problem, tools) {
  return h(`div.callout.${tone}`, {}, icon(tone), explained(problem), tools);
}

/** @param {string} label @param {number} value @param {number} max @param {Look} tone */
export function bar(label, value, max, tone) {
  return h(`progress.${tone}`, { "aria-label": label, value: Math.min(value, max), max });
}

/** @param {string | null} time */
export function when(time) {
  return time === null ? UNKNOWN : h("time", { datetime: time, title: moment(time) }, relative(time));
}

/** @param {string} label @param {Child[]} heads A string heads a column of text. @param {Child[]} rows */
export function table(label, heads, rows) {
  const cells = heads.map((head) => (typeof head === "string" ? h("th", { scope: "col" }, head) : head));
  return h(
    "div.scroll",
    { tabindex: 0, role: "group", "aria-label": label },
    h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows)),
  );
}

/** @param {string} label */
export function numberHead(label) {
  return h("th.number", { scope: "col" }, label);
}
