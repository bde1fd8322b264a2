//! The values in MySQL's commands.

use serde_json::Value;

use crate::database::wire::{Bytes, Part};

/// For each parameter, its type and its flags.
pub type Types = Vec<[u8; 2]>;

const UNSIGNED: u8 = 0x80;

/// An integer whose first byte tells its length.
pub fn integer(body: &mut Bytes) -> Option<u64> {
    match body.byte()? {
        0xfc => body.little(2),
        0xfd => body.little(3),
        0xfe => body.little(8),
        small => Some(small.into()),
    }
}

fn string<'a>(body: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let length = integer(body)?;
    body.take(length.try_into().ok()?)
}

/// Takes the bitmap of NULLs, the types if they are new, and the values.
pub fn bound_values(body: &mut Bytes, count: u64, has_names: bool, types: &mut Types) -> Option<Vec<Part>> {
    if count == 0 {
        return Some(Vec::new());
    }
    let nulls = body.take(count.div_ceil(8).try_into().ok()?)?;
    if body.byte()? == 1 {
        let kind = |_| body.array().filter(|_| !has_names || string(body).is_some());
        *types = (0..count).map(kind).collect::<Option<_>>()?;
    }
    let part = |(index, kind): (usize, &[u8; 2])| match nulls.get(index / 8)? >> (index % 8) & 1 {
        0 => value(body, *kind),
        _ => Some(Part::Value(Value::Null)),
    };
    types.iter().enumerate().map(part).collect()
}

fn value(body: &mut Bytes, [kind, flags]: [u8; 2]) -> Option<Part> {
    let mut whole = |length: usize| {
        let (bits, unused) = (body.little(length)?, 64 - 8 * length);
        Some(if flags & UNSIGNED == 0 { Value::from((bits << unused) as i64 >> unused) } else { bits.into() })
    };
    Some(Part::Value(match kind {
        1 => whole(1)?,
        2 | 13 => whole(2)?,
        3 | 9 => whole(4)?,
        8 => whole(8)?,
        4 => f32::from_le_bytes(body.array()?).into(),
        5 => f64::from_le_bytes(body.array()?).into(),
        6 => Value::Null,
        // Dates and times.
        7 | 10..=12 => return Some(Part::Bytes(string(body)?.to_vec())),
        _ => {
            let bytes = string(body)?;
            let Ok(text) = str::from_utf8(bytes) else { return Some(Part::Bytes(bytes.to_vec())) };
            let is_decimal = [0, 0xf6].contains(&kind);
            text.parse().ok().filter(|_| is_decimal).map_or_else(|| text.into(), Value::Number)
        }
    }))
}
