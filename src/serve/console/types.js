// The API's answers, as ../view.rs defines them. Only the type checker reads this file.

/**
 * @typedef {{reason: string, remedy: string | null}} Problem
 * @typedef {{name: string, kind: string}} Connection
 * @typedef {"snapshot" | "stream" | "done" | "pending" | "stale"} Phase
 * @typedef {"starting" | "standing_by" | "copying" | "streaming" | "retrying" | "waiting"} Activity
 * @typedef {{time: string, rows_per_second: number, lag_seconds: number | null}} Sample
 * @typedef {"error" | "warning" | "schema_change" | "dead_letter"} NoticeKind
 * @typedef {Problem & {time: string, kind: NoticeKind, count: number}} Notice
 * @typedef {Pipeline & {tables: Table[], history: Sample[], notices: Notice[]}} Detail
 * @typedef {{problems: Problem[], warnings: Problem[], tables: Planned[]}} Check
 * @typedef {{name: string, pattern: string, target: string, columns: PlannedColumn[]}} Planned
 * @typedef {{name: string, is_key: boolean, source_type: string, target_type: string | null}} PlannedColumn
 * @typedef {{columns: string[], rows: (string | null)[][]}} Preview
 * @typedef {{tables: string[]}} Resynced
 * @typedef {{applied: number, superseded: number, refused: string[]}} Replayed
 * @typedef {{removed: string[]}} Deleted
 */

/**
 * @typedef {object} Server
 * @property {string} version
 * @property {boolean} can_manage
 * @property {Connection[]} connections
 * @property {string[]} folders
 * @property {Problem[]} problems
 */

/**
 * @typedef {object} Pipeline
 * @property {string} name
 * @property {"RUNNING" | "PAUSED" | "STOPPED" | "FAILED"} state
 * @property {string | null} reason
 * @property {string | null} remedy
 * @property {string | null} job
 * @property {Activity | null} activity
 * @property {"file" | "api"} origin
 * @property {string} source
 * @property {string} target
 * @property {string | null} schedule
 * @property {string | null} next_run
 * @property {Phase | null} phase
 * @property {string | null} position
 * @property {number | null} lag_seconds
 * @property {number | null} lag_bytes
 * @property {string | null} slot
 * @property {number | null} retained_bytes
 * @property {number | null} retained_limit_bytes
 * @property {number} rows_copied
 * @property {number} changes
 * @property {number} rows_per_second
 * @property {string | null} last_commit
 * @property {number} retries
 * @property {number | null} dead_letters
 * @property {number} filed_dead_letters
 * @property {number | null} substituted_values
 * @property {number} stalled_tables
 * @property {Verification | null} verification
 */

/**
 * @typedef {object} Table
 * @property {string} name
 * @property {Phase} phase
 * @property {string | null} reason
 * @property {number | null} rows_copied
 * @property {number | null} estimated_rows
 * @property {number} dead_letters
 * @property {number} substituted_values
 */

/**
 * @typedef {object} Verification
 * @property {"running" | "equal" | "different" | "failed"} verdict
 * @property {string} started
 * @property {string | null} ended
 * @property {Problem | null} problem
 * @property {number} compared
 * @property {Compared[]} tables
 */

/**
 * @typedef {object} Compared
 * @property {string} name
 * @property {string | null} skipped
 * @property {number} missing
 * @property {number} extra
 * @property {number} different
 * @property {number} repaired
 */

export {};
