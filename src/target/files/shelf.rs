//! The folder `_logwake`: staged files, and the mark that says whose the target is.
//!
//! Publishing puts a new mark, renames the files, and removes the old mark. So the marks tell a pending file that was
//! lost from one that a consumer took, and a state store that was restored from one that is current.
//!
//! Whatever is removed was listed before a note was stored, so none of it can be a successor's.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::FileOptions;
use super::names::{self, Mark, OWN};
use super::note::{Contents, Note, Pending};
use super::uploads::AT_ONCE;
use crate::client::store::Depth;
use crate::client::temporary;
use crate::error::{Error, Findings, Result};
use crate::pipeline::ExistingRows;

const MARK_TEXT: &[u8] = b"A logwake pipeline writes to the folder above this one. Leave this folder as it is.\n";
const START_AGAIN: &str = "run `logwake drop --yes` on the pipeline, and then run it with --set target.existing=replace, \
                           or with keep, which leaves the files";

pub struct Shelf {
    options: Arc<FileOptions>,
    pub pipeline: String,
    /// Another process holds the pipeline, so the note may be behind the files.
    pub is_moving: bool,
    marks: Vec<Mark>,
    /// The pipeline's own, as they were at the start.
    staged: BTreeSet<String>,
    partial: BTreeSet<String>,
    /// Staged files that go once the next note is stored.
    pub litter: Vec<String>,
}

impl Shelf {
    pub fn new(options: Arc<FileOptions>) -> Self {
        let (pipeline, is_moving, marks, staged, partial, litter) = Default::default();
        Self { options, pipeline, is_moving, marks, staged, partial, litter }
    }

    fn path(&self, name: &str) -> String {
        self.options.path(&format!("{OWN}/{name}"))
    }

    fn destination(&self, Pending { folder, name, .. }: &Pending) -> String {
        self.options.path(&format!("{folder}/{name}"))
    }

    /// Each name with its size.
    async fn sizes(&self) -> Result<BTreeMap<String, u64>> {
        let entries = self.options.store.list(&self.options.path(OWN), Depth::Own).await?;
        Ok(entries.iter().map(|entry| (names::last_part(&entry.path).to_owned(), entry.bytes)).collect())
    }

    /// The marks come second, so that they account for a file which a predecessor renames meanwhile.
    async fn look(&mut self) -> Result<()> {
        let own = names::staged_by(&self.pipeline);
        (self.staged, self.partial) = Default::default();
        for (name, bytes) in self.sizes().await?.into_iter().filter(|(name, _)| name.starts_with(&own)) {
            let kind = if names::is_whole(&name, bytes) { &mut self.staged } else { &mut self.partial };
            kind.insert(name);
        }
        self.marks =
            self.sizes().await?.keys().filter_map(|name| Mark::read(name).transpose()).collect::<Result<_>>()?;
        Ok(())
    }

    /// Leaves in the note what is still to be done. Changes nothing in the store.
    pub async fn recover(&mut self, note: &mut Note, findings: &mut Findings) -> Result<()> {
        self.look().await?;
        let root = self.options.store.address(&self.options.root);
        if !self.is_moving {
            self.review_pending(note, &root, findings).await?;
        }
        for folder in note.folders.values_mut() {
            if !folder.held().iter().all(|name| self.staged.contains(name)) {
                folder.contents = Contents::Lacking;
            }
        }
        if self.marks.is_empty() && !self.is_moving {
            if note.sequence > 0 {
                findings.warning(
                    format!("{root} has lost its folder {OWN}, and is taken for a new target"),
                    "tables are copied again where the source can; consumers must leave that folder alone",
                );
            }
            note.folders.values_mut().for_each(|folder| folder.contents = Contents::Lacking);
        }
        for Mark { pipeline, sequence, top } in self.marks.iter().filter(|mark| mark.pipeline != self.pipeline) {
            if self.options.existing == ExistingRows::Refuse {
                findings.problem(
                    format!("{root} was written by another pipeline ({pipeline}), or by this one before its state was lost"),
                    "name another folder, or the target.state that it ran with; or stop the other pipeline, and run once \
                     with --set target.existing=keep, which adds to the files, or replace, which removes them",
                );
                break;
            }
            if *sequence > 0 {
                (note.has_predecessor, note.sequence) = (true, note.sequence.max(*sequence));
                note.pass(*top);
                // What this pipeline wrote before is no longer the end of the folders.
                note.folders.clear();
            }
        }
        Ok(())
    }

