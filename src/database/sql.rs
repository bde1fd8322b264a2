//! What the three SQL databases share.

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use serde_json::{Map, Value};
use sqlx::database::HasStatementCache;
use sqlx::query::Query;
use sqlx::types::chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, Column, Database, Either, Encode, Row, Type};

use super::{Connection, Param, Reply, SqlStatement, Statement, StepError, UrlParts, excerpt, iso};
use crate::client::Failure;

/// A statement with more has a loop in its template, and seldom comes again. Kept prepared, each can take megabytes.
const MOST_PARAMS_TO_KEEP: usize = 256;

pub type Bound<'q, DB> = Query<'q, DB, <DB as Database>::Arguments>;

/// `bind_other` takes the values for which each database has a type of its own.
pub fn query<'q, DB: Database + HasStatementCache>(
    text: String,
    params: &'q [Param],
    bind_other: fn(Bound<'q, DB>, &'q Param) -> Bound<'q, DB>,
) -> Bound<'q, DB>
where
    bool: Type<DB> + Encode<'q, DB>,
    i64: Type<DB> + Encode<'q, DB>,
    f64: Type<DB> + Encode<'q, DB>,
    &'q str: Type<DB> + Encode<'q, DB>,
{
    let query = sqlx::query(AssertSqlSafe(text)).persistent(params.len() <= MOST_PARAMS_TO_KEEP);
    params.iter().fold(query, |query, param| match param {
        Param::Bool(value) => query.bind(*value),
        Param::Int(value) => query.bind(*value),
        Param::Float(value) => query.bind(*value),
        Param::Text(value) => query.bind(value.as_str()),
        _ => bind_other(query, param),
    })
}

/// Gathers a statement's results, with each row as a JSON object.
pub async fn collect<Done, R: Row>(
    mut results: BoxStream<'_, sqlx::Result<Either<Done, R>>>,
    affected: fn(&Done) -> u64,
    mut decode: impl FnMut(&R, usize) -> sqlx::Result<Value>,
) -> sqlx::Result<Reply> {
    let mut reply = Reply::default();
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(done) => reply.matched += affected(&done),
            Either::Right(row) => {
                let columns = row
                    .columns()
                    .iter()
                    .map(|column| Ok((column.name().to_owned(), decode(&row, column.ordinal())?)));
                let row = Value::Object(columns.collect::<sqlx::Result<Map<_, _>>>()?);
                reply.add_row(row).map_err(|failure| sqlx::Error::Decode(failure.message().into()))?;
            }
        }
    }
    if !reply.rows.is_empty() {
        reply.matched = reply.rows.len() as u64;
    }
    Ok(reply)
}

/// Makes a database on the server at `url`, and gives its URL.
pub async fn make_database<C: sqlx::Connection, Done>(
    scheme: &str,
    url: UrlParts<'_>,
    name: &str,
    execute: fn(&mut C, AssertSqlSafe<String>) -> BoxFuture<'_, sqlx::Result<Done>>,
) -> sqlx::Result<String> {
    let UrlParts { authority, query, .. } = url;
    let mut server = C::connect(&format!("{scheme}://{authority}/{}?{query}", url.name)).await?;
    execute(&mut server, AssertSqlSafe(format!("CREATE DATABASE {name}"))).await?;
    server.close().await?;
    Ok(format!("{scheme}://{authority}/{name}"))
}

/// The connection that a backend keeps for asking about locks, and for cleaning up.
pub struct Admin(tokio::sync::Mutex<Box<dyn Connection>>);

impl Admin {
    pub fn new(connection: impl Connection + 'static) -> Self {
        Self(tokio::sync::Mutex::new(Box::new(connection)))
    }

    pub async fn run(&self, text: &str) -> Result<Reply, StepError> {
        self.0.lock().await.run(Statement::Sql(SqlStatement::plain(text))).await
    }

    /// Falls back on a new connection, since a fault may have cut the one that has waited since the start.
    pub async fn clean_up<C: Connection + 'static>(
        &self,
        text: &str,
        reconnect: impl Future<Output = Result<C, StepError>>,
    ) -> Result<(), StepError> {
        if self.run(text).await.is_err() {
            Self::new(reconnect.await?).run(text).await?;
        }
        Ok(())
    }
}

/// How a database's error code is to be recorded.
pub type Class = fn(String) -> Failure;

/// `classify` gives a server error's code and class. Anything that the server did not say is unknown.
pub fn step_error(
    error: sqlx::Error,
    classify: fn(&dyn sqlx::error::DatabaseError) -> (String, Class),
) -> StepError {
    let Some(cause) = error.as_database_error() else {
        return Failure::Unknown(excerpt(&error.to_string())).into();
    };
    let (code, class) = classify(cause);
    StepError {
        failure: class(format!("error {code}: {}", excerpt(cause.message()))),
        code: Some(code),
        is_duplicate_key: cause.is_unique_violation(),
    }
}

/// Times come back as ISO text on every database.
pub fn time(time: DateTime<Utc>) -> Value {
    jiff::Timestamp::from_microsecond(time.timestamp_micros()).map(|time| iso(time, 6)).ok().into()
}

pub fn chrono_time(time: jiff::Timestamp) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(time.as_microsecond()).unwrap_or_default()
}

/// A number by way of its decimal text, so that a 32-bit 24.7 stays 24.7.
pub fn number(value: impl ToString) -> Value {
    let text = value.to_string();
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

/// Text. Bytes that are no text are a UUID if there are 16 of them, and otherwise hexadecimal.
pub fn text(bytes: &[u8]) -> Value {
    match (str::from_utf8(bytes), uuid::Uuid::from_slice(bytes)) {
        (Ok(text), _) => text.into(),
        (_, Ok(id)) => id.to_string().into(),
        _ => hex::encode(bytes).into(),
    }
}

/// As [`text`], for a column that is meant for bytes. A UUID's bytes can happen to be valid UTF-8, but never ASCII.
pub fn bytes(bytes: &[u8]) -> Value {
    match uuid::Uuid::from_slice(bytes) {
        Ok(id) if id.get_variant() == uuid::Variant::RFC4122 && id.get_version().is_some() => {
            id.to_string().into()
        }
        _ => text(bytes),
    }
}

/// A BOOLEAN of SQLite or MySQL, which is an integer and can hold any.
pub fn flag(number: i64) -> Value {
    if matches!(number, 0 | 1) { (number == 1).into() } else { number.into() }
}

/// The first value of the first row.
pub fn scalar(reply: &Reply) -> &Value {
    reply.rows.first().and_then(Value::as_object).and_then(|row| row.values().next()).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use sqlx::{Execute, MySql};

    use super::*;

    #[test]
    fn only_statements_with_few_parameters_stay_prepared() {
        let stays = |count| {
            let params = vec![Param::Int(1); count];
            Execute::persistent(&query::<MySql>(String::new(), &params, |query, _| query))
        };
        assert_eq!([stays(40), stays(6000)], [true, false]);
    }
}
