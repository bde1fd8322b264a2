//! Guard, workload and suite files: finding them, parsing them, and pointing at a place in them.

mod one_or_many;
mod text_or_table;

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Context, Result, anyhow, bail, ensure};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use one_or_many::OneOrMany;
pub use text_or_table::TextOrTable;

use super::secret::{is_sensitive, mask, scrub, spelled_out};

/// The newest format of these files that this release reads.
const FORMAT: i64 = 1;

/// Opens the value of a parameter that a drafted guard leaves to its user.
pub const GAP: &str = "FILL IN:";
const LONGEST_CHAIN: usize = 16;

const LARGEST_FILE: u64 = 1 << 20;
const LARGEST_SAVED_FILE: u64 = 256 << 20;

/// Finds a file's `extends` key.
type Extends<T> = fn(&T) -> Option<&toml::Spanned<String>>;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/workloads");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Guard,
    Workload,
    Suite,
}

impl FileKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Guard => "guard",
            Self::Workload => "workload",
            Self::Suite => "suite",
        }
    }

    fn folder(self) -> &'static Path {
        Path::new(match self {
            Self::Guard => "guards",
            Self::Workload => "",
            Self::Suite => "suites",
        })
    }

    /// The built-in names. Files in subfolders load as `folder/name`, and are not listed.
    pub fn built_in_names(self) -> Vec<String> {
        let folder = BUILT_IN.get_dir(self.folder()).unwrap_or(&BUILT_IN);
        folder.files().map(|file| stem(file.path())).sorted().collect()
    }
}

/// An error that already names its file and line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Located(String);

/// The text of one TOML file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The file's stem.
    pub name: String,
    pub text: String,
    /// Absent for a built-in file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
}

impl Source {
    /// Opens a built-in name, or else a path, which counts from `folder`.
    pub fn open(kind: FileKind, reference: &str, folder: &Path) -> Result<Self> {
        let built_in = kind.folder().join(format!("{reference}.toml"));
        if let Some(text) = BUILT_IN.get_file(&built_in).and_then(|file| file.contents_utf8()) {
            return Ok(Self { name: stem(&built_in), text: text.to_owned(), path: None });
        }
        let path = folder.join(reference);
        if !path.exists() && !reference.contains(['.', '/']) {
            let names = kind.built_in_names();
            let hint = did_you_mean(reference, names.iter().map(String::as_str));
            bail!(
                "`{reference}` is neither a built-in {} nor a file{hint}\n`lostwrite list` shows what is built in",
                kind.noun()
            );
        }
        Ok(Self { name: stem(&path), text: read_small_text(&path)?, path: Some(path) })
    }

