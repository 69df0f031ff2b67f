//! Reads the files that are new or have changed, once or in round after round.
//!
//! A file is passed over only if the revision that was listed before it was read to its end is listed again. So a change
//! during a read shows in the next round. Between rounds, a file must rest before it is read.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use super::inbox::Feed;
use super::layout::Layout;
use super::ledger::{Ledger, Record};
use super::listing::{Found, Listing};
use super::rows::{Pause, Rows};
use super::stored::StoreOptions;
use super::{extension, inflate, unreadable};
use crate::change::Lane;
use crate::error::{Error, Result};
use crate::queue::input::Input;
use crate::sql::digest;

/// How long a watched file must stay as it is, unless the rounds are closer.
const REST: Duration = Duration::from_secs(5);
/// How long a watched file may be away, as while it is uploaded anew, and still be the one that was read.
const ABSENCE: Duration = Duration::from_secs(600);

pub struct Rounds {
    pub options: Arc<StoreOptions>,
    /// The one that the session decodes by.
    pub layout: Option<Layout>,
    pub ledger: Ledger,
    pub feed: Feed,
    /// The inner folders that the last round left out.
    pub folders: Option<Vec<String>>,
}

impl Rounds {
    pub async fn run(mut self) -> Result<()> {
        if let Some(every) = self.options.every {
            let mut waiting = HashSet::new();
            loop {
                waiting = self.round(Some(&waiting)).await?;
                if self.feed.ends_within(if waiting.is_empty() { every } else { every.min(REST) }).await {
                    break;
                }
            }
        }
        self.round(None).await.map(drop)
    }

    /// Takes the revisions that have rested, unless any will do. Gives those that have yet to.
    async fn round(&mut self, rested: Option<&HashSet<u64>>) -> Result<HashSet<u64>> {
        let (Listing { files, folders }, mut waiting) = (self.options.location.list().await?, HashSet::new());
        let known = self.folders.as_ref().unwrap_or(&folders);
        if let Some(new) = folders.iter().find(|folder| known.binary_search(folder).is_err()) {
            tracing::warn!("the new folder {} is not read", self.options.location.address(new));
        }
        self.folders = Some(folders);
        // A disk that is not mounted looks like an empty folder.
        if files.is_empty() {
            return Ok(waiting);
        }
        self.ledger.keep_only(
            files.iter().map(|file| file.address.as_str()),
            self.options.every.map_or(Duration::ZERO, |_| ABSENCE),
        );
        for file in &files {
            let Found { address, entry, .. } = file;
            let revision = digest(&[address, &entry.revision, &entry.bytes.to_string(), &self.options.settings]);
            if self.ledger.get(address).is_some_and(|record| record.revision == Some(revision)) {
                continue;
            }
            if rested.is_some_and(|rested| !rested.contains(&revision)) {
                waiting.insert(revision);
                continue;
            }
            self.options.formats.settle(std::slice::from_ref(file))?;
            let unsettled = || Error::passing("the first file has come, and its format needs a new session");
            let layout = self.layout.clone().ok_or_else(unsettled)?;
            match self.fetch(file, rested.is_some()).await? {
                Some(input) => self.read(file, &layout, input, revision).await?,
                None => {
                    tracing::warn!("{address} has changed or gone since it was listed, and is left for the next look")
                }
            }
            if self.ledger.is_due() {
                self.feed.give(self.ledger.fold()).await?;
            }
        }
        self.feed.give(self.ledger.fold()).await?;
        Ok(waiting)
    }

    /// Gives nothing for a file that a later round will see to.
    async fn fetch(&mut self, Found { entry, address, .. }: &Found, has_later: bool) -> Result<Option<Arc<Input>>> {
        let location = &self.options.location;
        let file = match location.store.get(&entry.path).await {
            Err(_) if entry.path.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(Error::stop(format!("the name of {address} is not UTF-8"), "rename the file"));
            }
            Err(_) if has_later && matches!(location.store.size(&entry.path).await, Ok(None)) => return Ok(None),
            got => got?,
        };
        let bytes = file.metadata().map_err(|error| unreadable(address, &error))?.len();
        // A copy can't show that its file is growing, as a local file does while it is read.
        match bytes == entry.bytes || location.local(&entry.path).is_some() && !has_later {
            true => Ok(Some(Input::of_file(file, None).into())),
            false if has_later => Ok(None),
            false => Err(Error::passing(format!("{address} was listed with {} bytes, and gave {bytes}", entry.bytes))
                .with_remedy("have each file written under a hidden name, and renamed when it is done")),
        }
    }

    async fn read(&mut self, file: &Found, layout: &Layout, input: Arc<Input>, revision: u64) -> Result<()> {
        let Some(reader) = self.reader(file, layout, &input).await? else {
            tracing::warn!("{} is still being written, and is left for later", file.address);
            return Ok(());
        };
        let lane = Lane { topic: file.table.to_string(), name: file.address.clone(), unit: layout.unit() };
        let earlier = self.ledger.get(&file.address).map(|record| record.witness);
        let mut rows = Rows::new(lane.into(), (layout, layout.splitter(input, reader)?), None, earlier);
        rows.key = matches!(layout, Layout::Whole).then(|| file.name.clone().into_bytes());
        let (rows, pause) = self.feed.read(rows).await?;
        if pause != Pause::Ended {
            tracing::info!("{} is still being written, so its end is left for later", file.address);
        } else if !rows.has_rows() {
            tracing::warn!("{} has no row", file.address);
        }
        let revision = (pause == Pause::Ended && !file.entry.revision.is_empty()).then_some(revision);
        self.ledger.put(file.address.clone(), Record { witness: rows.progress(), revision });
        Ok(())
    }

    /// Gives nothing for a compressed file that is growing.
    async fn reader(
        &mut self,
        file: &Found,
        layout: &Layout,
        input: &Arc<Input>,
    ) -> Result<Option<Box<dyn Read + Send>>> {
        // Parquet is compressed inside, whatever its name says.
        let compression = extension::read(&file.name).compression.filter(|_| matches!(layout, Layout::Rows(_)));
        let open = || {
            let stored: Box<dyn Read + Send> = Box::new(input.clone().reader()?);
            match compression {
                Some(compression) => inflate::reader(compression, stored),
                None => Ok(stored),
            }
        };
        let open = || open().map_err(|error| unreadable(&file.address, &error));
        let reader = open()?;
        let limit = self.options.most_inflated_bytes.unwrap_or(inflate::usual_limit(file.entry.bytes));
        let is_whole = compression.is_none() || inflate::is_whole(&file.address, open()?, limit).await?;
        Ok(is_whole.then_some(reader))
    }
}
