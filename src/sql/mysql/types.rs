//! The type that each column gets in MySQL and MariaDB, and the others that would do.

use std::ops::RangeInclusive;

use crate::change::{Declared, Kind, MySqlType};
use crate::sql::TargetColumn;
use crate::sql::dialect::modifiers;

const MOST_DIGITS: i32 = 65;
const MOST_FRACTION_DIGITS: i32 = 30;
const LONGEST_VARCHAR: u64 = 16_383;
const LONGEST_INTERVAL: u64 = 80;
const LONGEST_ADDRESS: u64 = 45;
const SHAPES: [&str; 8] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
];

/// A type as the catalog prints it, followed by `COLLATE` and a name unless it has logwake's collation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SqlType<'a> {
    pub name: &'a str,
    /// What stands in its parentheses, unless that only affects display.
    arguments: &'a str,
    is_unsigned: bool,
    /// `ZEROFILL`, which changes how a value prints, and so how a row with no key is matched.
    is_padded: bool,
    pub collation: Option<&'a str>,
}

impl<'a> SqlType<'a> {
    pub fn parse(sql: &'a str) -> Self {
        let collated = sql.rsplit_once(" COLLATE ").filter(|(_, name)| !name.contains(')'));
        let (sql, collation) = collated.map_or((sql, None), |(sql, name)| (sql, Some(name)));
        let (name, rest) = sql.split_at(sql.find(['(', ' ']).unwrap_or(sql.len()));
        let (arguments, flags) = rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or(("", rest));
        let is_display_width = name.ends_with("int") || (name, arguments) == ("year", "4");
        Self {
            name: if name == "geomcollection" { "geometrycollection" } else { name },
            arguments: if is_display_width { "" } else { arguments },
            is_unsigned: flags.contains("unsigned"),
            is_padded: flags.contains("zerofill"),
            collation,
        }
    }

    /// A length, or a number of digits. Zero if it has none.
    pub fn size(self) -> u64 {
        self.arguments.split(',').next().and_then(|size| size.parse().ok()).unwrap_or(0)
    }

    fn scale(self) -> u64 {
        self.arguments.split_once(',').and_then(|(_, scale)| scale.parse().ok()).unwrap_or(0)
    }

    /// The most bytes of a type that is stored apart from its row.
    pub fn lob_bytes(self) -> Option<u64> {
        let bits = match self.name {
            "tinytext" | "tinyblob" => 8,
            "text" | "blob" => 16,
            "mediumtext" | "mediumblob" => 24,
            name if ["longtext", "longblob", "json"].contains(&name) || SHAPES.contains(&name) => 32,
            _ => return None,
        };
        Some((1 << bits) - 1)
    }

    pub fn capacity(self) -> u64 {
        match self.name {
            "char" | "varchar" => self.size() * 4,
            "binary" | "varbinary" => self.size(),
            _ => self.lob_bytes().unwrap_or(u64::MAX),
        }
    }

    /// `char` is not, since it drops trailing spaces unasked.
    pub fn is_varying_text(self) -> bool {
        self.name == "varchar" || self.name.ends_with("text")
    }

    fn integers(self) -> Option<RangeInclusive<i128>> {
        let bits = match self.name {
            "tinyint" => 8,
            "smallint" => 16,
            "mediumint" => 24,
            "int" => 32,
            "bigint" => 64,
            "bit" => return Some(0..=(1 << self.size().clamp(1, 64)) - 1),
            _ => return None,
        };
        Some(if self.is_unsigned { 0..=(1 << bits) - 1 } else { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 })
    }
}

/// MySQL's `json` reads every fraction as a double, so it is used only on request.
pub fn land_in_mysql(column: &mut TargetColumn) {
    land(column);
    if column.is_chosen && column.declared.is_jsonb() {
        column.sql_type = "json".to_owned();
    }
}

pub fn land(column: &mut TargetColumn) {
    let own = match column.declared.base() {
        Declared::MySql(declared) => repeated(declared, column.is_key),
        _ => None,
    };
    column.sql_type = own.or_else(|| by_kind(column)).unwrap_or_else(|| {
        let length = if column.kind == Kind::Interval { Some(LONGEST_INTERVAL) } else { declared_length(column) };
        column.kind = Kind::Text;
        match length.filter(|&length| length <= LONGEST_VARCHAR) {
            Some(length) => format!("varchar({length})"),
            None => "longtext".to_owned(),
        }
    });
}

