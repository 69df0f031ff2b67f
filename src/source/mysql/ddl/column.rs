//! What a column's definition says of the values that old rows get.

use sqlparser::ast::{ColumnOption, DataType, Expr, UnaryOperator, Value};

use crate::change::{ColumnBuilder, ColumnView, Fill, Kind, MySqlType, text};
use crate::source::mysql::value::kind_of;
use crate::sql::mysql::SqlType;

const INTEGERS: [&str; 5] = ["tinyint", "smallint", "mediumint", "int", "bigint"];

/// Whether the catalog's type is the one that a statement gives.
pub fn is_type(given: &DataType, found: &MySqlType) -> bool {
    let given = given.to_string();
    let (name, rest) = given.split_at(given.find(['(', ' ']).unwrap_or(given.len()));
    let given = match (name.to_lowercase().as_str(), rest) {
        ("enum" | "set", labels) => format!("{}{}", name.to_lowercase(), labels.replace("', '", "','")),
        ("bool" | "boolean", _) => "tinyint(1)".to_owned(),
        ("integer", rest) => format!("int{}", rest.to_lowercase()),
        ("numeric", rest) => format!("decimal{}", rest.to_lowercase()),
        _ => given.to_lowercase(),
    };
    // MariaDB's JSON is a name for text.
    SqlType::parse(&given) == SqlType::parse(&found.sql)
        || (given.as_str(), found.name.as_str()) == ("json", "longtext")
}

fn is_plain(option: &ColumnOption) -> bool {
    use ColumnOption::*;
    matches!(option, Null | NotNull | Default(_) | Comment(_) | CharacterSet(_) | Collation(_) | Unique(_) | Invisible)
}

pub fn fill(options: &[&ColumnOption], declared: &MySqlType) -> Option<Fill> {
    options.iter().all(|option| is_plain(option)).then_some(())?;
    let default = options
        .iter()
        .rev()
        .find_map(|option| if let ColumnOption::Default(value) = option { Some(value) } else { None });
    let (is_required, kind, name) =
        (options.contains(&&ColumnOption::NotNull), kind_of(declared)?, declared.name.as_str());
    let is_number = INTEGERS.contains(&name) || name == "decimal" || declared.sql == "double";
    let given = match default.map(literal) {
        // Whether a bare TIMESTAMP takes NULL depends on a setting.
        None if name == "timestamp" && !options.contains(&&ColumnOption::Null) => return None,
        None | Some(Some(Literal::Null)) if !is_required => return Some(Fill::Null),
        None if is_number => "0".to_owned(),
        None if name.ends_with("char") || name.ends_with("text") => String::new(),
        Some(Some(Literal::Number(digits) | Literal::Text(digits))) if is_number => digits,
        Some(Some(Literal::Text(text))) => text,
        _ => return None,
    };
    let mut cell = ColumnBuilder::new(kind.clone());
    text::parse(given.as_bytes(), &mut cell).ok()?;
    let printed = text::printed(&kind, ColumnView::new(&cell.finish().ok()?).ok()?.get(0)?);
    let is_in = |charset| declared.collation.as_ref().is_some_and(|name| name.starts_with(charset));
    // Only this set lacks some of ASCII.
    let is_common = !is_in("swe7") && given.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    let is_certain = match name {
        _ if is_number => kind != Kind::Numeric && printed != "-0.0",
        "enum" => {
            declared.sql.contains(&format!("'{given}'"))
                && given.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        }
        "date" | "datetime" => printed == given && !given.contains('.'),
        _ if name.ends_with("char") || name.ends_with("text") => {
            !given.ends_with(' ') && (is_in("utf8mb4") || is_common)
        }
        _ => false,
    };
    is_certain.then_some(Fill::Value(printed))
}

enum Literal {
    Null,
    Number(String),
    Text(String),
}

fn literal(expression: &Expr) -> Option<Literal> {
    Some(match expression {
        Expr::Value(value) => match &value.value {
            Value::Null => Literal::Null,
            Value::Boolean(truth) => Literal::Number(u8::from(*truth).to_string()),
            Value::Number(digits, false) => Literal::Number(digits.clone()),
            Value::SingleQuotedString(text) => Literal::Text(text.clone()),
            _ => return None,
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if let Some(Literal::Number(digits)) = literal(expr) => {
            Literal::Number(format!("-{digits}"))
        }
        _ => return None,
    })
}

/// For a strict session, which fails where a value is out of range, and still rounds without a word.
pub fn keeps_values(before: &MySqlType, after: &MySqlType, options: &[ColumnOption]) -> bool {
    let (old, new) = (SqlType::parse(&before.sql), SqlType::parse(&after.sql));
    let is_wider = match (old.name, new.name) {
        // NULL becomes the present time, and whether a bare TIMESTAMP takes it depends on a setting.
        (_, "timestamp") if !options.contains(&ColumnOption::Null) => false,
        _ if old == new => true,
        ("enum", "enum") | ("set", "set") => after.sql.starts_with(&format!("{},", before.sql.trim_end_matches(')'))),
        ("datetime", "datetime") | ("time", "time") | ("timestamp", "timestamp") | ("char", "char") => {
            old.size() <= new.size()
        }
        ("decimal", "decimal") => true,
        (from, to) if INTEGERS.contains(&from) => INTEGERS.contains(&to),
        _ => old.is_varying_text() && new.is_varying_text() && old.capacity() <= new.capacity(),
    };
    let holds = kind_of(before)
        .zip(kind_of(after))
        .is_some_and(|(from, to)| from.widens_to(&to) && (to != Kind::Numeric || old == new));
    is_wider && holds && before.collation == after.collation && options.iter().all(is_plain)
}
