//! Gathers events into transactions, and gives out those that committed.
//!
//! The log also holds changes that were undone, and prepared transactions whose fate comes later.
//! So nothing leaves here before its commit, and whatever can't be applied is known by then.

use hashbrown::HashMap;
use mysql_async::binlog::events::Event as Raw;

use super::reach;
use super::route::{Route, Trouble};
use super::spool::{Label, Spool};
use super::turns::{Statement, UNEXPLAINED};
use crate::change::Stamp;
use crate::error::{Error, Result};
use crate::source::mysql::binlog::{Event, Meaning, Name, Query, Rows, TableMap};
use crate::source::mysql::ddl::Ddl;
use crate::source::mysql::gtids::Gtid;
use crate::source::mysql::place::{Offset, Place};
use crate::source::mysql::reader::Reading;
use crate::source::mysql::value::Role;
use crate::source::plan::START_OVER;
use crate::source::state::Place as _;

const STATEMENT: Trouble = ("a write was logged as a statement", "set binlog_format = 'ROW' in every session");
const MOST_REMEMBERED_MAPS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Truncate,
    Drop,
    Recopy(&'static str),
    Stop(Trouble),
}

#[derive(Default)]
pub struct Transaction {
    pub start: Offset,
    pub gtid: Option<Gtid>,
    time: i64,
    server: u32,
    pub spool: Spool,
    /// What it does to tables besides changing rows.
    pub effects: Vec<(usize, Effect)>,
    /// The DDL behind those, if it can be read.
    pub statement: Option<Statement>,
    /// It ends with a commit of its own, and not with its first statement.
    is_open: bool,
    row_events: u32,
    savepoints: HashMap<String, u64>,
    /// The tables that it wrote to and that no rollback restores.
    lasting: Vec<usize>,
}

impl Transaction {
    pub fn stamp(&self) -> Stamp {
        let gtid = self.gtid.as_ref().map(|gtid| gtid.to_string().into());
        Stamp { time: self.time, place: self.start.as_number(), server: self.server, gtid, ..Stamp::default() }
    }

    fn affect(&mut self, tables: impl IntoIterator<Item = usize>, effect: Effect) {
        let new: Vec<_> =
            tables.into_iter().map(|table| (table, effect)).filter(|new| !self.effects.contains(new)).collect();
        self.effects.extend(new);
    }

    fn roll_back(&mut self, length: u64) -> Result<()> {
        self.affect(
            self.lasting.clone(),
            Effect::Recopy("a transaction that wrote to it was undone, and its engine can't undo"),
        );
        self.spool.cut(length)
    }
}

/// What a table map leads to.
#[derive(Clone, Copy)]
enum Lead {
    Nowhere,
    Route(u32),
    Effect(usize, Effect),
}

#[derive(Default)]
pub struct Assembler {
    pub routes: Vec<Route>,
    by_body: HashMap<Vec<u8>, Lead>,
    by_id: HashMap<u64, Lead>,
    current: Option<Transaction>,
    /// By their XA ids, each with the place before it.
    prepared: HashMap<String, (Place, Transaction)>,
    /// The place before the prepare of the transaction that was given out last, until that is applied.
    deciding: Option<Place>,
}

impl Assembler {
    pub fn is_between_transactions(&self) -> bool {
        self.current.is_none()
    }

    /// The place before every transaction that is prepared.
    pub fn undecided(&self) -> Option<Place> {
        let places = self.prepared.values().map(|(before, _)| before).chain(&self.deciding);
        places.cloned().reduce(|one, other| one.meet(&other))
    }

    /// The transaction that was given out last is applied.
    pub fn settle(&mut self) {
        self.deciding = None;
    }

