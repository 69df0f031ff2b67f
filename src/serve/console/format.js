// Numbers, sizes and times as people read them. What is unknown is a dash, never a zero.

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {number | null} value */
export function count(value) {
  return value === null ? UNKNOWN : WHOLE.format(value);
}

/** @param {number} value */
export function short(value) {
  return SHORT.format(value);
}

/** @param {number} value */
export function rate(value) {
  return (value < 10 ? TENTHS : WHOLE).format(value);
}

/** @param {number} value @param {string} noun */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number | null} value */
export function bytes(value) {
  if (value === null) return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), SIZES.length - 1);
  return `${TENTHS.format(value / 1024 ** power)} ${SIZES[power]}`;
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds > 0 && seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 120) return `${rate(seconds)} s`;
  if (seconds < 7200) return `${rate(seconds / 60)} min`;
  return seconds < 172_800 ? `${rate(seconds / 3600)} h` : `${rate(seconds / 86_400)} days`;
}

/** @param {string} time */
export function relative(time) {
  const seconds = Math.round((Date.now() - Date.parse(time)) / 1000);
  if (Math.abs(seconds) < 5) return "now";
  const span = duration(Math.abs(seconds)).replace(/\.\d(?= min)/, "");
  return seconds > 0 ? `${span} ago` : `in ${span}`;
}

/** @param {Date | number} time */
export function clock(time) {
  return CLOCK.format(time);
}

/** @param {string} time */
export function moment(time) {
  return MOMENT.format(Date.parse(time));
}

/** The first few, and how many more there are. @param {string[]} names */
export function some(names) {
  const shown = names.slice(0, 5);
  return shown.join(", ") + (names.length > shown.length ? ` and ${count(names.length - shown.length)} more` : "");
}
