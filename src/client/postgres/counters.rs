//! Lists a database's sequences.

use serde::Deserialize;
use tokio_postgres::Client;

use super::classify;
use crate::change::Counter;
use crate::error::{Error, Result};

/// A column takes its values from a sequence that it owns, or that its default calls.
const SEQUENCES: &str = "
SELECT json_build_object(
  'name', json_build_object('schema', n.nspname, 'name', c.relname), 'is_descending', seqincrement < 0,
  'is_readable', has_sequence_privilege(c.oid, 'SELECT, USAGE'),
  'last', CASE WHEN has_sequence_privilege(c.oid, 'SELECT, USAGE') THEN pg_sequence_last_value(c.oid) END,
  'restart', CASE WHEN has_sequence_privilege(c.oid, 'SELECT') THEN format(
    'SELECT least(greatest(last_value::numeric - (%s), %s), %s)::int8 FROM %I.%I WHERE last_value <> %s', seqincrement,
    seqmin, seqmax, n.nspname, c.relname, CASE WHEN seqincrement < 0 THEN seqmax ELSE seqmin END) END,
  'columns', array(
    SELECT json_build_array(json_build_object('schema', tn.nspname, 'name', t.relname), attname) FROM (
      SELECT refobjid, refobjsubid FROM pg_depend
      WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = classid AND deptype IN ('a', 'i')
      UNION
      SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
      WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid
    ) AS fed (owner, number)
    JOIN pg_class t ON t.oid = owner JOIN pg_namespace tn ON tn.oid = t.relnamespace
    JOIN pg_attribute ON attrelid = owner AND attnum = number))::text
FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relpersistence <> 't' ORDER BY n.nspname, c.relname";

#[derive(Deserialize)]
struct Sequence {
    #[serde(flatten)]
    counter: Counter,
    /// One that was restarted has no last value. This gives the value before its next.
    restart: Option<String>,
}

pub async fn counters(client: &Client) -> Result<Vec<Counter>> {
    let mut counters = Vec::new();
    for json in client.query_scalar::<String, _>(SEQUENCES, &[]).await.map_err(classify)? {
        let Sequence { mut counter, restart } = serde_json::from_str(&json).map_err(Error::unexpected)?;
        if let Some(sql) = restart.filter(|_| counter.last.is_none()) {
            counter.last = client.query_scalar::<i64, _>(&sql, &[]).await.map_err(classify)?.pop();
        }
        counters.push(counter);
    }
    Ok(counters)
}
