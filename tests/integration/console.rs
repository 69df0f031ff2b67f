//! The console, in headless Chromium. What the browser does and expects is in `tests/console`.

use std::process::Command;

use hmac::{Hmac, KeyInit, Mac};
use tempfile::TempDir;

use crate::rig::{Kind, Rig, Running, logwake, tools, wait_until};

const TOKEN: &str = "a-token-for-the-console";
const MASK_KEY: &str = "sixteen letters or more";

struct Console {
    address: String,
    _server: Running,
    _folder: TempDir,
}

impl Console {
    fn serve(configuration: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("logwake.toml");
        std::fs::write(&file, configuration).unwrap();
        let mut command = logwake();
        command.current_dir(&folder);
        command.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(file).env("LOGWAKE_TOKEN", TOKEN);
        let server = Running::spawn(&mut command);
        let address =
            || Some(server.log().split_once("listening on ")?.1.split_once(char::is_whitespace)?.0.to_owned());
        wait_until("the listener", || address().is_some());
        Self { address: address().unwrap(), _server: server, _folder: folder }
    }

    fn browse(&self, scenario: &str, variables: &[(&str, String)]) {
        let mut node = Command::new(tools().join("console/node_modules/.bin/node"));
        node.arg(format!("{}/tests/console/{scenario}.js", env!("CARGO_MANIFEST_DIR")));
        node.env("CONSOLE", &self.address).env("TOKEN", TOKEN).envs(variables.iter().cloned());
        let output = node.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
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
    let console = Console::serve("");
    console.browse("create", &[&ends(&rig)[..], &[("MASK_KEY", MASK_KEY.to_owned())]].concat());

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
    let console = Console::serve(&format!(
        "[pipelines.'z/<i>?#%']
         source = {{ url = '{source}' }}
         target = {{ url = '{target}' }}
         tables = ['public.absent']"
    ));
    console.browse("operate", &ends(&rig));
    rig.assert_source_untouched();
    rig.assert_equal();
}

#[test]
fn outages_and_thousands_of_tables_are_shown_behind_a_proxy_and_polls_disturb_nothing() {
    let console = Console::serve(
        "[pipelines.shop]
         source = { url = 'file:absent.csv' }
         target = { url = 'sqlite:shop.db' }",
    );
    console.browse("watch", &[]);
}
