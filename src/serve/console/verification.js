// The last comparison of source and target.

/** @import {Look} from "./parts.js" */
/** @import {Compared, Pipeline, Verification} from "./types.js" */
import { actionButton, repair, verify } from "./actions.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { Listing } from "./listing.js";
import { badge, callout, card, numberHead, table, when } from "./parts.js";

/** @type {Record<Verification["verdict"], [Look, string]>} */
const VERDICTS = {
  running: ["busy", "Comparing"],
  equal: ["good", "Equal"],
  different: ["warn", "Different"],
  failed: ["bad", "Failed"],
};

/** @param {Compared} compared */
function row({ name, skipped, missing, extra, different, repaired }) {
  return h(
    "tr",
    { key: name },
    h("th", { scope: "row" }, name),
    skipped === null
      ? [missing, extra, different, repaired].map((keys) => h("td.number", {}, count(keys)))
      : h("td.warn", { colspan: 4 }, `Not compared: ${skipped}`),
  );
}

export class LastVerification {
  #listing = new Listing("compared tables", 10);

  /** @param {Pipeline} pipeline */
  view(pipeline) {
    const last = pipeline.verification;
    const isOff = last?.verdict === "running";
    const { rows, pager } = this.#listing.show(last?.tables ?? [], ({ name }) => name);
    const heads = ["Table", ...["Missing", "Extra", "Different", "Repaired"].map(numberHead)];
    return card(
      "Last verification",
      h(
        "div.row",
        {},
        actionButton("Verify", verify, pipeline, { isOff }),
        actionButton("Repair", repair, pipeline, { isOff }),
      ),
      h(
        "div.card-body.stack",
        {},
        h(
          "div.row",
          {},
          h("span", { role: "status" }, last && badge(...VERDICTS[last.verdict])),
          last
            ? h(
                "span.note",
                {},
                last.ended !== null && `${plural(last.compared, "table")} · `,
                when(last.ended ?? last.started),
              )
            : h("span.note", {}, "None since the server started."),
        ),
        last?.problem && callout("bad", last.problem),
      ),
      rows.length > 0 && [table("Tables that differed", heads, rows.map(row)), pager],
    );
  }
}
