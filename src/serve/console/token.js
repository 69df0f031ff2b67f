// Asks for the token when something that the user did needs it. Polling never asks.

import { asFailure, hasToken, keepToken, request } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";

/** Gives whether one was entered. @param {boolean} wasRefused */
export async function askForToken(wasRefused) {
  const answer = await ask("Enter the token", "Continue", "primary", [
    h("p", {}, "It is the server's serve.token, or its LOGWAKE_TOKEN. This tab keeps it until you close it."),
    wasRefused && h("p.callout.bad", { role: "alert" }, "The server refused that token."),
    h("label.field", {}, "Token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
  ]);
  if (answer) keepToken(String(answer.get("token")).trim());
  return answer !== null;
}

/**
 * @template Answer
 * @param {"POST" | "DELETE"} method @param {string} path @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function send(method, path, body) {
  for (;;) {
    const hadToken = hasToken();
    try {
      return await request(method, path, body);
    } catch (error) {
      if (asFailure(error).status !== 401 || !(await askForToken(hadToken))) throw error;
    }
  }
}
