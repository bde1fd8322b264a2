//! Tests Rust code from a Rust test, with the command's probe, workloads, checks, shrinking and reports.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;
use toml::Spanned;

use crate::check::{AnomalyKind, Model};
use crate::client::{Ack, Act, Action, Client, Failure, Gate, LastReply, Target, Write};
use crate::history::Change;
use crate::report::files::masked;
use crate::report::{files, terminal};
use crate::results::store::RunFolder;
use crate::results::summary::Summary;
use crate::run::{Progress, Run};
use crate::suite::file::{Group, Suite};
use crate::suite::overrides::Overrides;
use crate::suite::plan::{DEFAULT_CLIENTS, Matrix};
use crate::suite::subject::Form;
use crate::support::exit::Exit;

/// A test's own runtime may have one thread, on which code that blocks could never race. This one is never
/// shut down, because connections that were opened on it may go back to the user's pool.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(DEFAULT_CLIENTS).enable_all().build());

/// Runs workloads against a [`Client`], as `lostwrite run` does against a guard.
///
/// ```no_run
/// use lostwrite::{Ack, Client, Failure, Harness, Value, Write, async_trait};
///
/// struct Devices;
///
/// #[async_trait]
/// impl Client for Devices {
///     async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
///         // Store `write.change` under `write.doc`.
///         Ok(Ack::default())
///     }
///
///     async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
///         // Load `doc`.
///         Ok(Value::Null)
///     }
/// }
///
/// # async fn test() -> anyhow::Result<()> {
/// // In a #[tokio::test]:
/// Harness::new("devices", || async { Ok(Devices) }).run().await?.assert_passed();
/// # Ok(()) }
/// ```
///
/// `lostwrite init rust` writes a whole example.
#[must_use = "a harness does nothing until it is run"]
pub struct Harness {
    name: String,
    target: Arc<dyn Target>,
    overrides: Overrides,
    counterexamples: Vec<Spanned<String>>,
    seed: u64,
    duration: Option<Duration>,
    out: Option<PathBuf>,
}

impl Harness {
    /// `connect` is called for each client, and again after a client's request ends in an unknown way.
    /// Reports call the code `name`.
    pub fn new<C, F>(name: &str, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        C: Client + 'static,
        F: Future<Output = Result<C, Failure>> + Send,
    {
        Self {
            name: name.to_owned(),
            target: Arc::new(Connector(connect)),
            overrides: Overrides::default(),
            counterexamples: Vec::new(),
            seed: rand::random::<u32>().into(),
            duration: None,
            out: None,
        }
    }

    /// The rules to judge by. The default is [`Model::Properties`].
    pub fn model(mut self, model: Model) -> Self {
        self.overrides.model = Some(model);
        self
    }

    /// Adds a built-in workload or a workload file. With none, every built-in workload of the model runs.
    pub fn workload(mut self, name_or_path: &str) -> Self {
        self.overrides.workloads.push(name_or_path.to_owned());
        self
    }

    /// Adds a counterexample that an earlier run of this name saved. It is replayed first, and must be gone.
    pub fn replay(mut self, path: &str) -> Self {
        self.counterexamples.push(Spanned::new(0..0, path.to_owned()));
        self
    }

    /// How many clients run at once. The default is 16.
    pub fn clients(mut self, count: usize) -> Self {
        self.overrides.clients = Some(count);
        self
    }

    /// Counts and shows this anomaly, but does not fail on it.
    pub fn allow(mut self, kind: AnomalyKind) -> Self {
        self.overrides.allow.push(kind);
        self
    }

    /// Sets what `--param` sets, such as `("attempts", 10)`, `("time_unit", "ms")` or `("id", "uuid")`.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.overrides.params.insert(name.to_owned(), value.into());
        self
    }

    /// The same seed gives the same plan. The default is a random one, which the report shows.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Spreads this much time over the workloads. The default is one round of each.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// A new or empty folder for the reports. The default is a new one under `reports/`.
    pub fn out(self, folder: impl Into<PathBuf>) -> Self {
        Self { out: Some(folder.into()), ..self }
    }

