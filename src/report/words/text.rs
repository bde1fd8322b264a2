//! Numbers, lists and users' text, as every view writes them.

use std::fmt::Display;

use itertools::Itertools;

pub use crate::support::counts::{count, number};

pub fn moment(time: jiff::Timestamp) -> Option<String> {
    (time != jiff::Timestamp::default()).then(|| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

/// A measurement, to about three digits.
pub fn figure(value: f64) -> String {
    match value {
        100.0.. => number(value.round() as u64),
        10.0.. => format!("{value:.1}"),
        0.0 => "0".to_owned(),
        _ => format!("{value:.2}"),
    }
}

/// A length of time, in the unit that suits it.
pub fn duration(nanoseconds: f64) -> String {
    if nanoseconds >= 1e11 {
        return humantime::format_duration(std::time::Duration::from_secs((nanoseconds / 1e9) as u64))
            .to_string();
    }
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) = units.into_iter().find(|&(size, _)| nanoseconds.abs() >= size).unwrap_or((1.0, "ns"));
    let digits = figure(nanoseconds / size);
    let digits =
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits} {unit}")
}

/// `a, b and c`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    joined(items, "and")
}

/// `a, b or c`.
pub fn either(items: impl IntoIterator<Item = impl Display>) -> String {
    joined(items, "or")
}

fn joined(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    match items.into_iter().collect_vec().as_slice() {
        [] => String::new(),
        [only] => only.to_string(),
        [most @ .., last] => format!("{} {conjunction} {last}", most.iter().join(", ")),
    }
}

pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Spells out the characters that could steer a terminal or reorder the text around them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
