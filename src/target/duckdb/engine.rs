//! libduckdb, loaded at run time and called through ADBC, off the async threads.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};

use adbc_core::error::Error as AdbcError;
use adbc_core::options::{AdbcVersion, IngestMode, OptionStatement, OptionValue};
use adbc_core::{Connection, Database, Driver, Optionable, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedDriver};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchIterator};
use tokio::sync::oneshot;

use crate::change::TableName;
use crate::error::{Error, Fault, Result};
use crate::sql::{STAGE, literal};
use crate::target::merger::TextRows;

/// DuckDB's appender fails on a larger batch that needs a cast.
const VECTOR_ROWS: usize = 2048;

/// An in-memory database, to which files are attached.
pub struct Engine {
    connection: Arc<Mutex<ManagedConnection>>,
    /// One thread does them all. Taking turns among a pool's would leave memory in each one's heap.
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl Engine {
    pub async fn start(settings: &[(String, String)]) -> Result<Self> {
        let open = || library()?.new_database().and_then(|database| database.new_connection()).map_err(classify);
        let connection = Arc::new(Mutex::new(tokio::task::spawn_blocking(open).await??));
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        tokio::task::spawn_blocking(move || queue.into_iter().for_each(|job| job()));
        let engine = Self { connection, jobs };
        for (key, value) in settings {
            let set = engine.execute(format!("SET {key} = {}", literal(value))).await;
            set.map_err(|error| Error::usage(error.cause, format!("correct target.properties.{key}")))?;
        }
        // Compressing as rows come keeps the source reading. Older libraries lack the setting.
        let _ = engine.execute("SET write_buffer_row_group_count = 1".to_owned()).await;
        Ok(engine)
    }

    pub async fn execute(&self, sql: String) -> Result<u64> {
        self.call(move |connection| execute(connection, &sql)).await
    }

    pub async fn execute_staged(&self, sql: String, batches: Vec<RecordBatch>) -> Result<u64> {
        self.call(move |connection| {
            stage(connection, batches)?;
            let affected = execute(connection, &sql)?;
            execute(connection, &format!("DROP TABLE temp.{STAGE}"))?;
            Ok(affected)
        })
        .await
    }

    pub async fn append(&self, catalog: &'static str, table: TableName, batches: Vec<RecordBatch>) -> Result<()> {
        let options = [
            (OptionStatement::TargetCatalog, catalog.into()),
            (OptionStatement::TargetDbSchema, table.schema.into()),
            (OptionStatement::IngestMode, IngestMode::Append.into()),
        ];
        self.call(move |connection| ingest(connection, &table.name, options, batches)).await
    }

    pub async fn query(&self, sql: String) -> Result<TextRows> {
        self.call(move |connection| {
            let mut statement = connection.new_statement().map_err(classify)?;
            statement.set_sql_query(sql).map_err(classify)?;
            let mut rows = Vec::new();
            for batch in statement.execute().map_err(classify)? {
                let batch = batch?;
                let cell = |column: &ArrayRef, row| match column.as_string_opt::<i32>() {
                    _ if column.is_null(row) => Ok(None),
                    Some(texts) => Ok(Some(texts.value(row).to_owned())),
                    None => Err(Error::unexpected("DuckDB gave a value that is not text")),
                };
                for row in 0..batch.num_rows() {
                    rows.push(batch.columns().iter().map(|column| cell(column, row)).collect::<Result<_>>()?);
                }
            }
            Ok(rows)
        })
        .await
    }

    /// `take` runs off the async threads.
    pub async fn stream(
        &self,
        sql: String,
        staged: Option<Vec<RecordBatch>>,
        take: impl Fn(RecordBatch) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.call(move |connection| {
            stage(connection, staged.unwrap_or_default())?;
            let mut statement = connection.new_statement().map_err(classify)?;
            statement.set_sql_query(sql).map_err(classify)?;
            statement.execute().map_err(classify)?.try_for_each(|batch| take(batch?))?;
            execute(connection, &format!("DROP TABLE IF EXISTS temp.{STAGE}")).map(drop)
        })
        .await
    }

    /// Drops `locks` once the statement that may be running, and then these, have ended.
    pub fn wind_up(&self, statements: [String; 3], locks: impl Send + 'static) {
        let connection = self.connection.clone();
        let _ = self.jobs.send(Box::new(move || {
            for statement in statements {
                let _ = execute(&mut connection.lock().unwrap_or_else(PoisonError::into_inner), &statement);
            }
            drop((connection, locks));
        }));
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut ManagedConnection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (connection, (answer, answered)) = (self.connection.clone(), oneshot::channel());
        let job = move || {
            let outcome = work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner));
            // From here on, dropping the engine closes the database at once.
            drop(connection);
            let _ = answer.send(outcome);
        };
        self.jobs.send(Box::new(job)).map_err(Error::unexpected)?;
        answered.await.map_err(Error::unexpected)?
    }
}

