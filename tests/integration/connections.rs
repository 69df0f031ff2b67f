//! Logging in as libpq would. Each run uses both kinds of connection: the ordinary and the replication one.

use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;

use crate::rig::{Finished, Kind, Rig, Running, logwake};

/// It needs escaping in a URL, in a password file, and by SASLprep.
const PASSWORD: &str = "hunter2:@/\u{a0}x";
const ESCAPED: &str = "hunter2%3A%40%2F%C2%A0x";

fn rig(access: &str) -> Rig {
    let rig = Rig::new(
        Kind::Sqlite,
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE app SUPERUSER LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE holder SUPERUSER LOGIN;
             SET password_encryption = md5; CREATE ROLE old SUPERUSER LOGIN PASSWORD 'hunter2';"
        ),
    );
    rig.source.server.write("pg_hba.conf", &format!("local all postgres trust\n{access}\n"));
    rig
}

fn once(rig: &Rig, url: &str, env: &[(&str, &str)]) -> Finished {
    rig.source.run("INSERT INTO t SELECT count(*) FROM t");
    let finished = Running::spawn(
        logwake().args(["run", "--once", url, &rig.target.url()]).envs(env.iter().copied()).env("LOGWAKE_LOG", "trace"),
    )
    .wait();
    if finished.status == Some(0) {
        rig.assert_equal();
    }
    finished.lacks("hunter2")
}

fn private_file(rig: &Rig, name: &str, content: &str) -> String {
    let path = rig.target.path().with_file_name(name);
    std::fs::write(&path, content).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    path.display().to_string()
}

#[test]
fn a_password_comes_from_the_url_a_variable_a_file_or_a_service() {
    let rig =
        rig("local all app scram-sha-256\nhost all old 127.0.0.1/32 md5\nhost all all 127.0.0.1/32 scram-sha-256");
    rig.source.server.restart(Signal::INT);
    let (port, folder) = (rig.source.server.port.to_string(), rig.source.server.folder().to_str().unwrap());
    let bare = rig.source.url_as("app");

    once(&rig, &rig.source.url_as("app:hunter2wrong"), &[])
        .expect(1, &["password authentication failed", "PGPASSWORD"]);
    once(&rig, &bare, &[]).expect(1, &["password"]);
    once(&rig, &format!("{}x", rig.source.url_as("old:hunter2")), &[]).expect(1, &["database \"db0x\" does not exist"]);
    rig.assert_source_untouched();

    once(&rig, &rig.source.url_as(&format!("app:{ESCAPED}")), &[]).expect(0, &[&format!("logwake drop --yes {bare} ")]);
    once(&rig, &format!("{bare}?password={ESCAPED}"), &[]).expect(0, &[]);
    once(&rig, &rig.source.url_as("old:hunter2"), &[]).expect(0, &[]);
    let over_socket =
        [("PGHOST", folder), ("PGPORT", &port), ("PGUSER", "app"), ("PGDATABASE", "db0"), ("PGPASSWORD", PASSWORD)];
    once(&rig, "postgres://", &over_socket).expect(0, &[]);
    let passfile = private_file(
        &rig,
        "pass",
        &format!("# note\r\n*:*:*:other:no\r\n127.0.0.1:*:db0:app:{}\r\n", PASSWORD.replace(':', "\\:")),
    );
    let services = private_file(
        &rig,
        "services",
        &format!("[other]\nport=1\n\n[shop]\nhost=127.0.0.1\nport={port}\nuser=app\ndbname=db0\n"),
    );
    once(&rig, "postgresql://?service=shop", &[("PGPASSFILE", &passfile), ("PGSERVICEFILE", &services)]).expect(0, &[]);
}

