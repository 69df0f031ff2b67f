//! Reads just enough of a logged statement to tell which tables' rows it may have changed.
//!
//! Only what is known to be harmless counts as such. The text is never repeated: it may hold a password.

use std::sync::LazyLock;

use regex::Regex;

pub const ANSI_QUOTES: u64 = 1 << 2;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

/// Things other than tables that are created, altered and dropped.
const OBJECTS: &str = "INDEX VIEW PROCEDURE FUNCTION TRIGGER EVENT USER ROLE SERVER TABLESPACE SEQUENCE PACKAGE \
                       INSTANCE LIBRARY REFERENCE RESOURCE LOGFILE POLICY";
const INDEXES: &str = "INDEX KEY FULLTEXT SPATIAL UNIQUE CONSTRAINT CHECK FOREIGN";
const OPTIONS: &str = "ALTER ALGORITHM LOCK COMMENT AUTO_INCREMENT FORCE ENABLE DISABLE ANALYZE OPTIMIZE REBUILD \
                       COALESCE ROW_FORMAT KEY_BLOCK_SIZE STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES";

/// The database is empty where the statement leaves it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub database: String,
    pub table: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    XaCommit(String),
    XaRollback(String),
    Nothing,
    Truncate(Name),
    /// DDL, with the tables whose rows it may have changed.
    Redefine(Vec<Name>),
    DropDatabase(String),
    /// A write that is logged as a statement: its table if that is plain to see, and every word in it.
    Write {
        target: Option<Name>,
        words: Vec<String>,
    },
}

#[derive(Debug)]
enum Token<'a> {
    Word(&'a str),
    Quoted(String),
    /// A string, or a sign.
    Other(&'a str),
}

impl Token<'_> {
    /// Takes words with spaces between them.
    fn is(&self, keywords: &str) -> bool {
        matches!(self, Self::Word(word) | Self::Other(word) if keywords.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word)))
    }

    fn identifier(&self) -> Option<String> {
        match self {
            Self::Word(word) => Some((*word).to_owned()),
            Self::Quoted(name) => Some(name.clone()),
            Self::Other(_) => None,
        }
    }
}

impl Meaning {
    pub fn of(text: &str, sql_mode: u64) -> Self {
        let xid = |start: &str| text.strip_prefix(start).map(|id| id.trim().to_lowercase());
        match text {
            "BEGIN" => Self::Begin,
            "COMMIT" => Self::Commit,
            _ if text.starts_with("XA START") => Self::Begin,
            _ if text.starts_with("XA END") => Self::Nothing,
            _ if let Some(id) = xid("XA COMMIT") => Self::XaCommit(id),
            _ if let Some(id) = xid("XA ROLLBACK") => Self::XaRollback(id),
            _ => statement(&tokens(text, sql_mode)),
        }
    }
}

fn tokens(text: &str, sql_mode: u64) -> Vec<Token<'_>> {
    static LEXERS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let (escaped, plain) = (r#"'(?:[^'\\]|\\.|'')*'"#, "'(?:[^']|'')*'");
        [(escaped, escaped), (escaped, plain), (plain, plain)].map(|(single, double)| {
            // The server runs what a comment with an exclamation mark holds.
            let skipped = r"/\*M?!\d*|\*/|/\*.*?\*/|(?:#|--\s)[^\n]*";
            let double = double.replace('\'', "\"");
            Regex::new(&format!(r"(?s){skipped}|{single}|{double}|`(?:[^`]|``)*`|[0-9A-Za-z_$\x80-\x{{10ffff}}]+|\S"))
                .expect("the pattern is valid")
        })
    });
    let lexer =
        &LEXERS[if sql_mode & NO_BACKSLASH_ESCAPES != 0 { 2 } else { usize::from(sql_mode & ANSI_QUOTES != 0) }];
    let token = |found| {
        let found: &str = found;
        Some(match found.as_bytes() {
            [b'/', b'*', ..] | b"*/" | [b'#', ..] | [b'-', b'-', ..] => return None,
            [b'`' | b'"', _, ..] => {
                Token::Quoted(found[1..found.len() - 1].replace(&found[..1].repeat(2), &found[..1]))
            }
            [b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'$' | 0x80.., ..] => Token::Word(found),
            _ => Token::Other(found),
        })
    };
    lexer.find_iter(text).filter_map(|found| token(found.as_str())).collect()
}

