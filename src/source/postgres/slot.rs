//! Replication slots: listing, creating and removing them, and measuring against the log's end.

use std::time::Duration;

use serde::Deserialize;
use tokio_postgres::Client;
use tokio_postgres::types::Type;
use tracing::{info, warn};

use super::catalog::{json_row, json_rows};
use super::replication::Replication;
use super::state::State;
use super::{Lsn, Server};
use crate::client::postgres::classify;
use crate::error::{Error, Result};
use crate::pipeline::Lag;
use crate::sql::identifier;

pub const PREFIX: &str = "logwake_";
const NAME_BLOCKERS_AFTER: Duration = Duration::from_secs(2);
pub const LOG_END: &str = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END";

#[derive(Debug, Deserialize)]
pub struct SlotInfo {
    pub name: String,
    pub active: bool,
    /// It decodes this database with `pgoutput`.
    pub is_suitable: bool,
    pub is_lost: bool,
    pub confirmed: Option<Lsn>,
    pub retained_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
}

pub fn is_generated_name(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|id| id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub async fn list(client: &Client) -> Result<Vec<SlotInfo>> {
    let sql = format!(
        "SELECT json_build_object('name', slot_name, 'active', active, 'confirmed', confirmed_flush_lsn,
           'is_suitable', coalesce(plugin = 'pgoutput' AND database = current_database() AND NOT two_phase, false),
           'is_lost', coalesce(wal_status = 'lost', false) OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
           'limit_bytes', nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1),
           'retained_bytes', CASE WHEN restart_lsn IS NOT NULL THEN greatest({LOG_END} - restart_lsn, 0) END)::text
         FROM pg_replication_slots s ORDER BY slot_name"
    );
    json_rows(client, &sql, &[]).await
}

pub async fn find(client: &Client, name: &str) -> Result<Option<SlotInfo>> {
    Ok(list(client).await?.into_iter().find(|slot| slot.name == name))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfActive {
    Refuse,
    EndIt,
}

pub async fn remove(client: &Client, name: &str, if_active: IfActive) -> Result<Option<String>> {
    let Some(slot) = find(client, name).await? else { return Ok(None) };
    if !slot.is_suitable {
        return Err(Error::stop(
            format!("the slot {name} belongs to another database, or to another kind of reader"),
            "name its database in the URL",
        ));
    }
    if slot.active && if_active == IfActive::Refuse {
        return Err(Error::stop(format!("the slot {name} is in use"), "stop the process that reads it, and try again"));
    }
    let end_reader = "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE slot_name = $1";
    client.execute(end_reader, &[&name]).await.map_err(classify)?;
    // A slot that was still being created went with its session.
    let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";
    client.execute(drop, &[&name]).await.map_err(classify)?;
    Ok(Some(format!("the slot {name}")))
}

/// A snapshot that shows exactly the commits before `at`. It can be imported while this value lives.
pub struct Exported {
    pub at: Lsn,
    pub name: String,
    connection: Replication,
}

impl Exported {
    pub async fn close(self) {
        self.connection.close().await;
    }
}

pub enum NewSlot<'a> {
    Lasting(&'a str),
    /// Only for its snapshot.
    Temporary,
}

/// The server waits for every transaction that is writing, so the wait has a limit and names them.
pub async fn create(server: &Server, slot: NewSlot<'_>) -> Result<Exported> {
    let command = match slot {
        NewSlot::Lasting(name) if server.identity.version >= 17 => {
            format!("{} LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER)", identifier(name))
        }
        NewSlot::Lasting(name) => format!("{} LOGICAL pgoutput EXPORT_SNAPSHOT", identifier(name)),
        NewSlot::Temporary => {
            format!("{PREFIX}copy_{:016x} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", rand::random::<u64>())
        }
    };
    let mut connection = Replication::connect(&server.params).await?;
    connection.query(&format!("SET lock_timeout = {}", server.options.copy.wait.as_millis())).await?;
    // Without it the server would finish the slot for a client that has gone. Not every system has it.
    let _ = connection.query("SET client_connection_check_interval = 500").await;
    let (process, command) = (connection.process(), format!("CREATE_REPLICATION_SLOT {command}"));
    let mut waits_for = None;
    let answer = {
        let mut creating = std::pin::pin!(connection.query(&command));
        loop {
            if let Ok(answer) = tokio::time::timeout(NAME_BLOCKERS_AFTER, &mut creating).await {
                break answer;
            }
            let blockers = blockers(&server.client, process).await?;
            if let Some(blockers) = blockers.filter(|blockers| waits_for.as_ref() != Some(blockers)) {
                warn!("creating a slot waits for the open transaction of {blockers}");
                waits_for = Some(blockers);
            }
        }
    };
    let rows = answer.map_err(|error| match &waits_for {
        Some(blockers) if error.cause.contains("55P03") => {
            Error::passing(format!("gave up creating a slot, held up by {blockers}"))
                .with_remedy("end that transaction, or raise source.snapshot_wait_seconds")
        }
        _ if error.cause.contains("53400") => {
            error.with_remedy("raise max_replication_slots, or drop a slot; a copy needs one for a moment")
        }
        _ => error,
    })?;
    let Some([_, Some(at), Some(name), ..]) = rows.first().map(Vec::as_slice) else {
        return Err(Error::unexpected("the server made a slot and exported no snapshot"));
    };
    if let NewSlot::Lasting(slot) = slot {
        info!("created the slot {slot} at {at}");
    }
    Ok(Exported { at: at.parse()?, name: name.clone(), connection })
}

async fn blockers(client: &Client, process: i32) -> Result<Option<String>> {
    let sql = "SELECT string_agg(CASE WHEN blocker = 0 THEN 'a prepared transaction (see pg_prepared_xacts)'
                                      ELSE format('process %s (role %s, application %L)', blocker, usename, application_name) END, ', ')
               FROM unnest(pg_blocking_pids($1)) blocker LEFT JOIN pg_stat_activity ON pid = blocker";
    client.query_one_scalar(sql, &[&process]).await.map_err(classify)
}

