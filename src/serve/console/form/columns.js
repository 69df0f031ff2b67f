// One table's rules for its columns, and its first rows as they would land.

/** @import {Planned, PlannedColumn, Preview} from "../types.js" */
/** @import {Rule} from "./draft.js" */
import { h } from "../dom.js";
import { plural } from "../format.js";
import { button, callout, checkbox, input, select, table } from "../parts.js";
import { send } from "../token.js";
import { changeRule, draft, isTicked, ruleOf } from "./draft.js";
import { Inquiry } from "./inquiry.js";
import { shapedRequest } from "./settings.js";

const TYPES =
  "text bytes boolean smallint integer bigint decimal(18,2) double date time timestamp timestamptz uuid json";

let shown = "";
/** @type {Inquiry<Preview>} */
export const preview = new Inquiry(() => [
  shown,
  draft.source,
  draft.other,
  draft.rules,
  draft.unticked,
  draft.maskKey,
]);

/** @param {Planned} planned */
export function columnEditor({ name, target, columns }) {
  shown = name;
  const { answer, problem } = preview.outcome;
  const ask = () => preview.ask(() => send("POST", "preview", { ...shapedRequest(), table: name }));
  const news = preview.isWaiting
    ? "Reading…"
    : answer && `${plural(answer.rows.length, "row")} from the source, after the rules`;
  return h(
    "div.columns",
    { key: name },
    h(
      "div.card-body",
      {},
      h("h3", { id: "columns", tabindex: -1 }, name),
      h("p.note", {}, isTicked(name) ? `Lands as ${target}` : "Not ticked, so the pipeline leaves it out."),
    ),
    table(
      `Columns of ${name}`,
      ["Keep", "Column", "Rename to", "Cast to", "Mask"],
      columns.map((column) => row(name, column)),
    ),
    h(
      "datalist",
      { id: "types" },
      TYPES.split(" ").map((value) => h("option", { value })),
    ),
    h(
      "div.card-body.stack",
      {},
      h(
        "div.row",
        {},
        button("Preview", ask, { isOff: preview.isWaiting || !isTicked(name) }),
        h("span.note", { role: "status" }, news),
      ),
      h("div.stack", { role: "alert" }, problem && callout("bad", problem)),
      answer && h("div.preview", {}, table("Preview", answer.columns, answer.rows.map(previewRow))),
    ),
  );
}

/** @param {(string | null)[]} cells */
function previewRow(cells) {
  return h(
    "tr",
    {},
    cells.map((cell) => (cell === null ? h("td.null", {}, "NULL") : h("td", {}, cell))),
  );
}

/** @param {string} table @param {PlannedColumn} column */
function row(table, { name, is_key: isKey, source_type: type }) {
  const rule = ruleOf(table, name);
  const { isLeftOut } = rule;
  const change = (/** @type {Partial<Rule>} */ part) => changeRule(table, name, part);
  const canCast = !isLeftOut && rule.mask === "";
  return h(
    isLeftOut ? "tr.left-out" : "tr",
    { key: name },
    h(
      "td.tick",
      {},
      checkbox(`Keep ${name}`, !isLeftOut, (isKept) => change({ isLeftOut: !isKept }), {
        disabled: isKey && !isLeftOut,
      }),
    ),
    h("th", { scope: "row" }, h("span", {}, name), isKey && h("span.tag", {}, "key"), h("p.note", {}, type)),
    h(
      "td",
      {},
      input(rule.rename, (rename) => change({ rename }), { "aria-label": `Rename ${name} to`, disabled: isLeftOut }),
    ),
    h(
      "td",
      {},
      input(canCast ? rule.cast : "", (cast) => change({ cast }), {
        "aria-label": `Cast ${name} to`,
        list: "types",
        disabled: !canCast,
      }),
    ),
    h(
      "td",
      {},
      select(
        rule.mask,
        (mask) => change({ mask }),
        [
          ["", "None"],
          ["hash", "Hash"],
          ["redact", "Redact (***)", isKey],
          ["null", "NULL", isKey],
        ],
        { "aria-label": `Mask ${name}`, disabled: isLeftOut },
      ),
    ),
  );
}