fn execute(connection: &mut ManagedConnection, sql: &str) -> Result<u64> {
    let mut statement = connection.new_statement().map_err(classify)?;
    statement.set_sql_query(sql).map_err(classify)?;
    let affected = statement.execute_update().map_err(classify)?;
    Ok(affected.and_then(|rows| rows.try_into().ok()).unwrap_or(0))
}

fn stage(connection: &mut ManagedConnection, batches: Vec<RecordBatch>) -> Result<()> {
    let options =
        [(OptionStatement::Temporary, "true".into()), (OptionStatement::IngestMode, IngestMode::Create.into())];
    ingest(connection, STAGE, options, batches)
}

fn ingest(
    connection: &mut ManagedConnection,
    table: &str,
    options: impl IntoIterator<Item = (OptionStatement, OptionValue)>,
    batches: Vec<RecordBatch>,
) -> Result<()> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(()) };
    let mut statement = connection.new_statement().map_err(classify)?;
    for (option, value) in [(OptionStatement::TargetTable, table.into())].into_iter().chain(options) {
        statement.set_option(option, value).map_err(classify)?;
    }
    let vectors = batches.into_iter().flat_map(|batch| {
        let starts = (0..batch.num_rows()).step_by(VECTOR_ROWS);
        starts.map(move |start| Ok(batch.slice(start, VECTOR_ROWS.min(batch.num_rows() - start))))
    });
    statement.bind_stream(Box::new(RecordBatchIterator::new(vectors, schema))).map_err(classify)?;
    statement.execute_update().map(drop).map_err(classify)
}

/// Loaded once and never unloaded, since its threads may outlive a connection.
fn library() -> Result<ManagedDriver> {
    static LIBRARY: OnceLock<Result<ManagedDriver>> = OnceLock::new();
    let load = || {
        let name = format!("{DLL_PREFIX}duckdb{DLL_SUFFIX}");
        let beside =
            std::env::current_exe().ok().map(|binary| binary.with_file_name(&name)).filter(|path| path.exists());
        let named = std::env::var_os("LOGWAKE_DUCKDB").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named.or(beside).unwrap_or_else(|| PathBuf::from(&name));
        ManagedDriver::load_dynamic_from_filename(&path, Some(b"duckdb_adbc_init"), AdbcVersion::V110).map_err(
            |error| {
                Error::stop(
                    format!("can't load DuckDB from {}: {}", path.display(), error.message),
                    format!(
                        "put {name} from a DuckDB release beside the logwake binary, or name the file in LOGWAKE_DUCKDB"
                    ),
                )
            },
        )
    };
    LIBRARY.get_or_init(load).clone()
}

/// ADBC gives no code for DuckDB's errors, so their text decides. Its later lines quote the statement.
fn classify(error: AdbcError) -> Error {
    let cause = format!("DuckDB: {}", error.message.lines().next().unwrap_or_default());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.message.contains(phrase));
    if says(&["No space left", "TransactionContext Error: Conflict"]) {
        Error::passing(cause)
    } else if says(&["Constraint Error", "Conversion Error", "Invalid Input Error", "Out of Range Error"])
        // An appender's errors lack their class.
        || says(&["constraint failed", "constraint violation", "violates"])
    {
        Error::new(Fault::Rejected, cause)
    } else if says(&["Out of Memory Error"]) {
        Error::stop(cause, "raise target.properties.memory_limit, and run again")
    } else {
        Error::stop(
            cause,
            "check that the path names a DuckDB database that you may write to, and that this libduckdb can read",
        )
    }
}
