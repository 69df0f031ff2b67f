// Filters a list by name and shows one page of it, so that thousands of items cost no more to draw than a few.

import { h } from "./dom.js";
import { count } from "./format.js";
import { button, checkbox, input } from "./parts.js";

export class Listing {
  #query = "";
  #page = 0;
  #noun;
  #size;

  /** @param {string} noun In the plural. @param {number} size */
  constructor(noun, size) {
    this.#noun = noun;
    this.#size = size;
  }

  /** @template Item @param {Item[]} items @param {(item: Item) => string} nameOf */
  show(items, nameOf) {
    const query = this.#query.trim().toLowerCase();
    const matching = query ? items.filter((item) => nameOf(item).toLowerCase().includes(query)) : items;
    this.#page = Math.max(0, Math.min(this.#page, Math.ceil(matching.length / this.#size) - 1));
    const first = this.#page * this.#size;
    const rows = matching.slice(first, first + this.#size);
    return { matching, rows, filter: this.#filter(), pager: this.#pager(first, rows.length, matching.length) };
  }

  #filter() {
    const label = `Filter ${this.#noun}`;
    const change = (/** @type {string} */ query) => {
      this.#query = query;
      this.#page = 0;
    };
    return input(this.#query, change, { type: "search", placeholder: label, "aria-label": label });
  }

  /** @param {number} first @param {number} shown @param {number} all */
  #pager(first, shown, all) {
    if (all === 0) return h("div.pager", {}, h("span", { role: "status" }, `No ${this.#noun} match.`));
    if (all === shown) return null;
    return h(
      "div.pager",
      {},
      h("span.grow", { role: "status" }, `${count(first + 1)}–${count(first + shown)} of ${count(all)}`),
      button("Previous", () => this.#page--, { isOff: first === 0, "aria-label": `Previous ${this.#noun}` }),
      button("Next", () => this.#page++, { isOff: first + shown === all, "aria-label": `Next ${this.#noun}` }),
    );
  }
}

/**
 * Ticks every table that matches the filter, on every page.
 * @param {{name: string}[]} tables @param {(name: string) => boolean} isTicked
 * @param {(name: string, isTicked: boolean) => void} tick
 */
export function tickAll(tables, isTicked, tick) {
  const ticked = tables.filter(({ name }) => isTicked(name)).length;
  const change = (/** @type {boolean} */ checked) => tables.forEach(({ name }) => tick(name, checked));
  const isAll = ticked > 0 && ticked === tables.length;
  return checkbox("All tables that match", isAll, change, { indeterminate: ticked > 0 && !isAll });
}
