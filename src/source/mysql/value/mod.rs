//! MySQL's values, as the log packs them and as a query prints them.

mod charset;
mod decimal;
mod json;
mod logged;
mod queried;
mod temporal;

pub use charset::{Charset, Charsets, Role};
pub use logged::{Decoder, Extent};
pub use queried::Selector;

use crate::change::{Kind, MySqlType, TableSchema};
use crate::error::Error;
use crate::pipeline::resync_command;

/// The least that holds every value of the widest unsigned integer.
const UNSIGNED_64: Kind = Kind::Decimal { precision: 20, scale: 0 };

/// None for a type that logwake can't read.
pub fn kind_of(declared: &MySqlType) -> Option<Kind> {
    let is_unsigned = declared.sql.contains(" unsigned");
    let arguments = declared.sql.split(['(', ')']).nth(1).unwrap_or_default();
    let mut numbers = arguments.split(',').map(|number| number.parse::<u8>().ok());
    Some(match declared.name.as_str() {
        "year" if arguments == "2" => return None,
        // The log doesn't say how long these are.
        "time" | "datetime" | "timestamp" if declared.sql.contains("/*") => return None,
        "tinyint" | "year" => Kind::Int16,
        "smallint" if !is_unsigned => Kind::Int16,
        "smallint" | "mediumint" => Kind::Int32,
        "int" if !is_unsigned => Kind::Int32,
        "bigint" if is_unsigned => UNSIGNED_64,
        "bit" if arguments == "64" => UNSIGNED_64,
        "int" | "bigint" | "bit" => Kind::Int64,
        "decimal" => decimal::kind(numbers.next()??, numbers.next()??),
        "float" => Kind::Float32,
        "double" => Kind::Float64,
        "date" => Kind::Date,
        "time" => Kind::Duration,
        "datetime" => Kind::Timestamp,
        "timestamp" => Kind::TimestampTz,
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" | "inet4" | "inet6" => {
            Kind::Text
        }
        "json" => Kind::Json,
        "uuid" => Kind::Uuid,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" | "geometry" | "point"
        | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon" | "geomcollection"
        | "geometrycollection" => Kind::Bytes,
        _ => return None,
    })
}

pub fn unreadable(schema: &TableSchema, column: usize) -> Error {
    let (table, column) = (&schema.name, &schema.columns[column]);
    Error::stop(
        format!(
            "column {} of {table} holds a value that is not a valid {}, or that has no exact form in Unicode",
            column.name, column.declared
        ),
        format!("correct the value at the source; if the log has it, run {}", resync_command(table)),
    )
    .of_table(table)
}
