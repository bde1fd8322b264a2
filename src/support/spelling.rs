//! Tells a value that a store has only respelled from one that it has changed.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::patch::same;

/// Whether `found` says the same as `sent`: `15.5` as `"15.50"`, `true` as `1`, a time in another form, text that
/// is trimmed, padded or in another case, or an array as JSON text. Absence is no spelling of any value.
pub fn is_spelling_of(sent: &Value, found: &Value) -> bool {
    match (sent, found) {
        (Value::Null, _) | (_, Value::Null) => sent == found,
        (Value::Array(sent), Value::Array(found)) => {
            sent.len() == found.len()
                && sent.iter().zip(found).all(|(sent, found)| is_spelling_of(sent, found))
        }
        (Value::Object(sent), Value::Object(found)) => {
            let is_kept = |(key, sent)| found.get(key).is_some_and(|found| is_spelling_of(sent, found));
            sent.len() == found.len() && sent.iter().all(is_kept)
        }
        (Value::Array(_) | Value::Object(_), Value::String(text)) => serde_json::from_str(text)
            .is_ok_and(|found: Value| !found.is_string() && is_spelling_of(sent, &found)),
        // MongoDB's Extended JSON, as in {"$numberDecimal": "15.50"}.
        (_, Value::Object(typed)) => {
            typed.len() == 1
                && typed.iter().all(|(tag, found)| tag.starts_with('$') && is_spelling_of(sent, found))
        }
        (Value::Bool(sent), _) => truth(found) == Some(*sent),
        (_, Value::Bool(found)) => truth(sent) == Some(*found),
        (Value::String(text), Value::String(other)) if folded(text) == folded(other) => true,
        _ => is_same_number(sent, found) || is_same_time(sent, found),
    }
}

/// Whether `found` is the number `sent` in a column with a fixed number of decimals, which may round it.
pub fn is_rounded(sent: &Value, found: &Value) -> bool {
    let decimals = found.as_str().and_then(|text| text.split_once('.')).map(|(_, decimals)| decimals.len());
    sent.as_f64()
        .zip(decimals)
        .is_some_and(|(sent, decimals)| decimals < 40 && *found == format!("{sent:.decimals$}"))
}

/// A time in any usual form. One without a zone is taken to be in UTC.
pub fn instant(value: &Value) -> Option<Timestamp> {
    if let Some(number) = value.as_f64() {
        // Seconds, milliseconds or microseconds since 1970: only one of them gives a year from 2001 to 2286.
        let readings = [1e6, 1e3, 1.0].map(|scale| number * scale);
        let micros = readings.into_iter().find(|micros| (1e15..1e16).contains(micros))?;
        return Timestamp::from_microsecond(micros as i64).ok();
    }
    let text = value.as_str()?.trim();
    let civil = || TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse().ok()?).ok();
    text.parse().ok().or_else(civil).or_else(|| Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()))
}

fn is_same_time(sent: &Value, found: &Value) -> bool {
    let Some(text) = sent.as_str().filter(|text| text.contains([':', '-'])) else { return false };
    let of_day = |text: &str| text.parse::<jiff::civil::Time>().ok();
    match instant(sent) {
        Some(sent) => instant(found) == Some(sent),
        None => of_day(text).is_some_and(|sent| found.as_str().and_then(of_day) == Some(sent)),
    }
}

fn is_same_number(sent: &Value, found: &Value) -> bool {
    let number = |value: &Value| match value {
        Value::String(text) => text.trim().parse().ok().map(Value::Number),
        other => other.is_number().then(|| other.clone()),
    };
    number(sent).zip(number(found)).is_some_and(|(sent, found)| same(&sent, &found))
}

fn truth(value: &Value) -> Option<bool> {
    match value.as_str().map_or_else(|| value.to_string(), str::to_lowercase).as_str() {
        "1" | "true" | "t" => Some(true),
        "0" | "false" | "f" => Some(false),
        _ => None,
    }
}

/// In lower case, without spaces, and without the hyphens and underscores that stand between words.
fn folded(text: &str) -> String {
    let text = text.trim();
    let is_kept = |&(at, c): &(usize, char)| !(c.is_whitespace() || at > 0 && matches!(c, '-' | '_'));
    text.char_indices().filter(is_kept).flat_map(|(_, c)| c.to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_a_spelling_of_those_in_its_own_row_and_of_no_other() {
        let rows = json!([
            [15.5, "15.50", " 15.5", {"$numberDecimal": "15.500"}],
            [15.51, "15.51"],
            [16, "16", "16.00", 16.0],
            ["-16", -16],
            [9_007_199_254_740_993_i64, "9007199254740993"],
            [9_007_199_254_740_992_i64],
            [true, 1, "t", "True"],
            [false, 0, "0"],
            ["2023-11-14T22:13:21.000Z", "2023-11-14 22:13:21+00:00", "2023-11-14T23:13:21+01:00", "2023-11-14 22:13:21",
             "Tue, 14 Nov 2023 22:13:21 GMT", 1_700_000_001, 1_700_000_001_000_i64, {"$date": "2023-11-14T22:13:21Z"}],
            ["2023-11-14T22:13:22Z"],
            ["07:00:00", "07:00", "07:00:00.000000"],
            ["Main Hall2", "main hall2", "Main Hall2    ", "main-hall2"],
            ["Main Hall"],
            ["", "    "],
            [[1, 2], "[1, 2]", ["1", "2.0"]],
            [[2, 1]],
            [[], "[]"],
            [null],
        ]);
        let rows: Vec<Vec<Value>> = serde_json::from_value(rows).unwrap();
        for (row, other) in itertools::iproduct!(&rows, &rows) {
            for found in other {
                assert_eq!(is_spelling_of(&row[0], found), row == other, "{} as {found}", row[0]);
            }
        }
    }
}
