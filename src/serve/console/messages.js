// Tells how an action ended. Bad news stays until it is dismissed.

/** @import {Child} from "./dom.js" */
import { h, redraw } from "./dom.js";
import { button, icon } from "./parts.js";

const GOOD_NEWS_MS = 8000;
const MOST = 3;

/** @type {{key: number, tone: "good" | "bad", content: Child}[]} */
let messages = [];
let told = 0;

/** @param {"good" | "bad"} tone @param {Child} content */
export function tell(tone, content) {
  const key = ++told;
  messages = [...messages.filter((message) => message.tone === "bad"), { key, tone, content }].slice(-MOST);
  if (tone === "good") setTimeout(() => dismiss(key), GOOD_NEWS_MS);
  redraw();
}

/** @param {number} key */
function dismiss(key) {
  messages = messages.filter((message) => message.key !== key);
  redraw();
}

export function messageList() {
  return h(
    "div.messages",
    { role: "log", "aria-label": "Results of actions" },
    messages.map(({ key, tone, content }) =>
      h(
        `div.message.${tone}`,
        { key },
        icon(tone),
        h("div.grow", {}, content),
        button("Dismiss", () => dismiss(key), { look: "quiet" }),
      ),
    ),
  );
}
