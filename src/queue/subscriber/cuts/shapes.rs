//! Chooses, of the shapes that the control topic has given a table, the one to offer.
//!
//! A table that is followed is offered as it was at the place that has been read, and turns at the note that
//! replaced that shape. Any other is offered as it is now, and its older records are brought to that shape.

use std::collections::{BTreeSet, HashMap};

use super::{Followed, Step};
use crate::change::TableName;
use crate::pipeline::Timing;
use crate::queue::control::{Ledger, Published, Since};

pub struct Shape {
    pub offered: Published,
    /// The offset of the note that replaces it, and the next shape's number unless the table ends there.
    pub turn: Option<(i64, Option<u32>)>,
    /// Its earlier shapes since its last copy, if it is not followed yet.
    pub older: Vec<Published>,
    /// Where its latest copy began.
    pub since: Option<Since>,
    pub known: Option<Followed>,
}

/// Takes the offset that has been read to.
pub fn choose(
    ledger: &Ledger,
    known: &[Followed],
    at: i64,
    timing: &Timing,
    is_chosen: impl Fn(&Published) -> bool,
) -> Vec<Shape> {
    let retired: HashMap<_, _> = ledger.retired.iter().map(|retired| (retired.table.number, retired)).collect();
    let all = || ledger.tables.iter().chain(ledger.retired.iter().map(|retired| &retired.table));
    let succeeded: BTreeSet<_> = all().filter_map(|table| table.predecessor).collect();
    let mut shapes = Vec::new();
    for latest in all().filter(|table| !succeeded.contains(&table.number)) {
        let earlier =
            |table: &&Published| Some(&retired.get(&table.predecessor.filter(|&number| number < table.number)?)?.table);
        let line: Vec<_> = std::iter::successors(Some(latest), earlier).collect();
        let place = |table: &Followed| match table.number {
            Some(number) => line.iter().position(|shape| shape.number == number),
            None => (table.name == latest.schema.name).then_some(0),
        };
        let followed =
            known.iter().filter(|table| table.step != Step::Waiting).find_map(|table| Some((table, place(table)?)));
        let followed =
            followed.filter(|&(table, place)| is_chosen(line[place]) && (place == 0 || timing.can_wait(&table.name)));
        if followed.is_none() && !is_chosen(latest) {
            continue;
        }
        if retired.get(&latest.number).is_some_and(|retired| followed.is_none() || retired.offset < at) {
            continue;
        }
        let place = followed.map_or(0, |(_, place)| place);
        let next = place.checked_sub(1).map(|next| line[next].number);
        let older = line[place + 1..]
            .iter()
            .take_while(|shape| place == 0 && shape.since.is_some() && shape.since == latest.since);
        shapes.push(Shape {
            offered: line[place].clone(),
            turn: retired.get(&line[place].number).map(|retired| (retired.offset, next)),
            older: older.map(|&shape| shape.clone()).collect(),
            since: latest.since,
            known: followed.map(|(table, _)| table.clone()),
        });
    }
    // A table whose name is still another's waits for that one's turn.
    shapes.sort_by_key(|shape| shape.turn.is_none());
    let mut names = BTreeSet::new();
    shapes.retain(|shape| names.insert(shape.offered.schema.name.clone()));
    shapes
}

/// The names that the publisher's source has dropped, and that no table has now.
pub fn dropped(ledger: &Ledger, shapes: &[Shape], is_chosen: impl Fn(&Published) -> bool) -> Vec<TableName> {
    let used = ledger.tables.iter().chain(shapes.iter().map(|shape| &shape.offered));
    let used: BTreeSet<_> = used.map(|table| &table.schema.name).collect();
    let last: HashMap<_, _> =
        ledger.retired.iter().map(|retired| (&retired.table.schema.name, &retired.table)).collect();
    let dropped = last.into_iter().filter(|(name, table)| table.is_dropped && is_chosen(table) && !used.contains(name));
    dropped.map(|(name, _)| name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}
