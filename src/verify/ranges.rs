//! Reads each end once, and narrows a table down to the keys whose rows differ.
//!
//! No two engines order text alike, so the ranges are those of the keys' hashes. Each has the sum of its rows'
//! hashes in memory, and its keys in a temporary file that is read only if the two sums differ.

use std::fs::File;
use std::hash::BuildHasher;
use std::os::unix::fs::FileExt;

use hashbrown::HashMap;

use super::digest::Key;
use super::ends::Ends;
use super::pairing::Pair;
use super::sample::{Seen, Taker, read_source, read_target};
use crate::client::temporary::unusable;
use crate::error::Result;

const RANGES: usize = 1 << 16;
/// Ranges that share a buffer, and so a place in the file.
const BUNDLE: usize = 1 << 8;
const BUFFER_BYTES: usize = 32 << 10;
/// At most about this much of a bundle is in memory at a time.
const LOAD_BYTES: u64 = 16 << 20;
const ENTRY_HEAD: usize = 13;

/// An offset in the file, and a length.
type Extent = (u64, usize);

struct Side {
    sums: Vec<u64>,
    rows: i64,
    file: File,
    length: u64,
    /// For each bundle: its entries that are not yet in the file, and where the others are.
    bundles: Vec<(Vec<u8>, Vec<Extent>)>,
}

impl Side {
    fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(unusable)?;
        Ok(Self { sums: vec![0; RANGES], rows: 0, file, length: 0, bundles: vec![Default::default(); RANGES / BUNDLE] })
    }

    fn bytes(&self, bundle: usize) -> u64 {
        self.bundles[bundle].1.iter().map(|&(_, length)| length as u64).sum()
    }

    /// Gives each entry's range within the bundle, its hash and its key.
    fn each(&self, bundle: usize, mut take: impl FnMut(usize, u64, &[u8])) -> Result<()> {
        let (buffered, extents) = &self.bundles[bundle];
        let mut parse = |mut rest: &[u8]| {
            while let Some((&[range, a, b, c, d, ref hash @ ..], after)) = rest.split_first_chunk::<ENTRY_HEAD>() {
                let key;
                (key, rest) = after.split_at(u32::from_le_bytes([a, b, c, d]) as usize);
                take(range.into(), u64::from_le_bytes(*hash), key);
            }
        };
        let mut read = Vec::new();
        for &(offset, length) in extents {
            read.resize(length, 0);
            self.file.read_exact_at(&mut read, offset).map_err(unusable)?;
            parse(&read);
        }
        parse(buffered);
        Ok(())
    }
}

impl Taker for Side {
    fn take(&mut self, pair: &Pair, seen: Seen<'_>) -> Result<()> {
        self.rows += seen.sign * seen.rows.len as i64;
        pair.digester.each(seen.rows, |_, hash, key| {
            let (range, hash) =
                (pair.digester.hasher.hash_one(key) as usize % RANGES, hash.wrapping_mul(seen.sign as u64));
            self.sums[range] = self.sums[range].wrapping_add(hash);
            let (buffer, extents) = &mut self.bundles[range / BUNDLE];
            buffer.push((range % BUNDLE) as u8);
            buffer.extend((key.len() as u32).to_le_bytes());
            buffer.extend(hash.to_le_bytes());
            buffer.extend_from_slice(key);
            if buffer.len() >= BUFFER_BYTES - 256 {
                self.file.write_all_at(buffer, self.length).map_err(unusable)?;
                extents.push((self.length, buffer.len()));
                self.length += buffer.len() as u64;
                buffer.clear();
            }
            Ok(())
        })
    }
}

pub struct Ranges {
    sides: [Side; 2],
    /// The first that has not been looked at.
    next: usize,
    found: Vec<Key>,
}

pub async fn survey(ends: &mut Ends<'_>, pair: &Pair) -> Result<Ranges> {
    let source = read_source(ends.original.as_mut(), pair, None, Side::new()?);
    let target = read_target(ends.mirror.as_mut(), pair, None, Side::new()?);
    Ok(Ranges { sides: tokio::try_join!(source, target)?.into(), next: 0, found: Vec::new() })
}

impl Ranges {
    pub fn counts(&self) -> [i64; 2] {
        self.sides.each_ref().map(|side| side.rows)
    }

    /// The next keys that differed, and none once all are given.
    pub fn suspects(&mut self, most: usize) -> Result<Vec<Key>> {
        while self.found.len() < most && self.next < RANGES {
            let (bundle, [source, target]) = (self.next / BUNDLE, &self.sides);
            let width = (BUNDLE as u64 * LOAD_BYTES / (source.bytes(bundle) + target.bytes(bundle)).max(1))
                .clamp(1, BUNDLE as u64);
            let ranges = self.next..(self.next + width as usize).min((bundle + 1) * BUNDLE);
            self.next = ranges.end;
            let differs = |range: usize| ranges.contains(&range) && source.sums[range] != target.sums[range];
            if !ranges.clone().any(differs) {
                continue;
            }
            let mut balances: HashMap<Key, u64> = HashMap::new();
            for (side, sign) in [(source, 1), (target, u64::MAX)] {
                side.each(bundle, |range, hash, key| {
                    if differs(bundle * BUNDLE + range) {
                        let balance = balances.entry_ref(key).or_default();
                        *balance = balance.wrapping_add(hash.wrapping_mul(sign));
                    }
                })?;
            }
            self.found.extend(balances.into_iter().filter(|&(_, balance)| balance != 0).map(|(key, _)| key));
        }
        Ok(self.found.split_off(self.found.len().saturating_sub(most)))
    }
}
