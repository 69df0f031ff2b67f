// The first step: the two ends, and the check that finds their tables.

/** @import {Check, Server} from "../types.js" */
import { h } from "../dom.js";
import { plural } from "../format.js";
import { callout, card, input, select } from "../parts.js";
import { send } from "../token.js";
import { draft } from "./draft.js";
import { field, findings, form, submitButton } from "./fields.js";
import { Inquiry } from "./inquiry.js";
import { endsRequest } from "./settings.js";

/** @type {Inquiry<Check>} */
export const survey = new Inquiry(() => [
  draft.source,
  draft.target,
  draft.patterns,
  draft.other,
  draft.write,
  draft.existing,
]);

/** A problem may be of a table that the user will leave out. A queue has no tables to list. */
export function hasEnds() {
  const { answer } = survey.outcome;
  return answer !== undefined && (answer.tables.length > 0 || answer.problems.length === 0);
}

function check() {
  return survey.ask(async () => {
    /** @type {Check} */
    const answer = await send("POST", "check", endsRequest());
    draft.tables = answer.tables;
    return answer;
  });
}

/** @param {Server} server */
export function endsStep(server) {
  const { answer, problem } = survey.outcome;
  const name = input(draft.name, (name) => (draft.name = name), {
    required: true,
    pattern: "\\s*[A-Za-z0-9_\\-]{1,64}\\s*",
  });
  const patterns = input(draft.patterns, (patterns) => (draft.patterns = patterns), {
    placeholder: "public.*, !public.audit",
  });
  const files = server.folders.map((folder) => `, or a file such as duckdb:${folder}/copy.duckdb`)[0] ?? "";
  return card(
    "1. Source and target",
    null,
    form(
      check,
      h(
        "div.pair",
        {},
        field("name", "Name", name, "Up to 64 letters, digits, _ and -."),
        field("patterns", "Tables to look at", patterns, "Optional. By default, every table."),
      ),
      h(
        "div.pair",
        {},
        end(
          "source",
          "Source",
          server,
          "postgres://user:password@host/database",
          "A postgres://, mysql:// or queue's URL.",
        ),
        end(
          "target",
          "Target",
          server,
          "postgres://user:password@host/database",
          `A database's or queue's URL${files}.`,
        ),
      ),
      moreSettings(),
      submitButton("Check both ends", survey.isWaiting, !hasEnds()),
      h(
        "div.stack",
        { "aria-live": "polite" },
        problem && callout("bad", problem),
        answer && [verdict(answer), findings(answer)],
      ),
    ),
  );
}

/** @param {Check} check */
function verdict({ problems, tables }) {
  const found = tables.length > 0 ? ` ${plural(tables.length, "table")} can be taken.` : "";
  if (problems.length === 0) return callout("good", { reason: `Both ends are ready.${found}`, remedy: null });
  return (
    found !== "" &&
    h("p", {}, `Both ends answer.${found} Mend these problems, or leave their tables out under Tables to look at.`)
  );
}

/** @param {"source" | "target"} id @param {string} label @param {Server} server @param {string} placeholder @param {string} hint */
function end(id, label, { connections }, placeholder, hint) {
  const chosen = draft[id];
  /** @type {[string, string][]} */
  const options = connections.map(({ name, kind }) => [name, `${name} (${kind})`]);
  // One that the server has lost since must stay in sight.
  if (chosen.connection && !options.some(([name]) => name === chosen.connection))
    options.push([chosen.connection, chosen.connection]);
  return h(
    "div.stack",
    {},
    options.length > 0 &&
      field(
        id,
        label,
        select(chosen.connection, (name) => (chosen.connection = name), [["", "A URL"], ...options]),
      ),
    !chosen.connection &&
      field(
        `${id}-url`,
        `${label} URL`,
        input(chosen.url, (url) => (chosen.url = url), { required: true, placeholder }),
        hint,
      ),
  );
}

function moreSettings() {
  const write = select(draft.write, (write) => (draft.write = write), [
    ["", "The default for this source"],
    ["merge", "Merge: the table equals its source"],
    ["soft-delete", "Soft delete: deleted rows stay, marked"],
    ["history", "History: a row for each state"],
    ["append", "Append: a row for each change"],
  ]);
  const existing = select(draft.existing, (existing) => (draft.existing = existing), [
    ["", "Refuse the table"],
    ["keep", "Keep them, and merge into them"],
    ["replace", "Delete them"],
  ]);
  const other = input(
    draft.other,
    (other) => (draft.other = other),
    { rows: 3, placeholder: '{"source": {"format": "json"}}' },
    "textarea",
  );
  return h(
    "details",
    {},
    h("summary", {}, "More settings"),
    h(
      "div.stack",
      {},
      h(
        "div.pair",
        {},
        field("write", "Write mode", write),
        field("existing", "Rows that the target already has", existing),
      ),
      field("other", "Other settings", other, "Any other keys of a pipeline's configuration, as JSON."),
    ),
  );
}
