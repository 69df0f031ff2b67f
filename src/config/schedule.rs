//! When a pipeline that doesn't run continuously is due.

use std::time::Duration;

use chrono::{DateTime, Utc};
use croner::Cron;

use super::model::Property;
use super::shaping;
use crate::error::{Error, Result};

const SHORTEST: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Schedule {
    /// As it was written.
    pub text: String,
    rule: Rule,
}

#[derive(Clone)]
enum Rule {
    Every(Duration),
    Cron(Box<Cron>),
}

impl Schedule {
    pub(super) fn new(given: Property) -> Result<Self> {
        let text = String::from(given.clone());
        let wrong = |why: String| {
            Error::usage(
                format!("schedule is no interval and no cron expression: {why}"),
                "write from 1s to 24h, such as 15m; or five fields in UTC, such as \"0 3 * * *\"",
            )
        };
        let rule = match shaping::interval("schedule", given) {
            Ok(interval) if interval < SHORTEST => return Err(wrong("it is under a second".to_owned())),
            Ok(interval) => Rule::Every(interval),
            Err(_) => Rule::Cron(Box::new(text.parse::<Cron>().map_err(|error| wrong(error.to_string()))?)),
        };
        let schedule = Self { text, rule };
        schedule.after(Utc::now()).ok_or_else(|| wrong("that time never comes".to_owned()))?;
        Ok(schedule)
    }

    /// An interval begins with a run, and a cron expression waits for its time.
    pub fn begins_with_run(&self) -> bool {
        matches!(self.rule, Rule::Every(_))
    }

    /// Takes the start of the last run.
    pub fn after(&self, last: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match &self.rule {
            Rule::Every(interval) => last.checked_add_signed(chrono::TimeDelta::from_std(*interval).ok()?),
            Rule::Cron(cron) => cron.find_next_occurrence(&DateTime::from_timestamp(last.timestamp(), 0)?, false).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_due_after_the_last() {
        let last = "2030-01-31T03:00:00.2Z".parse().unwrap();
        let next = |text: &str| Schedule::new(Property::Text(text.to_owned())).map(|it| it.after(last).unwrap());
        assert_eq!(next("15m").unwrap().to_string(), "2030-01-31 03:15:00.200 UTC");
        assert_eq!(next("0 3 * * *").unwrap().to_string(), "2030-02-01 03:00:00 UTC");
        assert_eq!(next("0 0 * * MON").unwrap().to_string(), "2030-02-04 00:00:00 UTC");
        for wrong in ["", "0", "48h", "61 * * * *", "0 0 30 2 *", "daily"] {
            assert!(next(wrong).is_err(), "{wrong}");
        }
    }
}
