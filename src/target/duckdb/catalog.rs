//! Asks DuckDB's catalog about tables.

use crate::change::TableName;
use crate::sql::{list, literal};

const DESCRIBE: &str = "
WITH relations AS (
  SELECT schema_name, table_name, sql, true AS is_table FROM duckdb_tables() WHERE database_name = current_database()
  UNION ALL
  SELECT schema_name, view_name, '', false FROM duckdb_views() WHERE database_name = current_database() AND NOT internal
), t AS (
  SELECT * FROM relations WHERE lower(table_name) IN (SELECT lower(unnest([{names}]::VARCHAR[])))
), c AS (
  SELECT schema_name, table_name, list({
    'name': column_name, 'sql_type': data_type,
    'is_generated': if(contains(sql, ' GENERATED ALWAYS'), regexp_matches(sql, definition || ' GENERATED ALWAYS'), false),
    'is_required': NOT is_nullable AND column_default IS NULL,
    'is_loose': if(contains(sql, ' COLLATE'), regexp_matches(sql, definition || ' COLLATE'), false)
  } ORDER BY column_index) AS columns
  FROM (SELECT *, '(\\(|, )\"?' || regexp_escape(replace(column_name, '\"', '\"\"')) || '\"? ' || regexp_escape(data_type)
        AS definition FROM duckdb_columns() WHERE database_name = current_database())
  JOIN t USING (schema_name, table_name) GROUP BY ALL
), k AS (
  SELECT schema_name, table_name, constraint_type AS type, constraint_column_names AS names, referenced_table
  FROM duckdb_constraints() WHERE database_name = current_database()
  UNION ALL
  SELECT schema_name, table_name, 'UNIQUE', [], NULL FROM duckdb_indexes() WHERE database_name = current_database()
)
SELECT CAST(to_json({
  'schema': t.schema_name, 'name': t.table_name, 'is_table': is_table, 'columns': columns,
  'constrained': coalesce((SELECT list(names) FROM k WHERE k.schema_name = t.schema_name AND k.table_name = t.table_name
                           AND type IN ('PRIMARY KEY', 'UNIQUE')), []),
  'obstacles': CASE WHEN EXISTS (SELECT 1 FROM k WHERE k.schema_name = t.schema_name AND type = 'FOREIGN KEY'
                                 AND t.table_name IN (k.table_name, k.referenced_table))
    THEN [['it is part of a foreign key, which DuckDB checks at every step', 'make the table again without it']]
    ELSE [] END}) AS VARCHAR)
FROM t JOIN c USING (schema_name, table_name)";

/// A query that gives the JSON of each table that has one of these names, in any schema.
pub fn describe(tables: &[TableName]) -> String {
    DESCRIBE.replace("{names}", &list(tables.iter().map(|table| literal(&table.name))))
}
