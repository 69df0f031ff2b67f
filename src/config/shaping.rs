//! Builds what a pipeline does to its tables on their way: transforms, write modes and the source column.

use std::collections::BTreeMap;
use std::time::Duration;

use wildmatch::WildMatch;

use super::DEFAULT_NAME;
use super::model::{Property, TransformConfig};
use crate::change::TablePatterns;
use crate::error::{Error, Result};
use crate::pipeline::transform::{Mask, MaskKey, Rule, Transforms, check_syntax};
use crate::sql::keeping::WriteMode;
use crate::target::merger::Share;

impl TransformConfig {
    /// Whether it lacks something by which the earlier one hid rows or values.
    pub fn shows_more_than(&self, earlier: &Self) -> bool {
        let excluded = |name| self.exclude.iter().flatten().any(|own| own == name);
        earlier.columns.is_some() && self.columns.is_none()
            || earlier.filter.is_some() && self.filter.is_none()
            || !earlier.exclude.iter().flatten().all(excluded)
            || !earlier.mask.keys().all(|name| self.mask.contains_key(name) || excluded(name))
    }

    pub fn hides_values(&self) -> bool {
        self.columns.is_some() || self.exclude.is_some() || !self.mask.is_empty()
    }
}

pub fn transforms(given: BTreeMap<String, TransformConfig>, mask_key: Option<&str>) -> Result<Transforms> {
    let mask_key = mask_key.map(MaskKey::new).transpose()?;
    let rule = |config: TransformConfig| {
        let TransformConfig { columns, exclude, rename, mask, cast, compute, filter } = config;
        compute.values().chain(&filter).try_for_each(|expression| check_syntax(expression))?;
        if mask_key.is_none() && mask.values().any(|&mask| mask == Mask::Hash) {
            return Err(Error::usage("a hash needs a key", "set mask_key, as in mask_key = \"${MASK_KEY}\""));
        }
        if let Some(name) = rename
            .values()
            .chain(compute.keys())
            .find(|name| name.is_empty() || name.contains('\0') || name.starts_with("_logwake"))
        {
            return Err(Error::usage(format!("no column can be named {name:?}"), "choose another name"));
        }
        if let Some(name) = compute.keys().find(|name| mask.contains_key(*name)) {
            return Err(Error::usage(
                format!("{name} is both computed and masked"),
                "a mask is for a column of the source",
            ));
        }
        let cast = cast.into_iter().map(|(column, name)| Ok((column, name.parse()?))).collect::<Result<_>>()?;
        Ok(Rule { columns, exclude: exclude.unwrap_or_default(), rename, mask, cast, compute, filter })
    };
    let rules = by_pattern("transforms", given)?.into_iter().map(|(pattern, config)| {
        let rule = rule(config).map_err(|error| error.context(format_args!("transforms.{pattern}")))?;
        Ok((pattern, rule))
    });
    Ok(Transforms { rules: rules.collect::<Result<_>>()?, mask_key })
}

pub fn modes(all: Option<WriteMode>, by_table: BTreeMap<String, WriteMode>) -> Result<Vec<(WildMatch, WriteMode)>> {
    Ok(all.map(|mode| (WildMatch::new("*"), mode)).into_iter().chain(by_pattern("target.writes", by_table)?).collect())
}

/// For tables that have schemas, a bare name would match nothing.
pub fn check_patterns<T>(setting: &str, given: &BTreeMap<String, T>) -> Result<()> {
    TablePatterns::new(&Vec::from_iter(given.keys().cloned())).map(drop).map_err(|error| error.context(setting))
}

/// The most particular comes last.
pub fn by_pattern<T>(setting: &str, given: BTreeMap<String, T>) -> Result<Vec<(WildMatch, T)>> {
    if given.keys().any(|pattern| pattern.starts_with('!')) {
        return Err(Error::usage(format!("a pattern of {setting} starts with '!'"), "name the tables that it is for"));
    }
    let mut listed: Vec<_> = given.into_iter().collect();
    listed.sort_by_key(|(pattern, _)| (!pattern.contains(['*', '?']), pattern.len()));
    Ok(listed.into_iter().map(|(pattern, value)| (WildMatch::new(&pattern), value)).collect())
}

/// Takes the pipeline's name, and its source's address.
pub fn share(given: Option<Property>, name: &str, address: &str) -> Result<Option<Share>> {
    Ok(match given.map(String::from).as_deref() {
        None | Some("false") => None,
        Some("true") => Some(Share::Automatic(if name == DEFAULT_NAME { address } else { name }.to_owned())),
        Some(label) if label.is_empty() || label.contains(char::is_control) => {
            return Err(Error::usage("source_column is empty, or has a control character", "give this source a name"));
        }
        Some(label) => Some(Share::Given(label.to_owned())),
    })
}

pub fn bytes(setting: &str, given: Property) -> Result<u64> {
    let wrong = || Error::usage(format!("{setting} is no size"), "write bytes, or a size such as 50GB or 512MiB");
    parse_size::parse_size(String::from(given)).ok().filter(|&bytes| bytes > 0).ok_or_else(wrong)
}

/// A bare number is seconds.
pub fn interval(setting: &str, given: Property) -> Result<Duration> {
    let text = String::from(given);
    let read = text.parse().map(Duration::from_secs).ok().or_else(|| humantime::parse_duration(&text).ok());
    let wrong =
        || Error::usage(format!("{setting} is no time of up to a day"), "write seconds, or a time such as 500ms or 5m");
    read.filter(|time| *time <= Duration::from_secs(86_400)).ok_or_else(wrong)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rule_shows_more_only_if_it_has_lost_a_way_to_hide() {
        let rule = |text: &str| toml::from_str::<super::TransformConfig>(text).unwrap();
        for hiding in ["columns = ['a']", "filter = 'a > 1'", "exclude = ['a']", "mask.a = 'redact'"] {
            assert!(rule("rename.a = 'b'").shows_more_than(&rule(hiding)), "{hiding}");
            assert!(!rule(hiding).shows_more_than(&rule(hiding)) && !rule(hiding).shows_more_than(&rule("")));
        }
        assert!(!rule("exclude = ['a', 'b']").shows_more_than(&rule("mask.a = 'redact'")));
    }
}
