//! One spelling for each JSON value, so that equal values have equal text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

const MAX_NESTING: usize = 100;

pub fn check_nesting(depth: usize) -> Result<()> {
    ensure!(depth < MAX_NESTING, "the value is nested more than {MAX_NESTING} levels deep");
    Ok(())
}

/// `json` must be valid, with no space around it. Nearly always it is its own spelling.
#[inline]
pub fn spelling(json: &str, depth: usize) -> Result<Cow<'_, str>> {
    Ok(match json.as_bytes().first() {
        Some(b'"') if json.contains('\\') => match serde_json::from_str::<Value>(json) {
            Ok(text) => text.to_string().into(),
            // Half of a surrogate pair is no text, and has only this spelling.
            Err(_) => json.into(),
        },
        Some(b'-' | b'0'..=b'9') => number(json),
        Some(b'[' | b'{') => container(json, depth)?.into(),
        _ => json.into(),
    })
}

fn container(json: &str, depth: usize) -> Result<String> {
    check_nesting(depth)?;
    let mut text = json[..1].to_owned();
    let mut push = |key: Option<String>, item: &RawValue| -> Result<()> {
        if text.len() > 1 {
            text.push(',');
        }
        text.extend(key.map(|key| format!("{}:", Value::from(key))));
        text.push_str(&spelling(item.get(), depth + 1)?);
        Ok(())
    };
    if json.starts_with('[') {
        serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().try_for_each(|item| push(None, item))?;
    } else {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
        members.into_iter().try_for_each(|(key, item)| push(Some(key), item))?;
    }
    Ok(text + &json[json.len() - 1..])
}

/// Whole numbers keep every digit, so 2^53 + 1 differs from 2^53. Others are compared as doubles.
fn number(json: &str) -> Cow<'_, str> {
    let (whole, rest) = json.split_at(json.bytes().position(|b| b == b'.' || b > b'9').unwrap_or(json.len()));
    if rest.bytes().all(|b| b == b'.' || b == b'0') {
        return if whole == "-0" { "0".into() } else { shortened(whole.into()) };
    }
    // Up to 15 digits survive a double, so they already are its shortest form.
    if json.len() <= 16 && !json.ends_with('0') && rest.bytes().all(|b| b <= b'9') {
        return json.into();
    }
    match json.parse::<f64>() {
        // Adding zero drops the sign of -0.
        Ok(double) if double == 0.0 || (1e-20..f64::INFINITY).contains(&double.abs()) => {
            shortened((double + 0.0).to_string().into())
        }
        Ok(double) if double.is_finite() => format!("{double:e}").into(),
        _ => json.into(),
    }
}

/// Folds a long run of zeros into an exponent, so that 1e300 does not take 301 bytes.
fn shortened(digits: Cow<'_, str>) -> Cow<'_, str> {
    if digits.len() <= 40 || digits.contains('.') {
        return digits;
    }
    let significant = digits.trim_end_matches('0');
    format!("{significant}e{}", digits.len() - significant.len()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_equal_within_a_group_and_differ_between_groups() {
        let groups: &[&[&str]] = &[
            &["0", "-0", "0.0", "-0.0", "0e5", "-0E-1"],
            &["false"],
            &[r#""""#],
            &[r#""0""#, r#""\u0030""#],
            &["1", "1.0", "1e0", "10e-1"],
            &["100", "1e2", "100.00", "1.0E+2"],
            &["24.7", "24.70", "2.47e1", "24.699999999999999"],
            &["0.000001", "1e-6"],
            &["9007199254740992", "9007199254740992.0", "9.007199254740992e15"],
            &["9007199254740993", "9007199254740993.0"],
            &["100000000000000000000000", "1e23"],
            &["100000000000000000000001"],
            &["1.5e42", "1500000000000000000000000000000000000000000"],
            &["1.5e-25", "0.00000000000000000000000015"],
            &[r#"[1,{"a":2,"b":"/"}]"#, r#"[ 1.0, {"b": "\/", "a": 2.0} ]"#],
            &["[null]"],
            &["[]", "[ ]"],
        ];
        let all =
            || groups.iter().enumerate().flat_map(|(at, group)| group.iter().map(move |json| (at, json)));
        for ((left_group, left), (right_group, right)) in
            all().flat_map(|left| all().map(move |right| (left, right)))
        {
            let equal = spelling(left, 0).unwrap() == spelling(right, 0).unwrap();
            assert_eq!(equal, left_group == right_group, "{left} and {right}");
        }
    }
}
