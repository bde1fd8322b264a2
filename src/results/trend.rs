//! Each cell's verdict, run after run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::store::{SUMMARY, run_folders};
use super::summary::{Cell, Standing, Summary, Verdict};

pub struct Trend {
    /// Oldest first.
    pub runs: Vec<Run>,
    pub courses: Vec<Course>,
    /// Why each folder that could not be read was left out.
    pub skipped: Vec<String>,
}

pub struct Run {
    /// The name of its folder.
    pub name: String,
    pub started: jiff::Timestamp,
}

/// One cell through all the runs that had it.
pub struct Course {
    /// As it was in the last of them.
    pub cell: Cell,
    /// By the run's index.
    pub results: BTreeMap<usize, Outcome>,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub number: usize,
    pub verdict: Verdict,
    pub standing: Standing,
}

impl Trend {
    pub fn read(reports: &Path) -> Result<Self> {
        let load = |folder: PathBuf| {
            let Summary { started, cells, .. } =
                Summary::load_outline(&folder).map_err(|error| format!("{error:#}"))?;
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Ok((Run { name, started }, cells))
        };
        let finished = run_folders(reports)?.into_par_iter().filter(|folder| folder.join(SUMMARY).exists());
        let loaded: Vec<Result<_, String>> = finished.map(load).collect();
        let (runs, skipped): (Vec<_>, Vec<_>) = loaded.into_iter().partition_result();
        let causes = skipped.iter().map(|cause| format!("\n{cause}")).join("");
        ensure!(!runs.is_empty(), "{} holds no finished run{causes}", reports.display());
        Ok(Self { skipped, ..Self::of(runs) })
    }

    pub fn of(mut runs: Vec<(Run, Vec<Cell>)>) -> Self {
        runs.sort_by_key(|(run, _)| run.started);
        let mut courses = BTreeMap::<_, Course>::new();
        for (index, (_, cells)) in runs.iter_mut().enumerate() {
            // Worst last, so that it stands for a cell which a merged run holds twice.
            for cell in cells.drain(..).sorted_by_key(Cell::standing).rev() {
                let key = (cell.target.clone(), cell.identity());
                let mut results = courses.remove(&key).map(|course| course.results).unwrap_or_default();
                results.insert(
                    index,
                    Outcome { number: cell.number, verdict: cell.verdict, standing: cell.standing() },
                );
                courses.insert(key, Course { cell, results });
            }
        }
        let courses = courses
            .into_values()
            .sorted_by_key(|course| (course.cell.standing(), course.is_steady()))
            .collect();
        Self { runs: runs.into_iter().map(|(run, _)| run).collect(), courses, skipped: Vec::new() }
    }
}

impl Course {
    fn runs_with(&self, verdict: Verdict) -> impl DoubleEndedIterator<Item = usize> {
        self.results.iter().filter(move |(_, outcome)| outcome.verdict == verdict).map(|(&run, _)| run)
    }

    pub fn first_failure(&self) -> Option<usize> {
        self.runs_with(Verdict::Fail).next()
    }

    pub fn last_pass(&self) -> Option<usize> {
        self.runs_with(Verdict::Pass).next_back()
    }

    /// The first failure with no pass after it. A run that decided nothing does not end a streak.
    pub fn failing_since(&self) -> Option<usize> {
        let last_pass = self.last_pass();
        self.runs_with(Verdict::Fail).find(|&run| Some(run) > last_pass)
    }

    pub fn failures(&self) -> usize {
        self.runs_with(Verdict::Fail).count()
    }

    /// Whether it has always done the same, and that as expected.
    pub fn is_steady(&self) -> bool {
        let standings = self.results.values().map(|outcome| outcome.standing);
        self.cell.standing() >= Standing::ExpectedFailure && standings.dedup().count() == 1
    }
}
