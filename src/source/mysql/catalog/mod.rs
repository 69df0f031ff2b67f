//! The chosen tables as the catalog has them now.

mod fingerprint;
mod table;

use std::collections::{BTreeMap, HashMap};

pub use self::fingerprint::Fingerprint;
pub use self::table::SourceTable;
use self::table::{Examiner, RawTable};
use super::Server;
use super::place::{Place, State};
use super::value::{Charsets, Role};
use crate::change::{Database, TableName};
use crate::client::mysql::server_code;
use crate::error::{Error, Findings, Result};
use crate::pipeline::{Holdings, Offer};
use crate::source::course::{Aligned, Course, Surroundings, align};
use crate::source::plan::{Chosen, Plan, review_patterns};
use crate::source::state::TableState;
use crate::sql::{list, literal, qualified};

pub const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];

pub struct Catalog {
    /// In the order of their names.
    pub tables: Vec<SourceTable>,
    pub courses: Vec<Course<Fingerprint>>,
    gone: Vec<TableName>,
    dropped: Vec<TableName>,
    patterns: Vec<String>,
    refused: Vec<(TableName, Vec<Error>)>,
    pub findings: Findings,
    ignores_case: bool,
    indexes: HashMap<TableName, usize>,
}

impl Catalog {
    pub async fn read(server: &mut Server, charsets: &mut Charsets, state: &State) -> Result<Self> {
        let (mut catalog, all_names) = Self::read_where(server, charsets, "", &state.detail().tables).await?;
        let chosen = catalog.tables.len() + catalog.refused.len();
        catalog.findings.absorb(review_patterns(&server.patterns, &all_names, chosen, state));
        let refused = catalog.refused.iter().map(|(name, _)| name).collect();
        let flavor = server.control.identity.flavor;
        let restore = |table: &TableState<Place>, now: Option<&_>| {
            SourceTable::restored(&table.name, &table.fingerprint, now, flavor)
        };
        let Aligned { tables, courses, gone, warnings } = align(
            state,
            std::mem::take(&mut catalog.tables),
            &Surroundings { patterns: &server.patterns, refused, may_be_hidden: &|_| true, timing: &server.timing },
            restore,
        );
        (catalog.tables, catalog.courses, catalog.gone) = (tables, courses, gone);
        catalog.findings.warnings.extend(warnings);
        catalog.dropped = catalog.chosen().dropped(state, &server.patterns);
        let names =
            catalog.tables.iter().map(|table| catalog.folded(&table.schema.name.schema, &table.schema.name.name));
        catalog.indexes = names.zip(0..).collect();
        for (table, _) in catalog.tables.iter().zip(&catalog.courses).filter(|(_, course)| course.turn.is_some()) {
            for ((_, declared), &role) in table.fingerprint.columns.iter().zip(&table.roles) {
                if let Some(charset) = declared.collation.as_ref().and_then(|collation| collation.split('_').next()) {
                    charsets.load(&mut server.control, charset, role).await?;
                }
            }
        }
        Ok(catalog)
    }

    /// Nothing unless the table is there, and can be read.
    pub async fn read_one(
        server: &mut Server,
        charsets: &mut Charsets,
        name: &TableName,
    ) -> Result<Option<SourceTable>> {
        let only = format!("AND table_schema = {} AND table_name = {}", literal(&name.schema), literal(&name.name));
        Ok(Self::read_where(server, charsets, &only, &[])
            .await?
            .0
            .tables
            .into_iter()
            .find(|table| table.schema.name == *name))
    }

