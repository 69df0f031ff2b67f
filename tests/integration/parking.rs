//! A failing table is set aside, and the others go on.

use crate::rig::{Kind, Rig, Source, for_every_route, wait_until};

for_every_route!(a_table_that_fails_is_stale_until_it_is_copied_again);

const PARK: &[&str] = &["--set=on_table_error=park", "--set=on_schema_change=stop"];
const SETUP: &str = "
CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0);
CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1);";

fn a_table_that_fails_is_stale_until_it_is_copied_again(rig: &Rig<impl Source>) {
    rig.source.run(SETUP);
    rig.sync(PARK);
    rig.source.run("ALTER TABLE t ADD w int DEFAULT 1; UPDATE t SET v = 1; INSERT INTO other VALUES (2)");
    rig.once(PARK).expect(1, &["public.t", "column w was added", "logwake resync"]);
    assert_eq!(rig.target.cells("other", "id"), "1;2");
    assert_eq!(rig.target.cells("t", "v"), "0");
    assert_eq!((rig.phase("public.t"), rig.phase("public.other")), ("stale".into(), "stream".into()));
    rig.verify(PARK).expect(1, &["public.t: not compared: it is parked", "public.other: 2 rows, equal"]);

    rig.command("resync", &["--tables=public.t"]).expect(0, &[]);
    rig.sync(PARK);
    assert_eq!(rig.phase("public.t"), "stream");
}

#[test]
fn the_slot_advances_past_a_row_that_the_target_rejects() {
    let rig = Rig::new(Kind::Postgres, SETUP);
    let running = rig.stream(PARK);
    rig.target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (v < 9)");
    rig.source.run("UPDATE t SET v = 9; INSERT INTO other VALUES (2)");
    let written = rig.source.value("SELECT pg_current_wal_lsn()");
    let is_passed = format!("SELECT bool_and(confirmed_flush_lsn >= '{written}') FROM pg_replication_slots");
    wait_until("the slot to advance", || rig.source.value(&is_passed) == "t");
    assert_eq!(rig.target.cells("other", "id"), "1;2");
    rig.command("status", &[]).expect(0, &["stale", "small"]);

    rig.target.run("ALTER TABLE t DROP CONSTRAINT small");
    rig.command("resync", &["--tables=public.t"]).expect(0, &[]);
    rig.wait_until_equal();
    running.stop().expect(0, &[]);
}
