//! Which actions were raced with which, and how each pair fared.

use itertools::Itertools;

use super::words::{count, list};
use crate::model::actions::account::{Pair, PairResult};
use crate::results::summary::{Cell, Standing};

pub const LEGEND: &str = "Each pair shows its worst result. A number is the cause of its failure.";

pub struct PairTable {
    /// The actions as declared, and then the read.
    pub names: Vec<String>,
    /// For each name, its pairs with those before it and with itself.
    pub rows: Vec<Vec<Option<Entry>>>,
    /// Cases of one racer or of three that did not pass.
    pub others: Vec<Entry>,
}

pub struct Entry {
    /// Whose colour and symbol it takes.
    pub tone: Standing,
    /// `ok`, or `FAIL 2` for the second cause.
    pub mark: String,
    /// An index into the cell's causes.
    pub cause: Option<usize>,
    /// A sentence for each state that the race began from.
    pub detail: Vec<String>,
}

impl PairTable {
    pub fn of(cell: &Cell) -> Option<Self> {
        let account = cell.actions.as_ref().filter(|account| !account.pairs.is_empty())?;
        let raced = account.pairs.iter().flat_map(|pair| &pair.racers);
        let names = account.actions.iter().chain(raced).unique().cloned().collect_vec();
        let between = |a: &String, b: &String| {
            let is_theirs = |pair: &&Pair| pair.racers.iter().eq([a, b]) || pair.racers.iter().eq([b, a]);
            entry(cell, &account.pairs.iter().filter(is_theirs).collect_vec())
        };
        let row = |place: usize| names[..=place].iter().map(|other| between(&names[place], other)).collect();
        let others =
            account.pairs.iter().filter(|pair| pair.racers.len() != 2 && pair.result != PairResult::Passed);
        Some(Self {
            rows: (0..names.len()).map(row).collect(),
            others: others.filter_map(|pair| entry(cell, &[pair])).collect(),
            names,
        })
    }

    /// The names that head a column. The read does not race itself, so it needs none.
    pub fn columns(&self) -> &[String] {
        let last_used = self.rows.iter().filter_map(|row| row.iter().rposition(Option::is_some)).max();
        &self.names[..last_used.map_or(0, |last| last + 1)]
    }
}

fn entry(cell: &Cell, pairs: &[&Pair]) -> Option<Entry> {
    let is_expected = cell.standing() == Standing::ExpectedFailure;
    let look = |pair: &Pair| match pair.result {
        PairResult::Failed if is_expected => (Standing::ExpectedFailure, "x", "failed as expected"),
        PairResult::Failed => (Standing::Failed, "FAIL", "failed"),
        PairResult::Untested => (Standing::Inconclusive, "?", "tested too little"),
        PairResult::Allowed => (Standing::ExpectedFailure, "x", "showed only what is allowed"),
        PairResult::Passed => (Standing::Passed, "ok", "passed"),
    };
    let detail = |pair: &&Pair| {
        let after = if pair.prior.is_empty() { "" } else { " after " };
        let races = count(pair.races.into(), "race");
        format!("{}{after}{}: {}, in {races}", list(&pair.racers), list(&pair.prior), look(pair).2)
    };
    let worst = pairs.iter().min_by_key(|pair| look(pair).0)?;
    let (tone, mark, _) = look(worst);
    let mark =
        worst.cause.map_or_else(|| mark.to_owned(), |cause| format!("{mark} {}", cause.saturating_add(1)));
    Some(Entry { tone, mark, cause: worst.cause, detail: pairs.iter().map(detail).collect() })
}
