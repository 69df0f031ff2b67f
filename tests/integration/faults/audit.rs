//! The application at the source, the reader at the target, and the comparison that ends each trial.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::end::End;
use crate::bank::{Bank, MYSQL_SETUP, POSTGRES_SETUP, TOTALS, transfer};
use crate::rig::{Database, MySqlDatabase, Target, first_difference, wait_until};

const ACCOUNTS: i32 = 4000;
const MOST_TURNS: usize = 50_000;
/// `journal` is kept as a change log. `filler` takes up room on a disk.
const OWN_TABLES: &str = "
DELETE FROM ledger WHERE account % 50 <> 0;
UPDATE accounts SET paid = 0 WHERE id % 50 <> 0;
INSERT INTO accounts VALUES (0, 0, 0, '');
CREATE TABLE journal (id bigint PRIMARY KEY);
CREATE TABLE filler (id bigint PRIMARY KEY, bulk text);";
/// A new copy of a change log follows a truncate.
const SINCE_LAST_COPY: &str =
    "WHERE _logwake_version > (SELECT coalesce(max(_logwake_version), '') FROM public.journal WHERE _logwake_op = 't')";

pub fn set_up(source: &Target) {
    let script = |bank: &str| bank.replace("20000", &ACCOUNTS.to_string()) + OWN_TABLES;
    match source {
        Target::Postgres(database) => database.run(&script(POSTGRES_SETUP)),
        _ => source.mysql().run(&script(MYSQL_SETUP)),
    }
}

#[derive(Default)]
pub struct Audit {
    last_id: AtomicU64,
    pub transfers: AtomicU64,
    pub is_resting: AtomicBool,
    /// Odd while a table may be waiting for a new copy, and so is not level with the others.
    pub epoch: AtomicU64,
    answers: AtomicU64,
    wrong_totals: OnceLock<Vec<Option<String>>>,
}

impl Audit {
    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, SeqCst) + 1
    }

    pub fn write(&self, source: &End, seed: u64) {
        let (mut random, mut writer) = (StdRng::seed_from_u64(seed), None);
        for _ in (0..MOST_TURNS).take_while(|_| !self.is_resting.load(SeqCst)) {
            writer = writer.or_else(|| match &*source.get() {
                Target::Postgres(database) => database.writer().zip(Some(Database::REFUND)),
                other => other.mysql().writer().zip(Some(MySqlDatabase::REFUND)),
            });
            writer = writer.and_then(|(mut commit, refund)| {
                let sql = format!(
                    "{}; INSERT INTO journal VALUES ({})",
                    transfer(&mut random, ACCOUNTS, refund),
                    self.next_id()
                );
                commit(&sql).then_some((commit, refund))
            });
            self.transfers.fetch_add(writer.is_some().into(), SeqCst);
            std::thread::sleep(Duration::from_millis(15));
        }
    }

    /// A table is not there until its copy is exact, so every answer counts.
    pub fn read(&self, target: &End, is_over: &AtomicBool) {
        for _ in (0..MOST_TURNS).take_while(|_| !is_over.load(SeqCst)) {
            let (epoch, target) = (self.epoch.load(SeqCst), target.get());
            if let Ok([totals]) = target.try_rows(TOTALS).as_deref() {
                let is_level = epoch % 2 == 0 && epoch == self.epoch.load(SeqCst);
                let is_whole = totals[0] == Some((ACCOUNTS * 100).to_string());
                if !is_whole || is_level && totals[1].as_deref() != Some("0") {
                    self.wrong_totals.get_or_init(|| totals.clone());
                }
                self.answers.fetch_add(1, SeqCst);
            }
            std::thread::sleep(Duration::from_millis(if matches!(*target, Target::DuckDb(_)) { 700 } else { 100 }));
        }
    }

    /// Waits for the answer that is under way.
    pub fn await_reader(&self) {
        let before = self.answers.load(SeqCst);
        wait_until("a reader to see the totals", || self.answers.load(SeqCst) > before);
    }

    pub fn check_reader(&self) {
        self.await_reader();
        assert_eq!(self.wrong_totals.get(), None, "a reader saw part of a transaction");
    }

    /// Changes every table. Gives a query that has a row once the target has that.
    pub fn mark(&self, source: &Target) -> String {
        let id = self.next_id();
        source.run(&format!(
            "BEGIN; UPDATE accounts SET terms = '{id}' WHERE id = 0; INSERT INTO ledger VALUES (-{id}, 0);
             INSERT INTO journal VALUES ({id}); INSERT INTO filler VALUES ({id}, ''); COMMIT"
        ));
        format!(
            "SELECT a.terms FROM public.accounts a, public.ledger l, public.journal j, public.filler f
             WHERE a.id = 0 AND a.terms = '{id}' AND l.account = -{id} AND j.id = {id} AND f.id = {id}"
        )
    }
}

/// Takes the columns that migrations may have added to the accounts.
pub fn compare(source: &Target, target: &Target, added: &[String]) {
    let repeated =
        "SELECT CAST(id AS text) FROM public.journal WHERE _logwake_op = 'c' GROUP BY id HAVING count(*) > 1";
    assert_eq!(target.text(repeated), "", "the change log has a change twice");
    let exists = |name: &&String| source.try_rows(&format!("SELECT max({name}) FROM accounts")).is_ok();
    let accounts =
        ["id", "balance", "paid", "terms"].into_iter().chain(added.iter().filter(exists).map(String::as_str));
    for (table, columns, at_target) in [
        ("accounts", accounts.collect(), ""),
        ("ledger", vec!["account", "amount"], ""),
        ("filler", vec!["id", "bulk"], ""),
        ("journal", vec!["id"], SINCE_LAST_COPY),
    ] {
        let casts: Vec<_> = columns.iter().map(|column| format!("CAST({column} AS text) AS {column}")).collect();
        let [own, copied] = [(source, ""), (target, at_target)].map(|(end, condition)| {
            let rows = end.text(&format!("SELECT {} FROM public.{table} {condition}", casts.join(", ")));
            rows.split(';').map(String::from).collect()
        });
        assert_eq!(first_difference(table, own, copied), None, "the tables differ");
    }
}
