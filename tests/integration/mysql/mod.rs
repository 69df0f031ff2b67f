//! MySQL and MariaDB, as source and as target.

pub mod cases;
mod connections;
mod gaps;
mod preflight;
mod snapshot;
mod stream;
mod target;
mod values;

use crate::rig::{Flavor, Kind, MySqlDatabase, MySqlServer, Rig};

/// One test for each server, from a function that takes its flavor.
macro_rules! for_both_servers {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::rig::Flavor;
            #[test]
            fn mysql() { super::$test(Flavor::MySql) }
            #[test]
            fn mariadb() { super::$test(Flavor::MariaDb) }
        }
    )+};
}
use for_both_servers;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0)";

/// Into SQLite, where the target doesn't matter.
fn rig(flavor: Flavor, settings: &[&str], setup: &str) -> Rig<MySqlDatabase> {
    Rig::from_mysql(&MySqlServer::start(flavor, settings), Kind::Sqlite, setup)
}

/// A query of the numbers from 1 to `count`, as `i`.
pub fn numbers(count: u32) -> String {
    let digits = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>().join(" UNION ALL ");
    let places: Vec<_> = (0..=count.ilog10()).map(|place| format!("({digits}) p{place}")).collect();
    format!("(SELECT row_number() OVER () AS i FROM {} LIMIT {count}) numbers", places.join(", "))
}
