//! PostgreSQL's types: how values are bound, and how columns are read.

use jiff::tz::TimeZone;
use serde_json::Value;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgRow, PgTypeInfo, PgTypeKind, PgValueFormat};
use sqlx::types::chrono::{NaiveDate, NaiveDateTime};
use sqlx::types::{Decimal, Uuid};
use sqlx::{Row, TypeInfo, ValueRef};

use crate::database::{Param, SqlStatement, iso, sql};

pub fn type_name(param: &Param) -> Option<&'static str> {
    Some(match param {
        Param::Null => return None,
        Param::Bool(_) => "bool",
        Param::Int(_) => "int8",
        Param::Float(_) => "float8",
        Param::Text(_) => "text",
        Param::Json(_) => "jsonb",
        Param::Time(_) => "timestamptz",
        Param::Uuid(_) => "uuid",
    })
}

/// sqlx finds a prepared statement by its text alone, and would send a float's bytes to a
/// parameter that was prepared as an integer. A comment makes the types part of the text.
pub fn text_with_types(statement: &SqlStatement) -> String {
    let mut text = String::with_capacity(statement.text.len() + 8 * statement.params.len() + 4);
    text.extend([&statement.text, "\n--"]);
    text.extend(statement.params.iter().flat_map(|param| [" ", type_name(param).unwrap_or("null")]));
    text
}

/// A value in the server's own binary form.
pub struct Binary {
    pub oid: Oid,
    bytes: Option<Vec<u8>>,
}

/// A NULL whose type the server infers, so that it fits any column.
pub const UNTYPED_NULL: Binary = Binary { oid: Oid(705), bytes: None };

impl sqlx::Type<sqlx::Postgres> for Binary {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(UNTYPED_NULL.oid)
    }
}

impl sqlx::Encode<'_, sqlx::Postgres> for Binary {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let Some(bytes) = &self.bytes else { return Ok(IsNull::Yes) };
        buffer.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(self.oid))
    }
}

pub enum Decoded {
    Value(Value),
    /// An array, an interval, a range or any other type that the server is to spell.
    Binary(Binary),
}

/// A `timestamp` has no zone. It is read in the connection's, as the server does when it compares or assigns one.
pub fn decode(row: &PgRow, column: usize, zone: &TimeZone) -> sqlx::Result<Decoded> {
    let raw = row.try_get_raw(column)?;
    if raw.is_null() {
        return Ok(Decoded::Value(Value::Null));
    }
    let (kind, bytes) = (raw.type_info(), raw.as_bytes().map_err(sqlx::Error::Decode)?);
    let is_text = raw.format() == PgValueFormat::Text;
    // The largest and the smallest integer stand for infinity, on which sqlx would overflow.
    let is_finite = || !matches!(bytes, [0x7f | 0x80, ..] | b"infinity" | b"-infinity");
    Ok(Decoded::Value(match kind.name() {
        "JSON" | "JSONB" => row.try_get(column)?,
        "TEXT" | "VARCHAR" | "NAME" => sql::text(bytes),
        // CHAR(n) pads with spaces, which the server itself ignores.
        "CHAR" => String::from_utf8_lossy(bytes).trim_end_matches(' ').into(),
        "BOOL" => row.try_get::<bool, _>(column)?.into(),
        "INT2" => row.try_get::<i16, _>(column)?.into(),
        "INT4" => row.try_get::<i32, _>(column)?.into(),
        "INT8" => row.try_get::<i64, _>(column)?.into(),
        "FLOAT4" => sql::number(row.try_get::<f32, _>(column)?),
        "FLOAT8" => row.try_get::<f64, _>(column)?.into(),
        "NUMERIC" if let Ok(number) = row.try_get::<Decimal, _>(column) => sql::number(number),
        "UUID" => row.try_get::<Uuid, _>(column)?.to_string().into(),
        "BYTEA" => sql::bytes(&row.try_get::<Vec<u8>, _>(column)?),
        "DATE" if is_finite() => row.try_get::<NaiveDate, _>(column)?.to_string().into(),
        "TIMESTAMP" if is_finite() => {
            let micros = row.try_get::<NaiveDateTime, _>(column)?.and_utc().timestamp_micros();
            let wall_clock =
                jiff::Timestamp::from_microsecond(micros).map(|time| TimeZone::UTC.to_datetime(time));
            wall_clock.and_then(|time| zone.to_timestamp(time)).map(|time| iso(time, 6)).ok().into()
        }
        "TIMESTAMPTZ" if is_finite() => sql::time(row.try_get(column)?),
        "VOID" => Value::Null,
        _ if is_text || matches!(kind.kind(), PgTypeKind::Enum(_)) => sql::text(bytes),
        _ => {
            let oid = kind.oid().unwrap_or(UNTYPED_NULL.oid);
            return Ok(Decoded::Binary(Binary { oid, bytes: Some(bytes.to_vec()) }));
        }
    }))
}
