//! Turns text in a column's character set into UTF-8, exactly as the server would.
//!
//! Its mappings differ from the web's in dozens of characters, so they are read from the server.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::change::BadValue;
use crate::client::mysql::Flavor;
use crate::error::{Error, Result};
use crate::source::mysql::control::Control;
use crate::source::mysql::input::{big_endian, little_endian};
use crate::sql::{identifier, joined};

#[derive(Debug)]
pub enum Charset {
    /// Checked when the batch is finished. Binary labels count as this too.
    Utf8,
    Utf16(fn(&[u8]) -> u64),
    Utf32,
    Mapped {
        singles: Vec<Option<char>>,
        /// By their bytes, as a big-endian number.
        longer: HashMap<u64, char>,
        is_gb18030: bool,
    },
}

impl Charset {
    /// May use `scratch` for the result. Fails on bytes that stand for no Unicode character.
    #[inline]
    pub fn decode<'a>(&self, mut bytes: &'a [u8], scratch: &'a mut String) -> Result<&'a [u8], BadValue> {
        scratch.clear();
        match self {
            Self::Utf8 => return Ok(bytes),
            Self::Utf16(unit) => {
                for decoded in char::decode_utf16(bytes.chunks(2).map(|pair| unit(pair) as u16)) {
                    scratch.push(decoded.map_err(|_| BadValue)?);
                }
            }
            Self::Utf32 => {
                for unit in bytes.chunks(4) {
                    scratch.push(char::from_u32(big_endian(unit) as u32).ok_or(BadValue)?);
                }
            }
            Self::Mapped { singles, longer, is_gb18030 } => {
                while let Some(&first) = bytes.first() {
                    let of_length = |length| Some((*longer.get(&big_endian(bytes.get(..length)?))?, length));
                    let (character, length) = singles[usize::from(first)]
                        .map(|character| (character, 1))
                        .or_else(|| (2..=4).find_map(of_length))
                        .or_else(|| Some((supplementary(bytes).filter(|_| *is_gb18030)?, 4)))
                        .ok_or(BadValue)?;
                    scratch.push(character);
                    bytes = &bytes[length..];
                }
            }
        }
        Ok(scratch.as_bytes())
    }
}

/// GB 18030 counts through the planes above the first in order.
fn supplementary(bytes: &[u8]) -> Option<char> {
    let &[a @ 0x90..=0xe3, b @ 0x30..=0x39, c @ 0x81..=0xfe, d @ 0x30..=0x39, ..] = bytes else { return None };
    let [a, b, c, d] = [a - 0x90, b - 0x30, c - 0x81, d - 0x30].map(u32::from);
    char::from_u32(0x10000 + ((a * 10 + b) * 126 + c) * 10 + d)
}

/// Some sets have two codes for one character. A key takes only the one that the server converts back to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Key,
    Value,
}

impl Role {
    pub fn of(is_key: bool) -> Self {
        if is_key { Self::Key } else { Self::Value }
    }
}

/// The server's character sets, each fetched when it is first needed.
pub struct Charsets {
    /// Each collation's set, and the most bytes that a character of it takes.
    by_id: HashMap<u64, (String, u8)>,
    loaded: HashMap<(String, Role), Arc<Charset>>,
}

impl Charsets {
    pub async fn list(control: &mut Control) -> Result<Self> {
        let has_shared_collations =
            control.identity.flavor == Flavor::MariaDb && control.identity.version >= (10, 10, 0);
        let view = if has_shared_collations { "collation_character_set_applicability" } else { "collations" };
        let sql = format!(
            "SELECT id, character_set_name, maxlen FROM information_schema.{view}
             JOIN information_schema.character_sets USING (character_set_name)"
        );
        let entry = |[id, name, widest]: [String; 3]| Some((id.parse().ok()?, (name, widest.parse().ok()?)));
        Ok(Self { by_id: control.rows(&sql).await?.into_iter().filter_map(entry).collect(), loaded: HashMap::new() })
    }

