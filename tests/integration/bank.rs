//! A load that moves money between accounts, and a reader that never sees the totals change.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::rig::{Database, Flavor, MySqlDatabase, Source, Target};

const ACCOUNTS: i32 = 20_000;
const MOST_TRANSFERS: u32 = 100_000;
pub const FLAGS: &[&str] = &["--set=source.snapshot_chunk_bytes=8192", "--set=source.snapshot_connections=2"];

/// An account's id changes its sign now and then, and every fiftieth has a value that the log leaves out.
pub const POSTGRES_SETUP: &str = "
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, paid bigint NOT NULL, terms text);
ALTER TABLE accounts ALTER terms SET STORAGE EXTERNAL;
INSERT INTO accounts SELECT i, 100, 1, CASE WHEN i % 50 = 0 THEN repeat(i::text, 1200) END FROM generate_series(1, 20000) i;
CREATE TABLE ledger (account int, amount int);
ALTER TABLE ledger REPLICA IDENTITY FULL;
INSERT INTO ledger SELECT i, 1 FROM generate_series(1, 20000) i;";

pub const MYSQL_SETUP: &str = "
CREATE TABLE digits (d int PRIMARY KEY) SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4;
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, paid bigint NOT NULL, terms text);
INSERT INTO accounts SELECT i, 100, 1, CASE WHEN i % 50 = 0 THEN repeat(i, 1200) END FROM (
  SELECT row_number() OVER () AS i FROM digits a, digits b, digits c, digits d, digits e, digits f, digits g LIMIT 20000) n;
DROP TABLE digits;
CREATE TABLE ledger (account int, amount int, KEY (account));
INSERT INTO ledger SELECT id, 1 FROM accounts;";

/// Runs a transaction, and says whether it committed.
pub type Writer = Box<dyn FnMut(&str) -> bool>;

pub trait Bank: Source + Sync {
    /// Takes back one of the ledger's entries of the account `$`.
    const REFUND: &str;
    fn writer(&self) -> Option<Writer>;
}

impl Bank for Database {
    const REFUND: &str = "
        WITH gone AS (DELETE FROM ledger WHERE ctid = (SELECT min(ctid) FROM ledger WHERE account = $) RETURNING amount)
        UPDATE accounts SET paid = paid - amount FROM gone WHERE id IN ($, -$)";

    fn writer(&self) -> Option<Writer> {
        let mut client = self.try_connect().ok()?;
        Some(Box::new(move |sql| client.batch_execute(sql).is_ok()))
    }
}

impl Bank for MySqlDatabase {
    const REFUND: &str = "
        DELETE FROM ledger WHERE account = $ AND amount = 1 LIMIT 1;
        SET @gone = row_count();
        UPDATE accounts SET paid = paid - @gone WHERE id IN ($, -$)";

    fn writer(&self) -> Option<Writer> {
        let mut session = self.try_connect().ok()?;
        if self.server.flavor == Flavor::MySql {
            session.try_rows("SET binlog_row_image = 'MINIMAL'").ok()?;
        }
        Some(Box::new(move |sql| session.try_rows(&format!("BEGIN; {sql}; COMMIT")).is_ok()))
    }
}

/// The money, and what the accounts have paid beyond what the ledger shows.
pub const TOTALS: &str = "SELECT CAST(sum(balance) AS text), CAST(sum(paid) - (SELECT sum(amount) FROM public.ledger) AS text) FROM public.accounts";

pub fn transfer(random: &mut StdRng, accounts: i32, refund: &str) -> String {
    let (from, to) = (random.random_range(1..=accounts / 50) * 50, random.random_range(1..=accounts));
    let amount = random.random_range(1..3);
    let also = match random.random_range(0..10) {
        0 => format!("UPDATE accounts SET id = -id WHERE id IN ({from}, -{from})"),
        1 => refund.replace('$', &from.to_string()),
        _ => "SELECT 1".to_owned(),
    };
    format!(
        "UPDATE accounts SET balance = balance - {amount}, paid = paid + {amount} WHERE id IN ({from}, -{from});
         INSERT INTO ledger VALUES ({from}, {amount});
         UPDATE accounts SET balance = balance + {amount} WHERE id IN ({to}, -{to}); {also}"
    )
}

pub fn write<S: Bank>(source: &S, seed: u64, is_over: &AtomicBool) {
    let (mut random, mut client) = (StdRng::seed_from_u64(seed), None);
    for _ in (0..MOST_TRANSFERS).take_while(|_| !is_over.load(Relaxed)) {
        client = client.or_else(|| source.writer());
        client = client.and_then(|mut client| client(&transfer(&mut random, ACCOUNTS, S::REFUND)).then_some(client));
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// A table is not there until its copy is exact, so every answer counts.
pub fn read(target: &Target, answers: &AtomicU64, is_over: &AtomicBool) {
    for _ in (0..MOST_TRANSFERS).take_while(|_| !is_over.load(Relaxed)) {
        if let Ok(rows) = target.try_rows(TOTALS) {
            assert_eq!(rows, [[Some((ACCOUNTS * 100).to_string()), Some("0".to_owned())]]);
            answers.fetch_add(1, Relaxed);
        }
        std::thread::sleep(Duration::from_millis(if matches!(target, Target::DuckDb(_)) { 400 } else { 30 }));
    }
}

pub struct RaiseOnDrop<'a>(pub &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
