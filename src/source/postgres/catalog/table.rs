//! Decides whether a table can be read, and published without breaking the application's writes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::query::{RawCatalog, RawColumn, RawMember, RawTable, Sent};
use super::types;
use crate::change::{Column, Declared, Fill, TableName, TablePatterns, TableSchema};
use crate::error::{Error, Findings};
use crate::source::postgres::fingerprint::{ColumnPrint, Fingerprint, LeafPrint};
use crate::source::postgres::state::Owned;
use crate::sql::{identifier, list};

const FULL: char = 'f';
const DEFAULT: char = 'd';
const STORED: &str = "s";
/// The first version that can stream a stored generated column.
const STREAMS_GENERATED: u32 = 18;

pub struct SourceTable {
    pub schema: Arc<TableSchema>,
    pub fingerprint: Fingerprint,
    pub sql_name: String,
    pub estimated_rows: u64,
    /// What logwake's own publication names for it, by OID and as SQL.
    pub to_publish: Vec<(u32, String)>,
    pub fully_logged: Vec<u32>,
    pub hides_truncates: bool,
    pub fills: Vec<Fill>,
    pub generated: Vec<String>,
}

impl SourceTable {
    /// For the stream alone. Nothing if it couldn't tell a label that is newer than the fingerprint.
    pub fn restored(name: &TableName, print: &Fingerprint, now: Option<&Self>) -> Option<Self> {
        let column = |column: &ColumnPrint| {
            let mut has_labels = false;
            column.declared.clone().visit(&mut |part| has_labels |= matches!(part, Declared::Enum { .. }));
            let is_readable = !has_labels || labels_of(&column.declared).is_some();
            Some(Column {
                name: column.name.clone(),
                kind: column.kind.clone().filter(|_| is_readable)?,
                declared: column.declared.clone(),
            })
        };
        let columns: Vec<_> = print.columns.iter().map(column).collect::<Option<_>>()?;
        let key = print.key.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect();
        Some(Self {
            schema: Arc::new(TableSchema { name: name.clone(), columns, key, lineage: Default::default() }),
            fingerprint: print.clone(),
            to_publish: now.map(|now| now.to_publish.clone()).unwrap_or_default(),
            sql_name: String::new(),
            estimated_rows: 0,
            fully_logged: Vec::new(),
            hides_truncates: false,
            fills: Vec::new(),
            generated: Vec::new(),
        })
    }

    /// A partitioned table is read whole, and a parent without the tables that inherit from it.
    pub fn rows_sql(&self) -> String {
        format!("{}{}", if self.fingerprint.branches.is_empty() { "ONLY " } else { "" }, self.sql_name)
    }
}

/// Of an enum, or of the elements of an array of one.
pub fn labels_of(declared: &Declared) -> Option<&[String]> {
    match declared.base() {
        Declared::Enum { labels, .. } => Some(labels),
        Declared::Array(element) if let Declared::Enum { labels, .. } = element.base() => Some(labels),
        _ => None,
    }
}

fn fill(column: &RawColumn, leaves: &[RawMember]) -> Fill {
    let values: BTreeSet<_> =
        leaves.iter().map(|leaf| leaf.missing.as_ref().and_then(|missing| missing.get(&column.name))).collect();
    match Vec::from_iter(values)[..] {
        _ if !column.generated.is_empty() => Fill::Unknown,
        [] | [None] => Fill::Null,
        [Some(value)] => Fill::Value(value.clone()),
        _ => Fill::Unknown,
    }
}

/// A chosen table that can't be read as it is.
pub struct Refused {
    pub name: TableName,
    pub problems: Vec<Error>,
    /// Left in a publication, these would fail the application's writes or hide changes.
    pub to_unpublish: Vec<u32>,
}

pub struct Context<'a> {
    catalog: &'a RawCatalog,
    version: u32,
    /// A one-shot copy has none.
    wanted: Option<&'a Owned>,
    has_explicit_patterns: bool,
    sent: HashMap<(&'a str, &'a str), &'a Sent>,
}

