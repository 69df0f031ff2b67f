//! The DuckDB driver.
//!
//! DuckDB locks its file against every other process, so the driver attaches the file only while it
//! has work. Whoever wants it first takes the turnstile, a lock file beside it, and keeps that until
//! the database opens. The holder looks at the turnstile after each commit, and lets go if it is taken.

mod catalog;
mod convert;
mod engine;
mod journal;
mod revert;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use tokio::sync::mpsc;

use self::engine::Engine;
use self::journal::{Journal, Write};
use super::file_lock::{DatabaseFile, is_locked, try_lock};
use super::merger::{
    Dial, Driver, Existing, Fit, Needs, Pause, Rows, Savepoint, Scan, TextRows, has_width, parse_descriptions,
};
use crate::change::fold::Columns;
use crate::change::{BadValue, Counter, TableName};
use crate::error::{Error, Findings, Result};
use crate::pipeline::Access;
use crate::pipeline::audit::unread;
use crate::sql::duckdb::{DUCKDB, may_fail_cast, type_sql};
use crate::sql::{Dialect, STAGE, Statements, identifier, literal};

/// DuckDB would name the catalog after the file, and `shop.orders` in `shop.duckdb` would be ambiguous.
const CATALOG: &str = "_logwake_target";
const TURNSTILE: &str = ".logwake-turnstile";
/// DuckDB's own lock belongs to a process, so it would let two pipelines of one process in together.
const IN_USE: &str = ".logwake-open";
const LOCK_POLL: Duration = Duration::from_millis(25);
const ENGINE_KEPT: Duration = Duration::from_secs(10);
const MENTION_WAIT_AFTER: Duration = Duration::from_secs(2);
/// A pipeline waits for the file for ever. A command that only looks does not.
const READ_PATIENCE: Duration = Duration::from_secs(20);

/// Settings that can't affect what is stored, or whether it is durable.
const PROPERTIES: [&str; 4] = ["memory_limit", "threads", "temp_directory", "checkpoint_threshold"];
const DEFAULT_MEMORY_LIMIT: &str = "1GB";
/// Each of DuckDB's checkpoints rewrites the row groups that deletes have thinned, so they should be rare.
const DEFAULT_CHECKPOINT_THRESHOLD: &str = "256MB";

pub struct DuckDbDial {
    path: PathBuf,
    properties: BTreeMap<String, String>,
}

impl DuckDbDial {
    pub fn new(path: PathBuf, properties: BTreeMap<String, String>) -> Result<Self> {
        match properties.keys().find(|key| !PROPERTIES.contains(&key.as_str())) {
            Some(key) => Err(Error::usage(
                format!("the DuckDB property '{key}' can't be set, since only a few are known to keep the copy exact"),
                format!("use one of {}", PROPERTIES.join(", ")),
            )),
            None => Ok(Self { path, properties }),
        }
    }
}

#[async_trait]
impl Dial for DuckDbDial {
    async fn dial(&self, access: Access) -> Result<Box<dyn Driver>> {
        let file = DatabaseFile::locate(&self.path)?;
        let spill = file.beside(".tmp");
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // With a thread for every core, the one that waits for a statement spins, and starves the decoder.
        let threads = [cores.div_ceil(2), cores]
            .map(|count| self.properties.get("threads").cloned().unwrap_or(count.to_string()));
        let defaults = [
            ("autoinstall_known_extensions", "false"),
            ("threads", &threads[0]),
            ("memory_limit", DEFAULT_MEMORY_LIMIT),
            ("checkpoint_threshold", DEFAULT_CHECKPOINT_THRESHOLD),
            ("temp_directory", &spill.to_string_lossy()),
        ];
        let defaults = defaults.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
        let settings = Vec::from_iter(defaults.chain(self.properties.clone()));
        Ok(Box::new(DuckDb {
            engine: Some(Engine::start(&settings).await?),
            settings,
            used_at: Instant::now(),
            file,
            access,
            threads,
            is_attached: false,
            in_use: None,
            claim: None,
            journal: None,
            left_at: None,
            widths: BTreeMap::new(),
        }))
    }
}

struct DuckDb {
    /// It takes about 10 MB, so there is none after a long rest. There always is while the file is attached.
    engine: Option<Engine>,
    settings: Vec<(String, String)>,
    used_at: Instant,
    file: DatabaseFile,
    access: Access,
    /// While applying, and while detaching.
    threads: [String; 2],
    is_attached: bool,
    in_use: Option<File>,
    claim: Option<File>,
    journal: Option<Journal>,
    /// When the file had last been written, as it was let go of.
    left_at: Option<SystemTime>,
    /// The counts of columns that were seen since the file was attached, and that nobody else can have changed.
    widths: BTreeMap<TableName, usize>,
}

