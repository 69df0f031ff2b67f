//! Reads JSON from outside into a type that is, or holds, a `serde_json::Value`.
//!
//! A `Value` takes the text under one private key for JSON of its own, and parses that with a new limit of depth.
//! Enough of those inside each other would overflow the stack.

use std::fmt;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, MapAccess, SeqAccess, Visitor};

const PRIVATE: &str = "$serde_json::private::";

pub fn read_tree<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> serde_json::Result<T> {
    serde_json::from_slice::<Harmless>(json.as_ref())?;
    serde_json::from_slice(json.as_ref())
}

struct Harmless;

impl<'de> Deserialize<'de> for Harmless {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! take {
    ($($method:ident($($kind:ty)?)),+) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Harmless {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    take!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, Self)) = fields.next_entry::<String, Self>()? {
            if key.starts_with(PRIVATE) {
                return Err(A::Error::custom(format_args!("no key can start with {PRIVATE}")));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn json_within_json_is_refused_however_its_key_is_spelled() {
        let whole = json!({"a": [null, true, -1, 1, 0.5, "$serde_json::private::RawValue"]});
        assert_eq!(super::read_tree::<Value>(whole.to_string()).unwrap(), whole);
        for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"] {
            assert!(super::read_tree::<Value>(format!(r#"[{{"{key}": "[]"}}]"#)).is_err());
        }
    }
}
