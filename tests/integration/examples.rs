//! Every file in `examples/` is run as it stands, by a test that names it as `examples/PATH`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::destinations::Destination;
use crate::queues::Desk;
use crate::rig::{Database, Running, Server, free_port, http, in_project, tools, wait_until};

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The configuration is copied to the desk, since its relative paths start from its own folder.
fn logwake(desk: &Desk, command: &str, example: &str, shop: &Database) -> Command {
    if !desk.path("example.toml").exists() {
        std::fs::copy(in_project(example), desk.path("example.toml")).unwrap();
    }
    let mut logwake = desk.command();
    logwake.env("SHOP_URL", shop.url()).args([command, "--config", "example.toml"]);
    logwake
}

/// With only so many of its orders, which are slow to copy in a debug build.
fn open_shop(shop: &Database, orders: u32) {
    shop.connect().batch_execute(&std::fs::read_to_string(in_project("examples/shop/schema.sql")).unwrap()).unwrap();
    shop.run(&format!("DELETE FROM orders WHERE id > {orders}"));
}

#[test]
fn each_example_is_run_by_a_test() {
    let tests = files_under(&in_project("tests/integration")).into_iter().map(std::fs::read_to_string);
    let tests = tests.collect::<Result<String, _>>().unwrap();
    let examples = files_under(&in_project("examples"));
    assert!(!examples.is_empty());
    for example in examples {
        let name = example.strip_prefix(in_project("")).unwrap().to_str().unwrap();
        // A program is run under the name of its binary.
        let literal = format!("\"{}\"", name.trim_end_matches(".rs"));
        assert!(tests.contains(&literal), "no test runs {name}");
    }
}

#[test]
fn the_shop_reaches_both_targets_through_its_load() {
    let (server, desk) = (Server::start(&[]), Desk::new());
    let (shop, warehouse) = (server.create_database(), server.create_database());
    let ask = |command: &str, arguments: &[&str]| {
        let mut logwake = logwake(&desk, command, "examples/logwake.toml", &shop);
        Running::spawn(logwake.env("WAREHOUSE_URL", warehouse.url()).args(arguments)).wait()
    };
    open_shop(&shop, 10_000);
    ask("run", &["--once"]).expect(0, &[]);
    let mut load = Command::new(tools().join("postgres-18/bin/pgbench"));
    load.env_clear().args(["-n", "-t20", "-f"]).arg(in_project("examples/shop/load.sql")).arg(shop.url());
    Running::spawn(&mut load).wait().expect(0, &[]);
    ask("run", &["--once"]).expect(0, &[]);

    ask("verify", &["analytics"]).expect(0, &["customers: 10,000 rows, equal"]).lacks("page_views");
    ask("verify", &["warehouse"]).expect(0, &["the target equals the source"]);
    assert_eq!(warehouse.value("SELECT count(*) FROM shop.views"), "20");
    let spent = |table: &str| format!("SELECT sum(spent) FROM {table}");
    assert_eq!(warehouse.value(&spent("shop.customers")), shop.value(&spent("customers")));
}

#[test]
fn serve_streams_one_pipeline_and_runs_the_scheduled_one() {
    let (shop, desk) = (Server::start(&[]).create_database(), Desk::new());
    open_shop(&shop, 10);
    let address = format!("127.0.0.1:{}", free_port());
    let serving = Running::spawn(logwake(&desk, "serve", "examples/serve.toml", &shop).args(["--listen", &address]));
    serving.wait_for("listening on");
    wait_until("the orders to stream", || {
        http("GET", &format!("http://{address}/api/pipelines/orders"), None).unwrap()["phase"] == "stream"
    });
    wait_until("a file of products", || {
        std::fs::read_dir(desk.path("lake/public.products")).is_ok_and(|mut files| files.next().is_some())
    });
    shop.run("INSERT INTO orders (customer_id, product_id) VALUES (1, 1)");
    let mut verify = logwake(&desk, "verify", "examples/serve.toml", &shop);
    Running::spawn(verify.arg("orders")).wait().expect(0, &["orders: 11 rows, equal"]);
    serving.stop().expect(0, &[]);
}

/// Solr itself takes too long to start for the usual run, and meets the example in `destinations`.
#[test]
fn each_change_becomes_a_command_for_solr() {
    let (shop, desk) = (Server::start(&[]).create_database(), Desk::new());
    let service = Destination::start("handlers", "http");
    let place = service.new_place("bare");
    let last_command_after = |script: &str| {
        shop.run(script);
        let mut logwake = logwake(&desk, "run", "examples/solr.toml", &shop);
        Running::spawn(logwake.env("SOLR_URL", &place.url).arg("--once")).wait().expect(0, &[]);
        let requests: Vec<Value> = service.0.ask(json!(["requests", place.name]));
        serde_json::from_str::<Value>(requests.last().unwrap()["body"].as_str().unwrap()).unwrap()
    };
    let made = "CREATE TABLE products (id int PRIMARY KEY, name text, price numeric);
        INSERT INTO products VALUES (1, 'pan', 9.5)";
    assert_eq!(last_command_after(made), json!({"add": {"doc": {"id": "1", "name_t": "pan", "price_d": 9.5}}}));
    assert_eq!(last_command_after("DELETE FROM products"), json!({"delete": {"id": "1"}}));
    assert_eq!(last_command_after("TRUNCATE products"), json!({"delete": {"query": "*:*"}}));
}
