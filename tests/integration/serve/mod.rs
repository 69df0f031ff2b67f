//! `logwake serve`, through its API.

mod access;
mod console;
mod instances;
mod jobs;
mod observing;
mod reloads;

use std::path::PathBuf;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Running, logwake, wait_until};

const TOKEN: &str = "a-token-of-some-length";
/// With no key, a change that is applied twice shows.
const BAG: &str = "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (0)";

/// A configuration's folder.
struct Home(TempDir);

impl Home {
    fn new(config: &str) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(home.path("data")).unwrap();
        home.write(config);
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, config: &str) {
        std::fs::write(self.path("next"), config).unwrap();
        std::fs::rename(self.path("next"), self.path("logwake.toml")).unwrap();
    }

    fn command(&self, words: &[&str]) -> std::process::Command {
        let mut command = logwake();
        command.args(words).arg("--config").arg(self.path("logwake.toml"));
        command.env("LOGWAKE_TOKEN", TOKEN).env("XDG_STATE_HOME", self.path("state"));
        command
    }

    fn serve(&self) -> Serving {
        Serving::new(Running::spawn(&mut self.command(&["serve", "--listen=127.0.0.1:0"])))
    }
}

fn pipeline(name: &str, source: &str, target: &str, more: &str) -> String {
    format!("[pipelines.{name}]\nsource.url = '{source}'\ntarget.url = '{target}'\n{more}\n")
}

fn ends(source: &str, target: &str) -> Value {
    json!({"source": {"url": source}, "target": {"url": target}})
}

struct Serving {
    process: Running,
    address: String,
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Answer {
    #[track_caller]
    fn expect(&self, status: u16, text: &str) -> Value {
        assert!(self.status == status && self.text.contains(text), "{}: {}", self.status, self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

impl Serving {
    fn new(process: Running) -> Self {
        let address = || Some(process.log().split_once("listening on http://")?.1.split_once('\n')?.0.to_owned());
        wait_until("it to listen", || address().is_some());
        Self { address: address().unwrap(), process }
    }

    /// Takes a method and a path, with a space between them.
    fn send(&self, line: &str, headers: &[(&str, &str)], body: String) -> Answer {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (method, path) = line.split_once(' ').unwrap();
        let asking = async {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
            let request = client.request(method.parse().unwrap(), format!("http://{}{path}", self.address)).body(body);
            let answer = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            let answer = answer.send().await.unwrap();
            let (status, headers) = (answer.status().as_u16(), answer.headers().clone());
            Answer { status, headers, text: answer.text().await.unwrap() }
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(asking)
    }

    fn call(&self, line: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send(line, &[("authorization", &format!("Bearer {TOKEN}"))], body)
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &[], String::new()).expect(200, "")
    }

    #[track_caller]
    fn act(&self, name: &str, action: &str) -> Value {
        self.call(&format!("POST /api/pipelines/{name}/{action}"), Value::Null).expect(200, "")
    }

    #[track_caller]
    fn create(&self, name: &str, pipeline: Value) -> Value {
        self.call("POST /api/pipelines", json!({"name": name, "pipeline": pipeline, "start": true})).expect(201, "")
    }

    /// Gives the pipeline as it is then.
    #[track_caller]
    fn wait(&self, name: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let mut seen = Value::Null;
        wait_until(name, || {
            std::thread::sleep(std::time::Duration::from_millis(75));
            seen = self.send(&format!("GET /api/pipelines/{name}"), &[], String::new()).text.parse().unwrap();
            is_so(&seen)
        });
        seen
    }

    #[track_caller]
    fn streaming(&self, name: &str) -> Value {
        self.wait(name, |it| it["activity"] == "streaming" && it["phase"] == "stream")
    }

    fn metric(&self, series: &str) -> Option<f64> {
        let page = self.send("GET /metrics", &[], String::new()).text;
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}