#[test]
fn each_tls_mode_checks_what_it_promises() {
    let rig = rig("hostssl all holder 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256");
    let authority = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (issuer, stranger) = (authority(), authority());
    let issue = |name: &str| {
        let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        (params.signed_by(&key, &issuer).unwrap().pem(), key.serialize_pem())
    };
    let (server, (certificate, key)) = (&rig.source.server, issue("db.test"));
    let url = |host: &str, parameters: &str| {
        format!("postgres://app:{ESCAPED}@{host}:{}/db0?hostaddr=127.0.0.1&{parameters}", server.port)
    };
    once(&rig, &url("db.test", "sslmode=require"), &[]).expect(1, &["TLS"]);

    server.write("server.crt", &certificate);
    server.write("server.key", &key);
    server.write("root.crt", &issuer.pem());
    server.configure(&["ssl = on", "ssl_ca_file = 'root.crt'"]);
    server.restart(Signal::INT);
    let (trusted, other) = (private_file(&rig, "root", &issuer.pem()), private_file(&rig, "other", &stranger.pem()));
    for (host, parameters, status, message) in [
        ("db.test", "sslmode=disable".to_owned(), 1, "pg_hba.conf"),
        ("db.test", "sslmode=allow".to_owned(), 0, ""),
        ("db.test", String::new(), 0, ""),
        ("db.test", "sslmode=require&channel_binding=require".to_owned(), 0, ""),
        ("db.test", format!("sslmode=require&sslrootcert={other}"), 1, "certificate"),
        ("db.test", "sslmode=verify-ca".to_owned(), 2, "sslrootcert"),
        ("db.test", format!("sslmode=verify-ca&sslrootcert={other}"), 1, "certificate"),
        ("wrong.test", format!("sslmode=verify-ca&sslrootcert={trusted}"), 0, ""),
        ("wrong.test", format!("sslmode=verify-full&sslrootcert={trusted}"), 1, "not valid for name"),
        ("db.test", format!("sslmode=verify-full&sslrootcert={trusted}"), 0, ""),
        ("db.test", "sslrootcert=system".to_owned(), 1, "certificate"),
    ] {
        eprintln!("{host} {parameters}");
        once(&rig, &url(host, &parameters), &[]).expect(status, &[message]);
    }
    let (certificate, key) = issue("holder");
    let (certificate, key) = (private_file(&rig, "cert", &certificate), private_file(&rig, "key", &key));
    once(&rig, &rig.source.url_as("holder"), &[("PGSSLCERT", &certificate), ("PGSSLKEY", &key)]).expect(0, &[]);

    let mut own_authority = CertificateParams::new(["db.test".to_owned()]).unwrap();
    own_authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    let certificate = own_authority.self_signed(&key).unwrap().pem();
    server.write("server.crt", &certificate);
    server.write("server.key", &key.serialize_pem());
    server.restart(Signal::INT);
    let pinned = format!("sslmode=verify-full&sslrootcert={}", private_file(&rig, "pinned", &certificate));
    once(&rig, &url("db.test", &pinned), &[]).expect(0, &[]);
    once(&rig, &url("wrong.test", &pinned), &[]).expect(1, &["not valid for name"]);
    once(&rig, &url("db.test", &format!("sslmode=verify-ca&sslrootcert={trusted}")), &[]).expect(1, &["certificate"]);
}

#[test]
fn an_end_that_is_down_or_silent_at_the_start_fails_and_the_next_host_is_tried() {
    let rig = Rig::new(Kind::Sqlite, "CREATE TABLE t (id int PRIMARY KEY)");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent, live) = (silent.local_addr().unwrap(), rig.source.server.port);
    once(&rig, &format!("postgres://postgres@{silent}/db0?connect_timeout=1"), &[]).expect(1, &["no answer in 1 s"]);
    once(
        &rig,
        &format!("postgres://postgres@{silent},127.0.0.1:{live}/db0?connect_timeout=2&target_session_attrs=primary"),
        &[],
    )
    .expect(0, &[]);
    rig.source.server.halt(Signal::INT);
    rig.command("run", &[]).expect(1, &["source: can't connect", "refused"]);
    rig.command("status", &[]).expect(1, &["can't connect"]);
}

#[test]
fn the_ping_gives_up_a_connection_that_the_work_needs() {
    let rig = Rig::new(Kind::Postgres, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let name = &rig.target.postgres().name;
    rig.target.run(&format!("CREATE ROLE few LOGIN CONNECTION LIMIT 2; ALTER DATABASE {name} OWNER TO few"));
    let target = rig.target.url().replace("postgres@", "few@");
    let running = Running::spawn(logwake().args(["run", &rig.source.url(), &target]));
    running.wait_for("going on without pings");
    rig.wait_until_equal();
}
