//! Sets a checkpoint beside the server's log: is it the same history, and is the rest of it still there?

use super::binlog::{Event, Feed, Meaning, Name, Request};
use super::control::{Control, LogFile, gtids, in_time};
use super::gtids::Gtids;
use super::place::{Offset, Place, State};
use crate::client::mysql::{Flavor, Params};
use crate::error::{Error, Fault, Result};
use crate::pipeline::Lag;
use crate::source::plan::{self, START_OVER};
use crate::source::state::{Place as _, Step};

/// The transactions that a server has. MariaDB lists the last of each server in each domain.
pub struct Executed(Vec<Gtids>);

impl Executed {
    pub async fn read(control: &mut Control) -> Result<Self> {
        Ok(Self(match control.identity.flavor {
            Flavor::MySql => vec![control.executed_gtids().await?],
            Flavor::MariaDb => control
                .value("SELECT @@global.gtid_binlog_state")
                .await?
                .split(',')
                .map(gtids)
                .collect::<Result<_>>()?,
        }))
    }

    pub fn includes(&self, wanted: &Gtids) -> bool {
        let has_last = |(domain, &(number, server)): (&u32, &(u64, u32))| {
            self.0.iter().filter_map(|own| own.domains.get(domain)).any(|own| own.1 == server && own.0 >= number)
        };
        wanted.domains.iter().all(has_last) && (wanted.series.is_empty() || self.0.iter().any(|own| own.covers(wanted)))
    }
}

/// Whether the server is the one that the checkpoint was last read from, or has all that was read.
pub fn is_heir(server: &str, executed: &Executed, state: &State) -> bool {
    let has_gtids = state.position.at.as_ref().is_some_and(|at| at.gtids.as_ref().is_some_and(|set| !set.is_empty()));
    state.detail().log.as_ref().is_some_and(|log| log.server == server)
        || has_gtids && state.furthest().gtids.is_some_and(|read| executed.includes(&read))
}

/// Forgets the offsets, which were another server's. A copy that is not exact yet may hold rows that this one lacks.
fn inherit(state: &mut State, server: &str) {
    let at = state.position.at.clone().unwrap_or_default();
    let detail = state.edit();
    for table in &mut detail.tables {
        table.from = Place { offset: None, ..table.from.join(&at) };
        table.read_until = Place::default();
        if table.step != Step::Live {
            table.step = Step::Waiting;
        }
    }
    if let Some(log) = &mut detail.log {
        (log.server, log.generation, log.witness) = (server.to_owned(), log.generation + 1, None);
        log.replicated = None;
    }
    let position = &mut state.position;
    position.floor = Some(position.undecided.iter().fold(at, |floor, place| floor.meet(place)));
    for place in [&mut position.at, &mut position.floor, &mut position.undecided].into_iter().flatten() {
        place.offset = None;
    }
}

/// Gives the reason why the log doesn't continue from the checkpoint, if there is one.
pub async fn resume(control: &mut Control, params: &Params, state: &mut State) -> Result<Option<Error>> {
    let (executed, files) = (Executed::read(control).await?, control.log_files().await?);
    let server = control.identity.server.clone();
    let gap = |cause: &str| Ok(Some(plan::gap(cause)));
    if !is_heir(&server, &executed, state) {
        return gap("this server lacks transactions that the pipeline has read from another");
    }
    if state.detail().log.as_ref().is_some_and(|log| log.server != server) {
        inherit(state, &server);
    }
    let (furthest, floor) = (state.furthest(), state.position.floor.clone().unwrap_or_default());
    let is_cut_short = |read: Offset| match files.iter().find(|file| file.end.file >= read.file) {
        Some(file) => file.end < read,
        None => true,
    };
    let offsets = state.position.at.iter().chain([&furthest]).filter_map(|place| place.offset);
    if offsets.into_iter().any(is_cut_short) || furthest.gtids.is_some_and(|read| !executed.includes(&read)) {
        return gap(
            "the source's log ends before the checkpoint: it was reset or restored, or lost commits in a crash",
        );
    }
    if let Some((number, begun)) = state.detail().log.as_ref().and_then(|log| log.witness)
        && let Some(file) = files.iter().find(|file| file.end.file == number)
        && witness(params, control.identity.flavor, file).await? != (number, begun)
    {
        return gap(&format!(
            "{} is not the file that the pipeline read: the source's log was reset or replaced",
            file.name
        ));
    }
    Ok(start_of(control, &files, &floor).await?.err())
}

/// Streams the log from a place on.
pub async fn open(control: &mut Control, params: &Params, server_id: u32, place: &Place) -> Result<Feed> {
    let (files, flavor) = (control.log_files().await?, control.identity.flavor);
    let request = start_of(control, &files, place).await??;
    let oldest = files.first().map(|file| Offset { byte: Offset::FIRST_BYTE, ..file.end });
    let unread = place.offset.max(oldest).filter(|_| flavor == Flavor::MySql && place.offset.is_some());
    let fallback = by_offset(&files, unread).filter(|_| matches!(request, Request::After(_)));
    in_time(async {
        let mut feed = Feed::open(params, flavor, server_id, request).await?;
        let Some(fallback) = fallback else { return Ok(feed) };
        // Asked by GTIDs, MySQL passes over a file that has no new one, such as a file written while they were off.
        feed.next().await?;
        if unread.is_some_and(|at| at.file >= feed.offset().file) {
            return Ok(feed);
        }
        feed.close().await;
        Feed::open(params, flavor, server_id, fallback).await
    })
    .await
}

fn file_of(files: &[LogFile], offset: Option<Offset>) -> Option<&LogFile> {
    files.iter().find(|file| offset.is_some_and(|at| at.file == file.end.file))
}

