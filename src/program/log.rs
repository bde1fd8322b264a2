//! Where a program's standard error goes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use crate::database::excerpt;
use crate::support::secret::scrub;

const LARGEST_LOG: u64 = 16 << 20;
const LONGEST_LINE: u64 = 1 << 16;
const LINES_QUOTED: usize = 8;

/// The log of the cell that is running.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Option<File>>>);

impl Log {
    fn file(&self) -> MutexGuard<'_, Option<File>> {
        self.0.lock()
    }

    pub fn move_to(&self, path: &Path) -> Result<()> {
        let file = File::options().create(true).append(true).open(path);
        *self.file() = Some(file.with_context(|| format!("cannot write {}", path.display()))?);
        Ok(())
    }

    /// Logs the stream without secrets, and returns the end of it.
    pub async fn copy(self, errors: ChildStderr) -> String {
        let mut errors = BufReader::new(errors);
        let (mut line, mut last_lines) = (Vec::new(), VecDeque::new());
        while (&mut errors)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await
            .is_ok_and(|length| length > 0)
        {
            let text = scrub(&String::from_utf8_lossy(&line));
            if let Some(file) = &mut *self.file()
                && file.metadata().is_ok_and(|file| file.len() < LARGEST_LOG)
            {
                // The history's own writer reports a full disk.
                file.write_all(text.as_bytes()).ok();
            }
            last_lines.push_back(excerpt(text.trim_end()));
            if last_lines.len() > LINES_QUOTED {
                last_lines.pop_front();
            }
            line.clear();
        }
        Vec::from(last_lines).join("\n")
    }
}
