// The last step. What is created is the very request that passed the check and was shown.

/** @import {Check, Problem} from "../types.js" */
import { h } from "../dom.js";
import { plural, some } from "../format.js";
import { Listing } from "../listing.js";
import { live, refresh } from "../live.js";
import { tell } from "../messages.js";
import { button, callout, card, checkbox, input, table } from "../parts.js";
import { NEW, linkTo } from "../route.js";
import { send } from "../token.js";
import { preview } from "./columns.js";
import { chosenTables, clearDraft, describeRule, draft, isTicked, rulesOf, takesLaterTables } from "./draft.js";
import { hasEnds, survey } from "./ends.js";
import { field, findings, form, submitButton } from "./fields.js";
import { Inquiry } from "./inquiry.js";
import { wholeRequest } from "./settings.js";

/** @typedef {Check & {request: ReturnType<typeof wholeRequest>}} Review */

const TITLE = "3. Review and start";
const REPLACING = {
  reason: "The rows that these tables already hold at the target will be deleted.",
  remedy: "to keep them, choose otherwise under More settings",
};
const listing = new Listing("planned tables", 10);
/** @type {Inquiry<Review>} */
const review = new Inquiry(choices);
/** @type {Inquiry<void>} */
const creation = new Inquiry(choices);

/** Thousands of tables' columns are too much to compare at each redraw. */
function choices() {
  return { ...draft, tables: draft.tables.map(({ name }) => name) };
}

async function check() {
  creation.forget();
  const request = wholeRequest();
  /** @type {Check} */
  const answer = await send("POST", "check", request);
  return { ...answer, problems: [...answer.problems, ...surprises(answer, request.name)], request };
}

/** What the server would accept, and the user doesn't expect. @param {Check} check @param {string} name @returns {Problem[]} */
function surprises({ tables, problems }, name) {
  const planned = new Set(tables.map((table) => table.name));
  const chosen = new Set(chosenTables().map((table) => table.name));
  const extra = [...planned].filter((table) => !isTicked(table) || !(chosen.has(table) || takesLaterTables()));
  const lost = problems.length > 0 ? [] : [...chosen].filter((table) => !planned.has(table));
  const remedy = "check both ends again; if a name has * or ? in it, tick or untick its look-alikes with it";
  return [
    live.pipelines.some((pipeline) => pipeline.name === name) && {
      reason: `There is a pipeline named ${name}`,
      remedy: "choose another name",
    },
    extra.length > 0 && { reason: `The pipeline would also take ${some(extra)}`, remedy },
    lost.length > 0 && { reason: `The pipeline would not take ${some(lost)}`, remedy },
  ].filter((problem) => problem !== false);
}

/** @param {Review} review @param {{start: boolean}} how */
function create({ request }, how) {
  return creation.ask(async () => {
    await send("POST", "pipelines", { ...request, ...how });
    await refresh();
    tell("good", `Created ${request.name}.`);
    if (location.hash === NEW) location.hash = linkTo(request.name);
    clearDraft();
    for (const inquiry of [survey, preview, review]) inquiry.forget();
  });
}

export function reviewStep() {
  if (!hasEnds())
    return card(TITLE, null, h("p.card-body.note", {}, "Nothing is changed at either end until you start."));
  const { answer, problem } = review.outcome;
  const ready = answer?.problems.length === 0 ? answer : null;
  const refusal = problem ?? creation.outcome.problem;
  return card(
    TITLE,
    null,
    form(
      () => review.ask(check),
      timing(),
      submitButton("Review", review.isWaiting, !ready),
      h(
        "div.stack",
        { "aria-live": "polite" },
        ready && callout("good", { reason: `${ready.request.name} is ready to start.`, remedy: null }),
        answer && findings(answer),
        draft.existing === "replace" && callout("bad", REPLACING),
        refusal && callout("bad", refusal),
      ),
    ),
    ready && [
      plan(ready),
      h(
        "div.pager",
        {},
        button("Start the pipeline", () => create(ready, { start: true }), {
          look: "primary",
          isOff: creation.isWaiting,
        }),
        button("Create it stopped", () => create(ready, { start: false }), { isOff: creation.isWaiting }),
      ),
    ],
  );
}

function timing() {
  /** @param {string} label @param {boolean} isScheduled */
  const option = (label, isScheduled) =>
    h(
      "label.choice",
      {},
      checkbox(label, draft.isScheduled === isScheduled, () => (draft.isScheduled = isScheduled), {
        type: "radio",
        name: "timing",
      }),
      label,
    );
  const schedule = input(draft.schedule, (schedule) => (draft.schedule = schedule), { required: true });
  return h(
    "div.pair",
    {},
    h("fieldset", {}, h("legend", {}, "Run"), option("Continuously", false), option("On a schedule", true)),
    draft.isScheduled &&
      field("schedule", "Schedule", schedule, "An interval such as 15m, or cron in UTC such as 0 3 * * *."),
  );
}

/** Tables that have rules come first. @param {Review} review */
function plan({ tables }) {
  if (tables.length === 0) return null;
  const sorted = [...tables].sort((a, b) => Number(draft.rules.has(b.name)) - Number(draft.rules.has(a.name)));
  const { rows, pager } = listing.show(sorted, ({ name }) => name);
  const heads = [plural(tables.length, "table") + (takesLaterTables() ? ", and later ones" : ""), "Lands as", "Rules"];
  const row = (/** @type {Review["tables"][number]} */ { name, target }) =>
    h(
      "tr",
      { key: name },
      h("th", { scope: "row" }, name),
      h("td", {}, target),
      h(
        "td",
        {},
        draft.rules.has(name)
          ? rulesOf(name).map(([column, rule]) => h("p", {}, h("b", {}, column), ` ${describeRule(rule)}`))
          : h("span.note", {}, "None"),
      ),
    );
  return [table("Plan", heads, rows.map(row)), pager];
}
