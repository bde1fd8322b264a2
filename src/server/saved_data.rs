//! A newly initialised data folder, kept in the user's cache, since copying it is faster than making another.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::programs;
use crate::database::{Launch, ServerKind};
use crate::support::process::{Scratch, Supervised};

pub struct SavedData(PathBuf);

impl SavedData {
    /// Each build of the server has its own, and so has each command that initialises it.
    pub fn of(kind: &ServerKind, launch: &Launch) -> Option<Self> {
        let command = (kind.initialise)(launch, Path::new("")).filter(|_| kind.has_reusable_data)?;
        let program = launch.program.metadata().ok()?;
        let key = format!("{:?}", (command, program.len(), program.mtime()));
        let name = format!("{}-data-{:016x}", kind.program, xxhash_rust::xxh3::xxh3_64(key.as_bytes()));
        Some(Self(programs::cache(kind).ok()?.join(name)))
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// `data` is an empty folder.
    pub async fn copy_to(&self, data: &Path) -> Result<()> {
        copy(&self.0, data).await
    }

    /// It appears whole or not at all, and only its owner can read it.
    pub async fn save(&self, data: &Path) -> Result<()> {
        let cache = self.0.parent().context("it has no parent")?;
        std::fs::create_dir_all(cache)?;
        let unfinished = Scratch::new(cache, "data")?;
        copy(data, &unfinished.path).await?;
        Ok(std::fs::rename(&unfinished.path, &self.0)?)
    }

    pub fn remove(&self) {
        std::fs::remove_dir_all(&self.0).ok();
    }
}

async fn copy(from: &Path, into: &Path) -> Result<()> {
    let mut command = Command::new("/bin/cp");
    command.arg("-R").arg(from.join(".")).arg(into);
    Supervised::spawn(command, Path::new("/dev/null"))?.finish().await
}