/// A place that is past every commit so far, and that the stream will reach even on an idle server.
pub async fn horizon(client: &Client) -> Result<Lsn> {
    // Only flushed log is sent. Taking a transaction id ends in a commit record, which gets the rest flushed.
    let sql = "SELECT to_json(CASE WHEN lsn > pg_current_wal_flush_lsn() THEN (SELECT lsn WHERE pg_current_xact_id() IS NOT NULL)
                                   ELSE lsn END)::text FROM pg_current_wal_insert_lsn() lsn";
    json_row(client, sql, &[]).await
}

/// Ends what earlier holders of the pipeline left at the source. They all have this session's name.
pub async fn end_earlier_sessions(server: &Server) -> Result<()> {
    let sql = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
               WHERE application_name = (SELECT set_config('application_name', $1, false))
                 AND usename = session_user AND datname = current_database() AND pid <> pg_backend_pid()";
    server.client.execute(sql, &[&server.params.application_name]).await.map(drop).map_err(classify)
}

/// Tells a silent connection from a server that is decoding something large, of which it has nothing to send.
pub async fn require_busy_sender(client: &Client, slot: &str) -> Result<()> {
    const ANSWER_LIMIT: Duration = Duration::from_secs(10);
    let sql = "SELECT FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
               WHERE slot_name = $1 AND wait_event_type IS DISTINCT FROM 'Client'";
    match tokio::time::timeout(ANSWER_LIMIT, client.execute(sql, &[&slot])).await {
        Ok(Ok(1)) => Ok(()),
        _ => Err(Error::passing("the replication connection has gone silent")),
    }
}

pub async fn lag(client: &Client, state: &State) -> Result<Lag> {
    const RECENT_SECONDS: f64 = 2.0;
    const POLLS: usize = 15;
    let (Some(log), Some(lsn)) = (&state.detail().log, state.position.at) else { return Ok(Lag::default()) };
    let sql = format!(
        "SELECT json_build_array({LOG_END}, (extract(epoch FROM now() - '2000-01-01Z') * 1e6)::int8, coalesce(bool_or(active), false),
                                 max(replay_lsn))::text
         FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = $1"
    );
    let look = async || json_row::<(Lsn, i64, bool, Option<Lsn>)>(client, &sql, &[(&log.slot.name, Type::NAME)]).await;
    let (end, now, is_read, mut applied) = look().await?;
    let age = state.position.as_of.map(|as_of| now.saturating_sub(as_of).max(0) as f64 / 1e6);
    let lag = |applied: Option<Lsn>, seconds: Option<f64>| {
        let bytes = end.0.saturating_sub(applied.unwrap_or(lsn).max(lsn).0);
        Ok(Lag { seconds: if bytes == 0 { Some(0.0) } else { seconds }, bytes: Some(bytes) })
    };
    if lsn >= end || !is_read || age.is_some_and(|age| age < RECENT_SECONDS) {
        return lag(None, age);
    }
    // An idle pipeline seldom stores a checkpoint, but tells the server every second how far it has come.
    for _ in 0..POLLS {
        match applied {
            None => return lag(None, None),
            Some(applied) if applied >= end => break,
            Some(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        applied = look().await?.3;
    }
    lag(applied, age)
}
