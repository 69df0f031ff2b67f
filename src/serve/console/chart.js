// One measure over time, from zero up. An unknown value is a gap. The pointer or the arrow keys read single samples.

/** @import {Sample} from "./types.js" */
import { h } from "./dom.js";
import { UNKNOWN, clock } from "./format.js";
import { card } from "./parts.js";

/** @typedef {{time: number, value: number | null, x: number}} Point */

/** A round number that is no less, and whose half is round too. @param {number} value */
function ceiling(value) {
  if (value <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** The stretches without a gap, as paths in a square of 100. @param {Point[]} points @param {number} top */
function paths(points, top) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const { x, value } of points) {
    if (value === null) runs.push([]);
    else runs[runs.length - 1].push([x, 100 - (100 * value) / top]);
  }
  const drawn = runs.filter((run) => run.length > 0);
  const line = (/** @type {[number, number][]} */ run) =>
    run.map(([x, y]) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L");
  return {
    // A lone sample shows as the round cap of a line of no length.
    line: drawn.map((run) => `M${line(run)}h0`).join(""),
    area: drawn.map((run) => `M${run[0][0]} 100L${line(run)}V100z`).join(""),
  };
}

export class Chart {
  /** The time of the sample that is being read. @type {number | null} */
  #reading = null;
  #title;
  #measure;
  #spell;
  #tick;

  /**
   * @param {string} title @param {(sample: Sample) => number | null} measure
   * @param {(value: number) => string} spell @param {(value: number) => string} tick
   */
  constructor(title, measure, spell, tick) {
    this.#title = title;
    this.#measure = measure;
    this.#spell = spell;
    this.#tick = tick;
  }

  /** @param {Sample[]} history */
  view(history) {
    const values = history.map(this.#measure).filter((value) => value !== null);
    if (history.length < 2 || values.length === 0) {
      const why = history.length < 2 ? "Gathering samples, one every ten seconds." : "Nothing has been measured.";
      return card(this.#title, null, h("p.chart.blank", {}, why));
    }
    const [from, to] = [history[0], history[history.length - 1]].map(({ time }) => Date.parse(time));
    const points = history.map((sample) => {
      const time = Date.parse(sample.time);
      return { time, value: this.#measure(sample), x: (100 * (time - from)) / Math.max(to - from, 1) };
    });
    const peak = Math.max(...values);
    const top = ceiling(peak);
    const read = points.find(({ time }) => time === this.#reading);
    return card(
      this.#title,
      h("span.note", {}, read ? this.#describe(read) : `Peak ${this.#spell(peak)}`),
      h(
        "div.chart",
        {},
        h(
          "div.ticks.values",
          { "aria-hidden": true },
          [top, top / 2, 0].map((value) => h("span", {}, this.#tick(value))),
        ),
        this.#plot(points, top, read),
        h(
          "div.ticks.times",
          { "aria-hidden": true },
          [from, (from + to) / 2, to].map((time) => h("span", {}, clock(time))),
        ),
      ),
    );
  }

  /** @param {Point} point */
  #describe({ time, value }) {
    return `${value === null ? UNKNOWN : this.#spell(value)} at ${clock(time)}`;
  }

  /** @param {Point[]} points @param {number} top @param {Point | undefined} read */
  #plot(points, top, read) {
    const last = points.length - 1;
    const index = read ? points.indexOf(read) : last;
    const { line, area } = paths(points, top);
    const onkeydown = (/** @type {Event} */ event) => {
      const moves = {
        ArrowLeft: index - 1,
        ArrowDown: index - 1,
        ArrowRight: index + 1,
        ArrowUp: index + 1,
        Home: 0,
        End: last,
      };
      const wanted = new Map(Object.entries(moves)).get(/** @type {KeyboardEvent} */ (event).key);
      if (wanted === undefined) return;
      event.preventDefault();
      this.#reading = points[Math.max(0, Math.min(wanted, last))].time;
    };
    const onpointermove = (/** @type {Event} */ event) => {
      const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      const { clientX } = /** @type {PointerEvent} */ (event);
      const x = (100 * (clientX - left)) / width;
      this.#reading = points.reduce((near, point) =>
        Math.abs(point.x - x) < Math.abs(near.x - x) ? point : near,
      ).time;
    };
    const leave = () => (this.#reading = null);
    return h(
      "div.plot",
      {
        role: "slider",
        tabindex: 0,
        "aria-label": `${this.#title} over time`,
        "aria-valuemin": 0,
        "aria-valuemax": last,
        "aria-valuenow": index,
        "aria-valuetext": this.#describe(points[index]),
        onkeydown,
        onpointermove,
        onpointerleave: leave,
        onblur: leave,
      },
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        h("path.area", { d: area }),
        h("path.line", { d: line }),
        read && h("path.cursor", { d: `M${read.x} 0V100` }),
        read && read.value !== null && h("path.line.dot", { d: paths([read], top).line }),
      ),
    );
  }
}
