//! Splits a table into parts that can be read side by side.
//!
//! A range of keys means the same under a later snapshot, so a copy by keys can resume. A range
//! of pages does not. Keys are only ever compared by the server, under their own collation.

use tokio_postgres::Client;

use crate::change::Declared;
use crate::client::postgres::query_text;
use crate::error::{Error, Result};
use crate::source::CopyOptions;
use crate::source::postgres::catalog::SourceTable;
use crate::sql::{identifier, list, literal};

const SAMPLED_PAGES_PER_CHUNK: f64 = 16.0;
/// For a table that has no statistics yet.
const USUAL_ROWS_PER_PAGE: u64 = 50;
const MOST_THROTTLED_CHUNKS: u64 = 1 << 16;

pub struct Chunk {
    pub conditions: Vec<String>,
    pub end: End,
}

/// How far the copy is once this chunk, and all before it, are done.
#[derive(Clone)]
pub enum End {
    Key(Vec<String>),
    Page,
    Table,
}

struct Size {
    bytes: u64,
    pages: u64,
    /// The pages of its largest partition.
    longest: u64,
}

async fn size(client: &Client, table: &SourceTable) -> Result<Size> {
    let sizes = format!(
        "SELECT coalesce(sum(pg_table_size(leaf)), 0), coalesce(sum(pages), 0), coalesce(max(pages), 0)
         FROM unnest('{{{}}}'::oid[]) leaf, LATERAL (SELECT pg_relation_size(leaf) / current_setting('block_size')::int AS pages) AS own",
        list(table.fingerprint.leaves.iter().map(|leaf| leaf.oid)),
    );
    let sizes: Vec<u64> =
        unlocking(client, &sizes).await?.concat().iter().filter_map(|size| size.parse().ok()).collect();
    let &[bytes, pages, longest] = sizes.as_slice() else { return Err(Error::unexpected("can't read a table's size")) };
    Ok(Size { bytes, pages, longest })
}

fn page_ranges(longest: u64, count: u64) -> Vec<Chunk> {
    let step = longest.div_ceil(count.max(1)).max(1);
    let bounds = (1..count).map(|part| part * step).take_while(|&page| page < longest);
    between("ctid", None, bounds.map(|page| (format!("'({page},0)'"), End::Page)).collect())
}

pub async fn by_pages(client: &Client, table: &SourceTable, chunk_bytes: u64) -> Result<Vec<Chunk>> {
    size(client, table).await.map(|size| page_ranges(size.longest, size.bytes.div_ceil(chunk_bytes)))
}

/// Whether keys may bound the chunks, and so be stored in a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    Shown,
    Hidden,
}

pub async fn split(
    client: &Client,
    table: &SourceTable,
    after: Option<&Vec<String>>,
    keys: Keys,
    options: &CopyOptions,
) -> Result<Vec<Chunk>> {
    let Size { bytes, pages, longest } = size(client, table).await?;
    let by_rate = table.estimated_rows.max(pages * USUAL_ROWS_PER_PAGE) / options.most_rows_in_chunk();
    let count = bytes.div_ceil(options.chunk_bytes).max(by_rate.min(MOST_THROTTLED_CHUNKS));

    let columns: Vec<_> = table.schema.key.iter().map(|&index| &table.schema.columns[index]).collect();
    // The operators of any other type may be off the search path, where a cast could stand in for them.
    let has_order = columns
        .iter()
        .all(|column| !column.kind.is_printed() && matches!(column.declared.base(), Declared::Postgres(_)));
    if after.is_none() && (columns.is_empty() || !has_order || keys == Keys::Hidden) {
        return Ok(page_ranges(longest, count));
    }

    let key = format!("({})", list(columns.iter().map(|column| identifier(&column.name))));
    let as_sql = |values: &Vec<String>| format!("({})", list(values.iter().map(|value| literal(value))));
    let mut bounds = Vec::new();
    if count > 1 {
        let aliases = list((0..columns.len()).map(|index| format!("k{index}")));
        let sample = format!(
            "SELECT DISTINCT ON (part) {aliases} FROM (
               SELECT *, ntile({count}) OVER (ORDER BY {aliases}) AS part
               FROM (SELECT {} FROM {} TABLESAMPLE SYSTEM ({}) WHERE {}) AS sample ({aliases})
             ) AS parts WHERE part > 1 ORDER BY part, {aliases}",
            list(columns.iter().map(|column| identifier(&column.name))),
            table.rows_sql(),
            (100.0 * SAMPLED_PAGES_PER_CHUNK * count as f64 / pages.max(1) as f64).min(100.0),
            after.map_or_else(|| "true".to_owned(), |after| format!("{key} > {}", as_sql(after))),
        );
        bounds = unlocking(client, &sample).await?;
    }
    Ok(between(&key, after.map(as_sql), bounds.into_iter().map(|bound| (as_sql(&bound), End::Key(bound))).collect()))
}

fn between(subject: &str, mut lower: Option<String>, bounds: Vec<(String, End)>) -> Vec<Chunk> {
    let uppers = bounds.into_iter().map(|(bound, end)| (Some(bound), end)).chain([(None, End::Table)]);
    uppers
        .map(|(upper, end)| {
            let above = std::mem::replace(&mut lower, upper.clone()).map(|lower| format!("{subject} > {lower}"));
            Chunk {
                conditions: above.into_iter().chain(upper.map(|upper| format!("{subject} <= {upper}"))).collect(),
                end,
            }
        })
        .collect()
}

/// A lock that outlived its statement would hold up the application's DDL, and every write behind that.
async fn unlocking(client: &Client, sql: &str) -> Result<Vec<Vec<String>>> {
    let rows = query_text(client, &format!("{sql}; {}", super::UNLOCK)).await?;
    Ok(rows.into_iter().map(|row| row.into_iter().flatten().collect()).collect())
}
