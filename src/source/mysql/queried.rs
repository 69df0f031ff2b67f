//! Runs a user's query, with the types and the decoders of a copy.

use std::sync::Arc;

use async_trait::async_trait;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;

use super::control::Control;
use super::snapshot::TableQuery;
use super::value::{Charsets, Role, Selector, kind_of};
use crate::change::{Column, Database, Declared, Kind, MySqlType, TableName, TableSchema, Version};
use crate::client::mysql::{Params, classify, query_text};
use crate::error::{Error, Result};
use crate::source::drain::Drain;
use crate::source::session::{About, Session, cell};
use crate::sql::list;
use crate::sql::mysql::checksum;

/// With no character set for results, a column is described with its own. A sort must have room for whole rows.
const SETTINGS: &str = "SET character_set_results = NULL, \
    sort_buffer_size = CAST(greatest(@@sort_buffer_size, 67108864) AS UNSIGNED); SET SESSION TRANSACTION READ ONLY";
const BINARY: u16 = 63;
const MOST_DIGITS: u32 = 65;
const MOST_SECOND_DIGITS: u8 = 6;

struct Queried {
    control: Control,
    database: String,
    charsets: Charsets,
    /// For the columns that were last described.
    selectors: Vec<Selector>,
}

pub(in crate::source) async fn query_session(params: &Params) -> Result<Box<dyn Session>> {
    let mut control = Control::open(params).await?;
    control.execute(SETTINGS).await?;
    let (charsets, database) = (Charsets::list(&mut control).await?, params.database.clone().unwrap_or_default());
    Ok(Box::new(Queried { control, database, charsets, selectors: Vec::new() }))
}

#[async_trait]
impl Session for Queried {
    fn about(&self) -> About {
        let identity = &self.control.identity;
        About {
            identity: format!("{}/{}", identity.server, self.database),
            instance: identity.instance.clone(),
            database: Database::MySql { log: identity.log.clone() },
        }
    }

    async fn resolve(&mut self, table: &TableName) -> Result<TableName> {
        Ok(TableName::new(if table.schema.is_empty() { &self.database } else { &table.schema }, &table.name))
    }

    async fn begin(&mut self) -> Result<()> {
        self.control.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await
    }

    async fn end(&mut self) -> Result<()> {
        self.control.execute("ROLLBACK").await
    }

    async fn describe(&mut self, from: &str) -> Result<Vec<Column>> {
        let connection = self.control.connection();
        let statement = connection.prep(format!("SELECT * FROM {from}")).await.map_err(classify)?;
        let (described, mut columns) = (statement.columns(), Vec::new());
        connection.close(statement).await.map_err(classify)?;
        self.selectors.clear();
        for described in described.iter() {
            let column = column(described)?;
            let charset = match self.charsets.name(described.character_set().into()).map(str::to_owned) {
                Some(name) if column.kind == Kind::Text => {
                    Some(self.charsets.load(&mut self.control, &name, Role::Value).await?)
                }
                None if column.kind == Kind::Text => return Err(unreadable(&column.name)),
                _ => None,
            };
            self.selectors.push(Selector::new(&column, charset));
            columns.push(column);
        }
        Ok(columns)
    }

    async fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(query_text(self.control.connection(), sql).await?.concat().into_iter().next().flatten())
    }

    async fn read(&mut self, schema: &Arc<TableSchema>, from: &str, drain: &Drain) -> Result<()> {
        let sql = format!("SELECT {} FROM {from}", list(schema.columns.iter().map(Selector::expression)));
        let rows = TableQuery::unchunked(schema.clone(), self.selectors.clone());
        rows.read(self.control.connection(), &sql, Version::default(), drain).await
    }

    fn checksum(&self, columns: &[Column]) -> String {
        checksum(&Vec::from_iter(columns.iter().map(cell)))
    }
}

fn column(described: &mysql_async::Column) -> Result<Column> {
    let name = described.name_str().into_owned();
    let Some(sql) = declaration(described) else {
        let kind = if described.character_set() == BINARY { Kind::Bytes } else { Kind::Text };
        return Ok(Column { name, declared: Declared::plain(&kind), kind });
    };
    let type_name = sql.split(['(', ' ']).next().unwrap_or_default().to_owned();
    let declared = MySqlType { name: type_name, sql, length: None, collation: None };
    let kind = kind_of(&declared).ok_or_else(|| unreadable(&name))?;
    Ok(Column { name, kind, declared: Declared::MySql(declared) })
}

/// As the catalog would have it. Nothing for a string, whose declared length a result doesn't keep.
fn declaration(column: &mysql_async::Column) -> Option<String> {
    use ColumnType::*;
    let (length, scale) = (column.column_length(), column.decimals());
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |name: &str| format!("{name}{}", if is_unsigned { " unsigned" } else { "" });
    let timed = |name: &str| format!("{name}({})", scale.min(MOST_SECOND_DIGITS));
    Some(match column.column_type() {
        MYSQL_TYPE_TINY => integer("tinyint"),
        MYSQL_TYPE_SHORT => integer("smallint"),
        MYSQL_TYPE_INT24 => integer("mediumint"),
        MYSQL_TYPE_LONG => integer("int"),
        MYSQL_TYPE_LONGLONG => integer("bigint"),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the sign and the point.
            let digits = length.saturating_sub(u32::from(!is_unsigned) + u32::from(scale > 0));
            format!("decimal({},{scale})", digits.max(scale.into()).clamp(1, MOST_DIGITS))
        }
        MYSQL_TYPE_FLOAT => "float".to_owned(),
        MYSQL_TYPE_DOUBLE => "double".to_owned(),
        MYSQL_TYPE_BIT => format!("bit({length})"),
        MYSQL_TYPE_YEAR => "year".to_owned(),
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date".to_owned(),
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => timed("time"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => timed("datetime"),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => timed("timestamp"),
        MYSQL_TYPE_JSON => "json".to_owned(),
        _ => return None,
    })
}

fn unreadable(column: &str) -> Error {
    Error::stop(format!("logwake can't read the type of column {column}"), "cast it to another in source.query.sql")
}
