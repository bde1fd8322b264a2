//! Keeps one finding for each cause, and shrinks it.

use anyhow::Result;
use clap::ValueEnum;

use super::finding::Finding;
use super::search::{Found, Search, TRIES};
use crate::check::{AnomalyKind, Findings};
use crate::explore::{SmallestFailure, Trial};

impl Search<'_> {
    /// Keeps a trial's findings, where they tell their cause better than any before. Returns their keys,
    /// and whether one is a violation that says enough.
    pub(super) async fn gather(&mut self, trial: Trial) -> Result<(Vec<String>, bool)> {
        let findings = self.rules.0.lock().await.findings.remove(&*trial.played.doc).unwrap_or_default();
        let (mut keys, mut is_grave) = (Vec::new(), false);
        for finding in findings {
            let kind = finding.anomaly.kind;
            let is_allowed = self.explorer.allow.contains(&kind);
            let key = if is_allowed { format!("{kind} {}", finding.key) } else { finding.key.clone() };
            is_grave |= !is_allowed && !finding.is_slight();
            if self.found.get(&key).is_none_or(|known| finding.rank < known.finding.rank) {
                // It stands, even if the time runs out while it is shrunk.
                self.found.insert(key.clone(), Found { finding: finding.clone(), smallest: None });
                if !is_allowed {
                    let mut alone = Trial { played: trial.played.clone(), findings: Findings::default() };
                    finding.count_in(&mut alone.findings, &[]);
                    let shrunk = self.shrink(finding, alone).await?;
                    self.found.insert(key.clone(), shrunk);
                }
            }
            keys.push(key);
        }
        Ok((keys, is_grave))
    }

    /// Only a smaller case with the same kind of anomaly will do.
    async fn shrink(&mut self, finding: Finding, trial: Trial) -> Result<Found> {
        let others = AnomalyKind::value_variants().iter().filter(|kind| **kind != finding.anomaly.kind);
        let allow = std::mem::replace(&mut self.explorer.allow, others.copied().collect());
        let mut smallest = Vec::new();
        let collected = SmallestFailure::collect(&mut self.explorer, trial, &mut smallest).await;
        self.explorer.allow = allow;
        collected?;
        let mut tried = std::mem::take(&mut self.rules.0.lock().await.findings);
        let smallest = smallest.pop();
        let own = smallest.as_ref().and_then(|smallest| {
            let anomaly = &smallest.account.anomaly;
            tried.remove(&anomaly.doc)?.into_iter().find(|other| other.anomaly == *anomaly)
        });
        Ok(Found { finding: Finding { rank: finding.rank, ..own.unwrap_or(finding) }, smallest })
    }

    /// Makes a finding of each invariant that a serial run has broken.
    pub(super) async fn break_invariants_in_turn(&mut self) -> Result<()> {
        let broken = self.rules.0.lock().await.runner.broken_in_turn.clone();
        for (invariant, case) in broken {
            if !self.has_found(&invariant) {
                let trial = self.explorer.run_until_failure(&case, TRIES).await?;
                self.history.write_all(&trial.played.history)?;
                self.gather(trial).await?;
            }
        }
        Ok(())
    }

    pub(super) fn has_found(&self, invariant: &str) -> bool {
        self.found.values().any(|found| found.finding.key == invariant)
    }
}
