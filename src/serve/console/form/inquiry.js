// A question to the server about the draft. Its answer counts only while what it was about is unchanged,
// so no preview or review ever shows other rules than those that would be sent.

/** @import {Problem} from "../types.js" */
import { asFailure } from "../api.js";
import { redraw } from "../dom.js";

/** @template Answer */
export class Inquiry {
  isWaiting = false;
  /** @type {{subject: string, answer?: Answer, problem?: Problem} | null} */
  #last = null;
  #subject;

  /** @param {() => unknown} subject All that the answer depends on. */
  constructor(subject) {
    this.#subject = () =>
      JSON.stringify(subject(), (_, value) => (value instanceof Map || value instanceof Set ? [...value] : value));
  }

  /** @returns {{answer?: Answer, problem?: Problem}} */
  get outcome() {
    return this.#last && this.#last.subject === this.#subject() ? this.#last : {};
  }

  /** @param {() => Promise<Answer>} question */
  async ask(question) {
    if (this.isWaiting) return;
    const subject = this.#subject();
    this.isWaiting = true;
    this.#last = null;
    try {
      this.#last = { subject, answer: await question() };
    } catch (error) {
      this.#last = { subject, problem: asFailure(error).problem };
    }
    this.isWaiting = false;
    redraw();
  }

  forget() {
    this.#last = null;
  }
}