    /// An error is a bad setting or a folder that cannot be written. What the run found is in the report.
    pub async fn run(self) -> Result<Report> {
        let runtime = RUNTIME.as_ref()?;
        let interrupt = CancellationToken::new();
        let _stop_if_dropped = interrupt.clone().drop_guard();
        tokio::task::spawn_blocking(|| runtime.block_on(self.run_cells(interrupt))).await?
    }

    async fn run_cells(self, interrupt: CancellationToken) -> Result<Report> {
        // The cells are those that a program would get.
        let group = Group { exec: Some(String::new()), name: Some(self.name), ..Group::default() };
        let mut suite = Suite::of(group);
        suite.0[0].1.replay = self.counterexamples;
        let mut matrix = Matrix::of(&suite, &self.overrides)?;
        for plan in &mut matrix.cells {
            plan.subject.form = Form::Rust(self.target.clone());
            (plan.destination.name, plan.spec.db) = ("rust".to_owned(), "rust".to_owned());
            plan.spec.tested = plan.subject.tested();
        }
        let folder = RunFolder::create(self.out.as_deref())?;
        let mut summary = Summary::new(self.seed.to_string(), String::new());
        let end = self.duration.map(|duration| tokio::time::Instant::now() + duration);
        let (seed, notes) = (self.seed, Default::default());
        let run = Run { folder: folder.path(), seed, end, interrupt, progress: &Quiet, notes };
        let ran = run.all(matrix, &mut summary).await;
        files::save(&summary, folder.path())?;
        ran?;
        Ok(Report { summary, folder: folder.path().to_owned() })
    }
}

/// What a run found. It displays as the command's own output.
#[derive(Debug)]
#[must_use = "a run that found lost writes still returns a report; call `assert_passed`"]
pub struct Report {
    summary: Summary,
    folder: PathBuf,
}

impl Report {
    /// False after a violation, and also if the code could not be reached or too little was tested.
    pub fn passed(&self) -> bool {
        self.summary.exit() == Exit::Success
    }

    /// Fails the test with the whole report, unless the run [passed](Self::passed).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}");
    }

    /// Whether any workload met this anomaly, allowed or not.
    pub fn found(&self, kind: AnomalyKind) -> bool {
        self.summary.cells.iter().any(|cell| cell.findings.anomalies.contains_key(&kind))
    }

    /// The folder with `report.html`, `summary.json`, `junit.xml` and the histories.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = masked(&self.summary).map_err(|_| fmt::Error)?;
        anstream::adapter::strip_str(&terminal::run(&shown, Some(&self.folder))).fmt(f)
    }
}

struct Quiet;

impl Progress for Quiet {}

struct Connector<F>(F);

#[async_trait]
impl<C, F, Connect> Target for Connector<Connect>
where
    C: Client + 'static,
    F: Future<Output = Result<C, Failure>> + Send,
    Connect: Fn() -> F + Send + Sync,
{
    async fn connect(&self, _: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        Ok(Box::new(Abreast((self.0)().await?, LastReply::default())))
    }
}

/// Code that works in memory would end a write before the next client has begun its own.
struct Abreast<C>(C, LastReply);

#[async_trait]
impl<C: Client> Client for Abreast<C> {
    async fn create(&mut self, doc: &str) -> Result<(), Failure> {
        self.0.create(doc).await
    }

    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        tokio::task::yield_now().await;
        let Change::Act { action, racer, .. } = write.change else { return self.0.write(write).await };
        self.1.value = self.0.act(Act { doc: write.doc, action, racer: *racer }).await?;
        self.1.text = "ok".to_owned();
        Ok(Ack::default())
    }

    async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        self.0.actions().await
    }

    fn take_reply(&mut self) -> LastReply {
        std::mem::take(&mut self.1)
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        self.0.read(doc).await
    }

    fn survives(&self, failure: &Failure) -> bool {
        self.0.survives(failure)
    }
}
