//! A guard that is set up on one server, in a place of its own.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use minijinja::Value;
use parking_lot::RwLock;

use super::interpreter::Interpreter;
use super::scope::{Name, Scope};
use super::{CompiledGuard, confine};
use crate::client::{Client, Failure, Gate, Settings, StepKind, Steps, Target, Transcript};
use crate::database::confine::Confinement;
use crate::database::{self, Backend, Dialect, Opening, SqlStatement, Statement};
use crate::proxy::Address;
use crate::service::Running;
use crate::support::secret;

type Names = Vec<(Name, Value)>;

/// What a guard's connections share.
pub struct Instance {
    pub program: Arc<CompiledGuard>,
    pub backend: Box<dyn Backend>,
    /// The copy of the service that it talks to, if it started one.
    _service: Option<Arc<Running>>,
    pub confinement: Option<Confinement>,
    pub uses: Vec<Name>,
    /// Names from set-up and session steps that may hold a login token.
    pub hidden: Vec<Name>,
    pub set_isolation: Option<Statement>,
    /// What the create steps named for each document. It is kept only if later steps need it.
    documents: Option<RwLock<HashMap<String, Names>>>,
    has_worked: AtomicBool,
}

impl Instance {
    pub fn remember(&self, doc: &str, names: Names) {
        if let Some(documents) = &self.documents {
            documents.write().insert(doc.to_owned(), names);
        }
    }

    pub fn recall(&self, doc: &str, scope: &mut Arc<Scope>) {
        let Some(documents) = &self.documents else { return };
        for (name, value) in documents.read().get(doc).into_iter().flatten() {
            scope.set(name, value.clone());
        }
    }

    /// Whether a step can see anything that [`Scope::masked`] hides.
    pub fn may_send_secrets(&self) -> bool {
        !self.hidden.is_empty() || self.program.mentions("env") || self.program.mentions("cookies")
    }

    pub fn note_success(&self) {
        if !self.has_worked() {
            self.has_worked.store(true, Ordering::Relaxed);
        }
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Ordering::Relaxed)
    }
}

pub struct GuardTarget {
    instance: Arc<Instance>,
    /// What the set-up steps have named.
    scope: Arc<Scope>,
    clock_lead: Duration,
}

impl GuardTarget {
    pub async fn open(
        program: Arc<CompiledGuard>,
        settings: &Settings,
        address: &Address,
        folder: &Path,
        gate: Arc<dyn Gate>,
    ) -> anyhow::Result<Self> {
        let mut scope = Scope::below(&program.constants);
        let namespace = format!("lostwrite{:012x}", rand::random::<u64>() >> 16);
        scope.set(&"namespace".into(), &*namespace);
        let (backend, service): (Box<dyn Backend>, _) = if let Some(database) = program.dialect.database() {
            let (is_users, words) = (address.throwaway.is_none(), program.words());
            let opening = Opening::new(&address.url, is_users, program.in_existing_tables, words, settings);
            let idle = address.idle.clone().filter(|_| program.keeps_to_its_schema());
            (database::open(database, opening.reusing(idle)).await?, None)
        } else {
            let (http, service) =
                super::endpoint::open(&program, &mut scope, settings, address, folder).await?;
            (Box::new(http), service)
        };
        let set_isolation = settings
            .isolation
            .and_then(|level| Some(format!("{} {}", program.dialect.sql()?.set_isolation?, level.sql())));
        let named = program
            .setup
            .iter()
            .chain(&program.session)
            .flat_map(|step| &step.lets)
            .map(|(name, _)| name.clone());
        let keeps_documents =
            !program.cleanup.is_empty() || program.create.iter().any(|step| !step.lets.is_empty());
        let instance = Arc::new(Instance {
            confinement: backend.rules().map(|rules| Confinement::new(rules, namespace)),
            backend,
            _service: service,
            uses: program.uses.iter().map(|name| name.as_str().into()).collect(),
            hidden: named
                .filter(|name| program.dialect == Dialect::Http || secret::is_sensitive(name))
                .collect(),
            set_isolation: set_isolation.map(|text| Statement::Sql(SqlStatement::plain(&text))),
            documents: keeps_documents.then(RwLock::default),
            has_worked: AtomicBool::new(false),
            program,
        });
        let set_up = async {
            if let Some(confinement) = &instance.confinement {
                confine::check_ahead(&instance.program, confinement, &scope)?;
            }
            let mut interpreter = Interpreter::connect(instance.clone(), scope, gate).await?;
            interpreter.prepare(&instance.program.setup).await?;
            let asked = jiff::Timestamp::now().as_microsecond();
            let theirs = instance.backend.now().await.map_err(|error| error.failure)?.unwrap_or(asked);
            Ok((interpreter.scope.clone(), Duration::from_micros((theirs - asked).max(0) as u64)))
        };
        let failure = match tokio::time::timeout(settings.timeout, set_up).await {
            Ok(Ok((scope, clock_lead))) => return Ok(Self { instance, scope, clock_lead }),
            Ok(Err(failure @ Failure::BadGuard(_))) => failure,
            Ok(Err(failure)) => Failure::Rejected(format!("a set-up step failed: {}", failure.message())),
            Err(_) => Failure::Rejected("the set-up steps did not end in time".to_owned()),
        };
        tokio::time::timeout(settings.timeout, instance.backend.close()).await.ok();
        Err(failure.into_error())
    }

    async fn interpreter(&self, gate: Arc<dyn Gate>) -> Result<Interpreter, Failure> {
        let mut interpreter = Interpreter::connect(self.instance.clone(), self.scope.clone(), gate).await?;
        interpreter.prepare(&self.instance.program.session).await.map_err(|failure| match failure {
            Failure::BadGuard(_) => failure,
            _ => Failure::Rejected(format!("a session step failed: {}", failure.message())),
        })?;
        Ok(interpreter)
    }

    async fn clean_up(&self) -> Result<(), Failure> {
        let Some(documents) =
            self.instance.documents.as_ref().filter(|_| !self.instance.program.cleanup.is_empty())
        else {
            return Ok(());
        };
        let docs: Vec<String> = documents.read().keys().cloned().collect();
        let mut interpreter = self.interpreter(Arc::new(Transcript::default())).await?;
        let mut outcome = Ok(());
        for doc in docs {
            outcome = outcome.and(interpreter.clean_up(&doc).await);
        }
        outcome
    }
}

#[async_trait]
impl Target for GuardTarget {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        Ok(Box::new(self.interpreter(gate).await?))
    }

    fn clock_lead(&self) -> Duration {
        self.clock_lead
    }

    fn server_version(&self) -> Option<String> {
        self.instance.backend.version()
    }

    fn steps(&self) -> Steps {
        let program = &self.instance.program;
        let is_database = program.dialect.database().is_some();
        Steps {
            kind: if is_database { StepKind::Statement } else { StepKind::HttpCall },
            decide_outcome: is_database,
            can_hold_commit: program.is_single_statement(),
            hold_locks: program.begin.is_some(),
            has_proxy: false,
        }
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, Failure> {
        self.instance.backend.is_blocked(session).await.map_err(|error| error.failure)
    }

    async fn close(&self) -> Result<(), Failure> {
        let cleaned = self.clean_up().await;
        self.instance.backend.close().await.map_err(|error| error.failure).and(cleaned)
    }
}
