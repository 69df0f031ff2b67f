// The second step: which tables to take, and whose columns to show.

/** @import {Planned} from "../types.js" */
import { focusOn, h } from "../dom.js";
import { count, plural } from "../format.js";
import { Listing, tickAll } from "../listing.js";
import { button, callout, card, checkbox, input } from "../parts.js";
import { columnEditor } from "./columns.js";
import {
  chosenTables,
  describeRule,
  draft,
  dropRule,
  isTicked,
  needsMaskKey,
  rulesOf,
  strayRules,
  takesLaterTables,
  tick,
} from "./draft.js";
import { hasEnds } from "./ends.js";
import { field } from "./fields.js";

const TITLE = "2. Tables and columns";
const listing = new Listing("tables", 12);
let opened = "";

export function tablesStep() {
  if (!hasEnds()) {
    const kept = draft.rules.size > 0 ? " Your rules for columns are kept." : "";
    return card(TITLE, null, h("p.card-body.note", {}, `Check both ends to see the tables.${kept}`));
  }
  const strays = strayRules().map(({ table, column, rule }) =>
    callout(
      "bad",
      {
        reason: `${column} of ${table} was to be ${describeRule(rule)}, but the check didn't find it`,
        remedy: "drop the rule, and make it again if the column has another name now",
      },
      button("Drop the rule", () => dropRule(table, column)),
    ),
  );
  const shown = draft.tables.find(({ name }) => name === opened) ?? draft.tables.at(0);
  return card(
    TITLE,
    shown && h("span.note", {}, `${count(chosenTables().length)} of ${plural(draft.tables.length, "table")}`),
    strays.length > 0 && h("div.card-body.stack", {}, strays),
    shown
      ? [h("div.picker", {}, tableList(shown), columnEditor(shown)), options()]
      : h(
          "p.card-body.note",
          {},
          "This source lists no tables before it is read, so the pipeline takes all that comes.",
        ),
  );
}

/** @param {Planned} shown */
function tableList(shown) {
  const { matching, rows, filter, pager } = listing.show(draft.tables, ({ name }) => name);
  const item = (/** @type {Planned} */ { name }) => {
    const rules = rulesOf(name).length;
    const open = () => {
      opened = name;
      focusOn("columns");
    };
    return h(
      "li",
      { key: name, "aria-current": name === shown.name },
      checkbox(`Take ${name}`, isTicked(name), (isWanted) => tick(name, isWanted)),
      button(name, open, { look: "quiet", "aria-label": `Columns of ${name}` }),
      rules > 0 && h("span.tag", {}, plural(rules, "rule")),
    );
  };
  return h(
    "div.table-list",
    {},
    h("div.filter", {}, tickAll(matching, isTicked, tick), filter),
    h("ul", { "aria-label": "Tables of the source" }, rows.map(item)),
    pager,
  );
}

function options() {
  const later = "Also take tables that are created later, with no rules";
  const key = input(draft.maskKey, (key) => (draft.maskKey = key));
  return h(
    "div.card-body.stack.options",
    {},
    h(
      "label.choice",
      {},
      checkbox(later, takesLaterTables(), (isWanted) => (draft.takesLater = isWanted)),
      later,
    ),
    needsMaskKey() &&
      field(
        "mask-key",
        "Key for hashes",
        key,
        "Made at random. To join on hashes across pipelines, give them all one key, of 16 characters or more. It is never shown again.",
      ),
  );
}
