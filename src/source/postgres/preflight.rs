//! Checks that the server can stream, and that its log still continues from the checkpoint.

use serde::Deserialize;

use super::catalog::{Catalog, json_row};
use super::replication::Replication;
use super::slot::{self, LOG_END, SlotInfo};
use super::state::{Log, Owned, State};
use super::{Lsn, Server};
use crate::client::postgres::Identity;
use crate::error::{Error, Fault, Findings, Result};
use crate::pipeline::PipelineId;
use crate::source::SnapshotMode;
use crate::source::plan;
use crate::sql::identifier;

const DROP_FIRST: &str = "run `logwake drop --yes` on the pipeline, and then run it with --set target.existing=replace";

#[derive(Deserialize)]
struct Settings {
    wal_level: String,
    is_standby: bool,
    has_free_slot: bool,
    is_log_capped: bool,
    any_reader_is_synchronous: bool,
    may_create: bool,
    role: String,
    database: String,
    end: Lsn,
}

/// Settles which slot and publication the pipeline has, or is to have.
pub async fn choose_log(server: &Server, id: &PipelineId, state: &mut State, findings: &mut Findings) -> Result<()> {
    let options = &server.options;
    match &state.detail().log {
        Some(_) if options.copy.mode == SnapshotMode::Only => {
            findings.problem(
                "this pipeline streams, and --snapshot only would leave its slot behind",
                "drop it first, or use --name",
            );
        }
        Some(log) => {
            for (setting, given, stored) in
                [("slot", &options.slot, &log.slot), ("publication", &options.publication, &log.publication)]
            {
                if given.as_ref().is_some_and(|given| *given != stored.name) {
                    findings.problem(
                        format!("the pipeline uses the {setting} {}, and source.{setting} names another", stored.name),
                        DROP_FIRST,
                    );
                }
            }
        }
        None if options.copy.mode == SnapshotMode::Only => {}
        None => {
            let generated = format!("{}{id}", slot::PREFIX);
            let name = options.slot.clone().unwrap_or_else(|| generated.clone());
            let slot = Owned { made_by_logwake: slot::find(&server.client, &name).await?.is_none(), name };
            let publication = Owned {
                made_by_logwake: options.publication.is_none(),
                name: options.publication.clone().unwrap_or(generated),
            };
            let system = server.identity.system.clone();
            state.edit().log =
                Some(Log { system, timeline: 0, generation: 0, slot, publication, is_established: false });
        }
    }
    // Somebody else's slot that is gone, logwake can only make anew.
    if let Some(log) = state.detail().log.as_ref().filter(|_| state.has_run() && state.position.at.is_none())
        && slot::find(&server.client, &log.slot.name).await?.is_none()
    {
        state.edit().log.iter_mut().for_each(|log| log.slot.made_by_logwake = true);
    }
    Ok(())
}

pub async fn check(server: &Server, state: &mut State, catalog: &Catalog, findings: &mut Findings) -> Result<()> {
    let Some(log) = state.detail().log.clone() else { return Ok(()) };
    let sql = format!(
        "SELECT json_build_object(
           'wal_level', current_setting('wal_level'), 'is_standby', pg_is_in_recovery(), 'end', {LOG_END},
           'has_free_slot', (SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int,
           'is_log_capped', current_setting('max_slot_wal_keep_size') <> '-1',
           'any_reader_is_synchronous', current_setting('synchronous_standby_names') LIKE '%*%',
           'may_create', has_database_privilege(current_database(), 'CREATE'),
           'role', quote_ident(current_user), 'database', quote_ident(current_database()))::text"
    );
    let settings: Settings = json_row(&server.client, &sql, &[]).await?;
    check_server(&settings, findings);
    check_release(&server.identity, findings);
    check_publication(&log, state, catalog, &settings, findings);
    let slot = slot::find(&server.client, &log.slot.name).await?;
    match state.position.floor {
        Some(floor) => findings.problems.extend(gap(&log.slot.name, slot.as_ref(), floor)),
        None => check_first_start(server, &log, slot.as_ref(), &settings, state, findings),
    }
    if state.position.at.is_some_and(|lsn| lsn > settings.end) && !settings.is_standby {
        findings
            .problems
            .push(plan::gap("the source's log ends before the checkpoint, so it was restored to an earlier time"));
    }
    match Replication::connect(&server.params).await {
        Ok(mut connection) => {
            follow_timeline(server, &mut connection, state, findings).await?;
            connection.close().await;
        }
        Err(error) if error.fault == Fault::Passing => return Err(error),
        Err(error) if error.cause.contains("42501") => {
            findings.problem(
                format!("the role may not read the log: {}", error.cause),
                format!(
                    "ALTER ROLE {0} REPLICATION; or on RDS and Aurora: GRANT rds_replication TO {0};",
                    settings.role
                ),
            );
        }
        Err(error) => findings.problems.push(error),
    }
    Ok(())
}

