//! Reports a connector's single message transforms. They work on records and topics, where logwake's work on tables, and
//! any of them may drop rows or hide values. So each is unsettled, but for the flattening that a table has anyway.

use super::{Conversion, shown};
use crate::config::init::draft::Effect;

const FLATTENING: &str = "io.debezium.transforms.ExtractNewRecordState";

/// By a part of the class's name.
const REMEDIES: [(&str, &str); 8] = [
    ("ExtractNewRecordState", "logwake writes whole change events, so see that the target's readers take those"),
    ("EventRouter", "logwake would publish the outbox table's own changes. Keep the connector for that table"),
    ("Filter", "give each table that it filters an expression in transforms.\"SCHEMA.TABLE\".filter"),
    ("Router", "name the topics or tables with target.topics, target.rename_tables or target.rename_schemas"),
    ("MaskField", "hide its fields with transforms.\"SCHEMA.TABLE\".mask"),
    (
        "ReplaceField",
        "choose and name its fields with `columns`, `exclude` and `rename` in transforms.\"SCHEMA.TABLE\"",
    ),
    ("Cast", "convert its fields with transforms.\"SCHEMA.TABLE\".cast"),
    ("InsertField", "add its fields with transforms.\"SCHEMA.TABLE\".compute"),
];
const USUAL_REMEDY: &str = "see whether docs/transforms.md has a way to do what it does, or do without";

/// What a target is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Landing {
    Rows,
    Records,
}

impl Conversion {
    pub(super) fn transforms(&mut self, landing: Landing) {
        let names = self.take("transforms").unwrap_or_default();
        let has_any = !names.is_empty();
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let class = self.settings.get(&format!("transforms.{name}.type")).cloned().unwrap_or_default();
            let (effect, reason) = if class == FLATTENING && landing == Landing::Rows {
                let reason = "tables get plain rows anyway, with none of its added fields, and deletes are applied. \
                              To keep deleted rows, set write = \"soft-delete\"";
                (Effect::Differs, reason.to_owned())
            } else {
                let remedy =
                    REMEDIES.iter().find(|(part, _)| class.contains(part)).map_or(USUAL_REMEDY, |found| found.1);
                (Effect::Unsettled, format!("the transform '{name}' isn't applied: {remedy}"))
            };
            let own = self.take_all(&format!("transforms.{name}."));
            if own.is_empty() {
                self.draft.note(effect, "transforms", &reason);
            }
            own.iter().for_each(|(setting, _)| self.draft.note(effect, &shown(setting), &reason));
        }
        self.obstacles.extend(has_any.then(|| "transforms".to_owned()));
        for (setting, _) in self.take_all("transforms.") {
            self.draft.note(Effect::Unneeded, &shown(&setting), "`transforms` doesn't list it");
        }
        for (setting, _) in self.take_all("predicates") {
            let effect = if has_any { Effect::Differs } else { Effect::Unneeded };
            self.draft.note(effect, &shown(&setting), "a predicate only chooses the records that a transform is for");
        }
    }
}
