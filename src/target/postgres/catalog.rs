//! Reads what tables a Postgres target has, and what the role may do there.

use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use crate::change::TableName;
use crate::client::postgres::classify;
use crate::error::{Findings, Result};
use crate::sql::identifier;
use crate::target::merger::{Existing, parse_descriptions};

/// Whether triggers, rules and foreign keys act on this session's writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triggers {
    Off,
    Firing,
}

/// A type outside `pg_catalog` is always given with its schema, which `format_type` omits if it is on the path.
pub const TYPE_NAME: &str = "(SELECT CASE WHEN y.typnamespace <> 'pg_catalog'::regnamespace AND pg_type_is_visible(y.oid) \
    THEN y.typnamespace::regnamespace::text || '.' ELSE '' END || format_type(y.oid, type_modifier) \
    FROM pg_type y WHERE y.oid = type_oid)";

const DESCRIBE: &str = "
SELECT json_build_object(
  'schema', n.nspname, 'name', c.relname, 'is_table', c.relkind IN ('r', 'p'),
  'is_referenced', EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND conrelid <> c.oid)
    OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND classid = 'pg_rewrite'::regclass),
  'columns', array(
    SELECT json_build_object(
      'name', attname, 'sql_type', {type_name}, 'is_generated', attgenerated <> '',
      'is_required', attnotnull AND NOT atthasdef AND attidentity = '',
      'is_loose', coalesce((SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation), false))
    FROM pg_attribute, LATERAL (SELECT atttypid, atttypmod) AS own (type_oid, type_modifier)
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
  'constrained', array(
    SELECT to_json(array(SELECT coalesce((SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum = k), '')
                         FROM unnest(indkey::int2[] || CASE WHEN indpred IS NOT NULL THEN 0::int2 ELSE indkey[0] END) k))
    FROM pg_index WHERE indrelid = ANY (family) AND (indisunique OR indisexclusion)
    UNION ALL
    SELECT json_build_array(attname) FROM pg_attribute WHERE attrelid = c.oid AND attidentity = 'a'),
  'obstacles', array(
    SELECT json_build_array('the role lacks a right on it',
                            format('GRANT SELECT, INSERT, UPDATE, DELETE ON %I.%I TO %I;', n.nspname, c.relname, current_user))
    WHERE NOT (SELECT bool_and(has_table_privilege(c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
    UNION ALL
    SELECT json_build_array('row-level security hides some of its rows', format('ALTER ROLE %I BYPASSRLS;', current_user))
    WHERE row_security_active(c.oid)
    UNION ALL
    SELECT json_build_array('it is unlogged, so a crash would empty it', format('ALTER TABLE %I.%I SET LOGGED;', n.nspname, c.relname))
    WHERE c.relpersistence = 'u'
    UNION ALL
    SELECT json_build_array('other tables inherit from it, and its deletes would reach them', 'make them NO INHERIT')
    WHERE c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
    UNION ALL
    SELECT json_build_array('it has foreign keys, triggers or rules, and the role may not switch them off',
                            format('GRANT SET ON PARAMETER session_replication_role TO %I;', current_user))
    WHERE $3 AND (EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (family) AND tgenabled = 'O')
                  OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled = 'O'))))::text
FROM unnest($1::text[], $2::text[]) AS wanted (schema, name)
JOIN pg_namespace n ON n.nspname = wanted.schema::name
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name::name,
LATERAL (SELECT c.oid || array(SELECT relid::oid FROM pg_partition_tree(c.oid))) AS tree (family)";

const RIGHTS: &str = "
SELECT format('the role may not create tables in the schema %I at the target', name),
       CASE WHEN n.oid IS NULL THEN format('CREATE SCHEMA %I AUTHORIZATION %I;', name, current_user)
            ELSE format('GRANT USAGE, CREATE ON SCHEMA %I TO %I;', name, current_user) END
FROM (SELECT DISTINCT unnest($1::text[])) AS wanted (name) LEFT JOIN pg_namespace n ON n.nspname = name
WHERE NOT coalesce(has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE'),
                   has_database_privilege(current_database(), 'CREATE'))
UNION ALL
SELECT 'the role may not create temporary tables at the target',
       format('GRANT TEMPORARY ON DATABASE %I TO %I;', current_database(), current_user)
WHERE NOT has_database_privilege(current_database(), 'TEMPORARY')
UNION ALL
SELECT 'the target is a standby', 'point the target at the primary' WHERE pg_is_in_recovery()";

pub async fn describe(client: &Client, tables: &[TableName], triggers: Triggers) -> Result<Vec<(TableName, Existing)>> {
    let (schemas, names): (Vec<_>, Vec<_>) = tables.iter().map(|table| (&table.schema, &table.name)).unzip();
    let parameters: [(&(dyn ToSql + Sync), _); 3] =
        [(&schemas, Type::TEXT_ARRAY), (&names, Type::TEXT_ARRAY), (&(triggers == Triggers::Firing), Type::BOOL)];
    let rows = client.query_typed(&DESCRIBE.replace("{type_name}", TYPE_NAME), &parameters).await.map_err(classify)?;
    parse_descriptions(vec![rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>().map_err(classify)?])
}

pub async fn review_rights(client: &Client, schemas: &[String]) -> Result<Findings> {
    let mut findings = Findings::default();
    for row in client.query_typed(RIGHTS, &[(&schemas, Type::TEXT_ARRAY)]).await.map_err(classify)? {
        findings.problem(row.try_get::<_, &str>(0).map_err(classify)?, row.try_get::<_, &str>(1).map_err(classify)?);
    }
    Ok(findings)
}

/// `IF NOT EXISTS` would need the right to create even those that exist.
pub async fn create_schemas(client: &Client, schemas: &[String]) -> Result<()> {
    let missing = "SELECT unnest($1::text[]) EXCEPT SELECT nspname::text FROM pg_namespace";
    for schema in client.query_scalar::<String, _>(missing, &[&schemas]).await.map_err(classify)? {
        client.batch_execute(&format!("CREATE SCHEMA {}", identifier(&schema))).await.map_err(classify)?;
    }
    Ok(())
}