/// Postgres skips ahead without a word when asked for a place that its slot has passed.
pub fn gap(name: &str, slot: Option<&SlotInfo>, floor: Lsn) -> Option<Error> {
    let cause = match slot {
        None => format!("the slot {name} is gone"),
        Some(slot) if slot.is_lost => format!("the slot {name} was invalidated, and the log that it kept is gone"),
        Some(SlotInfo { is_suitable: true, confirmed: Some(confirmed), .. }) if *confirmed <= floor => return None,
        Some(slot) => format!(
            "the slot {name} is at {}, past the target's checkpoint: it was recreated or advanced, or the target was \
             restored from a backup",
            slot.confirmed.unwrap_or_default()
        ),
    };
    Some(plan::gap(format!("{cause}; changes since {floor} can't be read")))
}

fn check_server(settings: &Settings, findings: &mut Findings) {
    if settings.wal_level != "logical" {
        findings.problem(
            format!("wal_level is {}, and streaming needs logical", settings.wal_level),
            "ALTER SYSTEM SET wal_level = logical; and restart the server (on RDS, set rds.logical_replication to 1)",
        );
    }
    if settings.is_standby {
        findings.problem(
            "the source is a standby",
            "point it at the primary; with several hosts, add target_session_attrs=primary",
        );
    }
    if !settings.is_log_capped {
        findings.warning(
            "nothing caps the log that the slot retains, so a pipeline that stays stopped can fill the source's disk",
            "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();",
        );
    }
    if settings.any_reader_is_synchronous {
        findings.problem(
            "synchronous_standby_names has a '*', so the application's commits could wait for logwake",
            "name the standbys there instead",
        );
    }
}

/// Earlier releases can drop the changes of a table that joins a publication while it is being written.
fn check_release(Identity { version, minor_version, .. }: &Identity, findings: &mut Findings) {
    const FIRST_SAFE: [(u32, u32); 4] = [(14, 18), (15, 13), (16, 9), (17, 5)];
    if let Some((_, safe)) = FIRST_SAFE.iter().find(|(major, safe)| major == version && minor_version < safe) {
        findings.warning(format!("Postgres {version}.{minor_version} can lose changes to a table that is added to a running pipeline during a write to it"), format!("upgrade the source to {version}.{safe} or later, or name the tables one by one in --tables"));
    }
}

fn check_publication(log: &Log, state: &State, catalog: &Catalog, settings: &Settings, findings: &mut Findings) {
    let name = identifier(&log.publication.name);
    match &catalog.publication {
        None if state.position.at.is_some() => {
            findings.problems.push(plan::gap(format!("the publication {name} is gone")))
        }
        None if !log.publication.made_by_logwake => findings.problem(
            format!("the publication {name} doesn't exist"),
            format!(
                "CREATE PUBLICATION {name} FOR TABLE ...; or leave source.publication unset, and logwake makes its own"
            ),
        ),
        None if !settings.may_create => findings.problem(
            "the role may not create a publication",
            format!(
                "GRANT CREATE ON DATABASE {} TO {}; or name an existing one in source.publication",
                settings.database, settings.role
            ),
        ),
        Some(publication) if !publication.has_every_action => findings.problem(
            format!("the publication {name} leaves out some kinds of change"),
            format!("ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate');"),
        ),
        _ => {}
    }
}

