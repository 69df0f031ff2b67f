//! Checks that the server logs every row that changes, and that the account may read them.

use std::collections::{BTreeSet, HashMap};

use super::catalog::Catalog;
use super::place::{Log, Place, State};
use super::snapshot::Locks;
use super::{Server, history, replica};
use crate::client::mysql::{Flavor, Grants, server_code};
use crate::error::{Findings, Result};
use crate::source::SnapshotMode;

const SETTINGS: &[&str] = &[
    "log_bin",
    "binlog_format",
    "binlog_row_metadata",
    "binlog_row_image",
    "binlog_expire_logs_seconds",
    "gtid_mode",
    "sync_binlog",
];
const SHORTEST_RETENTION_SECONDS: u64 = 86_400;

pub async fn check(server: &mut Server, state: &mut State, catalog: &Catalog, findings: &mut Findings) -> Result<()> {
    let (control, options) = (&mut server.control, &server.options);
    let flavor = control.identity.flavor;
    if options.copy.mode == SnapshotMode::Only {
        if state.detail().log.is_some() {
            findings.problem(
                "this pipeline streams, and --snapshot only would lose its place",
                "drop it first, or use --name",
            );
        }
        return Ok(());
    }
    if state.position.at.is_none() {
        let (server, generation) =
            (control.identity.server.clone(), state.detail().log.as_ref().map_or(0, |log| log.generation));
        state.edit().log = Some(Log { server, generation, witness: None, replicated: None, is_established: false });
    }
    let (settings, grants) = (control.settings(SETTINGS).await?, control.grants().await?);
    let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
    check_settings(&settings, flavor, findings);
    let has_gtids = state.position.at.as_ref().map_or(is("gtid_mode", "ON"), |at| at.gtids.is_some());
    if options.copy.mode == SnapshotMode::Initial || state.has_run() {
        check_locks(catalog, state, Locks::needed(control, has_gtids).await?, &grants, findings);
    }
    if !is("log_bin", "ON") {
        return Ok(());
    }
    let rights = grants.statement("REPLICATION SLAVE, REPLICATION CLIENT", None);
    let reading = async {
        let [_, _, only, never] = control.log_status().await?;
        check_filters(catalog, &only, &never, findings);
        let files = control.log_files().await?;
        match (state.position.at.is_some(), files.last()) {
            (true, _) => findings.problems.extend(history::resume(control, &options.params, state).await?),
            (false, Some(last)) => {
                let witness = history::witness(&options.params, flavor, last).await?;
                state.edit().log.iter_mut().for_each(|log| log.witness = Some(witness));
            }
            (false, None) => {}
        }
        Ok(files)
    };
    let files = match reading.await {
        Ok(files) => files,
        Err(error) if matches!(server_code(&error), Some(1045 | 1227)) => {
            findings.problem("the account may not read the log", rights);
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    if let Some(start) = options.start.as_ref().filter(|_| !state.has_run()) {
        let is_past_end = |place: &Place| {
            files.iter().any(|file| place.offset.is_some_and(|at| at.file == file.end.file && at > file.end))
        };
        let is_foreign = start.gtids.as_ref().is_some_and(|set| !server.executed.includes(set));
        if is_foreign || is_past_end(start) || history::start_of(control, &files, start).await?.is_err() {
            findings.problem(
                format!("the source's log doesn't go on from source.start, {start}"),
                "give a place that SHOW BINARY LOGS still has, and GTIDs only if they are on; or make a copy",
            );
        }
    }
    let replicated = replica::check(control, state, findings).await?;
    if state.detail().log.as_ref().is_some_and(|log| log.replicated != replicated) {
        state.edit().log.iter_mut().for_each(|log| log.replicated.clone_from(&replicated));
    }
    Ok(())
}

fn check_settings(settings: &HashMap<String, String>, flavor: Flavor, findings: &mut Findings) {
    let value = |name: &str| settings.get(name).map_or("", String::as_str);
    let setting = |name: &str, wanted: &str| {
        let own = match flavor {
            Flavor::MySql => format!("SET PERSIST {name} = '{wanted}';"),
            Flavor::MariaDb => format!("SET GLOBAL {name} = '{wanted}'; and the same in the server's option file;"),
        };
        format!(
            "{own} on a managed service, set {name}={wanted} in the parameter group (RDS, Aurora), the database flags \
             (Cloud SQL) or the server parameters (Azure)"
        )
    };
    if value("log_bin") != "ON" {
        findings.problem(
            "the source keeps no binary log: log_bin is OFF",
            "restart it with log_bin and server_id set; on a managed service, turn on automated backups",
        );
    }
    if value("binlog_format") != "ROW" {
        let remedy = format!("{}; then have the application reconnect", setting("binlog_format", "ROW"));
        findings.problem(format!("binlog_format is {}, so the log may lack rows", value("binlog_format")), remedy);
    }
    if value("binlog_row_metadata") != "FULL" {
        findings.problem(
            "binlog_row_metadata is not FULL, so the log names no columns",
            setting("binlog_row_metadata", "FULL"),
        );
    }
    if value("binlog_row_image") != "FULL" {
        let remedy = setting("binlog_row_image", "FULL");
        match flavor {
            Flavor::MySql => findings.warning(
                "binlog_row_image is not FULL: an insert that leaves a column to its default will stop the pipeline",
                remedy,
            ),
            Flavor::MariaDb => findings
                .problem("binlog_row_image is not FULL, so the log may lack columns that an update changes", remedy),
        }
    }
    if value("sync_binlog") != "1" {
        findings.warning(
            "sync_binlog is not 1: if the source's machine crashes, its log may differ from its tables",
            "SET GLOBAL sync_binlog = 1;",
        );
    }
    if let Ok(seconds @ 1..SHORTEST_RETENTION_SECONDS) = value("binlog_expire_logs_seconds").parse() {
        findings.warning(
            format!(
                "the source keeps its log for {seconds} s, and a longer stop or copy means copying everything again"
            ),
            "raise binlog_expire_logs_seconds",
        );
    }
}

fn check_locks(catalog: &Catalog, state: &State, locks: Locks, grants: &Grants, findings: &mut Findings) {
    let settled = state.detail().tables.iter().filter(|table| state.position.at.is_some() && !table.needs_copy());
    let settled: BTreeSet<_> = settled.map(|table| &table.name).collect();
    let to_copy = catalog.tables.iter().map(|table| &table.schema).filter(|table| !settled.contains(&table.name));
    let locked: BTreeSet<_> = to_copy.filter(|table| locks.include(table)).map(|table| &table.name.schema).collect();
    for database in locked.into_iter().filter(|database| !grants.allow("LOCK TABLES", database)) {
        findings.problem(
            format!("a copy starts under a brief lock of its table, which the account may not take in {database}"),
            grants.statement("LOCK TABLES", Some(database)),
        );
    }
}

fn check_filters(catalog: &Catalog, only: &str, never: &str, findings: &mut Findings) {
    let databases: BTreeSet<_> = catalog.tables.iter().map(|table| table.schema.name.schema.as_str()).collect();
    let lists = |list: &str, database: &str| format!(",{list},").contains(&format!(",{database},"));
    for database in databases {
        if if only.is_empty() { lists(never, database) } else { !lists(only, database) } {
            findings.problem(
                format!("the source leaves {database} out of its log"),
                "restart it without binlog_do_db and binlog_ignore_db",
            );
        }
    }
    if !only.is_empty() || !never.is_empty() {
        findings.warning(
            "the source filters its log by database, which can hide a TRUNCATE or ALTER that is run from another one",
            "restart it without binlog_do_db and binlog_ignore_db",
        );
    }
}
