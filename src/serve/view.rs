//! What the API answers with. Comments become the OpenAPI file's descriptions. Nothing here may hold a secret.

use std::collections::VecDeque;

use chrono::{DateTime, SecondsFormat, Utc};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::error::Error;
use crate::pipeline::{NoticeKind, Phase};

/// As in RFC 3339, in UTC.
#[derive(Clone, Copy, JsonSchema)]
pub struct Time(#[schemars(with = "String")] pub DateTime<Utc>);

impl Time {
    pub fn now() -> Self {
        Self(Utc::now())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

/// What went wrong. It is also the body of every answer whose status is 400 or more.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Problem {
    pub reason: String,
    pub remedy: Option<String>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let for_server = |remedy: &String| match remedy.contains("--set ") {
            true => format!("{remedy} (in place of --set, give that key in the pipeline's settings)"),
            false => remedy.clone(),
        };
        Self { reason: error.cause.clone(), remedy: error.remedy.as_ref().map(for_server) }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Server {
    pub version: &'static str,
    /// False under `logwake run`, and without a token. Nothing can be changed then.
    pub can_manage: bool,
    /// The connections that a new pipeline may name.
    pub connections: Vec<Connection>,
    /// The folders whose files a new pipeline may name, as the configuration spells them.
    pub folders: Vec<String>,
    /// Why some of the configuration is not in force.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Connection {
    pub name: String,
    /// Its URL's scheme, such as `postgres`.
    pub kind: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum State {
    Running,
    Paused,
    Stopped,
    Failed,
}

/// A pipeline's work from one start to the next stop. It outlasts pauses and restarts of the server.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Job {
    pub id: String,
    pub pipeline: String,
    pub state: State,
    /// Why it has failed, or is being retried.
    pub reason: Option<String>,
    pub remedy: Option<String>,
}

/// What a running pipeline is doing.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Starting,
    /// Another process has the pipeline.
    StandingBy,
    Copying,
    Streaming,
    /// After a fault that may pass.
    Retrying,
    /// For its schedule.
    Waiting,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The configuration, or the command line. The API can't delete it.
    File,
    Api,
}

/// Null is unknown. Counts run from the server's start.
#[derive(Serialize, JsonSchema)]
pub struct Pipeline {
    pub name: String,
    pub state: State,
    /// Why it has failed, or is being retried.
    pub reason: Option<String>,
    pub remedy: Option<String>,
    /// The id of its latest job.
    pub job: Option<String>,
    /// Null unless it is `RUNNING`.
    pub activity: Option<Activity>,
    pub origin: Origin,
    /// Its kind and its address, with no login.
    pub source: String,
    pub target: String,
    pub schedule: Option<String>,
    pub next_run: Option<Time>,
    pub phase: Option<Phase>,
    pub position: Option<String>,
    /// At most how old the oldest change is that the target lacks.
    pub lag_seconds: Option<f64>,
    /// The source's log past what the target has.
    pub lag_bytes: Option<u64>,
    pub slot: Option<String>,
    /// The log that the slot keeps.
    pub retained_bytes: Option<u64>,
    /// The lower of `max_retained_log` and the source's own limit.
    pub retained_limit_bytes: Option<u64>,
    pub rows_copied: u64,
    /// Changes and messages that were committed.
    pub changes: u64,
    /// Over the last ten seconds, copied or changed.
    pub rows_per_second: f64,
    pub last_commit: Option<Time>,
    pub retries: u64,
    /// Rejected rows that wait at the target. Unknown until this process has run the pipeline.
    pub dead_letters: Option<u64>,
    /// Messages that were set aside in a file.
    pub filed_dead_letters: u64,
    /// Values that the target couldn't hold, and has as NULL. Unknown until this process has run the pipeline.
    pub substituted_values: Option<u64>,
    /// Tables that are parked, or can't be read yet.
    pub stalled_tables: u64,
    pub verification: Option<Verification>,
}

/// A pipeline with its tables and its recent past.
#[derive(Serialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub pipeline: Pipeline,
    pub tables: Vec<Table>,
    /// The last hour, every ten seconds, oldest first.
    pub history: VecDeque<Sample>,
    /// The last hundred, newest first.
    pub notices: Vec<Notice>,
}

#[derive(Serialize, JsonSchema)]
pub struct Table {
    pub name: String,
    pub phase: Phase,
    /// Why it is stale.
    pub reason: Option<String>,
    /// By this process, since its copy began or was resumed.
    pub rows_copied: Option<u64>,
    /// The source's guess, which the copy may pass.
    pub estimated_rows: Option<u64>,
    /// Those that wait at the target.
    pub dead_letters: u64,
    pub substituted_values: u64,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Sample {
    pub time: Time,
    pub rows_per_second: f64,
    pub lag_seconds: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Notice {
    /// When it last happened.
    pub time: Time,
    pub kind: NoticeKind,
    #[serde(flatten)]
    pub problem: Problem,
    /// How often in a row.
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Running,
    /// After any repair.
    Equal,
    /// Some rows differ, or some table could not be compared.
    Different,
    Failed,
}

/// The latest comparison that this process has made. `logwake verify` lists the keys.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Verification {
    pub verdict: Verdict,
    pub started: Time,
    pub ended: Option<Time>,
    /// Why it failed, or may have found differences that are none.
    pub problem: Option<Problem>,
    /// How many tables it took up.
    pub compared: u64,
    /// Those that differed, or could not be compared.
    pub tables: Vec<Compared>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Compared {
    pub name: String,
    /// Why it was not compared.
    pub skipped: Option<String>,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    pub repaired: u64,
}

/// It is ready to run if there is no problem.
#[derive(Serialize, JsonSchema)]
pub struct Check {
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// After any transforms. It is empty unless both ends answer.
    pub tables: Vec<Planned>,
}

#[derive(Serialize, JsonSchema)]
pub struct Planned {
    /// `SCHEMA.TABLE` at the source.
    pub name: String,
    /// The pattern for `tables` and `transforms` that chooses it.
    pub pattern: String,
    /// Its name at the target.
    pub target: String,
    pub columns: Vec<PlannedColumn>,
}

#[derive(Serialize, JsonSchema)]
pub struct PlannedColumn {
    pub name: String,
    pub is_key: bool,
    pub source_type: String,
    /// Null if it isn't written.
    pub target_type: Option<String>,
}

/// A table's first rows after its transforms, as text. A long value is cut short.
#[derive(Serialize, JsonSchema)]
pub struct Preview {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Resynced {
    /// They will be copied again, by the running pipeline or at its next start.
    pub tables: Vec<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Replayed {
    pub applied: u64,
    /// Letters whose rows have had a newer change.
    pub superseded: u64,
    /// Why each of the first hundred is still rejected.
    pub refused: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    /// What was removed at the two ends, such as the slot.
    pub removed: Vec<String>,
}