fn check_first_start(
    server: &Server,
    log: &Log,
    slot: Option<&SlotInfo>,
    settings: &Settings,
    state: &State,
    findings: &mut Findings,
) {
    let (options, name) = (&server.options, &log.slot.name);
    let copies = options.copy.mode == SnapshotMode::Initial || state.has_run();
    let given = slot.filter(|_| !log.slot.made_by_logwake);
    if !settings.has_free_slot && (slot.is_none() || given.is_some() && copies) {
        findings.problem(
            "every replication slot is taken",
            "drop one that is unused, or raise max_replication_slots and restart the server",
        );
    }
    let make_another = if state.has_run() {
        "drop it with `logwake drop SOURCE --slot NAME --yes`"
    } else {
        "name another in source.slot, or leave that unset"
    };
    match given {
        None if !log.slot.made_by_logwake => findings.problem(format!("the slot {name} is gone"), DROP_FIRST),
        Some(slot) if !slot.is_suitable || slot.is_lost => {
            findings.problem(
                format!("the slot {name} is not a valid pgoutput slot of this database, without two-phase decoding"),
                make_another,
            );
        }
        Some(slot) if slot.active => {
            findings.problem(format!("another process reads the slot {name}"), format!("stop it, or {make_another}"))
        }
        Some(_) if !copies && log.publication.made_by_logwake => findings.problem(
            format!("the slot {name} can be read only through a publication that is older than its position"),
            "name that publication in source.publication",
        ),
        _ => {}
    }
    let earliest = given.and_then(|slot| slot.confirmed);
    if let Some(start) = options
        .start
        .filter(|_| !copies)
        .filter(|&start| earliest.is_none_or(|earliest| start < earliest) || start > settings.end)
    {
        findings.problem(
            format!("no slot has kept the log from source.start, {start}"),
            "name in source.slot a slot that stands at or before it, or copy the tables with --snapshot initial",
        );
    }
}

/// A promoted replica continues the pipeline only if it had all that the target has.
async fn follow_timeline(
    server: &Server,
    connection: &mut Replication,
    state: &mut State,
    findings: &mut Findings,
) -> Result<()> {
    let identified = connection.query("IDENTIFY_SYSTEM").await?;
    let Some([Some(system), Some(timeline), ..]) = identified.first().map(Vec::as_slice) else {
        return Err(Error::unexpected("the server didn't identify itself"));
    };
    if *system != server.identity.system {
        return Err(Error::stop(
            "the source's address leads to more than one server",
            "connect to the primary itself, and not through a balancer",
        ));
    }
    let timeline: u32 = timeline.parse().map_err(Error::unexpected)?;
    let Some(stored) = state.detail().log.as_ref().map(|log| log.timeline).filter(|&stored| stored != timeline) else {
        return Ok(());
    };
    let has_started = state.position.at.is_some();
    if has_started {
        let history = if timeline > stored {
            connection.query(&format!("TIMELINE_HISTORY {timeline}")).await?
        } else {
            Vec::new()
        };
        let history = history.into_iter().flatten().last().flatten().unwrap_or_default();
        let fork = history
            .lines()
            .find_map(|line| line.strip_prefix(&format!("{stored}\t"))?.split('\t').next()?.parse::<Lsn>().ok());
        if fork.is_none_or(|fork| fork < state.furthest()) {
            findings.problems.push(plan::gap(format!(
                "the source is on timeline {timeline}, which lacks commits of timeline {stored} that the target has"
            )));
        }
    }
    if let Some(log) = &mut state.edit().log {
        (log.timeline, log.generation) = (timeline, log.generation + u32::from(has_started));
    }
    Ok(())
}