impl<'a> Context<'a> {
    pub fn new(catalog: &'a RawCatalog, version: u32, wanted: Option<&'a Owned>, has_explicit_patterns: bool) -> Self {
        let sent = catalog.publication.iter().flat_map(|publication| &publication.sent);
        let sent = sent.map(|sent| ((sent.schemaname.as_str(), sent.tablename.as_str()), sent)).collect();
        Self { catalog, version, wanted, has_explicit_patterns, sent }
    }

    /// Gives no table for one that an administrator's publication leaves out and no pattern asks for.
    pub fn examine(&self, raw: &RawTable, findings: &mut Findings) -> Result<Option<SourceTable>, Refused> {
        let root = &raw.root;
        let mut problems = Vec::new();
        let mut sent = None;
        if let Some(given) = self.wanted.filter(|wanted| !wanted.made_by_logwake) {
            match self.as_given(raw, given) {
                Ok(found) => sent = found,
                Err(_) if !self.has_explicit_patterns && raw.leaves.iter().all(|leaf| self.sent(leaf).is_none()) => {
                    return Ok(None);
                }
                Err(problem) => problems.push(problem),
            }
        }
        let columns: Vec<&RawColumn> = raw.columns.iter().filter(|column| self.is_sent(column, sent)).collect();
        for column in raw.columns.iter().filter(|column| !column.generated.is_empty() && !self.is_sent(column, sent)) {
            findings.warning(
                format!(
                    "the generated column {} of {} is left out, since the source doesn't stream it",
                    column.name, root.name
                ),
                "compute it in a view at the target; Postgres 18 streams stored ones",
            );
        }
        let mut key = root.identity_index.clone().or(root.primary_key.clone()).unwrap_or_default();
        let position = |name: &String| columns.iter().position(|column| column.name == *name);
        if key.iter().any(|name| position(name).is_none()) {
            key.clear();
        }
        self.check_reading(raw, &columns, &mut problems);
        // A new partition inherits a primary key, but no replica identity. Published through its
        // root, it would refuse the application's updates, so such partitions are named one by one.
        let by_root = raw.branches.is_empty() || root.primary_key.as_ref() == Some(&key);
        let members: Vec<&RawMember> = if by_root { vec![root] } else { raw.leaves.iter().collect() };
        let mut to_unpublish = Vec::new();
        if let Some(wanted) = self.wanted {
            for problem in raw.leaves.iter().filter_map(|leaf| self.check_streaming(raw, leaf, &key, columns.len())) {
                problems.push(problem);
                to_unpublish = raw.leaves.iter().chain([root]).map(|member| member.oid).collect();
            }
            let is_listed = |oid| {
                self.catalog.publication.as_ref().is_some_and(|publication| publication.listed.contains_key(&oid))
            };
            for member in
                members.iter().filter(|member| wanted.made_by_logwake && !member.is_owned && !is_listed(member.oid))
            {
                problems.push(Error::stop(
                    format!("only the owner of {} may publish it", member.name),
                    format!(
                        "have its owner create a publication and name that in source.publication, or \
                         ALTER TABLE {} OWNER TO {};",
                        member.sql_name, self.catalog.role
                    ),
                ));
            }
        }
        if !problems.is_empty() {
            let or_exclude =
                format!("or leave the table out with the pattern {}", TablePatterns::excluding(&root.name));
            problems.iter_mut().for_each(|problem| {
                problem.remedy = problem.remedy.take().map(|remedy| format!("{remedy} {or_exclude}"))
            });
            return Err(Refused { name: root.name.clone(), problems, to_unpublish });
        }

        let (typed, prints) = columns.iter().map(|column| self.column(column)).unzip();
        let schema = TableSchema {
            name: root.name.clone(),
            columns: typed,
            key: key.iter().filter_map(position).collect(),
            lineage: Default::default(),
        };
        let (membership, covers_new_partitions) = self.membership(root);
        let leaf = |leaf: &RawMember| LeafPrint {
            oid: leaf.oid,
            file: leaf.file,
            column_versions: leaf.column_versions,
            attachment: leaf.attachment.clone(),
            membership: leaf.membership.clone(),
        };
        Ok(Some(SourceTable {
            schema: Arc::new(schema),
            fingerprint: Fingerprint {
                oid: root.oid,
                columns: prints,
                last_number: raw.last_number,
                key,
                row_filter: sent.and_then(|sent| sent.rowfilter.clone()),
                membership,
                leaves: raw.leaves.iter().map(leaf).collect(),
                branches: raw.branches.clone(),
            },
            sql_name: root.sql_name.clone(),
            estimated_rows: raw.leaves.iter().map(|leaf| leaf.rows).sum(),
            to_publish: members.iter().map(|member| (member.oid, member.sql_name.clone())).collect(),
            fully_logged: raw
                .leaves
                .iter()
                .filter(|leaf| covers_new_partitions && leaf.began_empty)
                .map(|leaf| leaf.oid)
                .collect(),
            hides_truncates: self.is_via_root(raw),
            fills: columns.iter().map(|column| fill(column, &raw.leaves)).collect(),
            generated: columns
                .iter()
                .filter(|column| !column.generated.is_empty())
                .map(|column| column.name.clone())
                .collect(),
        }))
    }

