//! Hashes JSON by its value, for a target that prints it in its own way.
//!
//! Spaces, escapes, the order of an object's members and the notation of a number don't count. Every digit does.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

/// An object or an array that is still open.
struct Open {
    is_object: bool,
    hash: u64,
    name: Option<u64>,
}

/// Takes well-formed JSON, and gives some hash for anything else.
pub fn hash(json: &[u8], hasher: &RandomState) -> u64 {
    let (mut open, mut at, mut last): (Vec<Open>, _, _) = (Vec::new(), 0, 0);
    while let Some(&first) = json.get(at) {
        let start = at;
        at += 1;
        last = match first {
            b'{' | b'[' => {
                open.push(Open { is_object: first == b'{', hash: 0, name: None });
                continue;
            }
            b'}' | b']' => hasher.hash_one((first, open.pop().map(|closed| closed.hash))),
            b'"' => {
                let mut is_escaped = false;
                while let Some(&byte) = json.get(at).filter(|&&byte| byte != b'"') {
                    is_escaped |= byte == b'\\';
                    at += 1 + usize::from(byte == b'\\');
                }
                at = json.len().min(at + 1);
                match is_escaped.then(|| serde_json::from_slice::<String>(&json[start..at]).ok()).flatten() {
                    Some(text) => hasher.hash_one((first, text.as_bytes())),
                    None => hasher.hash_one((first, json.get(start + 1..at - 1).unwrap_or_default())),
                }
            }
            b'-' | b'0'..=b'9' | b'a'..=b'z' => {
                at +=
                    json[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
                if first.is_ascii_alphabetic() { hasher.hash_one(first) } else { number(&json[start..at], hasher) }
            }
            _ => continue,
        };
        match open.last_mut() {
            Some(Open { is_object: true, name: name @ None, .. }) => *name = Some(last),
            Some(Open { is_object: true, name, hash }) => {
                *hash = hash.wrapping_add(hasher.hash_one((name.take(), last)))
            }
            Some(Open { hash, .. }) => *hash = hasher.hash_one((*hash, last)),
            None => {}
        }
    }
    last
}

/// By its sign, its significant digits, and the place of its point.
fn number(text: &[u8], hasher: &RandomState) -> u64 {
    let (mantissa, exponent) =
        text.split_at(text.iter().position(|byte| byte.eq_ignore_ascii_case(&b'e')).unwrap_or(text.len()));
    let exponent = exponent.get(1..).and_then(|digits| str::from_utf8(digits).ok()?.parse::<i64>().ok()).unwrap_or(0);
    let is_significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let (Some(first), Some(last)) =
        (mantissa.iter().position(is_significant), mantissa.iter().rposition(is_significant))
    else {
        return hasher.hash_one(b'0');
    };
    let point = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let place = exponent.saturating_add(point as i64 - first as i64 + i64::from(first > point));
    let digits = mantissa[first..=last].iter().filter(|byte| byte.is_ascii_digit());
    digits.fold(hasher.hash_one((text[0] == b'-', place)), |hash, digit| hasher.hash_one((hash, digit)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_value_counts() {
        let hasher = Default::default();
        let groups: [&[&str]; 12] = [
            &[r#"{"a":1,"b":[true,null]}"#, r#" { "b": [true, null], "\u0061": 1.0 } "#],
            &[r#"{"a":1,"b":[null,true]}"#],
            &[r#"{"b":1,"a":[true,null]}"#],
            &["1e2", "100", "100.0", "0.1E+3"],
            &["0.05", "5e-2", "50e-3"],
            &["0.5"],
            &["-100"],
            &["9007199254740993"],
            &["9007199254740992"],
            &[r#""100""#],
            &["[]"],
            &["{}"],
        ];
        let hashes = groups.map(|group| Vec::from_iter(group.iter().map(|json| super::hash(json.as_bytes(), &hasher))));
        assert!(hashes.iter().all(|group| group.iter().all(|hash| *hash == group[0])), "{hashes:?}");
        assert_eq!(std::collections::HashSet::<_>::from_iter(hashes.iter().map(|group| group[0])).len(), groups.len());
        super::hash(b"]\"\\", &hasher);
    }
}
