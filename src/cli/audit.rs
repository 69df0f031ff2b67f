//! The results of `verify`, `replay` and `cutover`, for people.

use indicatif::HumanCount;

use super::report::printable;
use crate::change::TableName;
use crate::pipeline::audit::Replayed;
use crate::sql::list;
use crate::verify::{Cutover, Difference, Flaw, Report, TableReport};

const MOST_SHOWN: usize = 100;

pub fn verified(report: &Report) -> String {
    let mut lines = vec![format!("pipeline {}", report.name)];
    report.tables.iter().for_each(|table| compared(table, &mut lines));
    if !report.left_out.is_empty() {
        lines.push(format!("  not in the pipeline: {}", list(&report.left_out)));
    }
    let is_flawed = report.tables.iter().any(|table| table.flaws() > table.repaired);
    if is_flawed && report.behind {
        lines.push(
            "the pipeline is behind and not catching up, so changes that it has yet to apply are among these"
                .to_owned(),
        );
    }
    lines.push(match (report.equal, is_flawed) {
        (true, _) => "the target equals the source".to_owned(),
        (_, true) => {
            "the target differs; `logwake verify --repair` mends these rows, and `logwake resync` a whole table"
                .to_owned()
        }
        (_, false) => "not every table could be compared".to_owned(),
    });
    printable(&lines)
}

fn compared(table: &TableReport, lines: &mut Vec<String>) {
    let counts = [
        (table.missing, "missing"),
        (table.extra, "extra"),
        (table.different, "different"),
        (table.repaired, "repaired"),
        (table.changing, "changing too often to compare"),
    ];
    let mut parts = vec![format!("{} rows", HumanCount(table.source_rows.unsigned_abs()))];
    parts.extend((table.flaws() == 0).then(|| "equal".to_owned()));
    parts.extend(
        counts.iter().filter(|count| count.0 > 0).map(|(count, what)| format!("{} {what}", HumanCount(*count))),
    );
    lines.push(format!(
        "  {}: {}",
        table.name,
        table.skipped.as_ref().map_or_else(|| list(parts), |why| format!("not compared: {why}"))
    ));
    lines.extend(table.keys.iter().take(MOST_SHOWN).map(difference));
    if let Some(rest @ 1..) = table.flaws().checked_sub(MOST_SHOWN as u64) {
        lines.push(format!("    and {} more", HumanCount(rest)));
    }
}

fn difference(Difference { kind, key, columns }: &Difference) -> String {
    let cells =
        key.iter().map(|(name, value)| format!("{name} = {}", value.as_str().unwrap_or("NULL").replace('\n', "\\n")));
    match kind {
        Flaw::Missing => format!("    missing    {}", list(cells)),
        Flaw::Extra => format!("    extra      {}", list(cells)),
        Flaw::Different => format!("    different  {} (in {})", list(cells), list(columns)),
    }
}

pub fn replayed(tables: &[(TableName, Replayed)]) -> String {
    let mut lines = Vec::new();
    for (name, Replayed { applied, superseded, refused }) in tables {
        if applied + superseded > 0 || !refused.is_empty() {
            lines.push(format!(
                "{name}: {applied} applied, {superseded} superseded by newer changes, {} still rejected",
                refused.len()
            ));
            lines.extend(refused.iter().take(MOST_SHOWN).map(|why| format!("  {why}")));
        }
    }
    if lines.is_empty() {
        lines.push("no dead letter waits".to_owned());
    }
    printable(&lines)
}

pub fn cut_over(Cutover { report, counters }: &Cutover) -> String {
    let mut lines: Vec<_> = counters
        .iter()
        .map(|counter| match counter.last {
            Some(last) => format!("sequence {} goes on after {last}", counter.name),
            None => format!("sequence {} of the source has no counterpart at the target", counter.name),
        })
        .collect();
    lines.push(match report.equal {
        true => {
            "ready: point the application at the target, and then run `logwake drop --yes` on the pipeline".to_owned()
        }
        false => "not ready, and no sequence was moved".to_owned(),
    });
    format!("{}{}", verified(report), printable(&lines))
}