    /// The folder that paths in this file count from.
    pub fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Version {
            format: toml::Spanned<i64>,
        }
        if let Ok(Version { format }) = toml::from_str(&self.text)
            && let number = *format.get_ref()
            && number > FORMAT
        {
            let message =
                format!("format {number} is newer than this lostwrite reads ({FORMAT}); upgrade lostwrite");
            return Err(self.error_at(format.span(), &message));
        }
        toml::from_str(&self.text).map_err(|error| {
            self.error_at(error.span().unwrap_or_default(), &with_suggestion(error.message()))
        })
    }

    /// This file parsed, and then each file that it extends.
    pub fn with_ancestors<T: DeserializeOwned>(
        self,
        kind: FileKind,
        extends: Extends<T>,
    ) -> Result<Vec<(Self, T)>> {
        self.with_ancestors_from(extends, |parent, child| Self::open(kind, parent, child.folder()))
    }

    /// The same, with `open` to find a parent by its name and its child.
    pub fn with_ancestors_from<T: DeserializeOwned>(
        self,
        extends: Extends<T>,
        mut open: impl FnMut(&str, &Self) -> Result<Self>,
    ) -> Result<Vec<(Self, T)>> {
        let mut layers = Vec::new();
        let mut next = Some(self);
        while let Some(source) = next.take() {
            let file: T = source.parse()?;
            if let Some(name) = extends(&file) {
                let parent = match layers.len() {
                    LONGEST_CHAIN => Err(anyhow!("`extends` goes in a circle")),
                    _ => open(name.get_ref(), &source),
                };
                next = Some(parent.map_err(|error| source.error_at(name.span(), &format!("{error:#}")))?);
            }
            layers.push((source, file));
        }
        Ok(layers)
    }

    /// What errors call the file.
    pub fn origin(&self) -> String {
        self.path.as_ref().map_or_else(|| format!("{}.toml", self.name), |path| path.display().to_string())
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }

    /// An error that quotes the line at fault.
    pub fn error_at(&self, span: Range<usize>, message: &str) -> anyhow::Error {
        let origin = self.origin();
        let start = self.text.floor_char_boundary(span.start);
        let line_end = self.text[start..].find(['\r', '\n']).map_or(self.text.len(), |length| start + length);
        let span = start..self.text.floor_char_boundary(span.end.clamp(start, line_end));
        let line = self.line_at(start);
        let snippet =
            Snippet::source(&self.text).path(&origin).annotation(AnnotationKind::Primary.span(span));
        let report = Level::ERROR
            .no_name()
            .primary_title(format!("{origin}, line {line}: {message}"))
            .element(snippet);
        // The renderer may cut a long line anywhere, so a line that may hold a password is not quoted.
        let quoted = self.text.lines().nth(line - 1).unwrap_or_default();
        let has_secret = mask(quoted) != quoted || !spelled_out(quoted).is_empty();
        if has_secret || quoted.split_once('=').is_some_and(|(key, _)| is_sensitive(key)) {
            return self.unquoted_error_at(start, message);
        }
        Located(Renderer::plain().render(&[report])).into()
    }

    /// An error that only names the line.
    pub fn unquoted_error_at(&self, offset: usize, message: &str) -> anyhow::Error {
        Located(format!("{}, line {}: {}", self.origin(), self.line_at(offset), scrub(message))).into()
    }
}

/// Reads a file that lostwrite saved.
pub fn read_text(path: &Path) -> Result<String> {
    // A pipe or a device does not say how long it is, and may never end.
    read_up_to(path, if path.is_file() { LARGEST_SAVED_FILE } else { LARGEST_SAVED_FILE / 8 })
}

/// Reads a file that people write.
pub fn read_small_text(path: &Path) -> Result<String> {
    read_up_to(path, LARGEST_FILE)
}

fn read_up_to(path: &Path, limit: u64) -> Result<String> {
    let read = || {
        let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        let fits =
            file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
        ensure!(fits, "it is over {limit} bytes");
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.context("it is not UTF-8 text; save it as UTF-8")
    };
    let text = read().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// A hint to append to an error, or nothing if no candidate is close.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    candidates
        .into_iter()
        .map(|candidate| {
            // Each measure misses what the other sees: a short word's slip, or a name's common start.
            let by_edits = strsim::normalized_damerau_levenshtein(word, candidate) + 0.1;
            (strsim::jaro_winkler(word, candidate).max(by_edits), candidate)
        })
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| format!("; did you mean `{candidate}`?"))
        .unwrap_or_default()
}

/// The same, but if no name is close it lists them all after `lead_in`.
pub fn hint_or_list<'a>(word: &str, names: impl Iterator<Item = &'a str> + Clone, lead_in: &str) -> String {
    let hint = did_you_mean(word, names.clone());
    if hint.is_empty() { format!("; {lead_in} {}", names.unique().join(", ")) } else { hint }
}

/// Serde lists the names that it knows between backticks, after the one that it does not.
fn with_suggestion(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    match names.next() {
        Some(unknown) if message.starts_with("unknown ") => match did_you_mean(unknown, names) {
            hint if hint.is_empty() => message.to_owned(),
            hint => format!("{}{hint}", message.split(", expected").next().unwrap_or(message)),
        },
        _ => message.to_owned(),
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
