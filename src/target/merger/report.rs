//! Tells a pipeline's watchers which rows and values the target lacks.

use std::collections::BTreeMap;

use super::Merger;
use crate::error::Error;
use crate::pipeline::{NoticeKind, Shortfall};

impl Merger {
    /// Comes between transactions, so that it counts only what is durable.
    pub(super) fn report(&mut self) {
        let mut shortfalls = BTreeMap::new();
        for (name, table) in &mut self.tables {
            if let Some(reason) = table.letters.as_mut().and_then(|letters| letters.unreported.take()) {
                let cause = format!("table {name}: a row became a dead letter: {reason}");
                self.progress
                    .note(NoticeKind::DeadLetter, Error::stop(cause, "mend that, and replay the dead letters"));
            }
            let shortfall = Shortfall {
                dead_letters: table.letters.as_ref().map_or(0, |letters| letters.count() as u64),
                substituted_values: table.state.blanked.values().sum(),
            };
            if shortfall != Shortfall::default() {
                shortfalls.insert(name.clone(), shortfall);
            }
        }
        self.progress.fell_short(shortfalls);
    }
}
