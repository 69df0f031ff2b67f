//! A route's servers and processes, and the course of one trial.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

use super::audit::{Audit, compare, set_up};
use super::end::End;
use super::strike::Fault;
use super::{Phase, Route, Way};
use crate::bank::RaiseOnDrop;
use crate::rig::{Disk, Kafka, Running, logwake, wait_until};

/// A copy of the accounts lasts long enough to be struck.
const CAPTURE: [&str; 3] =
    ["source.snapshot_chunk_bytes=8192", "source.snapshot_connections=2", "source.snapshot_rows_per_second=2700"];
const IMPATIENT: [&str; 2] = ["silence_seconds=3", "target.lease_seconds=2"];
const PUBLISH: [&str; 4] = [
    "target.schemas=false",
    "target.properties.socket.timeout.ms=3000",
    "target.properties.request.timeout.ms=3000",
    "target.properties.message.timeout.ms=8000",
];
const APPLY: &str = "target.writes.public.journal=append";
const LONGEST_LIFE: usize = 8;

pub struct World {
    pub source: End,
    pub target: End,
    pub kafka: Option<Arc<Kafka>>,
    pub disk: Disk,
    pub audit: Audit,
    state: Mutex<State>,
}

pub struct State {
    pub random: StdRng,
    /// The one that reads the source comes first.
    pub processes: Vec<Running>,
    /// Of the processes that have ended in this trial.
    pub log: String,
    /// How much of each process's log is older than this trial.
    old_logs: [usize; 2],
    prefix: String,
    added_columns: Vec<String>,
    trials: usize,
}

