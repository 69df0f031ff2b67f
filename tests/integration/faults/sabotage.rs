//! Shows that the trials can fail, by doing on purpose what logwake must never do.

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::world::World;
use super::{Origin, Phase, Route, Way};
use crate::rig::{Kind, wait_until};

fn sabotage(strike: impl FnOnce(&World)) {
    let world = World::new(Route(Origin::Postgres, Way::Direct, Kind::Postgres), StdRng::seed_from_u64(1));
    world.ready(Phase::Stream);
    world.go_through(Phase::Stream, false, strike);
}

/// In a status update, the position that was flushed becomes the one that was only received.
fn confirm_what_was_received(request: &mut [u8]) {
    if request.starts_with(b"d\0\0\0\x26r") {
        request.copy_within(6..14, 14);
    }
}

#[test]
#[should_panic(expected = "past the target's checkpoint")]
fn a_position_that_is_confirmed_before_its_commit_fails_the_trial() {
    sabotage(|world| {
        let (source, target) = (world.source.get(), world.target.get());
        world.source.link.as_ref().unwrap().state().forgery = Some(confirm_what_was_received);
        let mut blocker = target.postgres().connect();
        blocker.batch_execute("BEGIN; LOCK journal").unwrap();
        let stalled_at = source.text("SELECT pg_current_wal_lsn() + 5000");
        let is_past = format!("SELECT confirmed_flush_lsn > '{stalled_at}' FROM pg_replication_slots");
        wait_until("the slot to run ahead", || source.text(&is_past) == "t");
        world.stop_all();
        drop(blocker);
        world.start_all();
    });
}

/// Skips a row that no later change needs, since logwake itself would notice the lack of any other.
fn move_checkpoint(world: &World) {
    let source = world.source.get();
    let mut blocker = source.postgres().connect();
    blocker.batch_execute("BEGIN; LOCK journal IN SHARE MODE").unwrap();
    source.run("INSERT INTO filler VALUES (-1, '')");
    wait_until("the target", || world.target.get().text("SELECT id FROM public.filler WHERE id = -1") == "-1");
    world.stop_all();
    source.run("INSERT INTO filler VALUES (-2, '')");
    let now = source.text("SELECT pg_current_wal_insert_lsn()");
    world.target.get().run(&format!(
        "UPDATE _logwake._logwake_pipelines SET checkpoint = checkpoint::jsonb || '{{\"at\": \"{now}\", \"floor\": \"{now}\"}}'"
    ));
    world.start_all();
}

#[test]
#[should_panic(expected = "the tables differ")]
fn a_checkpoint_that_runs_ahead_of_its_rows_fails_the_trial() {
    sabotage(move_checkpoint);
}

#[test]
#[should_panic(expected = "the change log has a change twice")]
fn a_change_that_is_logged_twice_fails_the_trial() {
    sabotage(|world| {
        world.target.get().run(
            "INSERT INTO journal (id, _logwake_op, _logwake_version) SELECT 0, 'c', v FROM unnest(ARRAY['y', 'z']) v",
        )
    });
}

#[test]
#[should_panic(expected = "a reader saw part of a transaction")]
fn a_transfer_that_is_seen_in_part_fails_the_trial() {
    sabotage(|world| {
        let target = world.target.get();
        target.run("INSERT INTO ledger VALUES (0, 1)");
        (0..2).for_each(|_| world.audit.await_reader());
        target.run("DELETE FROM ledger WHERE account = 0");
    });
}