/// One that is given up amid a statement keeps the file from this process's next session, as DuckDB's own lock doesn't.
impl Drop for DuckDb {
    fn drop(&mut self) {
        if let (Some(in_use), Some(engine)) = (self.in_use.take(), &self.engine) {
            let statements = ["ROLLBACK".to_owned(), "USE memory".to_owned(), format!("DETACH {CATALOG}")];
            engine.wind_up(statements, (in_use, self.claim.take()));
        }
    }
}

impl DuckDb {
    async fn engine(&mut self) -> Result<&Engine> {
        self.used_at = Instant::now();
        match self.engine.take() {
            Some(engine) => Ok(self.engine.insert(engine)),
            None => Ok(self.engine.insert(Engine::start(&self.settings).await?)),
        }
    }

    fn spare_engine(&mut self) {
        self.engine.take_if(|_| !self.is_attached && self.in_use.is_none() && self.used_at.elapsed() > ENGINE_KEPT);
    }

    async fn attached(&mut self) -> Result<&Engine> {
        if !self.is_attached && (self.access == Access::Write || self.file.path().exists()) {
            self.attach().await?;
            self.is_attached = true;
            self.engine().await?.execute(format!("USE {CATALOG}")).await?;
        }
        self.engine().await
    }

    async fn write(&mut self, write: Write) -> Result<u64> {
        self.journal.iter_mut().for_each(|journal| journal.note(&write));
        write.run(self.attached().await?).await
    }

    fn written_at(&self) -> Option<SystemTime> {
        self.file
            .path()
            .metadata()
            .and_then(|about| about.modified())
            .ok()
            .filter(|_| !self.file.beside(".wal").exists())
    }

