// The pieces that the form's steps share.

/** @import {Child, View} from "../dom.js" */
/** @import {Check} from "../types.js" */
import { h } from "../dom.js";
import { count } from "../format.js";
import { callout } from "../parts.js";

const MOST_FINDINGS = 20;

/** @param {string} id @param {string} label @param {View} control @param {string} [hint] */
export function field(id, label, control, hint) {
  return h(
    "div.field",
    {},
    h("label", { for: id }, label),
    { ...control, props: { ...control.props, id, "aria-describedby": hint && `${id}-hint` } },
    hint && h("p.note", { id: `${id}-hint` }, hint),
  );
}

/** Enter submits it, once the browser finds its fields valid. @param {() => unknown} submit @param {Child[]} content */
export function form(submit, ...content) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return h("form.card-body.stack", { onsubmit }, content);
}

/** @param {string} label @param {boolean} isWaiting @param {boolean} isNext */
export function submitButton(label, isWaiting, isNext) {
  return h(
    "div.row",
    {},
    h(isNext ? "button.primary" : "button", { type: "submit", "aria-disabled": isWaiting }, label),
    h("span.note", { role: "status" }, isWaiting && "Checking…"),
  );
}

/** @param {Check} check */
export function findings({ problems, warnings }) {
  const hidden = problems.length + warnings.length - MOST_FINDINGS;
  const all = [
    ...problems.map((problem) => callout("bad", problem)),
    ...warnings.map((warning) => callout("warn", warning)),
  ];
  return [all.slice(0, MOST_FINDINGS), hidden > 0 && h("p.note", {}, `And ${count(hidden)} more.`)];
}
