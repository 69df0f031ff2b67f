// A pipeline's tables, those in trouble first, with each copy's progress. Actions here take the ticked ones.

/** @import {Look} from "./parts.js" */
/** @import {Detail, Phase, Table} from "./types.js" */
import { actionButton, repair, replay, resync, verify } from "./actions.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { Listing, tickAll } from "./listing.js";
import { canManage } from "./live.js";
import { badge, bar, card, checkbox, numberHead, table } from "./parts.js";

/** @type {Record<Phase, {tone: Look, label: string, rank: number}>} */
const PHASES = {
  stale: { tone: "bad", label: "Parked", rank: 0 },
  pending: { tone: "warn", label: "Pending", rank: 1 },
  snapshot: { tone: "busy", label: "Snapshot", rank: 3 },
  stream: { tone: "good", label: "Stream", rank: 5 },
  done: { tone: "good", label: "Done", rank: 5 },
};

/** @param {Table} table */
function rankOf({ phase, dead_letters, rows_copied }) {
  const isUnderWay = phase === "snapshot" && Boolean(rows_copied);
  return Math.min(PHASES[phase].rank, dead_letters > 0 || isUnderWay ? 2 : Infinity);
}

/** @param {Table} table */
function progress({ name, phase, rows_copied: copied, estimated_rows: estimate }) {
  if (phase === "stale" || phase === "pending") return null;
  if (phase !== "snapshot")
    return h("span.note", {}, copied === null ? "Complete" : `Complete, ${plural(copied, "row")}`);
  if (copied === null) return h("span.note", {}, "Waiting");
  if (!estimate || copied > estimate) return `${plural(copied, "row")} so far`;
  return [`${count(copied)} of about ${count(estimate)}`, bar(`Snapshot of ${name}`, copied, estimate, "busy")];
}

export class Tables {
  #listing = new Listing("tables", 15);
  /** @type {Set<string>} */
  #ticked = new Set();

  #isTicked = (/** @type {string} */ name) => this.#ticked.has(name);

  /** @param {string} name @param {boolean} isTicked */
  #tick = (name, isTicked) => void (isTicked ? this.#ticked.add(name) : this.#ticked.delete(name));

  /** @param {Detail} detail */
  view(detail) {
    if (detail.tables.length === 0) return card("Tables", null, h("p.card-body.note", {}, "No table is known yet."));
    const sorted = [...detail.tables].sort((a, b) => rankOf(a) - rankOf(b));
    const { matching, rows, filter, pager } = this.#listing.show(sorted, ({ name }) => name);
    // The API's patterns need a schema, which a table of plain messages lacks.
    const canTick = canManage() && sorted.every(({ name }) => name.includes("."));
    const copying = sorted.filter(({ phase }) => phase === "snapshot").length;
    const heads = [
      canTick && h("td.tick", {}, tickAll(matching, this.#isTicked, this.#tick)),
      "Table",
      "Phase",
      "Snapshot",
      numberHead("Dead letters"),
      numberHead("Stored as NULL"),
    ];
    return card(
      "Tables",
      [h("span.note.grow", {}, count(sorted.length), copying > 0 && `, of which ${count(copying)} to copy`), filter],
      table(
        "Tables",
        heads,
        rows.map((row) => this.#row(row, canTick)),
      ),
      pager,
      this.#actions(detail),
    );
  }

  /** @param {Table} row @param {boolean} canTick */
  #row(row, canTick) {
    const { name, reason } = row;
    const { tone, label } = PHASES[row.phase];
    return h(
      "tr",
      { key: name },
      canTick &&
        h(
          "td.tick",
          {},
          checkbox(name, this.#isTicked(name), (isTicked) => this.#tick(name, isTicked)),
        ),
      h("th", { scope: "row" }, name, reason !== null && h(`p.remark.${tone}`, {}, reason)),
      h("td", {}, badge(tone, label)),
      h("td.progress", {}, progress(row)),
      [row.dead_letters, row.substituted_values].map((value) =>
        h(value > 0 ? "td.number.warn" : "td.number.note", {}, count(value)),
      ),
    );
  }

  /** @param {Detail} detail */
  #actions(detail) {
    const chosen = detail.tables.filter(({ name }) => this.#isTicked(name));
    const tables = chosen.map(({ name }) => name);
    const isOff = detail.verification?.verdict === "running";
    return (
      tables.length > 0 &&
      h(
        "div.pager.chosen",
        { role: "group", "aria-label": "Actions on the ticked tables" },
        h("b.grow", {}, `${plural(tables.length, "table")} ticked`),
        actionButton("Verify", verify, detail, { tables, isOff }),
        actionButton("Repair", repair, detail, { tables, isOff }),
        chosen.some(({ dead_letters }) => dead_letters > 0) && actionButton("Replay", replay, detail, { tables }),
        actionButton("Resync", resync, detail, { tables }),
      )
    );
  }
}
