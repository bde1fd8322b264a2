//! Runs a guard's steps on one connection. The driver, the explorer and faults all come through here.

mod actions;
mod requests;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use minijinja::Value;

use super::confine;
use super::filters::{Typed, from_json, to_text};
use super::instance::Instance;
use super::scope::{Headers, Name, Scope};
use super::step::{Step, evaluate, holds};
use crate::client::{Ack, Failure, Gate, IdKind, LastReply, Sent, Turn};
use crate::database::{Connection, Param, Reply, SqlStatement, Statement, StepError, excerpt};
use crate::support::secret;

static CONNECTED: AtomicUsize = AtomicUsize::new(0);

static DOCUMENT: LazyLock<Name> = LazyLock::new(|| confine::DOCUMENT.into());
static BEGIN: LazyLock<Statement> = LazyLock::new(|| Statement::Sql(SqlStatement::plain("BEGIN")));
static COMMIT: LazyLock<Statement> = LazyLock::new(|| Statement::Sql(SqlStatement::plain("COMMIT")));
static ROLLBACK: LazyLock<Statement> = LazyLock::new(|| Statement::Sql(SqlStatement::plain("ROLLBACK")));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Set-up and session steps, whose HTTP replies may hold a login token.
    Prepare,
    Write,
    Read,
    Other,
}

/// How far one pass over a list of steps has come.
#[derive(Default)]
struct Progress {
    in_transaction: bool,
    may_have_written: bool,
    found_something: bool,
    is_missing: bool,
    /// A step has acknowledged, and the rest are skipped.
    is_done: bool,
    /// A new client runs the session steps again.
    login_has_expired: bool,
    /// The latest reply only promised to store the write.
    deferral: Option<Failure>,
    ack: Ack,
}

pub struct Interpreter {
    /// Tells the clients apart in the log.
    number: usize,
    instance: Arc<Instance>,
    connection: Box<dyn Connection>,
    gate: Arc<dyn Gate>,
    /// What the set-up and session steps have named.
    pub scope: Arc<Scope>,
    /// False while a transaction may be open or a reply may be under way.
    is_clean: bool,
    /// Its status and text are kept only if the gate listens.
    last_reply: LastReply,
    unfinished: Option<actions::Unfinished>,
}

/// Takes the place of a connection that has been released.
struct Released;

#[async_trait::async_trait]
impl Connection for Released {
    async fn run(&mut self, _: Statement) -> Result<Reply, StepError> {
        Err(Failure::Rejected("the connection has been released".to_owned()).into())
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        if self.is_clean {
            std::mem::replace(&mut self.connection, Box::new(Released)).release();
        }
    }
}

impl Interpreter {
    pub async fn connect(
        instance: Arc<Instance>,
        mut scope: Arc<Scope>,
        gate: Arc<dyn Gate>,
    ) -> Result<Self, Failure> {
        let mut connection = instance.backend.connect().await.map_err(|error| error.failure)?;
        if gate.listens() {
            gate.connected(connection.session().await.map_err(|error| error.failure)?);
        }
        if let Some(cookies) = connection.cookies() {
            scope.set(&"cookies".into(), cookies);
        }
        let mut interpreter = Self {
            number: CONNECTED.fetch_add(1, Ordering::Relaxed),
            instance: instance.clone(),
            connection,
            gate,
            scope,
            is_clean: true,
            last_reply: LastReply::default(),
            unfinished: None,
        };
        if let Some(statement) = &instance.set_isolation {
            interpreter.control(statement).await?;
        }
        Ok(interpreter)
    }

    /// Runs set-up or session steps, and keeps what they name.
    pub async fn prepare(&mut self, steps: &[Step]) -> Result<(), Failure> {
        let mut scope = Scope::below(&self.scope);
        self.run(steps, &mut scope, Purpose::Prepare, None).await?;
        for (name, value) in scope.own_names().iter().filter(|(name, _)| self.instance.hidden.contains(name))
        {
            secret::register_named(name, &to_text(value).unwrap_or_default());
        }
        self.scope = scope;
        Ok(())
    }

    pub async fn clean_up(&mut self, doc: &str) -> Result<(), Failure> {
        let instance = self.instance.clone();
        self.run(&instance.program.cleanup, &mut self.document_scope(doc), Purpose::Other, None)
            .await
            .map(drop)
    }

    fn document_scope(&self, doc: &str) -> Arc<Scope> {
        let mut scope = Scope::below(&self.scope);
        self.provide(&mut scope, "id", || match self.instance.program.id_kind {
            IdKind::Text => Value::from(doc),
            IdKind::Integer => Value::from(doc.parse::<i64>().ok()),
            IdKind::Uuid => {
                Value::from(doc.parse().ok().map(|id| Value::from_object(Typed(Param::Uuid(id)))))
            }
        });
        if self.instance.confinement.is_some() && self.instance.program.in_existing_tables {
            scope.set(&DOCUMENT, doc);
        }
        self.instance.recall(doc, &mut scope);
        scope
    }

