//! Lists the `AUTO_INCREMENT` columns of some tables.

use mysql_async::Conn;

use super::{execute, query_text};
use crate::change::{Counter, TableName};
use crate::error::Result;

/// Takes a condition on `table_schema`.
pub async fn counters(connection: &mut Conn, scope: &str) -> Result<Vec<Counter>> {
    // MySQL would otherwise answer from statistics that may be a day old.
    execute(connection, "SET @unused = 0 /*!80003 , information_schema_stats_expiry = 0 */").await?;
    let sql = format!(
        "SELECT table_schema, table_name, column_name, auto_increment FROM information_schema.columns \
         JOIN information_schema.tables USING (table_schema, table_name) WHERE {scope} AND extra LIKE '%auto_increment%'"
    );
    let counter = |row: Vec<Option<String>>| {
        let [Some(database), Some(table), Some(column), next] = <[_; 4]>::try_from(row).ok()? else { return None };
        let last = next.and_then(|next| next.parse::<u64>().ok()).filter(|&next| next > 1);
        Some(Counter {
            name: None,
            columns: vec![(TableName::new(database, table), column)],
            last: last.map(|next| i64::try_from(next - 1).unwrap_or(i64::MAX)),
            is_descending: false,
            is_readable: true,
        })
    };
    Ok(query_text(connection, &sql).await?.into_iter().filter_map(counter).collect())
}