    async fn review_pending(&self, note: &mut Note, root: &str, findings: &mut Findings) -> Result<()> {
        let own = Vec::from_iter(self.marks.iter().filter(|mark| mark.pipeline == self.pipeline));
        let reached = own.iter().map(|mark| mark.sequence).max();
        if reached > Some(note.sequence) {
            findings.problem(
                format!("{root} has files from after the pipeline's checkpoint, so its state store is an older copy"),
                format!("name the newest in target.state; or {START_AGAIN}"),
            );
        }
        if reached.is_some_and(|reached| reached < note.published) {
            findings.problem(
                format!("{root} lacks files that were published, as if it had been restored from an older copy"),
                format!("restore the newest; or {START_AGAIN}"),
            );
        }
        // A folder's files are renamed in order, so those after one that is still staged were never published.
        let (mut waiting, mut unpublished) = (BTreeSet::new(), self.partial.clone());
        for Pending { staged, folder, .. } in &note.pending {
            if self.staged.contains(staged) {
                waiting.insert(folder);
            } else if waiting.contains(folder) {
                unpublished.insert(staged.clone());
            }
        }
        let is_finished = own.len() == 1 && reached == Some(note.sequence);
        let missing = Vec::from_iter(note.pending.extract_if(.., |file| !self.staged.contains(&file.staged)));
        if is_finished {
            note.doomed.clear();
            return Ok(());
        }
        for file in &missing {
            let [from, to] = [self.path(&file.staged), self.destination(file)];
            if self.options.store.size(&to).await?.is_some() {
                continue;
            }
            let [from, to] = [from, to].map(|path| self.options.store.address(&path));
            match reached {
                Some(reached) if reached < note.sequence || unpublished.contains(&file.staged) => findings.problem(
                    format!("{from} was committed, and was removed or cut off before it could be published"),
                    format!("put it back; or {START_AGAIN}"),
                ),
                Some(reached) if reached == note.sequence => findings.warning(
                    format!("{to} was being published when the pipeline ended, and is gone"),
                    format!("if no consumer took it, {START_AGAIN}"),
                ),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn find_litter(&mut self, note: &Note) {
        let mut unused = std::mem::take(&mut self.staged);
        let held = note.folders.values().flat_map(|folder| folder.held());
        held.chain(note.pending.iter().map(|file| &file.staged)).for_each(|name| _ = unused.remove(name));
        self.litter = Vec::from_iter(unused.into_iter().chain(std::mem::take(&mut self.partial)));
    }

    /// A file may have been staged long ago, and until the note is stored its rows can be read again.
    pub async fn check_pending(&self, note: &Note) -> Result<()> {
        let listed = if note.pending.is_empty() { BTreeMap::new() } else { self.sizes().await? };
        for file in &note.pending {
            if !listed.get(&file.staged).is_some_and(|&bytes| names::is_whole(&file.staged, bytes)) {
                self.check_staged(&self.path(&file.staged)).await?;
            }
        }
        Ok(())
    }

    async fn check_staged(&self, path: &str) -> Result<()> {
        let gone = || {
            Error::passing(format!("another process has taken or changed {}", self.options.store.address(path)))
                .with_remedy(format!("keep consumers and cleaning rules out of the folder {OWN}"))
        };
        self.options.store.size(path).await?.filter(|&bytes| names::is_whole(path, bytes)).map(drop).ok_or_else(gone)
    }

    /// Only for a note that is stored.
    pub async fn publish(&mut self, note: &mut Note) -> Result<()> {
        let mark = Mark { pipeline: self.pipeline.clone(), sequence: note.sequence, top: note.top };
        let is_old = |other: &mut Mark| (&other.pipeline, other.sequence) != (&mark.pipeline, mark.sequence);
        let old = Vec::from_iter(self.marks.extract_if(.., is_old).map(|old| old.to_string()));
        if self.marks.is_empty() {
            let mut file = temporary::file()?;
            file.write_all(MARK_TEXT).map_err(temporary::unusable)?;
            self.options.store.put(&self.path(&mark.to_string()), file).await?;
            self.marks.push(mark);
        }
        self.remove(&std::mem::take(&mut note.doomed)).await?;
        let pending = std::mem::take(&mut note.pending);
        let folders = pending.chunk_by(|one, other| one.folder == other.folder);
        together(Vec::from_iter(folders.map(|files| self.rename_in_order(files)))).await?;
        note.published = note.sequence;
        let gone = Vec::from_iter(old.iter().chain(&self.litter).map(|name| self.path(name)));
        self.litter.clear();
        self.remove(&gone).await
    }

    async fn rename_in_order(&self, files: &[Pending]) -> Result<()> {
        for file in files {
            let from = self.path(&file.staged);
            if let Err(error) = self.options.store.rename(&from, &self.destination(file)).await {
                // A predecessor or a successor may have been faster, which the next session finds out.
                return self.check_staged(&from).await.and(Err(error));
            }
        }
        Ok(())
    }

    async fn remove(&self, paths: &[String]) -> Result<()> {
        together(Vec::from_iter(paths.iter().map(|path| self.options.store.remove(path)))).await
    }

    /// Publishes what was committed, and removes the rest. The mark stays if there are files, to keep others off them.
    pub async fn leave(&mut self, note: &mut Note) -> Result<()> {
        self.look().await?;
        let pipeline = self.pipeline.clone();
        self.marks.retain(|mark| mark.pipeline == pipeline);
        note.pending.retain(|file| self.staged.contains(&file.staged));
        note.folders.clear();
        self.find_litter(note);
        if !note.pending.is_empty() {
            return self.publish(note).await;
        }
        let unused = self.marks.iter().filter(|mark| mark.sequence == 0).map(Mark::to_string);
        let gone = Vec::from_iter(unused.chain(self.litter.iter().cloned()).map(|name| self.path(&name)));
        self.remove(&gone).await
    }
}

async fn together(work: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    futures::stream::iter(work).buffer_unordered(AT_ONCE).try_collect().await
}