    /// Builds a variable only if the guard mentions it.
    fn provide<V: Into<Value>>(&self, scope: &mut Arc<Scope>, name: &str, value: impl FnOnce() -> V) {
        if let Some(name) = self.instance.uses.iter().find(|used| ***used == *name) {
            scope.set(name, value());
        }
    }

    async fn run(
        &mut self,
        steps: &[Step],
        scope: &mut Arc<Scope>,
        purpose: Purpose,
        begin: Option<&Statement>,
    ) -> Result<Progress, Failure> {
        self.is_clean = false;
        let mut progress = Progress::default();
        let result = self.run_steps(steps, scope, purpose, begin, &mut progress).await;
        self.is_clean = match &result {
            Ok(()) => true,
            Err(failure) if failure.may_have_landed() || progress.login_has_expired => false,
            Err(_) => !progress.in_transaction || self.control(&ROLLBACK).await.is_ok(),
        };
        result?;
        progress.deferral.take().map_or(Ok(progress), Err)
    }

    /// Runs the write, or a part of an action.
    async fn run_writing(&mut self, steps: &[Step], scope: &mut Arc<Scope>) -> Result<Progress, Failure> {
        let instance = self.instance.clone();
        let held = (self.gate.holds_commit() && instance.program.stands_alone(steps)).then(|| &*BEGIN);
        let progress =
            self.run(steps, scope, Purpose::Write, instance.program.begin.as_ref().or(held)).await?;
        instance.note_success();
        Ok(progress)
    }

    async fn run_steps(
        &mut self,
        steps: &[Step],
        scope: &mut Arc<Scope>,
        purpose: Purpose,
        begin: Option<&Statement>,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let mut taken = 0;
        for step in steps {
            if step.when.as_ref().map(|when| holds(when, scope)).transpose()? == Some(false) {
                continue;
            }
            if purpose == Purpose::Write || purpose == Purpose::Read && self.gate.holds_reads() {
                self.gate.before(Turn::Statement(taken)).await?;
            }
            if let (0, Some(begin)) = (taken, begin) {
                self.control(begin).await?;
                progress.in_transaction = true;
            }
            taken += 1;
            self.take_step(step, scope, purpose, progress).await?;
            progress.is_done = progress.is_missing || Self::conclude(step, scope, progress)?;
            if progress.is_done {
                break;
            }
        }
        if progress.in_transaction {
            self.gate.before(Turn::Commit).await?;
            self.control(&COMMIT).await?;
        }
        Ok(())
    }

    /// Sends one step, and puts its reply in the scope if the write goes on.
    async fn take_step(
        &mut self,
        step: &Step,
        scope: &mut Arc<Scope>,
        purpose: Purpose,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let program = &self.instance.program;
        let statement = step.statement(&program.environment, scope, program.dialect).map_err(|error| {
            // Under faults a row can vanish, and that is not the guard file's doing.
            match error.lacks_value && self.instance.has_worked() {
                true => Failure::Unknown(error.failure.message().to_owned()),
                false => error.failure,
            }
        })?;
        let doc = if program.in_existing_tables { confine::document(scope) } else { Value::UNDEFINED };
        let doc = doc.as_str().unwrap_or_default();
        let checked =
            self.instance.confinement.as_ref().map(|confinement| confinement.check(&statement, doc));
        let new_keys = checked.transpose().map_err(|reason| confine::refusal(step, &reason))?.flatten();
        if self.is_heard() {
            step.protect_credentials(&statement);
            let shown = match self.instance.may_send_secrets() {
                true => step
                    .statement(&program.environment, &scope.masked(&self.instance.hidden), program.dialect)
                    .map(|masked| masked.show(program.dialect)),
                false => Ok(statement.show(program.dialect)),
            };
            self.tell_sent(shown.unwrap_or_default());
        }
        let effects = statement.effects(program.dialect);
        let is_compound = effects.is_compound && !progress.in_transaction;
        let result = self.exchange(statement, purpose).await;
        let is_retried = result.as_ref().is_err_and(|error| error.is_among(&self.instance.program.retry_on));
        // After a step that may have committed, no error can promise that the write had no effect.
        let hedge = |failure: Failure| match progress.may_have_written || is_compound && !is_retried {
            true => Failure::Unknown(failure.message().to_owned()),
            false => failure,
        };
        let (reply, error) = match result {
            Ok(reply) => (reply, None),
            Err(error) if error.is_among(&step.catch) => (Reply::default(), error.code),
            Err(error) => return Err(hedge(self.failure_of(error))),
        };
        if let (Some(confinement), Some(new_keys)) = (&self.instance.confinement, new_keys) {
            confinement.learn(&new_keys, &reply, doc);
        }
        self.bind_reply(scope, &reply, error);
        step.check_is_readable(&reply)?;
        progress.login_has_expired = reply.http.as_ref().is_some_and(|head| head.status == 401);
        progress.deferral = None;
        let judged = match step.judge(scope, &reply) {
            Some(verdict) => verdict,
            None if purpose == Purpose::Read
                && reply.http.as_ref().is_some_and(|head| head.status == 404) =>
            {
                progress.is_missing = true;
                Ok(())
            }
            None => {
                step.judge_status(&reply).map_err(hedge).map(|()| progress.deferral = step.deferral(&reply))
            }
        };
        let is_untouched = !(progress.in_transaction || progress.may_have_written || effects.is_compound);
        if matches!(judged, Err(Failure::Conflict(_))) && is_untouched && reply.matched == 0 {
            self.gate.refused();
        }
        judged?;
        progress.may_have_written |= !progress.in_transaction && !effects.only_reads;
        progress.found_something |= !reply.rows.is_empty();
        Ok(())
    }

