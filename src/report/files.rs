//! Writes a summary and its views into a run's folder.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;

use super::{html, junit, markdown};
use crate::results::store::{SUMMARY, write_file};
use crate::results::summary::Summary;
use crate::support::secret::mask_json;

pub fn save(summary: &Summary, folder: &Path) -> Result<()> {
    write_file(&folder.join(SUMMARY), &(serde_json::to_string(summary)? + "\n"))?;
    save_views(summary, folder)
}

pub fn save_views(summary: &Summary, folder: &Path) -> Result<()> {
    let summary = &masked(summary)?;
    write_file(&folder.join("report.html"), &html::run(summary)?)?;
    write_file(&folder.join("junit.xml"), &junit::run(summary)?)?;
    write_file(&folder.join("summary.md"), &markdown::run(summary))
}

/// Views wrap, cut and escape text, after which a secret in it could no longer be found.
pub fn masked(summary: &Summary) -> Result<Cow<'_, Summary>> {
    Ok(match mask_json(&serde_json::to_string(summary)?) {
        Cow::Borrowed(_) => Cow::Borrowed(summary),
        Cow::Owned(masked) => serde_json::from_str(&masked).map_or(Cow::Borrowed(summary), Cow::Owned),
    })
}