    /// Takes the place before the transaction, and where the event starts. Gives a transaction that has ended.
    pub async fn take(
        &mut self,
        reading: &mut Reading,
        raw: &Raw,
        event: Event<'_>,
        before: &Place,
        start: Offset,
    ) -> Result<Option<Transaction>> {
        let stop = |what: &str| Error::stop(format!("at {start} in the source's log, {what}"), START_OVER);
        match (event, &mut self.current) {
            (Event::Heartbeat | Event::Aside, _) | (Event::Payload, Some(_)) => {}
            // A server that crashed has undone what it didn't finish logging.
            (Event::Format, _) => self.current = None,
            (Event::Start { gtid, is_open, time }, None) => {
                self.by_id.clear();
                let server = raw.header().server_id();
                self.current = Some(Transaction { start, gtid, time, server, is_open, ..Transaction::default() });
            }
            (Event::TableMap(map), Some(_)) => {
                let lead = self.lead(reading, &map);
                self.by_id.insert(map.id, lead);
            }
            (Event::Rows(rows), Some(_)) => {
                self.rows(reading, raw, &rows, start).ok_or_else(|| stop("rows come with no table map"))??
            }
            (Event::Query(query), Some(_)) => return self.query(reading, &query).await,
            (Event::Commit, Some(_)) => return Ok(self.current.take()),
            (Event::Prepare(id), Some(current)) => {
                current.spool.park()?;
                let ended = Transaction { start: current.start, gtid: current.gtid.clone(), ..Transaction::default() };
                self.prepared.extend(self.current.take().map(|prepared| (id, (before.clone(), prepared))));
                return Ok(Some(ended));
            }
            (Event::Incident, _) => return Err(stop("the server says that it failed to log some changes")),
            (Event::Unknown(code), _) => {
                let cause =
                    format!("the event at {start} in the source's log has type {code}, which logwake doesn't know");
                return Err(Error::stop(cause, format!("upgrade logwake, or {START_OVER}")));
            }
            (Event::Start { .. }, Some(_)) => return Err(stop("a transaction starts before the last one has ended")),
            (_, None) => return Err(stop("an event is outside any transaction; source.start must lie between two")),
        }
        Ok(None)
    }

    fn lead(&mut self, reading: &Reading, map: &TableMap<'_>) -> Lead {
        if let Some(&known) = self.by_body.get(map.body) {
            return known;
        }
        let [database, table] = [map.database, map.table].map(String::from_utf8_lossy);
        let lead = reading.catalog.find(&database, &table).map_or(Lead::Nowhere, |table| {
            let source = &reading.catalog.tables[table];
            let Ok(logged) = map.columns(reading.server.control.identity.flavor) else {
                return Lead::Effect(table, Effect::Stop(Route::MISFIT));
            };
            match Route::new(table, source, &logged, &reading.charsets) {
                Ok(route) if !route.is_key_enforced(&logged) => {
                    Lead::Effect(table, Effect::Recopy("its rows changed while its key's index was gone"))
                }
                Ok(route) => {
                    self.routes.push(route);
                    Lead::Route(self.routes.len() as u32 - 1)
                }
                Err(Route::MISFIT) => Lead::Effect(table, Effect::Recopy(Route::MISFIT.0)),
                Err(trouble) => Lead::Effect(table, Effect::Stop(trouble)),
            }
        });
        if self.by_body.len() >= self.routes.len() + MOST_REMEMBERED_MAPS {
            self.by_body.retain(|_, lead| matches!(lead, Lead::Route(_)));
        }
        self.by_body.insert(map.body.to_vec(), lead);
        lead
    }

    fn rows(&mut self, reading: &Reading, raw: &Raw, rows: &Rows<'_>, start: Offset) -> Option<Result<()>> {
        let current = self.current.as_mut()?;
        current.row_events = current.row_events.saturating_add(1);
        // An event with no rows only ends a statement.
        match *self.by_id.get(&rows.table_id).or(rows.images.0.is_empty().then_some(&Lead::Nowhere))? {
            Lead::Nowhere => {}
            Lead::Effect(table, effect) => current.affect([table], effect),
            Lead::Route(number) => {
                let route = &self.routes[number as usize];
                if !reading.catalog.tables[route.table].is_transactional && !current.lasting.contains(&route.table) {
                    current.lasting.push(route.table);
                }
                let (code, byte) = (raw.header().event_type_raw(), start.byte as u32);
                let label = Label { code, route: number, number: current.row_events, byte };
                match route.check(rows) {
                    Ok(()) => return Some(current.spool.push(label, raw.data())),
                    Err(trouble) => current.affect([route.table], Effect::Stop(trouble)),
                }
            }
        }
        Some(Ok(()))
    }