    fn column(&self, raw: &RawColumn) -> (Column, ColumnPrint) {
        let (kind, declared) = types::resolve(&raw.of_type, &self.catalog.types);
        let print = ColumnPrint {
            number: raw.number,
            name: raw.name.clone(),
            type_oid: raw.of_type.0,
            modifier: raw.of_type.1,
            declared: declared.clone(),
            kind: Some(kind.clone()),
            collation: raw.collation,
        };
        (Column { name: raw.name.clone(), kind, declared }, print)
    }

    fn sent(&self, member: &RawMember) -> Option<&'a Sent> {
        self.sent.get(&(member.name.schema.as_str(), member.name.name.as_str())).copied()
    }

    fn is_via_root(&self, raw: &RawTable) -> bool {
        !raw.branches.is_empty() && self.catalog.publication.as_ref().is_some_and(|publication| publication.is_via_root)
    }

    /// How an administrator's publication sends the table. One with no partition has nothing to send.
    fn as_given(&self, raw: &RawTable, given: &Owned) -> Result<Option<&'a Sent>, Error> {
        if let Some(sent) = self.sent(&raw.root) {
            return Ok(Some(sent));
        }
        let publication = identifier(&given.name);
        let all: Option<Vec<&Sent>> = raw.leaves.iter().map(|leaf| self.sent(leaf)).collect();
        let Some(all) = all.filter(|all| !all.is_empty() || self.membership(&raw.root).1) else {
            return Err(Error::stop(
                format!("the publication {publication} lacks {}, or some of its partitions", raw.root.name),
                format!("ALTER PUBLICATION {publication} ADD TABLE {};", raw.root.sql_name),
            ));
        };
        fn shape(sent: &Sent) -> (Option<BTreeSet<&String>>, &Option<String>) {
            (sent.attnames.as_ref().map(|names| names.iter().collect()), &sent.rowfilter)
        }
        if all.windows(2).any(|pair| shape(pair[0]) != shape(pair[1])) {
            return Err(Error::stop(
                format!("the partitions of {} differ in their row filters or column lists", raw.root.name),
                format!("give them the same ones in the publication {publication},"),
            ));
        }
        Ok(all.first().copied())
    }

    fn is_sent(&self, column: &RawColumn, sent: Option<&Sent>) -> bool {
        let Some(wanted) = self.wanted else { return true };
        let listed = sent.and_then(|sent| sent.attnames.as_ref()).map(|names| names.contains(&column.name));
        let has_generated =
            self.catalog.publication.as_ref().map_or(wanted.made_by_logwake, |publication| publication.has_generated);
        match column.generated.as_str() {
            "" => listed.unwrap_or(true),
            STORED => self.version >= STREAMS_GENERATED && listed.unwrap_or(has_generated),
            _ => false,
        }
    }

    /// Also says whether a new partition is published from its first moment.
    fn membership(&self, root: &RawMember) -> (String, bool) {
        let Some(publication) = &self.catalog.publication else { return (String::new(), false) };
        let entry = publication.listed.get(&root.oid).map_or(0, |&(entry, _)| entry);
        let schema = publication.schemas.get(&root.name.schema).copied().unwrap_or(0);
        (format!("{} {entry} {schema}", publication.version), publication.is_of_all_tables || entry != 0 || schema != 0)
    }

    fn check_reading(&self, raw: &RawTable, columns: &[&RawColumn], problems: &mut Vec<Error>) {
        let (RawMember { name, sql_name, .. }, role) = (&raw.root, &self.catalog.role);
        let mut refuse = |cause: String, remedy: String| problems.push(Error::stop(cause, remedy));
        if columns.is_empty() {
            refuse(format!("{name} has no column"), "give it one,".to_owned());
        }
        if !raw.may_use_schema {
            refuse(
                format!("the role may not use the schema of {name}"),
                format!("GRANT USAGE ON SCHEMA {} TO {role};", identifier(&name.schema)),
            );
        }
        if columns.iter().any(|column| !column.is_readable) {
            refuse(format!("the role may not read {name}"), format!("GRANT SELECT ON {sql_name} TO {role};"));
        }
        if raw.has_hidden_rows {
            refuse(
                format!("row-level security would hide rows of {name} from the copy"),
                format!("ALTER ROLE {role} BYPASSRLS;"),
            );
        }
    }

    fn check_streaming(&self, raw: &RawTable, leaf: &RawMember, key: &[String], columns_sent: usize) -> Option<Error> {
        let RawMember { name, sql_name, .. } = leaf;
        let is_own = self.wanted.is_some_and(|wanted| wanted.made_by_logwake);
        let identity = if leaf.identity == DEFAULT { &leaf.primary_key } else { &leaf.identity_index };
        let unsent = raw.columns.iter().filter(|column| !column.generated.is_empty() && column.generated != STORED);
        let unsent = list(unsent.map(|column| &column.name));
        let (cause, remedy) = if leaf.is_foreign {
            (format!("{name} is a foreign table, whose changes are in another log"), "detach it,".to_owned())
        } else if !leaf.is_logged {
            (
                format!("{name} is unlogged, so its changes are not in the log"),
                format!("ALTER TABLE {sql_name} SET LOGGED;"),
            )
        } else if self.is_via_root(raw) && (leaf.identity == FULL) != (raw.root.identity == FULL) {
            // The stream would then mark a bare key as a whole row, or the reverse.
            (
                format!("{name} is published through {}, whose replica identity differs", raw.root.name),
                format!(
                    "ALTER TABLE {sql_name} REPLICA IDENTITY FULL; ALTER TABLE {} REPLICA IDENTITY FULL;",
                    raw.root.sql_name
                ),
            )
        } else if leaf.identity == FULL {
            if self.version < STREAMS_GENERATED || !is_own || columns_sent == raw.columns.len() {
                return None;
            }
            (
                format!(
                    "{name} has a full replica identity and a virtual column ({unsent}), so publishing it makes its updates fail"
                ),
                format!(
                    "give it a primary key and ALTER TABLE {sql_name} REPLICA IDENTITY DEFAULT; or make the column STORED,"
                ),
            )
        } else if !key.is_empty()
            && identity.as_ref().is_some_and(|identity| key.iter().all(|name| identity.contains(name)))
        {
            return None;
        } else {
            let cause = match identity {
                None => format!("{name} has no replica identity, so publishing it makes its updates and deletes fail"),
                Some(_) => {
                    format!("the replica identity of {name} doesn't identify a row of {} in the stream", raw.root.name)
                }
            };
            let usual = if !key.is_empty() && leaf.primary_key.as_deref() == Some(key) { "DEFAULT" } else { "FULL" };
            (cause, format!("ALTER TABLE {sql_name} REPLICA IDENTITY {usual};"))
        };
        Some(Error::stop(cause, remedy))
    }
}