fn statement(mut tokens: &[Token<'_>]) -> Meaning {
    while let [set, statement, rest @ ..] = tokens
        && set.is("SET")
        && statement.is("STATEMENT")
        && let Some(end) = rest.iter().position(|token| token.is("FOR"))
    {
        tokens = &rest[end + 1..];
    }
    let [first, rest @ ..] = tokens else { return Meaning::Nothing };
    let last = || rest.last().and_then(Token::identifier).unwrap_or_default().to_lowercase();
    let second_is = |keywords| rest.first().is_some_and(|token| token.is(keywords));
    let known = match first {
        _ if first.is("SAVEPOINT") => Some(Meaning::Savepoint(last())),
        _ if first.is("ROLLBACK") => {
            Some(if rest.is_empty() { Meaning::Rollback } else { Meaning::RollbackTo(last()) })
        }
        _ if first.is("GRANT REVOKE FLUSH OPTIMIZE RELEASE INSTALL UNINSTALL") => Some(Meaning::Nothing),
        // MariaDB runs the statement that it analyzes.
        _ if first.is("ANALYZE") && second_is("TABLE TABLES LOCAL NO_WRITE_TO_BINLOG") => Some(Meaning::Nothing),
        _ if first.is("SET") && second_is("PASSWORD DEFAULT") || first.is("RENAME") && second_is("USER") => {
            Some(Meaning::Nothing)
        }
        _ if first.is("TRUNCATE") => name(skip(rest, "TABLE")).map(|(table, _)| Meaning::Truncate(table)),
        _ if first.is("RENAME REPAIR") => Some(Meaning::Redefine(names(rest))),
        _ if first.is("CREATE ALTER DROP") => definition(first, rest),
        _ => None,
    };
    known.unwrap_or_else(|| Meaning::Write {
        target: written(first, rest),
        words: tokens.iter().filter_map(Token::identifier).collect(),
    })
}

fn definition(verb: &Token<'_>, tokens: &[Token<'_>]) -> Option<Meaning> {
    let object = tokens.iter().position(|token| token.is(OBJECTS) || token.is("TABLE TABLES DATABASE SCHEMA"))?;
    let (before, object, rest) = (&tokens[..object], &tokens[object], skip(&tokens[object + 1..], "IF NOT EXISTS"));
    let has = |keyword| before.iter().any(|token| token.is(keyword));
    let destroys = verb.is("DROP") || has("REPLACE");
    Some(match object {
        _ if object.is("DATABASE SCHEMA") && destroys => Meaning::DropDatabase(rest.first()?.identifier()?),
        // As rows, the server would have logged the definition alone.
        _ if object.is("TABLE") && rest.iter().any(|token| token.is("SELECT")) => {
            Meaning::Write { target: Some(name(rest)?.0), words: rest.iter().filter_map(Token::identifier).collect() }
        }
        _ if has("TEMPORARY") || !object.is("TABLE TABLES INDEX") => Meaning::Nothing,
        _ if object.is("INDEX") || verb.is("CREATE") && !destroys => Meaning::Redefine(Vec::new()),
        _ if verb.is("DROP") => Meaning::Redefine(names(rest)),
        _ => {
            let (table, clauses) = name(rest)?;
            if verb.is("ALTER") && !has("IGNORE") && keeps_rows(clauses) {
                return Some(Meaning::Redefine(Vec::new()));
            }
            let others = (0..clauses.len()).filter(|&index| clauses[index].is("TABLE RENAME"));
            let others = others.filter_map(|index| Some(name(skip(&clauses[index + 1..], "TO AS"))?.0));
            Meaning::Redefine(std::iter::once(table).chain(others).collect())
        }
    })
}

fn keeps_rows(clauses: &[Token<'_>]) -> bool {
    let mut depth = 0;
    let ends_clause = |token: &Token<'_>| {
        depth += i64::from(token.is("(")) - i64::from(token.is(")"));
        depth == 0 && token.is(",")
    };
    // A foreign key that changes rows may be gone again when the catalog is read.
    let acts = clauses.windows(2).any(|pair| pair[0].is("DELETE UPDATE") && pair[1].is("CASCADE SET"));
    let is_engine = |index: &usize| clauses[*index].is("ENGINE");
    let mut engines = (0..clauses.len()).filter(is_engine).filter_map(|index| skip(&clauses[index + 1..], "=").first());
    // New ranges must cover the old, but a row that no new list names is dropped.
    if let [verb, rest @ ..] = clauses
        && verb.is("REORGANIZE")
    {
        return rest.iter().any(|token| token.is("LESS"));
    }
    !acts
        && engines.all(|engine| engine.is("InnoDB"))
        && clauses.split(ends_clause).all(|clause| match clause {
            [verb, vector, index, ..] if verb.is("ADD") && vector.is("VECTOR") => index.is("INDEX KEY"),
            [verb, object, ..] if verb.is("ADD") => object.is(INDEXES) || object.is("PARTITION"),
            [verb, object, ..] if verb.is("DROP RENAME") => object.is(INDEXES),
            [option, ..] => option.is(OPTIONS) || option.is("ENGINE"),
            [] => true,
        })
}

