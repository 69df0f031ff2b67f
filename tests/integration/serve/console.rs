//! The console, in headless Chromium. What the browser does and expects is in `tests/console`.

use std::process::Command;

use hmac::{Hmac, KeyInit, Mac};

use super::{Home, TOKEN};
use crate::rig::{Kind, Rig, tools, wait_until};

const MASK_KEY: &str = "sixteen letters or more";

/// The server lasts as long as what is returned.
fn browse(configuration: &str, scenario: &str, variables: &[(&str, String)]) -> impl Sized + use<> {
    let home = Home::new(configuration);
    let serving = home.serve();
    let mut node = Command::new(tools().join("console/node_modules/.bin/node"));
    node.arg(format!("{}/tests/console/{scenario}.js", env!("CARGO_MANIFEST_DIR")));
    node.env("CONSOLE", format!("http://{}", serving.address)).env("TOKEN", TOKEN).envs(variables.iter().cloned());
    let output = node.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (serving, home)
}

fn ends(rig: &Rig) -> [(&'static str, String); 2] {
    [("SOURCE", rig.source.url()), ("TARGET", rig.target.url())]
}

#[test]
fn the_form_creates_a_pipeline_by_keyboard_and_loses_no_mask() {
    let rig = Rig::new(
        Kind::Postgres,
        r#"CREATE TABLE customers (id int PRIMARY KEY, name text, zip int, email text);
           INSERT INTO customers VALUES (1, 'Ada', 10115, 'ada@example.com');
           CREATE TABLE audit (id int PRIMARY KEY);
           CREATE TABLE "<img src=x onerror=alert(1)>" (id int PRIMARY KEY, "<b>bold</b>" text, __proto__ text, "${HOME}" text);
           INSERT INTO "<img src=x onerror=alert(1)>" VALUES (1, '<script>alert(1)</script>', 'secret', 'secret');"#,
    );
    let _server = browse("", "create", &[&ends(&rig)[..], &[("MASK_KEY", MASK_KEY.to_owned())]].concat());

    let odd = r#"SELECT * FROM "<img src=x onerror=alert(1)>""#;
    let customers = "SELECT full_name, zip, pg_typeof(zip), email FROM customers";
    wait_until("the copy", || {
        [odd, customers].iter().all(|sql| rig.target.try_rows(sql).is_ok_and(|rows| !rows.is_empty()))
    });
    let hash = Hmac::<sha2::Sha256>::new_from_slice(MASK_KEY.as_bytes()).unwrap().chain_update("ada@example.com");
    assert_eq!(rig.target.text(customers), format!("Ada|10115|text|{}", hex::encode(hash.finalize().into_bytes())));
    assert_eq!(rig.target.text(odd), "1|<script>alert(1)</script>|***");
    assert_eq!(rig.target.text("SELECT to_regclass('audit')"), "NULL");
}

#[test]
fn a_failure_shows_its_remedy_and_each_button_does_what_it_says() {
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); CREATE TABLE u (id int PRIMARY KEY)";
    let rig = Rig::new(Kind::Postgres, setup);
    let (source, target) = (rig.source.url(), rig.target.url());
    let configuration = format!(
        "[pipelines.'z/<i>?#%']
         source = {{ url = '{source}' }}
         target = {{ url = '{target}' }}
         tables = ['public.absent']"
    );
    browse(&configuration, "operate", &ends(&rig));
    rig.assert_source_untouched();
    rig.assert_equal();
}

#[test]
fn outages_and_thousands_of_tables_are_shown_behind_a_proxy_and_polls_disturb_nothing() {
    let configuration = "[pipelines.shop]
         source = { url = 'file:absent.csv' }
         target = { url = 'sqlite:shop.db' }";
    browse(configuration, "watch", &[]);
}