    /// Gives the tables as they are, and the names of all.
    async fn read_where(
        server: &mut Server,
        charsets: &mut Charsets,
        only: &str,
        known: &[TableState<Place>],
    ) -> Result<(Self, Vec<String>)> {
        let (control, options, patterns) = (&mut server.control, &*server.options, &server.patterns);
        let scope = match &options.params.database {
            Some(database) => format!("table_schema = {} {only}", literal(database)),
            None => format!("table_schema NOT IN ({}) {only}", list(SYSTEM_DATABASES.map(literal))),
        };
        let from = |view: &str, columns: &str, rest: &str| {
            format!("SELECT table_schema, table_name, {columns} FROM information_schema.{view} WHERE {scope} {rest}")
        };
        let (mut raw, mut all_names) = (BTreeMap::new(), Vec::new());
        let sql = from(
            "tables",
            "table_type, engine, table_rows, avg_row_length",
            "AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
        );
        for [database, table, kind, engine, rows, row_bytes] in control.rows(&sql).await? {
            let name = TableName::new(database, table);
            all_names.push(name.to_string());
            if patterns.matches(&name) {
                let [rows, row_bytes] = [rows, row_bytes].map(|number| number.parse().unwrap_or(0));
                raw.insert(name, RawTable { kind, engine, rows, row_bytes, ..RawTable::default() });
            }
        }
        let mut findings = Findings::default();
        let is_scaffold = |name: &TableName, _: &mut _| {
            scaffolded(name).is_some_and(|table| all_names.contains(&table.to_string()))
                && !patterns.names(name)
                && known.iter().all(|table| table.name != *name)
        };
        for (name, _) in raw.extract_if(.., is_scaffold) {
            findings.warning(
                format!("{name} is left out, since it is named as the tables of an online schema change are"),
                "if it is none, give its whole name in --tables",
            );
        }
        let sql = from("columns", table::COLUMN_FACTS, "ORDER BY ordinal_position");
        for [database, table, column @ ..] in control.rows::<10>(&sql).await? {
            raw.entry(TableName::new(database, table)).and_modify(|raw| raw.columns.push(column.into()));
        }
        let sql = from("statistics", table::INDEX_FACTS, "AND non_unique = 0 ORDER BY seq_in_index");
        for [database, table, index, part @ ..] in control.rows::<6>(&sql).await? {
            raw.entry(TableName::new(database, table))
                .and_modify(|raw| raw.indexes.entry(index).or_default().push(part.into()));
        }

        let settings = control.settings(&["lower_case_table_names", "innodb_native_foreign_keys"]).await?;
        let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
        let examiner = Examiner {
            options,
            flavor: control.identity.flavor,
            grants: control.grants().await?,
            logs_cascades: is("innodb_native_foreign_keys", "OFF"),
        };
        let mut catalog = Self {
            tables: Vec::new(),
            refused: Vec::new(),
            courses: Vec::new(),
            gone: Vec::new(),
            dropped: Vec::new(),
            patterns: patterns.given(),
            findings,
            ignores_case: !is("lower_case_table_names", "0"),
            indexes: HashMap::new(),
        };
        for (name, mut table) in raw {
            // The catalog's own list of foreign keys is hidden from an account that may only read.
            table.definition = match control.rows(&format!("SHOW CREATE TABLE {}", qualified(&name))).await {
                Ok(mut rows) => rows.pop().map(|[_, definition]| definition),
                Err(error) if server_code(&error) == Some(1146) => continue,
                Err(error) if server_code(&error) == Some(1142) => None,
                Err(error) => return Err(error),
            };
            for column in table.columns.iter_mut().filter(|column| !column.charset_name.is_empty()) {
                column.charset = Some(charsets.load(control, &column.charset_name, Role::of(column.is_key)).await?);
            }
            match examiner.examine(&name, table, &mut catalog.findings) {
                Ok(table) => catalog.tables.push(table),
                Err(problems) => catalog.refused.push((name, problems)),
            }
        }
        if let Some(database) = options.params.database.as_deref()
            && !options.patterns.is_explicit()
            && !examiner.grants.allow("SELECT", database)
        {
            catalog.findings.warning(
                format!("the account may not read all of {database}, and a table that it can't see is not replicated"),
                examiner.grants.statement("SELECT", Some(database)),
            );
        }
        Ok((catalog, all_names))
    }

    /// A name as the server compares it.
    pub fn folded(&self, database: &str, table: &str) -> TableName {
        match self.ignores_case {
            true => TableName::new(database.to_lowercase(), table.to_lowercase()),
            false => TableName::new(database, table),
        }
    }

    pub fn find(&self, database: &str, table: &str) -> Option<usize> {
        self.indexes.get(&self.folded(database, table)).copied()
    }

    pub fn tables_in(&self, database: &str) -> Vec<usize> {
        let database = self.folded(database, "").schema;
        self.indexes.iter().filter(|(name, _)| name.schema == database).map(|(_, &index)| index).collect()
    }

    fn chosen(&self) -> Chosen<'_, SourceTable, Fingerprint> {
        let refused = self.refused.iter().map(|(name, problems)| (name, &problems[..])).collect();
        Chosen { readable: &self.tables, courses: &self.courses, gone: &self.gone, refused, patterns: &self.patterns }
    }

    pub fn plan(&self, state: &State, holdings: &Holdings) -> Plan<Place> {
        Plan::new(state, &self.chosen(), holdings)
    }

    pub fn offer(&self, server: &Server) -> Offer {
        Offer {
            tables: self.tables.iter().map(|table| table.schema.clone()).collect(),
            dropped: self.dropped.clone(),
            instance: server.control.identity.instance.clone(),
            database: Database::MySql { log: server.control.identity.log.clone() },
            ..Offer::default()
        }
    }
}

/// The table that this one stands beside, if it is named as gh-ost and pt-online-schema-change name theirs.
pub fn scaffolded(table: &TableName) -> Option<TableName> {
    let (stem, suffix) = table.name.strip_prefix('_')?.rsplit_once('_')?;
    ["gho", "ghc", "del", "new", "old"].contains(&suffix).then(|| TableName::new(&table.schema, stem))
}
