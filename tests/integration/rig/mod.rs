//! A source, a target, and ways to run logwake between them and compare the two.

mod compare;
mod compare_mysql;
mod connect;
mod disk;
mod host;
mod hubs;
mod java;
mod kafka;
mod mysql;
mod process;
mod proxy;
mod server;
mod target;
mod warehouse;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use compare::first_difference;
pub use connect::Connect;
pub use disk::{Disk, Environment};
pub use host::Host;
pub use hubs::{Fate, Namespace};
pub use java::{Registry, http};
pub use kafka::{Consumed, Kafka};
pub use mysql::{Flavor, MySqlDatabase, MySqlServer};
pub use process::{Finished, Running, logwake, run};
pub use proxy::{Picker, Proxy};
pub use server::{Database, Server, free_port, tools};
pub use target::{Kind, Target};
pub use warehouse::{Warehouse, WarehouseDatabase};

/// One test for each kind of target, from a function that takes the kind.
macro_rules! for_every_target {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::rig::Kind;
            #[test]
            fn postgres() { super::$test(Kind::Postgres) }
            #[test]
            fn mysql() { super::$test(Kind::MySql) }
            #[test]
            fn duckdb() { super::$test(Kind::DuckDb) }
            #[test]
            fn sqlite() { super::$test(Kind::Sqlite) }
        }
    )+};
}
pub(crate) use for_every_target;

/// One test for each target, source and queue, from a function that takes a rig with an empty source.
macro_rules! for_every_route {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::rig::{Flavor, Kind, MySqlServer, Rig};
            #[test]
            fn postgres() { super::$test(&Rig::new(Kind::Postgres, "")) }
            #[test]
            fn duckdb() { super::$test(&Rig::new(Kind::DuckDb, "")) }
            #[test]
            fn sqlite() { super::$test(&Rig::new(Kind::Sqlite, "")) }
            #[test]
            fn mysql_to_mysql() {
                let server = MySqlServer::start(Flavor::MySql, &["--local-infile"]);
                let Rig { source, .. } = Rig::from_mysql(&server, Kind::Sqlite, "");
                super::$test(&Rig { source, target: crate::rig::Target::MySql(server.create_database()) })
            }
            #[test]
            fn through_kafka() { super::$test(&crate::kafka::rig(Kind::Postgres, &[], "")) }
        }
    )+};
}
pub(crate) use for_every_route;

pub trait Source {
    fn url(&self) -> String;
    /// Brings all that has happened to where `url` leads.
    fn relay(&self) {}
    fn run(&self, script: &str);
    /// Where the rows come from, before any queue.
    fn database_url(&self) -> String {
        self.url()
    }
    /// The first way in which the target differs.
    fn difference(&self, target: &Target) -> Option<String>;
}

pub struct Rig<S = Database> {
    pub source: S,
    pub target: Target,
}

impl Rig<MySqlDatabase> {
    /// The source's database is called `public`, so that its tables have the names that Postgres's would.
    pub fn from_mysql(server: &Arc<MySqlServer>, kind: Kind, setup: &str) -> Self {
        server.database("mysql").run("DROP DATABASE IF EXISTS public; CREATE DATABASE public");
        let rig = Self { source: server.database("public"), target: Target::new(kind, || Server::start(&[])) };
        rig.source.run(setup);
        rig
    }
}

impl Rig {
    /// A Postgres target shares the source's server.
    pub fn new(kind: Kind, setup: &str) -> Self {
        Self::on(&Server::start(&[]), kind, setup)
    }

    pub fn on(server: &Arc<Server>, kind: Kind, setup: &str) -> Self {
        let rig = Self { source: server.create_database(), target: Target::new(kind, || server.clone()) };
        rig.source.run(setup);
        rig
    }

    pub fn slot(&self) -> String {
        self.source
            .value("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND NOT temporary")
    }

    #[track_caller]
    pub fn assert_source_untouched(&self) {
        let made = "SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)";
        assert_eq!(self.source.value(made), "0");
    }
}

impl<S: Source> Rig<S> {
    pub fn start(&self, command: &str, flags: &[&str]) -> Running {
        Running::spawn(logwake().args([command, &self.source.url(), &self.target.url()]).args(flags))
    }

    pub fn command(&self, command: &str, flags: &[&str]) -> Finished {
        self.start(command, flags).wait()
    }

    pub fn once(&self, flags: &[&str]) -> Finished {
        self.source.relay();
        self.command("run", &[&["--once"], flags].concat())
    }

    /// Runs once, and requires the two ends to be equal.
    #[track_caller]
    pub fn sync(&self, flags: &[&str]) -> Finished {
        let finished = self.once(flags).expect(0, &[]);
        self.assert_equal();
        finished
    }

    /// Starts a pipeline and waits for its tables to be live.
    pub fn stream(&self, flags: &[&str]) -> Running {
        let running = self.start("run", flags);
        running.wait_for("streaming from");
        wait_until("the stream phase", || self.status()["phase"] == "stream");
        running
    }

    pub fn status(&self) -> serde_json::Value {
        serde_json::from_str::<serde_json::Value>(&self.command("status", &["--json"]).stdout).unwrap()[0].take()
    }

    #[track_caller]
    pub fn assert_equal(&self) {
        if let Some(difference) = self.source.difference(&self.target) {
            panic!("{difference}");
        }
    }

    pub fn verify(&self, flags: &[&str]) -> Finished {
        Running::spawn(logwake().args(["verify", &self.source.database_url(), &self.target.url()]).args(flags)).wait()
    }

    /// The phase of a table, as the status gives it.
    pub fn phase(&self, table: &str) -> String {
        let status = self.status();
        let found = status["tables"].as_array().into_iter().flatten().find(|found| found["name"] == table);
        found.map_or_else(String::new, |found| found["phase"].as_str().unwrap().to_owned())
    }

    pub fn is_equal(&self) -> bool {
        self.source.difference(&self.target).is_none()
    }

    #[track_caller]
    pub fn wait_until_equal(&self) {
        wait_until("equal tables", || self.is_equal());
    }
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    // Spark takes seconds for each statement.
    let (started, limit) = (Instant::now(), if std::env::var_os("LOGWAKE_SPARK").is_some() { 3600 } else { 120 });
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(limit), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Chooses between the usual run and that of `scripts/test --all`.
pub fn usually<T>(usual: T, all: T) -> T {
    if std::env::var_os("LOGWAKE_ALL").is_some() { all } else { usual }
}

/// In the usual run, one in so many. The test's name chooses which, so that tests differ and runs don't.
pub fn sample<T>(items: impl IntoIterator<Item = T>, one_in: usize) -> Vec<T> {
    let (items, step) = (Vec::from_iter(items), usually(one_in, 1));
    let first = crc32fast::hash(std::thread::current().name().unwrap().as_bytes()) as usize % step.min(items.len());
    items.into_iter().skip(first).step_by(step).collect()
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
