//! Runs on disk: making their folders, and reading their summaries back.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::outline;
use super::summary::{Cell, FORMAT, Summary};
use crate::support::secret::{mask, mask_json};
use crate::support::source::read_text;

pub const REPORTS: &str = "reports";
pub const LATEST: &str = "latest";
pub const SUMMARY: &str = "summary.json";

/// Marks a folder as ours to prune. A run holds a lock on it for as long as it writes there.
const MARKER: &str = ".lostwrite";

impl Summary {
    /// Reads a run's folder, or its `summary.json`.
    pub fn load(dir_or_file: &Path) -> Result<Self> {
        load_with(dir_or_file, Self::parse)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut summary: Self = parse_known_format(text)?;
        complete(&mut summary.cells)?;
        Ok(summary)
    }

    /// Leaves out the examples, the counterexamples' steps and the timelines, which are nearly all of a summary.
    pub fn load_outline(dir_or_file: &Path) -> Result<Self> {
        load_with(dir_or_file, outline::parse)
    }

    /// An outline, except for the cells whose numbers `choose` gives on seeing it.
    pub fn load_partly(dir_or_file: &Path, choose: impl FnOnce(&Self) -> HashSet<usize>) -> Result<Self> {
        load_with(dir_or_file, |text| {
            let outline = outline::parse(text)?;
            let numbers = choose(&outline);
            outline::fill_in(outline, text, &numbers)
        })
    }
}

fn load_with<T>(dir_or_file: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let file = summary_file(dir_or_file);
    ensure!(
        !dir_or_file.is_dir() || file.exists(),
        "{} holds no {SUMMARY}: it is not a run's folder, or that run did not finish",
        dir_or_file.display()
    );
    parse(&read_text(&file)?).with_context(|| format!("cannot use {}", file.display()))
}

pub(super) fn parse_known_format<T: DeserializeOwned>(text: &str) -> Result<T> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with `format` and `cells`")]
    struct Version {
        format: u32,
    }
    let Version { format } = serde_json::from_str(text).context("it is not a lostwrite summary")?;
    ensure!(
        format <= FORMAT,
        "format {format} is newer than this lostwrite reads ({FORMAT}); upgrade lostwrite"
    );
    Ok(serde_json::from_str(text)?)
}

/// Fills in what a summary may leave out, and refuses what it may not hold.
pub(super) fn complete(cells: &mut [Cell]) -> Result<()> {
    for (place, cell) in cells.iter_mut().enumerate() {
        if cell.number == 0 {
            cell.number = place + 1;
        }
        if cell.database.is_empty() {
            cell.database = cell.target.split('@').next().unwrap_or_default().to_owned();
        }
        let number = cell.number;
        if let Some(path) = cell.paths_mut().find(|path| !stays_inside(path)) {
            bail!("cell {number} names the path {path:?}, which leads outside the run's folder");
        }
    }
    if let Some(number) = cells.iter().map(|cell| cell.number).duplicates().next() {
        bail!("two cells have the number {number}");
    }
    Ok(())
}

impl Cell {
    /// Every file that the cell names, relative to its run's folder.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let saved = self
            .counterexamples
            .iter_mut()
            .flat_map(|saved| saved.script.iter_mut().chain([&mut saved.file]));
        self.history.iter_mut().chain(&mut self.histories).chain(saved)
    }
}

pub fn summary_file(dir_or_file: &Path) -> PathBuf {
    if dir_or_file.is_dir() { dir_or_file.join(SUMMARY) } else { dir_or_file.to_owned() }
}

/// The folder that a summary's paths count from.
pub fn folder_of(dir_or_file: &Path) -> PathBuf {
    let file = summary_file(dir_or_file);
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")).to_owned()
}

/// The folders directly in `reports`, by name. Links, such as `latest`, are left out.
pub fn run_folders(reports: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(reports).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let paths = entries
        .with_context(|| format!("cannot read {}", reports.display()))?
        .into_iter()
        .map(|entry| entry.path());
    Ok(paths.filter(|path| path.is_dir() && !path.is_symlink()).sorted().collect())
}

pub fn stays_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
}

/// Writes a whole file without secrets or, if that fails, leaves the old one.
pub fn write_file(path: &Path, contents: &str) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    let contents = if is_json { mask_json(contents) } else { mask(contents) };
    let write = || -> Result<()> {
        let mut file = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(contents.as_bytes())?;
        file.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A folder that belongs to this process alone.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    marker: File,
}

impl RunFolder {
    /// Takes `out`, which must be new or empty, or else makes a folder under `reports/`.
    pub fn create(out: Option<&Path>) -> Result<Self> {
        let Some(out) = out else { return Self::create_under(Path::new(REPORTS)) };
        let cannot = || format!("cannot use {} as the output folder", out.display());
        fs::create_dir_all(out).with_context(cannot)?;
        for entry in fs::read_dir(out).with_context(cannot)? {
            ensure!(
                entry.with_context(cannot)?.file_name() == MARKER,
                "{} is not empty, and lostwrite overwrites nothing; give --out a new or empty folder",
                out.display()
            );
        }
        Self::claim(out)
    }

    /// Makes a folder named after the time, and points `latest` at it.
    pub fn create_under(reports: &Path) -> Result<Self> {
        let cannot = || format!("cannot make a folder in {}; --out names another place", reports.display());
        fs::create_dir_all(reports).with_context(cannot)?;
        let stamp = jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%SZ").to_string();
        let mut name = stamp.clone();
        for attempt in 2.. {
            match fs::create_dir(reports.join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => name = format!("{stamp}-{attempt}"),
                made => {
                    made.with_context(cannot)?;
                    break;
                }
            }
        }
        let folder = Self::claim(&reports.join(&name))?;
        // At once, so that a run that dies never leaves `latest` vouching for an older one.
        let (link, latest) = (folder.path.join(LATEST), reports.join(LATEST));
        std::os::unix::fs::symlink(&name, &link)
            .and_then(|()| fs::rename(&link, &latest))
            .with_context(|| format!("cannot point {} at the new run", latest.display()))?;
        Ok(folder)
    }

    /// Takes over a folder that lostwrite wrote, unless a run is still writing there.
    pub fn reopen(path: &Path) -> Option<Self> {
        (!path.is_symlink() && path.join(MARKER).is_file()).then(|| Self::claim(path).ok())?
    }

    fn claim(path: &Path) -> Result<Self> {
        let marker = File::options().create(true).append(true).open(path.join(MARKER));
        let marker = marker.with_context(|| format!("cannot write in {}", path.display()))?;
        if let Err(fs::TryLockError::WouldBlock) = marker.try_lock() {
            bail!("another lostwrite is writing to {}", path.display());
        }
        Ok(Self { path: path.to_owned(), marker })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn made(&self) -> Option<std::time::SystemTime> {
        self.marker.metadata().and_then(|marker| marker.modified()).ok()
    }

    pub fn delete(self) -> Result<()> {
        fs::remove_dir_all(&self.path).with_context(|| format!("cannot delete {}", self.path.display()))
    }
}
