//! The faults.

use std::time::Duration;

use rand::RngExt;
use rustix::process::Signal;

use super::world::World;
use super::{Origin, Route, Way};
use crate::rig::{Kind, Picker, Proxy, Target, wait_until};

/// Past the source's `wal_sender_timeout`.
const STALL: Duration = Duration::from_millis(2500);
/// Past `silence_seconds`.
const SILENCE: Duration = Duration::from_millis(4000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    /// A process wakes beside its successor.
    Freeze,
    SourceCrash,
    TargetCrash,
    BrokerCrash,
    /// To a commit.
    LostReply,
    Cut,
    Silence,
    Stall,
    FullDisk,
    Failover,
    /// Of the target, from an older backup.
    Restore,
}

type Strike = Box<dyn FnOnce(&World)>;

impl Fault {
    pub const ALL: [Self; 12] = [
        Self::Kill,
        Self::Freeze,
        Self::SourceCrash,
        Self::TargetCrash,
        Self::BrokerCrash,
        Self::LostReply,
        Self::Cut,
        Self::Silence,
        Self::Stall,
        Self::FullDisk,
        Self::Failover,
        Self::Restore,
    ];

    pub fn can_strike(self, Route(origin, way, target): Route) -> bool {
        let is_server = matches!(target, Kind::Postgres | Kind::MySql);
        match self {
            Self::TargetCrash => is_server,
            Self::BrokerCrash => way == Way::Kafka,
            Self::LostReply | Self::Stall => is_server || way == Way::Kafka,
            Self::Failover => matches!(origin, Origin::Postgres | Origin::MySql),
            _ => true,
        }
    }

    /// Does what must come before the phase, and gives the fault itself.
    pub fn prepare(self, world: &World) -> Strike {
        match self {
            Self::Kill => Box::new(kill),
            Self::Freeze => Box::new(freeze),
            Self::SourceCrash => Box::new(|world| world.source.crash()),
            Self::TargetCrash => Box::new(|world| world.target.crash()),
            Self::BrokerCrash => Box::new(restart_broker),
            Self::LostReply => Box::new(lose_reply),
            Self::Cut => Box::new(cut),
            Self::Silence => Box::new(silence),
            Self::Stall => Box::new(stall),
            Self::FullDisk => {
                world.target.restart_in(world.disk.environment());
                Box::new(fill_disk)
            }
            Self::Failover => {
                let replica = world.source.replica();
                Box::new(|world| world.source.fail_over(replica))
            }
            Self::Restore => {
                let is_running = !world.state().processes.is_empty();
                world.stop_all();
                let backup = world.target.backup();
                if is_running {
                    world.start_all();
                }
                Box::new(|world| restore(world, backup))
            }
        }
    }
}

/// A second and a third kill may fall into the recovery from the first.
fn kill(world: &World) {
    for _ in 0..=world.pick(3) {
        let process = world.pick(world.process_count());
        world.succeed(process, || world.spawn(process, &["run"]));
        world.linger(500);
    }
}

/// The lock on a file can only be waited for.
fn freeze(world: &World) {
    let process = world.pick(world.process_count());
    let can_take_over = world.target.link.is_some() || process + 1 < world.process_count();
    world.state().processes[process].freeze();
    let mut successor = world.spawn(process, &["run"]);
    if can_take_over {
        wait_until("the successor", || ["copy", "streaming from"].iter().any(|cue| successor.log().contains(cue)));
    }
    world.linger(500);
    world.state().processes[process].signal(Signal::CONT);
    world.linger(1500);
    assert!(!world.state().processes[process].has_ended(), "the process stopped as it woke");
    if world.pick(2) == 0 {
        world.succeed(process, || successor);
    } else {
        assert!(!successor.has_ended(), "the successor stopped");
        world.state().log += &successor.kill().stderr;
    }
}

fn restart_broker(world: &World) {
    for kafka in world.kafka.iter() {
        kafka.kill();
        kafka.boot();
    }
}

fn is_sql_commit(request: &[u8]) -> bool {
    request.ends_with(b"COMMIT") || request.ends_with(b"COMMIT\0")
}

/// A write to the control topic, or the end of a transaction, which is named after that.
fn is_kafka_commit(request: &[u8]) -> bool {
    const PRODUCE: u8 = 0;
    const END_TRANSACTION: u8 = 26;
    let name = b"logwake-control.";
    matches!(request.get(4..6), Some([0, PRODUCE | END_TRANSACTION]))
        && request.windows(name.len()).any(|part| part == name)
}

/// One that commits go over, and what picks them out.
fn written_link(world: &World) -> (&Proxy, Picker) {
    let broker = world.kafka.as_ref().map(|kafka| (&kafka.proxy, is_kafka_commit as Picker));
    let links: Vec<_> = world.target.link.iter().map(|link| (link, is_sql_commit as Picker)).chain(broker).collect();
    links[world.pick(links.len())]
}

fn any_link(world: &World) -> &Proxy {
    if world.pick(2) == 0 || world.target.link.is_none() && world.kafka.is_none() {
        return world.source.link.as_ref().unwrap();
    }
    written_link(world).0
}

fn lose_reply(world: &World) {
    let (link, mark) = written_link(world);
    for _ in 0..=world.pick(3) {
        let before = link.state().lost_replies;
        // A connection may end before it has a reply to lose.
        wait_until("a commit", || {
            let mut state = link.state();
            state.loses_reply_to = (state.lost_replies == before).then_some(mark);
            state.lost_replies > before
        });
        world.linger(300);
    }
}

fn cut(world: &World) {
    let link = any_link(world);
    let server = link.state().server.take();
    link.cut();
    world.linger(800);
    link.state().server = server;
}

/// The load goes on until the silence has been noticed.
fn silence(world: &World) {
    any_link(world).silence();
    std::thread::sleep(SILENCE);
}

fn stall(world: &World) {
    let link = written_link(world).0;
    link.state().is_held = true;
    std::thread::sleep(STALL);
    world.linger(1500);
    link.state().is_held = false;
}

/// The broker shares the target's disk, and shuts down when that is full.
fn fill_disk(world: &World) {
    world.disk.fill();
    wait_until("a write to be refused", || {
        let bulk: Vec<u8> = (0..24_000).map(|_| world.state().random.random()).collect();
        let insert = format!("INSERT INTO filler VALUES ({}, '{}')", world.audit.next_id(), hex::encode(bulk));
        world.source.get().run(&insert);
        world.disk.has_refused()
    });
    world.linger(1500);
    world.disk.free();
    world.source.get().run("DELETE FROM filler");
    restart_broker(world);
    if world.target.get().try_rows("SELECT 'up'").is_err() {
        world.target.crash();
    }
}

/// A server is restored under the running process, and a file while none runs.
fn restore(world: &World, backup: Target) {
    if world.target.link.is_some() {
        return world.target.replace(backup);
    }
    let last = world.process_count() - 1;
    world.succeed(last, || {
        world.target.replace(backup);
        world.spawn(last, &["run"])
    });
}
