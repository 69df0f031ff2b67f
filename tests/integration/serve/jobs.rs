//! A pipeline's life under the supervisor.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{BAG, Home, ends, pipeline};
use crate::rig::{Kind, Rig, Running, Server, Target, wait_until};

#[test]
fn a_created_pipeline_is_paused_resumed_stopped_and_deleted_across_restarts() {
    let (rig, home) = (Rig::new(Kind::Postgres, BAG), Home::new(""));
    let (serving, given) = (home.serve(), ends(&rig.source.url(), &rig.target.url()));
    let creation = json!({"name": "shop", "pipeline": given});
    assert_eq!(serving.call("POST /api/pipelines", creation.clone()).expect(201, "STOPPED")["job"], Value::Null);
    serving.call("POST /api/pipelines", creation.clone()).expect(409, "already");
    rig.assert_source_untouched();

    let job = serving.act("shop", "start")["id"].take();
    let state = |serving: &super::Serving| serving.get(&format!("/api/jobs/{}", job.as_str().unwrap()))["state"].take();
    assert_eq!((state(&serving), &serving.act("shop", "start")["id"]), (json!("RUNNING"), &job));
    serving.streaming("shop");
    assert_eq!(serving.act("shop", "pause")["state"], "PAUSED");
    rig.source.run("INSERT INTO t VALUES (1)");

    serving.process.kill();
    let serving = home.serve();
    serving.wait("shop", |it| it["retained_bytes"].as_u64() > Some(0) && it["lag_bytes"].as_u64() > Some(0));
    assert_eq!((state(&serving), rig.is_equal()), (json!("PAUSED"), false));
    assert_eq!(serving.act("shop", "start")["id"], job);
    rig.wait_until_equal();
    Running::spawn(&mut home.command(&["verify", "shop"])).wait().expect(0, &["the target equals the source"]);

    serving.process.stop().expect(0, &["stays at the source", &rig.slot()]);
    rig.source.run("INSERT INTO t VALUES (2)");
    let serving = home.serve();
    rig.wait_until_equal();
    assert_eq!(serving.act("shop", "stop")["state"], "STOPPED");
    serving.call("POST /api/pipelines/shop/pause", Value::Null).expect(409, "stopped");
    assert_ne!(serving.act("shop", "start")["id"], job);
    assert_eq!(state(&serving), "STOPPED");

    let slot = rig.slot();
    serving.call("DELETE /api/pipelines/shop?keep_state=true", Value::Null).expect(200, "[]");
    serving.create("shop", given);
    assert_eq!(serving.streaming("shop")["rows_copied"], 0);
    serving.call("DELETE /api/pipelines/shop?keep_state=true", Value::Null).expect(200, "[]");
    serving.call("POST /api/pipelines", creation).expect(201, "STOPPED");
    serving.call("DELETE /api/pipelines/shop", Value::Null).expect(200, &slot);
    assert_eq!(serving.get("/api/pipelines"), json!([]));
    rig.assert_source_untouched();
    rig.assert_equal();
}

#[test]
fn one_that_fails_leaves_the_others_running_and_one_whose_source_comes_late_starts_by_itself() {
    let (rig, late) = (Rig::new(Kind::Postgres, BAG), Rig::new(Kind::Sqlite, BAG));
    let taken = Target::new(Kind::Sqlite, || Server::start(&[]));
    taken.run("CREATE TABLE t (v int); INSERT INTO t VALUES (7)");
    late.source.server.halt(Signal::INT);
    let home = Home::new(
        &[
            pipeline("good", &rig.source.url(), &rig.target.url(), ""),
            pipeline("late", &late.source.url(), &late.target.url(), ""),
            pipeline("refused", &rig.source.url(), &taken.url(), ""),
            pipeline("unset", "${UNSET}", "sqlite:x", ""),
        ]
        .concat(),
    );
    let serving = home.serve();
    let refused = serving.wait("refused", |it| it["state"] == "FAILED");
    assert!(refused["remedy"].as_str().unwrap().contains("target.existing"), "{refused}");
    serving.wait("late", |it| it["state"] == "FAILED");
    rig.source.run("INSERT INTO t VALUES (1)");
    rig.wait_until_equal();
    let listed = serving.get("/api/pipelines");
    let states = listed.as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["state"]).replace('"', ""));
    assert_eq!(Vec::from_iter(states), ["good RUNNING", "late FAILED", "refused FAILED", "unset FAILED"]);
    serving.call("DELETE /api/pipelines/good", Value::Null).expect(409, "configuration");

    late.source.server.boot();
    assert_eq!(serving.streaming("late")["reason"], Value::Null);
    taken.run("DELETE FROM t");
    assert_ne!(serving.act("refused", "start")["id"], refused["job"]);
    serving.streaming("refused");
    let failed = serving.get(&format!("/api/jobs/{}", refused["job"].as_str().unwrap()));
    assert_eq!((&failed["state"], &failed["reason"]), (&json!("FAILED"), &refused["reason"]));
}

