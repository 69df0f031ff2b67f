//! Two servers on one configuration.

use super::{BAG, Home, Serving, ends};
use crate::rig::{Kind, Rig, Running, run, wait_until};

#[test]
fn a_second_server_stands_by_shares_a_pause_and_takes_over_with_the_address() {
    let (rig, home) = (Rig::new(Kind::Postgres, BAG), Home::new(""));
    let first = home.serve();
    first.create("p", ends(&rig.source.url(), &rig.target.url()));
    first.streaming("p");
    let second = home.serve();
    second.wait("p", |it| it["activity"] == "standing_by" && it["state"] == "RUNNING");
    assert_eq!(second.metric("logwake_standing_by{pipeline=\"p\"}"), Some(1.0));

    first.act("p", "pause");
    second.wait("p", |it| it["state"] == "PAUSED");
    second.process.stop().expect(0, &[]);
    first.act("p", "start");
    first.streaming("p");

    let listen = format!("--listen={}", first.address);
    let third = Running::spawn(&mut home.command(&["serve", &listen]));
    third.wait_for("another process runs this pipeline");
    rig.source.run("INSERT INTO t VALUES (1)");
    first.process.kill();
    rig.source.run("INSERT INTO t VALUES (2)");
    let third = Serving::new(third);
    third.streaming("p");
    rig.wait_until_equal();
    run(&["health", &listen]).expect(0, &[]);
    third.process.stop().expect(0, &[]);
    run(&["health", &listen]).expect(1, &["no logwake answers"]);
}

#[test]
fn one_server_takes_a_turn_of_a_schedule_and_the_other_finishes_one_that_is_cut_short() {
    let home = Home::new("");
    let (runs, gate) = (home.path("runs"), home.path("gate"));
    // It ends with its server, whose pipe it writes to.
    let script = format!(
        "echo run >> {}; while [ ! -e {} ]; do echo || exit; sleep 0.1; done; echo '{{\"n\": 1}}'",
        runs.display(),
        gate.display()
    );
    std::fs::write(home.path("job.sh"), script).unwrap();
    let source = format!("exec:/bin/sh {}", home.path("job.sh").display());
    home.write(&super::pipeline("p", &source, "sqlite:data/p.db", "schedule = '24h'\nformat = 'json'"));
    let count = || std::fs::read_to_string(&runs).unwrap_or_default().lines().count();

    let first = home.serve();
    wait_until("the first run", || count() == 1);
    let (second, third) = (home.serve(), home.serve());
    for other in [&second, &third] {
        other.wait("p", |it| it["activity"] == "standing_by");
    }
    first.process.kill();
    std::fs::write(gate, "").unwrap();
    let ends = [&second, &third].map(|other| other.wait("p", |it| it["activity"] == "waiting"));
    assert_eq!((count(), &ends[0]["next_run"]), (2, &ends[1]["next_run"]));
    assert_eq!(ends.iter().map(|it| it["changes"].as_u64().unwrap()).sum::<u64>(), 1);
}
