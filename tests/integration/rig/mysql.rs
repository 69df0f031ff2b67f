//! A throwaway MySQL or MariaDB server on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use rustix::process::{Pid, Signal, WaitOptions, geteuid, kill_process, waitpid};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::server::free_port;
use super::target::Rows;
use super::{Environment, tools, wait_until};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

const SMALL: &[&str] = &["--innodb-buffer-pool-size=64M", "--innodb-doublewrite=0", "--innodb-use-native-aio=0"];
const LOGGING: &[&str] = &["--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-metadata=FULL"];
/// A killed process loses nothing that it has written, so nothing needs to be synced.
const UNSYNCED: &[&str] = &["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    MySql,
    MariaDb,
}

pub struct MySqlServer {
    pub flavor: Flavor,
    pub port: u16,
    /// Takes effect at the next start.
    pub environment: Mutex<Environment>,
    settings: Mutex<Vec<String>>,
    process: Mutex<Option<Child>>,
    databases: AtomicU32,
    folder: TempDir,
}

impl MySqlServer {
    /// With its log and GTIDs on, unless a setting says otherwise. Root has no password.
    pub fn start(flavor: Flavor, settings: &[&str]) -> Arc<Self> {
        Self::copy(flavor, &template(flavor)).begin(settings)
    }

    /// Another server, from a snapshot of this one's disk.
    pub fn duplicate(&self, settings: &[&str]) -> Arc<Self> {
        let process = Pid::from_child(self.process.lock().unwrap().as_ref().unwrap());
        kill_process(process, Signal::STOP).unwrap();
        waitpid(Some(process), WaitOptions::UNTRACED).unwrap();
        let server = Self::copy(self.flavor, &self.folder().join("data"));
        kill_process(process, Signal::CONT).unwrap();
        let _ = fs::remove_file(server.folder().join("data/auto.cnf"));
        server.begin(settings)
    }

    fn copy(flavor: Flavor, data: &Path) -> Self {
        let server = Self {
            flavor,
            port: free_port(),
            environment: Mutex::default(),
            settings: Mutex::default(),
            process: Mutex::new(None),
            databases: AtomicU32::new(0),
            folder: tempfile::Builder::new().prefix("mysql").tempdir().unwrap(),
        };
        let copied = Command::new("cp").arg("-r").arg(data).arg(server.folder().join("data")).status();
        assert!(copied.unwrap().success());
        server
    }

    fn begin(self, settings: &[&str]) -> Arc<Self> {
        let own: &[&str] = match self.flavor {
            Flavor::MySql => {
                &["--mysqlx=0", "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--performance-schema=0"]
            }
            Flavor::MariaDb => &["--character-set-server=utf8mb4", "--log-slave-updates", "--innodb-log-file-size=32M"],
        };
        self.configure(&[SMALL, LOGGING, UNSYNCED, own, &[&format!("--server-id={}", self.port)], settings].concat());
        self.boot();
        Arc::new(self)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Takes effect at the next start.
    pub fn configure(&self, settings: &[&str]) {
        self.settings.lock().unwrap().extend(settings.iter().map(|&setting| setting.to_owned()));
    }

    pub fn boot(&self) {
        let log = fs::File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let mut command = program(self.flavor, &self.folder().join("data"));
        for (option, name) in [("socket", "socket"), ("pid-file", "pid"), ("tmpdir", "")] {
            command.arg(format!("--{option}={}", self.folder().join(name).display()));
        }
        command.args(["--bind-address=127.0.0.1", &format!("--port={}", self.port)]);
        command.args(self.settings.lock().unwrap().iter()).envs(self.environment.lock().unwrap().clone());
        let mut process = self.process.lock().unwrap();
        let process = process.insert(command.stderr(log).spawn().unwrap());
        wait_until("the server", || {
            assert!(
                process.try_wait().unwrap().is_none(),
                "{}",
                fs::read_to_string(self.folder().join("log")).unwrap()
            );
            self.try_connect("mysql").is_ok()
        });
    }

    /// `KILL` is a crash, and `TERM` a shutdown.
    pub fn halt(&self, signal: Signal) {
        if let Some(mut process) = self.process.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).take() {
            let _ = kill_process(Pid::from_child(&process), signal);
            wait_until("the server to end", || process.try_wait().unwrap().is_some());
        }
    }

    pub fn restart(&self, signal: Signal) {
        self.halt(signal);
        self.boot();
    }

    pub fn database(self: &Arc<Self>, name: &str) -> MySqlDatabase {
        MySqlDatabase { server: self.clone(), name: name.to_owned() }
    }