fn written(verb: &Token<'_>, tokens: &[Token<'_>]) -> Option<Name> {
    let (table, rest) = name(skip(tokens, "LOW_PRIORITY HIGH_PRIORITY DELAYED QUICK IGNORE INTO FROM"))?;
    let is_alone = rest.first().is_none_or(|next| next.is("SET WHERE ORDER LIMIT"));
    (verb.is("INSERT REPLACE") || verb.is("UPDATE DELETE") && is_alone).then_some(table)
}

fn skip<'a, 'b>(tokens: &'a [Token<'b>], keywords: &str) -> &'a [Token<'b>] {
    &tokens[tokens.iter().take_while(|token| token.is(keywords)).count()..]
}

fn name<'a, 'b>(tokens: &'a [Token<'b>]) -> Option<(Name, &'a [Token<'b>])> {
    let (database, table, rest) = match tokens {
        [database, dot, table, rest @ ..] if dot.is(".") => (database.identifier()?, table, rest),
        [table, rest @ ..] => (String::new(), table, rest),
        [] => return None,
    };
    Some((Name { database, table: table.identifier()? }, rest))
}

fn names(mut tokens: &[Token<'_>]) -> Vec<Name> {
    let mut names = Vec::new();
    while let [first, after @ ..] = tokens {
        let found = name(tokens).filter(|_| !first.is("TABLE TO"));
        tokens = found.as_ref().map_or(after, |found| found.1);
        names.extend(found.map(|found| found.0));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meaning(text: &str) -> String {
        let shown = |name: &Name| format!("{}.{}", name.database, name.table);
        match Meaning::of(text, 0) {
            Meaning::Truncate(name) => format!("truncate {}", shown(&name)),
            Meaning::Redefine(names) => {
                names.iter().fold("ddl".to_owned(), |all, name| format!("{all} {}", shown(name)))
            }
            Meaning::Write { target, .. } => format!("write {}", target.as_ref().map_or("?".to_owned(), shown)),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn only_what_is_known_to_be_harmless_names_no_table() {
        for (text, expected) in [
            ("/* t */ truncate /*!40000 TABLE */ `a``b` . \"é\" -- x", "truncate a`b.é"),
            ("SET STATEMENT lock_wait_timeout=1 FOR TRUNCATE t", "truncate .t"),
            ("ALTER USER u IDENTIFIED BY 'it\\'s TABLE t' RETAIN CURRENT PASSWORD", "Nothing"),
            ("CREATE DEFINER=`root`@`%` TRIGGER x AFTER INSERT ON t FOR EACH ROW DELETE FROM t", "Nothing"),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`", "Nothing"),
            ("CREATE TABLE u LIKE t", "ddl"),
            ("ALTER TABLE t ADD INDEX (a, b), DROP KEY k, ALTER a SET DEFAULT 'x,y', ENGINE = InnoDB", "ddl"),
            ("ALTER TABLE t ADD INDEX (a), MODIFY b int", "ddl .t"),
            ("ALTER IGNORE TABLE t ADD UNIQUE (a)", "ddl .t"),
            ("ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p (a) ON DELETE SET NULL", "ddl .t"),
            ("ALTER TABLE t DROP PARTITION p", "ddl .t"),
            ("ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION q VALUES IN (1))", "ddl .t"),
            ("ALTER TABLE t REORGANIZE PARTITION o, p INTO (PARTITION q VALUES LESS THAN (9) ENGINE InnoDB)", "ddl"),
            ("ALTER TABLE t DROP vector, ADD vector int", "ddl .t"),
            ("ALTER TABLE t COMMENT 'x' ENGINE = BLACKHOLE", "ddl .t"),
            ("ANALYZE TABLE t", "Nothing"),
            ("ANALYZE DELETE FROM t", "write ?"),
            ("CREATE TABLE d.u SELECT f()", "write d.u"),
            ("ALTER TABLE u EXCHANGE PARTITION p WITH TABLE d.t", "ddl .u d.t"),
            ("ALTER TABLE u RENAME TO t", "ddl .u .t"),
            ("CREATE OR REPLACE TABLE t (a int)", "ddl .t"),
            ("RENAME TABLE t TO old, d.new TO t", "ddl .t .old d.new .t"),
            ("DROP TABLE IF EXISTS `t`,`u` /* generated by server */", "ddl .t .u"),
            ("DROP SCHEMA IF EXISTS d", "DropDatabase(\"d\")"),
            ("INSERT IGNORE INTO d.t SELECT * FROM u", "write d.t"),
            ("UPDATE u JOIN t SET t.a = 1", "write ?"),
            ("DELETE FROM u, t USING u JOIN t", "write ?"),
            ("SELECT `d`.`f`()", "write ?"),
            ("ROLLBACK TO `A`", "RollbackTo(\"a\")"),
            ("TRUNCATE `", "write ?"),
        ] {
            assert_eq!(meaning(text), expected, "{text}");
        }
    }
}
