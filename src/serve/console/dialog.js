// A question in a modal dialog. It lies outside the page that is redrawn, so only the user closes it.

/** @import {Child} from "./dom.js" */
import { draw, h } from "./dom.js";

let opened = 0;

/**
 * Gives the body's fields, or null if the user declines. Where there is danger, Enter alone declines.
 * @param {string} title @param {string} verb @param {"primary" | "danger"} look @param {Child[]} body
 * @returns {Promise<FormData | null>}
 */
export function ask(title, verb, look, body) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const id = `dialog-${++opened}`;
  /** @type {FormData | null} */
  let answer = null;
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    answer = new FormData(/** @type {HTMLFormElement} */ (event.target));
    dialog.close();
  };
  dialog.setAttribute("aria-labelledby", id);
  dialog.setAttribute("aria-describedby", `${id}-body`);
  draw(dialog, [
    h(
      "form.stack",
      { onsubmit },
      h("h2", { id }, title),
      h("div.stack", { id: `${id}-body` }, body),
      h(
        "div.row.end",
        {},
        h("button", { type: "button", autofocus: look === "danger", onclick: () => dialog.close() }, "Cancel"),
        h(`button.${look}`, { type: "submit" }, verb),
      ),
    ),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(answer);
    };
  });
}
