//! A configuration that changes under a running server.

use rustix::process::Signal;
use serde_json::Value;

use super::{BAG, Home, pipeline};
use crate::rig::{Kind, Rig, wait_until};

#[test]
fn a_reload_touches_only_what_has_changed_and_a_mistake_touches_nothing() {
    let rig = Rig::new(Kind::Postgres, &format!("{BAG}; CREATE TABLE u (id int PRIMARY KEY)"));
    let (kept, other) = (pipeline("kept", &rig.source.url(), &rig.target.url(), ""), "sqlite:data/other.db");
    let with = |name, more| kept.clone() + &pipeline(name, &rig.source.url(), other, more);
    let home = Home::new(&with("changed", "tables = ['public.t']"));
    let serving = home.serve();
    let slot = serving.streaming("kept")["slot"].as_str().unwrap().to_owned();
    let reader =
        || rig.source.value(&format!("SELECT max(active_pid) FROM pg_replication_slots WHERE slot_name = '{slot}'"));
    wait_until("its reader", || rig.source.value("SELECT count(*) FROM pg_replication_slots WHERE active") == "2");
    let (before, job) = (reader(), serving.streaming("changed")["job"].take());

    for cut_short in [with("changed", ""), String::new()] {
        home.write(&cut_short);
        wait_until("a refusal", || serving.get("/api/server")["problems"].to_string().contains("if that is meant"));
        assert_eq!(serving.streaming("changed")["tables"].as_array().unwrap().len(), 1);
        home.write(&with("changed", "tables = ['public.t']"));
        wait_until("no problem", || serving.metric("logwake_config_problems") == Some(0.0));
    }
    home.write(&with("changed", "tables = ['public.*']"));
    assert_eq!(serving.wait("changed", |it| it["tables"][1]["phase"] == "stream")["job"], job);

    let reload = || serving.call("POST /api/reload", Value::Null);
    for (mistake, cause) in [("tabels = []", "did you mean 'tables'"), ("schedule = 'soon'", "keeps its earlier")] {
        home.write(&with("changed", mistake));
        reload().expect(200, cause);
        assert_eq!(serving.metric("logwake_config_problems"), Some(1.0));
        assert_eq!(serving.get("/api/pipelines/changed")["state"], "RUNNING");
    }
    home.write(&format!("[serve]\nwatch = false\n{}", with("changed", "")));
    reload().expect(200, r#""problems":[]"#);

    let first = serving.streaming("changed")["slot"].as_str().unwrap().to_owned();
    home.write(&format!("[serve]\nwatch = false\n{}", with("changed", "").replace("other.db", "third.db")));
    reload().expect(200, r#""problems":[]"#);
    serving.wait("changed", |it| it["notices"].to_string().contains(&format!("--slot {first}")));

    let left = serving.streaming("changed")["slot"].take();
    home.write(&kept);
    serving.process.signal(Signal::HUP);
    let warning = format!("the slot {} stays at the source", left.as_str().unwrap());
    wait_until("a word of the slot", || serving.process.log().contains(&warning));
    assert_eq!(serving.get("/api/pipelines").as_array().unwrap().len(), 1);

    rig.source.run("INSERT INTO t VALUES (1)");
    rig.wait_until_equal();
    assert_eq!(reader(), before);
}