fn by_offset(files: &[LogFile], offset: Option<Offset>) -> Option<Request> {
    let at = offset.filter(|at| at.is_addressable())?;
    Some(Request::At { file: file_of(files, offset)?.name.clone(), byte: at.byte })
}

/// How to ask for the log from a place on, unless it is gone.
pub async fn start_of(control: &mut Control, files: &[LogFile], place: &Place) -> Result<Result<Request, Error>> {
    let (file, by_offset) = (file_of(files, place.offset), by_offset(files, place.offset));
    let request = match (control.identity.flavor, &place.gtids, files.first()) {
        (Flavor::MySql, Some(_), _) if control.value("SELECT @@gtid_mode").await? != "ON" => {
            let remedy = format!("turn gtid_mode on again; if anything was written meanwhile, {START_OVER}");
            return Ok(Err(Error::stop("the pipeline's position is a set of GTIDs, and gtid_mode is not ON", remedy)
                .with_fault(Fault::Gap)));
        }
        (Flavor::MySql, Some(read), _) => {
            let purged = gtids(&control.value("SELECT @@global.gtid_purged").await?)?;
            read.covers(&purged).then(|| Request::After(read.clone()))
        }
        (Flavor::MariaDb, Some(read), Some(first)) if by_offset.is_none() => {
            let purged = control.place_at(&first.name, Offset::FIRST_BYTE).await?.gtids.unwrap_or_default();
            // In the same log, only files that held nothing after the place may be missing.
            let is_whole =
                if place.offset.is_some() && file.is_none() { *read == purged } else { read.covers(&purged) };
            is_whole.then(|| Request::After(read.clone()))
        }
        _ => by_offset,
    };
    let remedy = format!("keep logs for longer (binlog_expire_logs_seconds); then {START_OVER}");
    Ok(request.ok_or_else(|| {
        Error::stop(format!("the source has purged its log after {place}"), remedy).with_fault(Fault::Gap)
    }))
}

/// A file's number, and the time at which it was begun.
pub async fn witness(params: &Params, flavor: Flavor, file: &LogFile) -> Result<(u32, u32)> {
    let request = Request::At { file: file.name.clone(), byte: Offset::FIRST_BYTE };
    let begun = peek(params, flavor, request, |event, _| matches!(event, Event::Format)).await?;
    Ok((file.end.file, begun))
}

/// The age of the oldest transaction that the target lacks.
pub async fn lag(params: &Params, state: &State) -> Result<Lag> {
    let mut control = Control::open(params).await?;
    let is_same_log = state.detail().log.as_ref().is_some_and(|log| log.server == control.identity.server);
    let Some(at) = state.position.at.as_ref().filter(|_| is_same_log) else { return Ok(Lag::default()) };
    let (files, end) = (control.log_files().await?, control.log_end().await?);
    if at.offset >= Some(end) {
        return Ok(Lag { seconds: Some(0.0), bytes: Some(0) });
    }
    let bytes = at.offset.map(|at| {
        let unread = files.iter().filter(|file| file.end.file >= at.file);
        unread.map(|file| file.end.byte).sum::<u64>().saturating_sub(at.byte)
    });
    let (request, mut is_behind) = (start_of(&mut control, &files, at).await??, false);
    let written = peek(params, control.identity.flavor, request, |event, offset| {
        is_behind = matches!(event, Event::Start { .. });
        is_behind || offset >= end
    });
    let written = f64::from(written.await?);
    let now = control.value("SELECT unix_timestamp()").await?.parse::<f64>().ok();
    Ok(Lag { seconds: now.map(|now| if is_behind { (now - written).max(0.0) } else { 0.0 }), bytes })
}

/// Whether the log between two places has rows of the chosen tables, or a statement that may have changed any.
pub async fn has_changes(
    control: &mut Control,
    params: &Params,
    from: &Place,
    until: Offset,
    is_chosen: impl Fn(&str, &str) -> bool,
) -> Result<bool> {
    let files = control.log_files().await?;
    let (request, mut has_changes) = (start_of(control, &files, from).await??, false);
    let peeking = peek(params, control.identity.flavor, request, |event, offset| {
        has_changes = offset <= until
            && match event {
                Event::TableMap(map) => {
                    is_chosen(&String::from_utf8_lossy(map.database), &String::from_utf8_lossy(map.table))
                }
                Event::Query(query) => match Meaning::of(&String::from_utf8_lossy(&query.text), query.sql_mode) {
                    Meaning::Redefine(names) => names.iter().any(|name| is_named(name, query.database, &is_chosen)),
                    Meaning::Truncate(name) => is_named(&name, query.database, &is_chosen),
                    meaning => {
                        matches!(meaning, Meaning::XaCommit(_) | Meaning::DropDatabase(_) | Meaning::Write { .. })
                    }
                },
                Event::Payload => true,
                _ => false,
            };
        has_changes || offset >= until
    });
    peeking.await.map(|_| has_changes)
}

fn is_named(name: &Name, session_database: &[u8], is_chosen: impl Fn(&str, &str) -> bool) -> bool {
    is_chosen(
        &if name.database.is_empty() { String::from_utf8_lossy(session_database) } else { (&name.database).into() },
        &name.table,
    )
}

/// The time of the first event that is wanted.
async fn peek(
    params: &Params,
    flavor: Flavor,
    request: Request,
    mut is_wanted: impl FnMut(&Event<'_>, Offset) -> bool,
) -> Result<u32> {
    let peeking = async {
        let mut feed = Feed::open(params, flavor, rand::random::<u32>() | 1 << 31, request).await?;
        loop {
            let raw = feed.next().await?;
            if Event::parse(&raw).is_ok_and(|event| is_wanted(&event, feed.offset())) {
                feed.close().await;
                return Ok(raw.header().timestamp());
            }
        }
    };
    in_time(peeking).await
}
