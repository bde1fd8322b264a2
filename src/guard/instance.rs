//! A guard that is set up on one server, in a place of its own.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use minijinja::Value;
use parking_lot::RwLock;

use super::CompiledGuard;
use super::interpreter::Interpreter;
use super::scope::{Name, Scope};
use super::template::Encoding;
use crate::client::{Client, Failure, Gate, Settings, StepKind, Steps, Target, Transcript};
use crate::database::{self, Address, Backend, Dialect, SqlStatement, Statement};
use crate::support::secret;

type Names = Vec<(Name, Value)>;

/// What a guard's connections share.
pub struct Instance {
    pub program: Arc<CompiledGuard>,
    pub backend: Box<dyn Backend>,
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
        scope.set(&"namespace".into(), format!("lostwrite{:012x}", rand::random::<u64>() >> 16));
        let address = match program.dialect {
            Dialect::Http if !address.is_http() => {
                service_address(&program, &mut scope, address, folder).await?
            }
            _ => address.clone(),
        };
        let set_isolation = settings.isolation.and_then(|level| match program.dialect {
            Dialect::Mysql => Some(format!("SET SESSION TRANSACTION ISOLATION LEVEL {}", level.sql())),
            Dialect::Postgres => {
                Some(format!("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {}", level.sql()))
            }
            _ => None,
        });
        let named = program
            .setup
            .iter()
            .chain(&program.session)
            .flat_map(|step| &step.lets)
            .map(|(name, _)| name.clone());
        let keeps_documents =
            !program.cleanup.is_empty() || program.create.iter().any(|step| !step.lets.is_empty());
        let instance = Arc::new(Instance {
            backend: database::open(program.dialect, &address, settings, program.tables).await?,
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
            let mut interpreter = Interpreter::connect(instance.clone(), scope, gate).await?;
            interpreter.prepare(&instance.program.setup).await?;
            Ok(interpreter.scope)
        };
        let failure = match tokio::time::timeout(settings.timeout, set_up).await {
            Ok(Ok(scope)) => return Ok(Self { instance, scope }),
            Ok(Err(failure @ Failure::BadGuard(_))) => failure,
            Ok(Err(failure)) => Failure::Rejected(format!("a set-up step failed: {}", failure.message())),
            Err(_) => Failure::Rejected("the set-up steps did not end in time".to_owned()),
        };
        tokio::time::timeout(settings.timeout, instance.backend.close()).await.ok();
        Err(failure.into_error())
    }

    async fn interpreter(&self, gate: Arc<dyn Gate>) -> Result<Interpreter, Failure> {
        let mut interpreter = Interpreter::connect(self.instance.clone(), self.scope.clone(), gate).await?;
        interpreter.prepare(&self.instance.program.session).await?;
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

/// The guard's own base URL, once its service, if it starts one, is ready.
async fn service_address(
    program: &CompiledGuard,
    scope: &mut Arc<Scope>,
    database: &Address,
    folder: &Path,
) -> anyhow::Result<Address> {
    let port = program.service.as_ref().map(|service| service.port()).transpose()?;
    scope.set(&"port".into(), port);
    let url = match (&program.base_url, port) {
        (Some(base_url), _) => {
            base_url.text(&program.environment, scope, Encoding::Verbatim).map_err(Failure::into_error)?
        }
        (None, Some(port)) => format!("http://127.0.0.1:{port}"),
        (None, None) => anyhow::bail!("an HTTP guard needs `base_url` in [http], or `--db URL`"),
    };
    if let Some(service) = &program.service {
        service.start_once(&url, database, folder).await?;
    }
    match database.proxy.as_ref().filter(|_| database.url.is_empty()) {
        Some(proxy) => Ok(Address { url: proxy.reroute(&url)?, proxy: Some(proxy.clone()) }),
        None => Ok(Address { url, proxy: None }),
    }
}

#[async_trait]
impl Target for GuardTarget {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        Ok(Box::new(self.interpreter(gate).await?))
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
