//! The interpreter as a client: the steps and the variables that each request gets.

use async_trait::async_trait;
use minijinja::Value;

use super::{Interpreter, Purpose};
use crate::client::{Ack, Action, Client, Failure, IdKind, LastReply, Write};
use crate::database::Dialect;
use crate::guard::filters::from_json;
use crate::guard::scope::{self, Name, NullWhereMissing};
use crate::history::Change;

impl Interpreter {
    /// The document, and whether anything at all is stored under its id.
    async fn look_up(&mut self, doc: &str) -> Result<(serde_json::Value, bool), Failure> {
        let instance = self.instance.clone();
        let mut scope = self.document_scope(doc);
        let progress = self.run(&instance.program.read, &mut scope, Purpose::Read, None).await?;
        let found = match instance.program.read.last() {
            Some(step) if !progress.is_missing => step.read_document(&scope)?,
            _ => serde_json::Value::Null,
        };
        let is_stored = progress.found_something
            || found.as_object().is_some_and(|keys| !keys.is_empty())
            || found.as_i64().is_some_and(|sum| sum != 0);
        Ok((found, is_stored))
    }
}

#[async_trait]
impl Client for Interpreter {
    async fn create(&mut self, doc: &str) -> Result<(), Failure> {
        let instance = self.instance.clone();
        let program = &instance.program;
        let names: Vec<&Name> =
            program.create.iter().flat_map(|step| &step.lets).map(|(name, _)| name).collect();
        // Only an integer id can be one that the user's own data already has.
        let may_be_taken = program.id_kind == IdKind::Integer
            && (program.works_in_existing_tables() || program.dialect == Dialect::Http);
        if may_be_taken && names.is_empty() && self.look_up(doc).await?.1 {
            return Err(Failure::NoEffect(format!("the id {doc} is taken")));
        }
        let mut scope = self.document_scope(doc);
        self.run(&program.create, &mut scope, Purpose::Other, None).await?;
        instance.remember(
            doc,
            scope.own_names().iter().filter(|(name, _)| names.contains(&name)).cloned().collect(),
        );
        Ok(())
    }

    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let instance = self.instance.clone();
        let program = &instance.program;
        let mut scope = self.document_scope(write.doc);
        self.provide(&mut scope, "op", || match write.change {
            // The same in every order, as `racer` is.
            Change::Act { action, racer, .. } => format!("{}-{action}-{racer}", write.doc),
            Change::Patch { .. } | Change::Add { .. } => format!("{}-{}", write.doc, write.request),
        });
        self.provide(&mut scope, "now", || jiff::Timestamp::now().as_microsecond() / program.micros_per_unit);
        match write.change {
            Change::Act { action, racer, part } => {
                self.provide(&mut scope, "racer", || *racer);
                return self
                    .run_part(write.doc, action, part.unwrap_or(0), scope)
                    .await
                    .map(|()| Ack::default());
            }
            Change::Add { value } => self.provide(&mut scope, "amount", || *value),
            Change::Patch { ts, value } => {
                self.provide(&mut scope, "ts", || ts.div_euclid(program.micros_per_unit));
                self.provide(&mut scope, "patch", || from_json(value));
                self.provide(&mut scope, "patches", || scope::patches(value));
                self.provide(&mut scope, "fields", || scope::fields(value));
                self.provide(&mut scope, "new", || Value::from_object(NullWhereMissing(from_json(value))));
            }
        }
        Ok(self.run_writing(&program.write, &mut scope).await?.ack)
    }

    async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        Ok(self.instance.program.actions.iter().map(|compiled| compiled.action.clone()).collect())
    }

    fn take_reply(&mut self) -> LastReply {
        std::mem::take(&mut self.last_reply)
    }

    async fn read(&mut self, doc: &str) -> Result<serde_json::Value, Failure> {
        Ok(self.look_up(doc).await?.0)
    }

    fn survives(&self, _: &Failure) -> bool {
        self.is_clean
    }

    fn pause(&self) -> std::time::Duration {
        self.connection.pause()
    }
}