    /// Takes what a step wants from its reply, and says whether that was the last step.
    fn conclude(step: &Step, scope: &mut Arc<Scope>, progress: &mut Progress) -> Result<bool, Failure> {
        for (name, expression) in &step.lets {
            let value = evaluate(expression, scope)?;
            scope.set(name, value);
        }
        if let Some(saw) = &step.saw {
            let value = evaluate(saw, scope)?;
            progress.ack.saw = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        }
        if let Some(reject_if) = &step.reject_if {
            progress.ack.applied = Some(!holds(reject_if, scope)?);
        }
        Ok(progress.ack.applied == Some(false)
            || step.done_if.as_ref().map(|done| holds(done, scope)).transpose()? == Some(true))
    }

    fn bind_reply(&self, scope: &mut Arc<Scope>, reply: &Reply, error: Option<String>) {
        if let Some(head) = &reply.http {
            self.provide(scope, "status", || head.status);
            self.provide(scope, "headers", || Value::from_object(Headers(head.headers.clone())));
            self.provide(scope, "body", || from_json(&reply.body));
        } else {
            self.provide(scope, "row", || reply.rows.first().map(from_json));
            self.provide(scope, "rows", || reply.rows.iter().map(from_json).collect::<Value>());
            self.provide(scope, "matched", || reply.matched);
            self.provide(scope, "error", || error);
            self.provide(scope, "reply", || from_json(&reply.body));
        }
    }

    fn is_heard(&self) -> bool {
        self.gate.listens() || tracing::enabled!(tracing::Level::DEBUG)
    }

    fn tell_sent(&self, sent: Sent) {
        tracing::debug!(client = self.number, "sent {}", sent.script.as_ref().unwrap_or(&sent.statement));
        if self.gate.listens() {
            self.gate.sent(sent);
        }
    }

    fn tell_received(&self, result: String) {
        tracing::debug!(client = self.number, "answered {result}");
        if self.gate.listens() {
            self.gate.received(result);
        }
    }

    fn failure_of(&self, error: StepError) -> Failure {
        match error.is_among(&self.instance.program.retry_on) {
            true => Failure::Conflict(error.failure.message().to_owned()),
            false => error.failure,
        }
    }

    /// Runs a statement of our own, such as COMMIT.
    async fn control(&mut self, statement: &Statement) -> Result<(), Failure> {
        if self.is_heard() {
            self.tell_sent(statement.show(self.instance.program.dialect));
        }
        let result = self.connection.run(statement.clone()).await;
        if self.is_heard() {
            self.tell_received(
                result.as_ref().map_or_else(|error| excerpt(error.failure.message()), |_| "done".to_owned()),
            );
        }
        result.map(drop).map_err(|error| self.failure_of(error))
    }

    async fn exchange(&mut self, statement: Statement, purpose: Purpose) -> Result<Reply, StepError> {
        let result = self.connection.run(statement).await;
        if self.is_heard() {
            let told = match &result {
                Ok(Reply { http: Some(head), .. }) if purpose == Purpose::Prepare && head.status < 400 => {
                    head.status.to_string()
                }
                Ok(reply) => reply.describe(),
                Err(error) => excerpt(error.failure.message()),
            };
            if self.gate.listens() && purpose != Purpose::Prepare {
                self.last_reply.status =
                    result.as_ref().ok().and_then(|reply| Some(reply.http.as_ref()?.status));
                self.last_reply.text = if result.is_ok() { told.clone() } else { String::new() };
            }
            self.tell_received(told);
        }
        result
    }
}
