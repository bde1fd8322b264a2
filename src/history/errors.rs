//! Sums up the errors of a history.

use itertools::Itertools;

use super::History;

impl History {
    /// A sentence that quotes the error that most operations ended in, if any ended in one.
    pub fn commonest_error(&self) -> Option<String> {
        // Errors that differ only in an id or a long number are one error.
        let gist = |error: &&str| {
            let words = error.split(|c: char| !c.is_alphanumeric() && c != '-');
            words.filter(|word| word.len() <= 5 || !word.contains(|c: char| c.is_ascii_digit())).join(" ")
        };
        let alike = self.ops().iter().filter_map(|op| self.error(op)).into_group_map_by(gist);
        let most = alike.into_values().max_by_key(|errors| (errors.len(), errors[0]))?;
        Some(format!(
            "the commonest error, in {} of {} operations, was: {}",
            most.len(),
            self.ops().len(),
            most[0]
        ))
    }
}
