//! Builds the state store of a target that has no place for a checkpoint.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use async_trait::async_trait;

use super::connectors::names_file;
use super::ends::database;
use super::model::TargetConfig;
use crate::error::{Error, Result};
use crate::pipeline::Access;
use crate::pipeline::apart::{StateConnector, StateStore};
use crate::sql::digest;
use crate::target::merger::MergeConnector;

const ELSEWHERE: &str = "name a file that lasts with --set target.state=sqlite:PATH, or a database";

/// Takes the pipeline's name.
pub fn connector(config: &TargetConfig, name: &str) -> Result<Box<dyn StateConnector>> {
    let Some(url) = &config.state else {
        let folder = usual_folder()
            .ok_or_else(|| Error::usage("there is no home folder to keep the checkpoint in", ELSEWHERE))?;
        return Ok(Box::new(OwnFile { folder, name: name.to_owned(), told: Once::new() }));
    };
    let url = names_file(url)
        .filter(|(scheme, _)| *scheme == "file")
        .map_or(url.clone(), |(_, path)| format!("sqlite:{path}"));
    if !["sqlite:", "postgres:", "postgresql:", "mysql:", "mariadb:"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(Error::usage(
            "target.state names no place for a checkpoint",
            "write sqlite:PATH, postgres://... or mysql://...",
        ));
    }
    let config = TargetConfig { lease_seconds: config.lease_seconds, ..TargetConfig::default() };
    Ok(Box::new(store(&url, &config).map_err(|error| error.context("state"))?))
}

pub fn usual_folder() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("logwake"))
}

fn store(url: &str, config: &TargetConfig) -> Result<MergeConnector> {
    Ok(MergeConnector { dial: database(url, config)?, options: Arc::default() })
}

struct OwnFile {
    folder: PathBuf,
    name: String,
    told: Once,
}

#[async_trait]
impl StateConnector for OwnFile {
    async fn open(&self, target: &str, access: Access) -> Result<Box<dyn StateStore>> {
        // One each, so that no pipeline waits for another's commit.
        let file = format!("{:016x}.sqlite", digest(&[&self.name, target]));
        let mut path = self.folder.join(&file);
        if access == Access::Write {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
            made.map_err(|error| Error::stop(format!("can't make {}: {error}", self.folder.display()), ELSEWHERE))?;
            self.told.call_once(|| tracing::info!("the checkpoint is kept in {}", path.display()));
        } else if !self.folder.exists() {
            // A file that is absent reads as an empty store, if its folder is there.
            path = PathBuf::from("/").join(&file);
        }
        store(&format!("sqlite:{}", path.display()), &TargetConfig::default())?.open(target, access).await
    }
}
