//! Turns Debezium's lists of regular expressions into globs.
//!
//! Debezium matches a whole name, in any letter case. An expression gives globs only if together they match the same
//! names as it does, letter case aside. So a bare `.` is `?`, and `shop.*` has the schema `shop2` too.

use std::iter::Peekable;
use std::str::Chars;

/// Of one list.
pub const MOST_GLOBS: usize = 10_000;
/// The characters that the expressions of one list may be spelled out to, step by step.
const MOST_WORK: usize = 20_000_000;
/// Of one expression. More would be no help to a reader.
const MOST_CHOICES: usize = 500;
const DEEPEST: usize = 16;

pub const WILDCARDS: [char; 2] = ['*', '?'];

/// Each expression with its globs, if there are any that equal it.
pub fn translate(list: &str) -> Vec<(String, Option<Vec<String>>)> {
    let (mut work, mut room) = (MOST_WORK, MOST_GLOBS);
    // Debezium splits at every comma that has no backslash before it, even within braces.
    let marked = list.replace("\\,", "\0");
    let expressions = marked.split(',').map(|item| item.trim().replace('\0', ",")).filter(|item| !item.is_empty());
    let translated = expressions.map(|expression| {
        let globs = Parser { rest: expression.chars().peekable(), work: &mut work }.choices(0);
        // A glob has no way to begin with the `!` that marks an exclusion.
        let globs = globs.filter(|globs| globs.len() <= room && !globs.iter().any(|glob| glob.starts_with('!')));
        room -= globs.as_ref().map_or(0, Vec::len);
        (expression, globs)
    });
    translated.collect()
}

/// The same tables, by globs that each show the dot between schema and table. If there is none, a wildcard stood for it.
pub fn qualified(glob: &str) -> Vec<String> {
    let dotted = |(at, wildcard): (usize, &str)| {
        format!("{}{}{}", &glob[..at], if wildcard == "*" { "*.*" } else { "." }, &glob[at + 1..])
    };
    let globs = match glob.contains('.') {
        true => vec![glob.to_owned()],
        false => glob.match_indices(WILDCARDS).map(dotted).collect(),
    };
    globs.into_iter().filter(|glob| !glob.starts_with('.') && !glob.ends_with('.')).collect()
}

/// Knows a part of Java's syntax, and gives nothing for the rest.
struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    work: &'a mut usize,
}

impl Parser<'_> {
    /// Reads to the end of a group, or at depth 0 of the expression.
    fn choices(&mut self, depth: usize) -> Option<Vec<String>> {
        let mut globs = Vec::new();
        loop {
            globs.extend(self.sequence(depth)?);
            match self.rest.next() {
                _ if globs.len() > MOST_CHOICES => return None,
                Some('|') => {}
                Some(')') if depth > 0 => return Some(globs),
                None if depth == 0 => return Some(globs),
                _ => return None,
            }
        }
    }

    fn sequence(&mut self, depth: usize) -> Option<Vec<String>> {
        let mut globs = vec![String::new()];
        self.rest.next_if(|&next| next == '^' && depth == 0);
        while let Some(first) = self.rest.next_if(|next| !"|)".contains(*next)) {
            if first == '$' && depth == 0 {
                break;
            }
            let endings = self.piece(first, depth)?;
            if globs.len() * endings.len() > MOST_CHOICES {
                return None;
            }
            globs = globs.iter().flat_map(|glob| endings.iter().map(move |ending| format!("{glob}{ending}"))).collect();
            *self.work = self.work.saturating_sub(globs.iter().map(|glob| glob.len() + 1).sum());
            if *self.work == 0 || globs.iter().any(|glob| glob.matches(WILDCARDS).count() > DEEPEST) {
                return None;
            }
        }
        Some(globs)
    }

    /// An atom with its quantifier.
    fn piece(&mut self, first: char, depth: usize) -> Option<Vec<String>> {
        let mut globs = match first {
            '.' => vec!["?".to_owned()],
            '\\' => vec![plain(self.rest.next().filter(|escaped| !escaped.is_alphanumeric())?)?],
            '[' => self.class()?,
            '(' if depth < DEEPEST => {
                if self.rest.next_if_eq(&'?').is_some() {
                    self.rest.next_if_eq(&':')?;
                }
                self.choices(depth + 1)?
            }
            '(' | '+' | '{' | '^' | '$' => return None,
            _ => vec![plain(first)?],
        };
        match self.rest.next_if(|next| "?*+".contains(*next)) {
            None => return Some(globs),
            Some('?') => globs.push(String::new()),
            Some(repeat) if globs == ["?"] => globs = vec![if repeat == '*' { "*" } else { "?*" }.to_owned()],
            Some(_) => return None,
        }
        // A reluctant quantifier matches the same whole names.
        self.rest.next_if_eq(&'?');
        Some(globs)
    }

    fn class(&mut self) -> Option<Vec<String>> {
        let is_plain = |character: &char| !"[]^&\\-".contains(*character);
        let mut globs = Vec::new();
        while let Some(low) = self.rest.next_if(is_plain) {
            let high = if self.rest.next_if_eq(&'-').is_some() { self.rest.next_if(is_plain)? } else { low };
            if high < low || !high.is_ascii() || globs.len() > MOST_CHOICES {
                return None;
            }
            globs.extend((low..=high).map(plain).collect::<Option<Vec<_>>>()?);
        }
        self.rest.next_if_eq(&']').filter(|_| !globs.is_empty()).map(|_| globs)
    }
}

/// A glob can't escape its wildcards.
fn plain(character: char) -> Option<String> {
    (!WILDCARDS.contains(&character)).then(|| character.to_string())
}