    /// With no server: the binary set, and for each other collation below 256 one that its number chooses.
    #[cfg(any(test, feature = "probes"))]
    pub fn invented() -> Self {
        let singles = (0..=255).map(|byte: u8| byte.is_ascii().then_some(byte.into())).collect();
        let sets = [
            ("binary", Charset::Utf8),
            ("utf8mb4", Charset::Utf8),
            ("utf16", Charset::Utf16(big_endian)),
            ("utf32", Charset::Utf32),
            ("gb18030", Charset::Mapped { singles, longer: HashMap::new(), is_gb18030: true }),
        ];
        let name = |id| match id {
            63 => "binary",
            54 => "utf16",
            60 => "utf32",
            248 => "gb18030",
            _ => "utf8mb4",
        };
        Self {
            by_id: (0..256).map(|id| (id, (name(id).to_owned(), 4))).collect(),
            loaded: sets.into_iter().map(|(name, set)| ((name.to_owned(), Role::Value), Arc::new(set))).collect(),
        }
    }

    pub fn name(&self, collation: u64) -> Option<&str> {
        Some(&self.by_id.get(&collation)?.0)
    }

    /// Gives only a set that was loaded.
    pub fn of(&self, collation: u64, role: Role) -> Option<Arc<Charset>> {
        self.loaded.get(&(self.name(collation)?.to_owned(), role)).cloned()
    }

    pub async fn load(&mut self, control: &mut Control, name: &str, role: Role) -> Result<Arc<Charset>> {
        if let Some(loaded) = self.loaded.get(&(name.to_owned(), role)) {
            return Ok(loaded.clone());
        }
        let charset = match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "binary" => Charset::Utf8,
            "ucs2" | "utf16" => Charset::Utf16(big_endian),
            "utf16le" => Charset::Utf16(little_endian),
            "utf32" => Charset::Utf32,
            _ => {
                let known = self.by_id.values().find(|known| known.0 == name);
                let widest =
                    known.ok_or_else(|| Error::unexpected(format!("the server lacks character set {name}")))?.1;
                fetch(control, name, widest, role).await?
            }
        };
        Ok(self.loaded.entry((name.to_owned(), role)).or_insert(Arc::new(charset)).clone())
    }
}

async fn fetch(control: &mut Control, name: &str, widest: u8, role: Role) -> Result<Charset> {
    let shapes = [
        &[0..=0xff][..],
        &[0x81..=0xfe, 0x40..=0xfe],
        &[0x8f..=0x8f, 0xa1..=0xfe, 0xa1..=0xfe],
        &[0x81..=0x84, 0x30..=0x39, 0x81..=0xfe, 0x30..=0x39],
    ];
    let (mut singles, mut longer) = (vec![None; 256], HashMap::new());
    for shape in shapes.into_iter().take(widest.into()) {
        let places = shape.iter().enumerate().map(|(place, range)| {
            let bytes = joined(range.clone().map(|byte: u8| format!("SELECT X'{byte:02x}' AS b")), " UNION ALL ");
            format!("({bytes}) AS p{place}")
        });
        let sql = format!(
            "SELECT hex(b), hex(convert(convert(b USING {name}) USING utf32)),
               hex(convert(convert(convert(b USING {name}) USING utf32) USING {name})) FROM (SELECT concat({}) AS b FROM {}) AS s
             WHERE CAST(convert(b USING {name}) AS binary) = b AND char_length(convert(b USING {name})) = 1",
            joined((0..shape.len()).map(|place| format!("p{place}.b")), ", "),
            joined(places, ", "),
            name = identifier(name),
        );
        let rows = control.rows(&sql).await?;
        for [bytes, unicode, _] in rows.into_iter().filter(|[bytes, _, back]| role == Role::Value || bytes == back) {
            let character = u32::from_str_radix(&unicode, 16).ok().and_then(char::from_u32);
            let (Ok(bytes), Some(character)) = (u64::from_str_radix(&bytes, 16), character) else { continue };
            match singles.get_mut(bytes as usize) {
                // That is what the server puts for a character that it can't convert.
                _ if character == '?' && bytes != u64::from(b'?') => {}
                Some(single) => *single = Some(character),
                None => drop(longer.insert(bytes, character)),
            }
        }
    }
    Ok(Charset::Mapped { singles, longer, is_gb18030: name == "gb18030" })
}
