// The form that creates a pipeline.

/** @import {Server} from "../types.js" */
import { h } from "../dom.js";
import { emptyState, pageHead } from "../parts.js";
import { draft } from "./draft.js";
import { endsStep } from "./ends.js";
import { tablesStep } from "./picker.js";
import { reviewStep } from "./review.js";

addEventListener("beforeunload", (event) => {
  if (draft.rules.size > 0) event.preventDefault();
});

/** @param {Server} server */
export function formPage(server) {
  return [
    pageHead("New pipeline"),
    server.can_manage
      ? [endsStep(server), tablesStep(), reviewStep()]
      : emptyState("This console is read-only", h("p", {}, "Creating a pipeline takes logwake serve with a token.")),
  ];
}
