//! The folder in which a failure was found, from which its guard's paths and its command count.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::spec::Tested;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    folder: PathBuf,
    /// Paths below it, by which another checkout of the same project is recognised.
    holds: Vec<PathBuf>,
}

impl Origin {
    /// The current folder, if what is tested depends on it.
    pub fn here(tested: &Tested) -> Option<Self> {
        let folder = std::env::current_dir().ok().filter(|folder| folder.to_str().is_some())?;
        let mut holds = named_paths(tested);
        holds.retain(|path| path.exists());
        if holds.is_empty() && matches!(tested, Tested::Exec { .. }) {
            // A command such as `npm start` names no file.
            let names =
                folder.read_dir().ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
            let files = names.filter(|name| !name.starts_with('.') && Path::new(name).is_file());
            holds.extend(files.sorted().take(3).map(PathBuf::from));
        } else if holds.is_empty() {
            return None;
        }
        Some(Self { folder, holds })
    }

    /// What is tested, with paths that work from the current folder. The project is looked for
    /// here, then in the folders above the saved file, and last where the failure was found.
    pub fn relocate(origin: Option<&Self>, tested: &Tested, file: &Path) -> Tested {
        let holds = origin.map_or_else(|| named_paths(tested), |origin| origin.holds.clone());
        let fits = |folder: &&Path| !holds.is_empty() && holds.iter().all(|path| folder.join(path).exists());
        let file = file.canonicalize().unwrap_or_default();
        let found = std::iter::once(Path::new("")).chain(file.ancestors().skip(1)).find(fits);
        let saved = origin.map(|origin| origin.folder.as_path()).filter(|folder| folder.is_dir());
        let mut tested = tested.clone();
        match (&mut tested, found.or(saved).filter(|folder| *folder != Path::new(""))) {
            (Tested::Guard(sources), Some(folder)) => {
                for path in sources.iter_mut().flat_map(|source| &mut source.path) {
                    *path = folder.join(&path);
                }
            }
            (Tested::Exec { command, .. }, Some(folder)) => {
                *command = format!("cd {} || exit; {command}", shell_words::quote(&folder.to_string_lossy()));
            }
            (Tested::Rust(_), _) | (_, None) => {}
        }
        tested
    }
}

/// A guard's files, or each word of a command that could be a relative path.
fn named_paths(tested: &Tested) -> Vec<PathBuf> {
    let paths: Vec<PathBuf> = match tested {
        Tested::Guard(sources) => sources.iter().filter_map(|source| source.path.clone()).collect(),
        Tested::Exec { command, .. } => {
            shell_words::split(command).into_iter().flatten().map(PathBuf::from).collect()
        }
        Tested::Rust(_) => Vec::new(),
    };
    paths.into_iter().filter(|path| path.is_relative() && path.file_name().is_some()).collect()
}