    async fn attach(&mut self) -> Result<()> {
        let (path, turnstile_path) = (self.file.path().to_owned(), self.file.beside(TURNSTILE));
        let mode = if self.access == Access::Read { ", READ_ONLY" } else { "" };
        let attach = format!("ATTACH {} AS {CATALOG} (TYPE duckdb{mode})", literal(&path.to_string_lossy()));
        // With no turnstile, no pipeline has ever held the file, and a command that only looks makes none.
        let is_queued = self.access == Access::Write || turnstile_path.exists();
        let (mut turnstile, started, mut has_told) = (None, Instant::now(), false);
        loop {
            if is_queued && turnstile.is_none() {
                turnstile = try_lock(&turnstile_path)?;
            }
            if turnstile.is_some() && self.in_use.is_none() {
                self.in_use = try_lock(&self.file.beside(IN_USE))?;
            }
            if !is_queued || self.in_use.is_some() {
                match self.engine().await?.execute(attach.clone()).await {
                    Err(error) if error.cause.contains("Could not set lock") => {}
                    other => return other.map(drop),
                }
            }
            let held = format!("another process holds {}", path.display());
            if self.access == Access::Read && started.elapsed() > READ_PATIENCE {
                return Err(Error::stop(held, "close it there, or let its transaction end, and try again"));
            }
            if started.elapsed() > MENTION_WAIT_AFTER && !std::mem::replace(&mut has_told, true) {
                tracing::info!("{held}; waiting for it");
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    async fn detach(&mut self) -> Result<()> {
        self.widths.clear();
        if std::mem::take(&mut self.is_attached) {
            // Detaching compresses what is left, and by then nothing else needs the cores.
            let [working, detaching] = self.threads.each_ref().map(|count| format!("SET threads = {}", literal(count)));
            for statement in ["USE memory".to_owned(), detaching, format!("DETACH {CATALOG}"), working] {
                self.engine().await?.execute(statement).await?;
            }
            self.left_at = self.written_at();
        }
        self.in_use = None;
        Ok(())
    }
}

#[async_trait]
impl Driver for DuckDb {
    fn dialect(&self) -> &'static Dialect {
        &DUCKDB
    }

    fn instance(&self) -> Option<&str> {
        None
    }

    async fn try_claim(&mut self, key: u64) -> Result<bool> {
        self.claim = self.file.try_claim(key)?;
        Ok(self.claim.is_some())
    }

    async fn is_claimed(&mut self, key: u64) -> Result<bool> {
        self.spare_engine();
        self.file.is_claimed(key)
    }

    async fn describe(&mut self, tables: &[TableName]) -> Result<Vec<(TableName, Existing)>> {
        let found = parse_descriptions(self.query(&catalog::describe(tables)).await?)?;
        self.widths.extend(found.iter().map(|(name, existing)| (name.clone(), existing.columns.len())));
        Ok(found)
    }

    async fn review(&mut self, needs: &Needs) -> Result<Findings> {
        let mut findings = self.file.review();
        for schema in needs
            .schemas
            .iter()
            .filter(|schema| ["memory", "system", "temp"].contains(&DUCKDB.fold_case(schema).as_str()))
        {
            findings.problem(
                format!("DuckDB can't tell a schema named {schema} from its own catalog of that name"),
                format!("rename it with --set target.rename_schemas.{schema}=NAME"),
            );
        }
        Ok(findings)
    }

    async fn define(&mut self, needs: &Needs) -> Result<()> {
        for schema in &needs.schemas {
            self.execute(&format!("CREATE SCHEMA IF NOT EXISTS {CATALOG}.{}", identifier(schema))).await?;
        }
        Ok(())
    }

    async fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.attached().await?.query(sql.to_owned()).await
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.write(Write::Statement(sql.to_owned())).await
    }

    async fn execute_staged(&mut self, sql: &str, rows: &Rows<'_>) -> Result<u64> {
        let batches = convert::record_batches(rows, |index| format!("c{index}"))?;
        self.write(Write::Staged(sql.to_owned(), batches)).await
    }

    async fn post_staged(&mut self, sql: &str, rows: &Rows<'_>) -> Result<()> {
        match convert::listed(rows) {
            Some(listed) => self.execute(&format!("WITH {STAGE} AS ({listed}) {sql}")).await.map(drop),
            None => self.execute_staged(sql, rows).await.map(drop),
        }
    }

    async fn check_width(&mut self, table: Statements<'_>, width: usize, _: &TableName) -> Result<()> {
        if self.widths.get(table.table) != Some(&width) {
            has_width(&self.query(&table.blank_row()).await?, width)?;
            self.widths.insert(table.table.clone(), width);
        }
        Ok(())
    }

    async fn insert(&mut self, into: Statements<'_>, fit: Fit, rows: &Rows<'_>) -> Result<u64> {
        if fit == Fit::ByName || rows.columns.iter().any(|column| may_fail_cast(column)) {
            return self.execute_staged(&into.insert_staged(), rows).await;
        }
        let batches = convert::record_batches(rows, |index| rows.columns[index].name.clone())?;
        self.write(Write::Append(into.table.clone(), batches)).await.map(|_| rows.len())
    }

    async fn scan(&mut self, scan: Scan<'_>, rows: mpsc::Sender<Columns>) -> Result<()> {
        let sql =
            scan.sql(
                |column, name| {
                    if column.is_widened { Scan::narrowed(column, &name, &type_sql(&column.kind)) } else { name }
                },
            );
        let staged =
            scan.staged.map(|staged| convert::record_batches(staged, |index| format!("c{index}"))).transpose()?;
        let columns: Vec<_> = scan.columns.iter().map(|&column| column.clone()).collect();
        let take = move |batch: arrow_array::RecordBatch| {
            let arrays = columns.iter().zip(batch.columns());
            let arrays = arrays.map(|(column, array)| {
                revert::revert(&column.kind, array).map_err(|BadValue| Scan::unreadable(column))
            });
            rows.blocking_send(Columns { arrays: arrays.collect::<Result<_>>()?, len: batch.num_rows() })
                .map_err(|_| unread())
        };
        self.attached().await?.stream(sql, staged, take).await
    }

    /// A sequence of DuckDB's can't be set.
    async fn counters(&mut self) -> Result<Vec<Counter>> {
        Ok(Vec::new())
    }

    async fn set_counter(&mut self, _: &Counter, _: i64) -> Result<()> {
        Err(Error::unexpected("DuckDB has no counter to set"))
    }

    async fn savepoint(&mut self, act: Savepoint) -> Result<()> {
        let (Some(journal), Some(engine)) = (&mut self.journal, &self.engine) else {
            return Err(Error::unexpected("a savepoint came unannounced"));
        };
        match act {
            Savepoint::Set => journal.save(),
            Savepoint::Release => {}
            Savepoint::RollBack => journal.roll_back(engine).await?,
        }
        Ok(())
    }

    fn expect_savepoints(&mut self) {
        self.journal.get_or_insert_default();
    }

    /// Opening the file to look would lock its readers out.
    fn is_untouched(&self) -> bool {
        !self.is_attached && self.left_at.is_some() && self.left_at == self.written_at()
    }

    async fn begin(&mut self) -> Result<()> {
        self.journal.iter_mut().for_each(|journal| *journal = Journal::default());
        self.execute("BEGIN").await.map(drop)
    }

    async fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT").await?;
        self.journal.iter_mut().for_each(|journal| *journal = Journal::default());
        Ok(())
    }

    async fn pause(&mut self, pause: Pause) -> Result<()> {
        if self.is_attached && (pause == Pause::Idle || is_locked(&self.file.beside(TURNSTILE))?) {
            self.detach().await?;
        }
        self.spare_engine();
        Ok(())
    }

    async fn close(&mut self) {
        // There may be no transaction, and what was committed is durable even if the file is not tidied.
        if let Some(engine) = &self.engine {
            let _ = engine.execute("ROLLBACK".to_owned()).await;
        }
        let _ = self.detach().await;
        self.claim = None;
    }
}