/// Built from known words and from numbers, so no text of the source's becomes SQL.
///
/// An enum is not repeated, because a strict session can't store its invalid value.
fn repeated(declared: &MySqlType, is_key: bool) -> Option<String> {
    let own = SqlType::parse(&declared.sql);
    let (name, size) = (own.name, own.size());
    let is_utf8 = declared.collation.as_ref().is_some_and(|name| name.starts_with("utf8") || name.starts_with("ascii"));
    Some(match name {
        "tinyint" if declared.sql == "tinyint(1)" => declared.sql.clone(),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => {
            format!("{name}{}", if own.is_unsigned { " unsigned" } else { "" })
        }
        "year" | "datetime" | "timestamp" | "time" if size == 0 => name.to_owned(),
        "bit" | "datetime" | "timestamp" | "time" | "char" | "binary" | "varbinary" => format!("{name}({size})"),
        "tinyblob" | "blob" | "mediumblob" => name.to_owned(),
        "tinytext" | "text" | "mediumtext" if is_utf8 => name.to_owned(),
        // Text grows on its way into UTF-8.
        "tinytext" => "text".to_owned(),
        "text" => "mediumtext".to_owned(),
        _ if SHAPES.contains(&name) && !is_key => name.to_owned(),
        _ => return None,
    })
}

/// Gives nothing for what lands as text.
fn by_kind(column: &TargetColumn) -> Option<String> {
    let decimal = |(precision, scale): (i32, i32)| {
        (precision <= MOST_DIGITS && (0..=precision.min(MOST_FRACTION_DIGITS)).contains(&scale))
            .then(|| format!("decimal({precision},{scale})"))
    };
    let name = match column.kind {
        Kind::Bool => "tinyint(1)",
        Kind::Int16 => "smallint",
        Kind::Int32 => "int",
        Kind::Int64 => "bigint",
        Kind::Float32 => "float",
        Kind::Float64 => "double",
        Kind::Decimal { precision, scale } => return decimal((precision.into(), scale.into())),
        Kind::Numeric => {
            return decimal(match column.declared.base() {
                Declared::MySql(declared) => modifiers(&declared.sql, "decimal"),
                other => modifiers(&other.to_string(), "numeric"),
            }?);
        }
        Kind::Date => "date",
        Kind::Time | Kind::Duration => "time(6)",
        Kind::Timestamp | Kind::TimestampTz => "datetime(6)",
        Kind::Uuid => "char(36)",
        Kind::Bytes => "longblob",
        Kind::Json => "longtext",
        Kind::Interval | Kind::Text | Kind::List(_) | Kind::Other => return None,
    };
    Some(name.to_owned())
}

fn declared_length(column: &TargetColumn) -> Option<u64> {
    match column.declared.base() {
        Declared::MySql(declared) => match declared.name.as_str() {
            "varchar" | "enum" | "set" => declared.length,
            "inet4" | "inet6" => Some(LONGEST_ADDRESS),
            _ => None,
        },
        Declared::Postgres(sql) => {
            modifiers(sql, "character varying").or(modifiers(sql, "character"))?.0.try_into().ok()
        }
        _ => None,
    }
}

/// A string type of any size will do, since a value that is too long for it stops the pipeline.
pub fn widens(sql_type: &str, column: &TargetColumn) -> bool {
    let (found, own) = (SqlType { collation: None, ..SqlType::parse(sql_type) }, SqlType::parse(&column.sql_type));
    let declared = column.declared.base().to_string();
    // The catalog escapes a label in a way that the session, which repeats the type for its stage, doesn't read.
    if sql_type.contains('\\') {
        return false;
    }
    if found == own || matches!(column.declared, Declared::MySql(_)) && found == SqlType::parse(&declared) {
        return true;
    }
    let integers = if column.kind == Kind::Bool { Some(0..=1) } else { own.integers() };
    // Postgres has the digits of a second in the same place, and six by default.
    let declared_digits = SqlType::parse(&declared).arguments.parse().unwrap_or(own.size());
    match (found.name, &column.kind, integers) {
        ("decimal", _, Some(needed)) => found.size() > found.scale() + u64::from(needed.end().ilog10()),
        (_, _, Some(needed)) => {
            found.integers().is_some_and(|room| room.contains(needed.start()) && room.contains(needed.end()))
        }
        ("decimal", ..) => {
            own.name == "decimal"
                && found.scale() >= own.scale()
                && found.size() + own.scale() >= own.size() + found.scale()
        }
        ("double", Kind::Float32, _) => found.arguments.is_empty(),
        ("time", Kind::Time | Kind::Duration, _)
        | ("datetime", Kind::Timestamp | Kind::TimestampTz, _)
        | ("timestamp", Kind::TimestampTz, _) => found.size() >= declared_digits,
        ("char", ..) => own.name == "char" && found.size() >= own.size(),
        ("uuid", Kind::Uuid, _) => true,
        ("json", ..) => column.declared.is_jsonb(),
        (name, Kind::Bytes, _) => name == "varbinary" || name.ends_with("blob"),
        _ => false,
    }
}