#[test]
fn a_schedule_lets_go_between_runs_and_makes_up_for_one_that_it_missed() {
    let rig = Rig::new(Kind::DuckDb, BAG);
    let config = |schedule| pipeline("p", &rig.source.url(), &rig.target.url(), &format!("schedule = '{schedule}'"));
    let home = Home::new(&config("0 0 29 2 *"));
    let serving = home.serve();
    let waiting = serving.wait("p", |it| it["activity"] == "waiting");
    assert!(waiting["next_run"].as_str().unwrap().ends_with("-02-29T00:00:00.000Z"), "{waiting}");
    rig.assert_source_untouched();
    serving.process.kill();

    let noted = std::fs::read_dir(home.path("logwake.state")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&noted, r#"{"format": 1, "last_run": 0}"#).unwrap();
    let serving = home.serve();
    serving.wait("p", |it| it["activity"] == "waiting" && it["rows_copied"] == 1);
    rig.assert_equal();
    wait_until("an idle slot", || rig.source.value("SELECT active FROM pg_replication_slots") == "f");

    serving.process.kill();

    std::fs::write(&noted, r#"{"format": 1, "last_run": 99999999999999}"#).unwrap();
    let serving = home.serve();
    home.write(&config("1s"));
    for value in 1..3 {
        rig.source.run(&format!("INSERT INTO t VALUES ({value})"));
        serving.wait("p", |it| it["changes"] == value);
    }
    serving.act("p", "stop");
    rig.assert_equal();
}

#[test]
fn a_paused_pipeline_gives_up_a_slot_that_retains_too_much() {
    let rig = Rig::new(Kind::Sqlite, BAG);
    let home = Home::new(&pipeline("p", &rig.source.url(), &rig.target.url(), "max_retained_log = '20MB'"));
    let serving = home.serve();
    assert_eq!(serving.streaming("p")["retained_limit_bytes"], 20_000_000);
    serving.act("p", "pause");
    rig.source.run("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 21000000))");
    let failed = serving.wait("p", |it| it["state"] == "FAILED");
    assert!(failed["reason"].as_str().unwrap().contains("max_retained_log"), "{failed}");
    assert_eq!(rig.source.value("SELECT count(*) FROM pg_replication_slots"), "0");

    rig.source.run("INSERT INTO t VALUES (1)");
    serving.act("p", "resync");
    serving.act("p", "start");
    rig.wait_until_equal();
}

#[test]
fn a_roster_of_the_first_format_opens_and_a_newer_or_damaged_one_is_refused() {
    let home = Home::new(&pipeline("own", "file:data/a.csv", "sqlite:data/a.db", "[serve.allow]\nfolders = ['data']"));
    let first = r#"{"format": 1, "pipelines": {
        "own": {"wish": {"wanted": "paused", "job": "00000000000000aa"}, "pipeline": null},
        "made": {"wish": {"wanted": "stopped", "job": null},
                 "pipeline": {"source": {"url": "file:data/b.csv"}, "target": {"url": "sqlite:data/b.db"}}}}}"#;
    std::fs::create_dir(home.path("logwake.state")).unwrap();
    let write = |text: &str| std::fs::write(home.path("logwake.state/pipelines.json"), text).unwrap();
    write(first);
    let serving = home.serve();
    assert_eq!(serving.get("/api/jobs/00000000000000aa")["state"], "PAUSED");
    assert_eq!(serving.get("/api/pipelines/made")["origin"], "api");

    std::fs::remove_file(home.path("logwake.state/pipelines.json")).unwrap();
    serving.call("POST /api/reload", Value::Null).expect(200, "put that folder back");
    serving.call("POST /api/pipelines/own/start", Value::Null).expect(409, "put that folder back");
    assert_eq!(serving.get("/api/pipelines/own")["state"], "PAUSED");

    for (text, cause) in [(&first.replace("1,", "2,")[..], "upgrade logwake"), (&first[..90], "is damaged")] {
        write(text);
        Running::spawn(&mut home.command(&["serve", "--listen=127.0.0.1:0"])).wait().expect(1, &[cause]);
        serving.call("POST /api/pipelines/own/start", Value::Null).expect(409, cause);
        assert_eq!(serving.get("/api/pipelines").as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_source_that_a_restart_would_lose_or_repeat_is_refused() {
    let sources = [("command", "exec:/bin/true"), ("input", "-"), ("pipe", "file:data/pipe")];
    let home =
        Home::new(&sources.map(|(name, url)| pipeline(name, url, "sqlite:data/p.db", "format = 'json'")).concat());
    rustix::fs::mkfifoat(rustix::fs::CWD, home.path("data/pipe"), rustix::fs::Mode::RWXU).unwrap();
    let serving = home.serve();
    for (name, _) in sources {
        let failed = serving.wait(name, |it| it["state"] == "FAILED");
        assert!(failed["remedy"].as_str().unwrap().contains("use `logwake run`"), "{failed}");
    }
}