impl World {
    pub fn new(route: Route, random: StdRng) -> Self {
        let disk = Disk::new();
        let state = State {
            random,
            processes: Vec::new(),
            log: String::new(),
            old_logs: [0; 2],
            prefix: String::new(),
            added_columns: Vec::new(),
            trials: LONGEST_LIFE,
        };
        Self {
            source: End::source(route.0),
            target: End::target(route.2),
            kafka: (route.1 == Way::Kafka).then(|| Kafka::start_in(disk.environment(), "")),
            disk,
            audit: Audit::default(),
            state: Mutex::new(state),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn pick(&self, count: usize) -> usize {
        self.state().random.random_range(0..count)
    }

    pub fn linger(&self, longest_millis: usize) {
        std::thread::sleep(Duration::from_millis(self.pick(longest_millis) as u64));
    }

    pub fn process_count(&self) -> usize {
        1 + usize::from(self.kafka.is_some())
    }

    pub fn spawn(&self, process: usize, arguments: &[&str]) -> Running {
        let topics =
            self.kafka.as_ref().map(|kafka| format!("kafka://127.0.0.1:{}/{}", kafka.proxy.port, self.state().prefix));
        let (source, target, settings) = match (topics, process) {
            (None, _) => (self.source.url(), self.target.url(), [&CAPTURE[..], &[APPLY]].concat()),
            (Some(topics), 0) => (self.source.url(), topics, [&CAPTURE[..], &PUBLISH].concat()),
            (Some(topics), _) => {
                (topics + ".*", self.target.url(), vec![APPLY, "source.properties.socket.timeout.ms=3000"])
            }
        };
        let mut command = logwake();
        command.args(arguments).args([source, target]);
        command.args(settings.iter().chain(&IMPATIENT).map(|setting| format!("--set={setting}")));
        if self.target.link.is_none() {
            command.envs(self.disk.environment());
        }
        Running::spawn(&mut command)
    }

    /// Kills the process, and puts another in its place.
    pub fn succeed(&self, process: usize, successor: impl FnOnce() -> Running) {
        let old = self.state().processes.remove(process);
        self.retire(process, old);
        let successor = successor();
        self.state().processes.insert(process, successor);
    }

    fn retire(&self, process: usize, running: Running) {
        let (mut state, log) = (self.state(), running.kill().stderr);
        let start = std::mem::take(&mut state.old_logs[process]);
        state.log += &log[start..];
    }

    pub fn stop_all(&self) {
        let processes = std::mem::take(&mut self.state().processes);
        processes.into_iter().enumerate().for_each(|(process, running)| self.retire(process, running));
    }

    pub fn start_all(&self) {
        for process in (0..self.process_count()).rev() {
            let running = self.spawn(process, &["run"]);
            // One that can't connect at its start takes that for a mistake in its settings.
            wait_until("a process to connect", || !running.log().is_empty());
            self.state().processes.insert(0, running);
        }
    }

    /// What the processes have logged in this trial.
    pub fn news(&self) -> String {
        let state = self.state();
        let logs = state.processes.iter().zip(state.old_logs).map(|(running, old)| running.log().split_off(old));
        logs.collect::<String>() + &state.log
    }

    fn start_anew(&self) {
        self.stop_all();
        [&self.source, &self.target].into_iter().for_each(End::clear);
        set_up(&self.source.get());
        let mut state = self.state();
        state.prefix = self.kafka.as_ref().map_or_else(String::new, |kafka| kafka.prefix());
        (state.added_columns, state.trials) = (Vec::new(), 0);
    }

    pub fn trial(&self, phase: Phase, fault: Fault) {
        self.ready(phase);
        let strike = fault.prepare(self);
        // A copy may hold commits that the next primary lacks, and a slot can't go back to a backup's time.
        let may_stop =
            fault == Fault::Restore || fault == Fault::Failover && matches!(phase, Phase::Snapshot | Phase::Resync);
        self.go_through(phase, may_stop, strike);
    }

    pub fn ready(&self, phase: Phase) {
        if phase == Phase::Snapshot || self.state().trials >= LONGEST_LIFE {
            self.start_anew();
        }
        if phase != Phase::Snapshot && self.state().processes.is_empty() {
            self.start_all();
            self.catch_up(false);
        }
    }

    pub fn go_through(&self, phase: Phase, may_stop: bool, strike: impl FnOnce(&Self)) {
        {
            let mut state = self.state();
            (state.log, state.trials) = (String::new(), state.trials + 1);
            state.old_logs =
                [0, 1].map(|process| state.processes.get(process).map_or(0, |running| running.log().len()));
        }
        let (audit, is_over, seed) = (&self.audit, AtomicBool::new(false), self.state().random.random());
        audit.is_resting.store(false, SeqCst);
        let transfers = audit.transfers.load(SeqCst);
        let is_uneven = phase == Phase::Resync || may_stop;
        audit.epoch.fetch_add(is_uneven.into(), SeqCst);
        std::thread::scope(|scope| {
            let (_over, resting) = (RaiseOnDrop(&is_over), RaiseOnDrop(&audit.is_resting));
            let writer = scope.spawn(move || audit.write(&self.source, seed));
            scope.spawn(|| audit.read(&self.target, &is_over));
            wait_until("a transfer", || audit.transfers.load(SeqCst) > transfers);
            self.enter(phase);
            strike(self);
            self.linger(400);
            drop(resting);
            writer.join().unwrap();
            self.catch_up(may_stop);
            audit.epoch.fetch_add(is_uneven.into(), SeqCst);
            compare(&self.source.get(), &self.target.get(), &self.state().added_columns);
            audit.check_reader();
        });
        let links = [&self.source.link, &self.target.link].into_iter().flatten();
        links.chain(self.kafka.as_ref().map(|kafka| &kafka.proxy)).for_each(|link| link.cut_the_silent());
        // A copy that nothing called for would hide a loss.
        let news = self.news();
        let uncalled_for = match phase {
            Phase::Snapshot => news.contains(" again: "),
            Phase::Stream | Phase::Migration => news.contains("copying public."),
            Phase::Resync => news.replace("copying public.accounts", "").contains("copying public."),
        };
        assert!(may_stop || !uncalled_for, "{news}");
    }

    fn enter(&self, phase: Phase) {
        match phase {
            Phase::Snapshot => self.start_all(),
            Phase::Stream => return self.linger(500),
            Phase::Migration => {
                self.linger(300);
                if self.migrate() && self.pick(2) == 0 {
                    return wait_until("the target's ALTER", || self.news().contains("altering "));
                }
                return self.linger(150);
            }
            Phase::Resync => drop(self.spawn(0, &["resync", "--tables=public.accounts"]).wait().expect(0, &[])),
        }
        wait_until("the copy", || self.news().contains("copying public.accounts"));
        self.linger(400);
    }

    /// Says whether the target must follow. It keeps a column that is dropped.
    fn migrate(&self) -> bool {
        let (source, name) = (self.source.get(), format!("c{}", self.audit.next_id()));
        let last = self.state().added_columns.last().cloned();
        let last = last.filter(|last| source.try_rows(&format!("SELECT max({last}) FROM accounts")).is_ok());
        let statement = match (last, self.pick(4)) {
            (Some(last), 0) => format!("ALTER TABLE accounts DROP {last}"),
            (Some(last), 1) => format!("ALTER TABLE accounts RENAME COLUMN {last} TO {name}"),
            _ => format!(
                "ALTER TABLE accounts ADD {name} int DEFAULT 7; UPDATE accounts SET {name} = id WHERE id % 9 = 0"
            ),
        };
        source.run(&statement);
        self.state().added_columns.push(name);
        !statement.contains("DROP")
    }

    /// A process that stops is given the remedy that it names, where the fault allows for that.
    fn catch_up(&self, may_stop: bool) {
        let mut marked = self.audit.mark(&self.source.get());
        wait_until("the target to catch up", || {
            let ended = self.state().processes.iter_mut().position(Running::has_ended);
            if let Some(process) = ended {
                let log = self.state().processes[process].log();
                let last_words = log.lines().rfind(|line| line.contains("ERROR")).unwrap_or_default();
                assert!(may_stop && log.contains("logwake resync"), "logwake stopped: {last_words}\n{log}");
                eprintln!("resync after: {last_words}");
                self.spawn(process, &["resync"]).wait().expect(0, &[]);
                self.succeed(process, || self.spawn(process, &["run"]));
                marked = self.audit.mark(&self.source.get());
            }
            self.linger(150);
            self.target.get().try_rows(&marked).is_ok_and(|rows| !rows.is_empty())
        });
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the processes that ended in this trial:\n{}",
                self.state.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()).log
            );
        }
    }
}
