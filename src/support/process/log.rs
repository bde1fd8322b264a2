//! What a child process prints.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::Scratch;
use crate::support::secret::scrub;

/// Of a longer log, only the end is saved.
const LARGEST_COPY: u64 = 16 << 20;

/// A child's output may hold secrets. So it goes to a private folder, which is removed even after
/// SIGKILL, and only masked copies go among the reports.
pub struct PrivateLog {
    pub folder: Scratch,
    copied: u64,
}

impl PrivateLog {
    pub fn new(name: &str) -> Result<Self> {
        Ok(Self { folder: Scratch::new(&std::env::temp_dir(), name)?, copied: 0 })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path.join("log")
    }

    /// Appends what is new to `destination`. While the child runs, a line that it has not ended stays behind.
    pub fn copy_to(&mut self, destination: &Path, has_ended: bool) -> std::io::Result<()> {
        let (mut printed, start) = read_from(&self.path(), self.copied, LARGEST_COPY)?;
        if !has_ended {
            printed.truncate(memchr::memrchr(b'\n', &printed).map_or(0, |end| end + 1));
        }
        self.copied = start + printed.len() as u64;
        let mut file = File::options().create(true).append(true).open(destination)?;
        file.write_all(scrub(&String::from_utf8_lossy(&printed)).as_bytes())
    }
}

/// What follows `start`, or only the whole lines in its last `most` bytes, and where that starts.
fn read_from(log: &Path, start: u64, most: u64) -> std::io::Result<(Vec<u8>, u64)> {
    let mut file = BufReader::new(File::open(log)?);
    let cut = file.get_ref().metadata()?.len().saturating_sub(most);
    let mut position = file.seek(SeekFrom::Start(start.max(cut)))?;
    if cut > start {
        // Half of a secret would not be recognised.
        position += file.skip_until(b'\n')? as u64;
    }
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok((bytes, position))
}

pub fn quote_log(what_happened: &str, log: &Path) -> String {
    const LINES: usize = 12;
    const COLUMNS: usize = 300;
    let (end, _) = read_from(log, 0, 1 << 16).unwrap_or_default();
    let text = scrub(&String::from_utf8_lossy(&end));
    // mongod follows an error with dozens of lines about shutting down, each of severity I.
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.contains(r#""s":"I""#));
    let printable = |line: &str| line.chars().filter(|c| !c.is_control()).take(COLUMNS).collect::<String>();
    match lines.tail(LINES).map(|line| format!("    {}", printable(line))).join("\n").as_str() {
        "" => what_happened.to_owned(),
        tail => format!("{what_happened}. Its log ends:\n{tail}"),
    }
}