    async fn query(&mut self, reading: &mut Reading, query: &Query<'_>) -> Result<Option<Transaction>> {
        let Some(current) = &mut self.current else { return Ok(None) };
        let meaning = meaning(reading, query).await?;
        let whole = |name: Name| match name.database.as_str() {
            "" => Name { database: String::from_utf8_lossy(query.database).into_owned(), ..name },
            _ => name,
        };
        let catalog = &reading.catalog;
        let find = |name: Name| {
            let name = whole(name);
            catalog.find(&name.database, &name.table)
        };
        match meaning {
            Meaning::Nothing => {}
            Meaning::Begin => current.is_open = true,
            Meaning::Commit => current.is_open = false,
            Meaning::Rollback => {
                current.is_open = false;
                current.roll_back(0)?;
            }
            Meaning::Savepoint(name) => drop(current.savepoints.insert(name, current.spool.length())),
            Meaning::RollbackTo(name) => match current.savepoints.get(&name) {
                Some(&length) if length <= current.spool.length() => current.roll_back(length)?,
                _ => current.affect(
                    self.by_id.values().filter_map(|lead| match lead {
                        Lead::Route(number) => Some(self.routes[*number as usize].table),
                        _ => None,
                    }),
                    Effect::Recopy("a transaction went back to a savepoint that the log doesn't show"),
                ),
            },
            Meaning::XaRollback(id) => drop(self.prepared.remove(&id)),
            Meaning::XaCommit(id) => match self.prepared.remove(&id) {
                Some((before, prepared)) => {
                    (current.spool, current.effects, self.deciding) = (prepared.spool, prepared.effects, Some(before));
                }
                None => current.affect(
                    0..catalog.tables.len(),
                    Effect::Recopy("an XA transaction that was prepared before the stream began has committed"),
                ),
            },
            Meaning::Truncate(name) if query.uses_temporary_table => {
                current.affect(find(name), Effect::Recopy("it, or a temporary table of its name, was truncated"));
            }
            Meaning::Truncate(name) => current.affect(find(name), Effect::Truncate),
            Meaning::Redefine(names) => {
                current.affect(names.into_iter().filter_map(find), Effect::Recopy(UNEXPLAINED));
                // Text in another character set may read as UTF-8 by chance.
                let is_utf8 = query
                    .collation
                    .and_then(|id| reading.charsets.name(id))
                    .is_some_and(|name| name.starts_with("utf8"));
                if !current.effects.is_empty() && (is_utf8 || query.text.is_ascii()) {
                    let database = String::from_utf8_lossy(query.database).into_owned();
                    current.statement = Ddl::parse(&String::from_utf8_lossy(&query.text), query.sql_mode)
                        .map(|ddl| Statement { ddl, database });
                }
                reading.watch_soon();
            }
            Meaning::DropDatabase(name) => current.affect(catalog.tables_in(&name), Effect::Drop),
            Meaning::Write { target, words } => {
                current
                    .affect(reach::tables(reading, target.map(whole).as_ref(), &words).await?, Effect::Stop(STATEMENT));
            }
        }
        Ok(self.current.take_if(|current| !current.is_open))
    }
}

/// A statement is in its session's character set, except for what the server wrote itself.
async fn meaning(reading: &mut Reading, query: &Query<'_>) -> Result<Meaning> {
    let named =
        query.collation.and_then(|collation| reading.charsets.name(collation)).filter(|_| !query.text.is_ascii());
    let Some(name) = named.map(str::to_owned) else {
        return Ok(Meaning::of(&String::from_utf8_lossy(&query.text), query.sql_mode));
    };
    let (charset, mut scratch) =
        (reading.charsets.load(&mut reading.server.control, &name, Role::Value).await?, String::new());
    let [as_sent, as_written] = [charset.decode(&query.text, &mut scratch).unwrap_or(&query.text), &query.text]
        .map(|text| Meaning::of(&String::from_utf8_lossy(text), query.sql_mode));
    Ok(match (as_sent, as_written) {
        (Meaning::Redefine(mut names), Meaning::Redefine(more)) => {
            names.extend(more);
            Meaning::Redefine(names)
        }
        (as_sent, _) => as_sent,
    })
}
