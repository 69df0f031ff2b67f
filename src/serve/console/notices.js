// What has happened to a pipeline since the server started, newest first.

/** @import {Look} from "./parts.js" */
/** @import {Notice, NoticeKind} from "./types.js" */
import { h } from "./dom.js";
import { count } from "./format.js";
import { Listing } from "./listing.js";
import { card, explained, icon, when } from "./parts.js";

/** @type {Record<NoticeKind, [Look, string]>} */
const KINDS = {
  error: ["bad", "Error"],
  warning: ["warn", "Warning"],
  dead_letter: ["warn", "Dead letter"],
  schema_change: ["news", "Schema change"],
};

/** @param {Notice} notice */
function item(notice) {
  const [tone, label] = KINDS[notice.kind];
  return h(
    "li",
    { key: notice.reason },
    icon(tone),
    h(
      "div.grow",
      {},
      h("p.note", {}, `${label} · `, when(notice.time), notice.count > 1 && ` · ${count(notice.count)} times`),
      explained(notice),
    ),
  );
}

export class Notices {
  #title;
  #kinds;
  #listing;

  /** @param {string} title @param {NoticeKind[]} kinds */
  constructor(title, kinds) {
    this.#title = title;
    this.#kinds = kinds;
    this.#listing = new Listing(title.toLowerCase(), 5);
  }

  /** @param {Notice[]} all */
  view(all) {
    const notices = all.filter(({ kind }) => this.#kinds.includes(kind));
    if (notices.length === 0) return card(this.#title, null, h("p.card-body.note", {}, "None lately."));
    const { rows, pager } = this.#listing.show(notices, ({ reason }) => reason);
    return card(this.#title, null, h("ul.notices", {}, rows.map(item)), pager);
  }
}