    pub fn create_database(self: &Arc<Self>) -> MySqlDatabase {
        let name = format!("db{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.database("mysql").run(&format!("CREATE DATABASE {name}"));
        self.database(&name)
    }

    fn try_connect(&self, database: &str) -> Result<MySqlSession, String> {
        let socket = self.folder().join("socket").display().to_string();
        let options = OptsBuilder::default().socket(Some(socket)).user(Some("root")).db_name(Some(database));
        let connecting = Conn::new(options.init(vec!["SET NAMES utf8mb4"]));
        RUNTIME.block_on(connecting).map(|connection| MySqlSession(Some(connection))).map_err(|error| error.to_string())
    }
}

impl Drop for MySqlServer {
    fn drop(&mut self) {
        self.halt(Signal::KILL);
    }
}

fn home(flavor: Flavor) -> PathBuf {
    tools().join(match flavor {
        Flavor::MySql => format!("mysql-{}", std::env::var("LOGWAKE_TEST_MYSQL").unwrap_or("8.4".into())),
        Flavor::MariaDb => "mariadb/usr".into(),
    })
}

fn program(flavor: Flavor, data: &Path) -> Command {
    let home = home(flavor);
    let mut command = Command::new(home.join(if flavor == Flavor::MySql { "bin/mysqld" } else { "sbin/mariadbd" }));
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::null());
    if flavor == Flavor::MariaDb {
        command.env("LD_LIBRARY_PATH", home.join("../libraries"));
    }
    command.args(["--no-defaults", &format!("--basedir={}", home.display()), &format!("--datadir={}", data.display())]);
    command.args(geteuid().is_root().then_some("--user=root"));
    command.args((flavor == Flavor::MySql).then_some("--innodb-redo-log-capacity=16M"));
    command
}

/// A data folder to copy, since making one takes seconds.
fn template(flavor: Flavor) -> PathBuf {
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = MAKING.lock().unwrap();
    let data = std::env::temp_dir().join(format!("template-{flavor:?}-{}", std::process::id()));
    if data.exists() {
        return data;
    }
    fs::create_dir(&data).unwrap();
    let mut command = program(flavor, &data);
    match flavor {
        Flavor::MySql => command.arg("--initialize-insecure").args(SMALL),
        Flavor::MariaDb => {
            let share = ["share/mysql", "share/mariadb"].map(|folder| home(flavor).join(folder));
            let scripts = share.iter().flat_map(fs::read_dir).flatten().map(|entry| entry.unwrap().path());
            let scripts: Vec<_> = scripts.collect();
            let script = |end| scripts.iter().find(|path| path.to_str().unwrap().ends_with(end)).unwrap();
            let parts =
                ["_system_tables.sql", "_system_tables_data.sql"].map(|end| fs::read_to_string(script(end)).unwrap());
            let setup = data.with_extension("sql");
            let start = "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n";
            fs::write(&setup, start.to_owned() + &parts.concat()).unwrap();
            command
                .args(["--bootstrap", "--innodb-log-file-size=32M"])
                .args(SMALL)
                .stdin(fs::File::open(setup).unwrap())
        }
    };
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // Each copy makes up its own UUID.
    let _ = fs::remove_file(data.join("auto.cnf"));
    data
}

pub struct MySqlSession(Option<Conn>);

impl MySqlSession {
    /// Takes several statements, and gives the rows of them all. Bytes that are not UTF-8 must be selected as hex.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, String> {
        let reading = async {
            let mut result = self.0.as_mut().unwrap().query_iter(sql).await?;
            let mut rows: Vec<Row> = result.collect().await?;
            while !result.is_empty() {
                rows.extend(result.collect().await?);
            }
            result.drop_result().await.map(|()| rows)
        };
        let text = |value| match value {
            Value::Bytes(bytes) => Some(String::from_utf8(bytes).unwrap()),
            _ => None,
        };
        let rows = RUNTIME.block_on(reading).map_err(|error| error.to_string())?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        if !sql.trim().is_empty() {
            self.try_rows(sql).unwrap_or_else(|error| panic!("{sql:.2000}\n{error}"));
        }
    }
}

impl Drop for MySqlSession {
    fn drop(&mut self) {
        let _ = RUNTIME.block_on(self.0.take().unwrap().disconnect());
    }
}

#[derive(Clone)]
pub struct MySqlDatabase {
    pub server: Arc<MySqlServer>,
    pub name: String,
}

impl MySqlDatabase {
    pub fn url(&self) -> String {
        self.url_as("root")
    }

    pub fn url_as(&self, login: &str) -> String {
        format!("mysql://{login}@127.0.0.1:{}/{}", self.server.port, self.name)
    }

    pub fn try_connect(&self) -> Result<MySqlSession, String> {
        self.server.try_connect(&self.name)
    }

    pub fn connect(&self) -> MySqlSession {
        self.try_connect().unwrap()
    }

    #[track_caller]
    pub fn run(&self, script: &str) {
        self.connect().run(script);
    }

    pub fn try_rows(&self, sql: &str) -> Result<Rows, String> {
        self.try_connect()?.try_rows(sql)
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.try_rows(sql).unwrap().remove(0).remove(0).unwrap_or_default()
    }
}
