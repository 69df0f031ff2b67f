//! Through a real broker: logwake at both ends, and Debezium at either.

mod cases;
mod crash;
mod debezium;
mod gaps;
mod group;
mod keyed;
mod security;
mod topics;

use std::sync::Arc;

use crate::rig::{Database, Finished, Kafka, Kind, Rig, Running, Source, Target, logwake};

/// A database, as seen through the topics that logwake publishes it to.
pub struct Relayed<S = Database> {
    pub database: S,
    pub kafka: Arc<Kafka>,
    pub prefix: String,
    pub flags: Vec<String>,
}

impl<S: Source> Relayed<S> {
    pub fn new(database: S, kafka: &Arc<Kafka>, flags: &[&str]) -> Self {
        Self {
            database,
            kafka: kafka.clone(),
            prefix: kafka.prefix(),
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
        }
    }

    pub fn start(&self, command: &str, flags: &[&str]) -> Running {
        Running::spawn(
            logwake()
                .args([command, &self.database.url(), &self.kafka.url(&self.prefix)])
                .args(&self.flags)
                .args(flags),
        )
    }

    pub fn publish(&self, flags: &[&str]) -> Finished {
        self.start("run", &[&["--once"], flags].concat()).wait()
    }

    pub fn topic(&self, table: &str) -> String {
        format!("{}.public.{table}", self.prefix)
    }

    pub fn control(&self) -> String {
        format!("logwake-control.{}", self.prefix)
    }
}

impl<S: Source> Source for Relayed<S> {
    fn url(&self) -> String {
        self.kafka.url(&format!("{}.*", self.prefix))
    }

    fn relay(&self) {
        self.publish(&[]).expect(0, &[]);
    }

    fn run(&self, script: &str) {
        self.database.run(script);
    }

    fn database_url(&self) -> String {
        self.database.url()
    }

    fn difference(&self, target: &Target) -> Option<String> {
        self.database.difference(target)
    }
}

/// From Postgres, through the shared broker.
pub fn rig(kind: Kind, flags: &[&str], setup: &str) -> Rig<Relayed> {
    let Rig { source, target } = Rig::new(kind, setup);
    Rig { source: Relayed::new(source, &Kafka::shared(), flags), target }
}
