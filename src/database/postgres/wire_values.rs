//! The values in PostgreSQL's Bind message.

use serde_json::Value;

use crate::database::wire::{Bytes, Part};

const BOOL: u32 = 16;
const INTEGERS: [u32; 3] = [20, 21, 23];
const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const NUMERIC: u32 = 1700;
/// name, text, json, char and varchar.
const TEXTS: [u32; 5] = [19, 25, 114, 1042, 1043];
const JSONB: u32 = 3802;
const UUID: u32 = 2950;
/// Of the three integers, text, varchar and uuid.
const ARRAYS: [u32; 6] = [1005, 1007, 1016, 1009, 1015, 2951];
/// The server infers the type.
const UNSTATED: u32 = 0;

/// `body` is what follows the two names.
pub fn bound_values(mut body: Bytes, types: &[u32]) -> Option<Vec<Part>> {
    let formats: Vec<u64> = (0..body.big(2)?).map(|_| body.big(2)).collect::<Option<_>>()?;
    let count = body.big(2)? as usize;
    let value = |index: usize| {
        let Some(bytes) = field(&mut body)? else { return Some(Part::Value(Value::Null)) };
        let kind = types.get(index).copied().unwrap_or(UNSTATED);
        let is_binary = formats.get(index).or(formats.first()) == Some(&1);
        let value = if is_binary { binary(bytes, kind) } else { text(bytes, kind) };
        Some(value.map_or_else(|| Part::Bytes(bytes.to_vec()), Part::Value))
    };
    (0..count).map(value).collect()
}

/// The inner `None` is NULL.
fn field<'a>(body: &mut Bytes<'a>) -> Option<Option<&'a [u8]>> {
    match usize::try_from(body.array().map(i32::from_be_bytes)?) {
        Ok(length) => body.take(length).map(Some),
        Err(_) => Some(None),
    }
}

fn text(bytes: &[u8], kind: u32) -> Option<Value> {
    let text = str::from_utf8(bytes).ok()?;
    let may_be_number = INTEGERS.contains(&kind) || [UNSTATED, FLOAT4, FLOAT8, NUMERIC].contains(&kind);
    Some(match text.parse::<serde_json::Number>() {
        Ok(number) if may_be_number && text.len() <= 20 => number.into(),
        _ if kind == BOOL => text.starts_with(['t', 'T', '1']).into(),
        _ => text.into(),
    })
}

fn binary(bytes: &[u8], kind: u32) -> Option<Value> {
    let mut fields = Bytes(bytes);
    Some(match (kind, bytes.len()) {
        (BOOL, 1) => (bytes[0] != 0).into(),
        (_, 2) if INTEGERS.contains(&kind) => i16::from_be_bytes(fields.array()?).into(),
        (_, 4) if INTEGERS.contains(&kind) => i32::from_be_bytes(fields.array()?).into(),
        (_, 8) if INTEGERS.contains(&kind) => i64::from_be_bytes(fields.array()?).into(),
        (FLOAT4, _) => f32::from_be_bytes(fields.array()?).into(),
        (FLOAT8, _) => f64::from_be_bytes(fields.array()?).into(),
        (NUMERIC, _) => numeric(fields)?.into(),
        (UUID, _) => uuid::Uuid::from_bytes(fields.array()?).to_string().into(),
        (JSONB, _) => str::from_utf8(bytes.get(1..)?).ok()?.into(),
        _ if TEXTS.contains(&kind) => str::from_utf8(bytes).ok()?.into(),
        _ if ARRAYS.contains(&kind) => array(fields)?,
        _ => return None,
    })
}

/// Digits in base 10,000, the first of which has the given power.
fn numeric(mut fields: Bytes) -> Option<f64> {
    let (count, weight) = (fields.big(2)?, i16::from_be_bytes(fields.array()?));
    let sign = match (fields.big(2)?, fields.big(2)?) {
        (0, _) => "",
        (0x4000, _) => "-",
        _ => return None,
    };
    let digits: String = (0..count).map(|_| Some(format!("{:04}", fields.big(2)?))).collect::<Option<_>>()?;
    format!("{sign}0.{digits}0e{}", 4 * (i32::from(weight) + 1)).parse().ok()
}

fn array(mut fields: Bytes) -> Option<Value> {
    let (dimensions, _, kind) = (fields.big(4)?, fields.big(4)?, fields.big(4)? as u32);
    if dimensions == 0 {
        return Some(Value::Array(Vec::new()));
    }
    let (length, _) = (fields.big(4).filter(|_| dimensions == 1 && !ARRAYS.contains(&kind))?, fields.big(4)?);
    (0..length).map(|_| field(&mut fields)?.map_or(Some(Value::Null), |item| binary(item, kind))).collect()
}
