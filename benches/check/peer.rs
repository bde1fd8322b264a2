//! Checking alone, against porcupine-rs. Both get their input parsed and reduced to integers, and one thread.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lostwrite::internal::{Fact, Function, History, Model, Options, check};
use porcupine_rs::{CheckResult, Operation, check_operations, check_operations_timeout};

use crate::generate::{Action, Shape, Simulated, Stored, generate};
use crate::{SHORT, row, seconds};

/// Its memory grows with its time, so this also keeps it within a few GB.
const PATIENCE: Duration = Duration::from_secs(8);
const TURNS: usize = 15;

#[derive(Clone)]
struct Store;

impl porcupine_rs::Model for Store {
    type State = Stored;
    /// With whether the outcome is unknown, in which case a cas need not have matched.
    type Op = (Action, bool);
    type Metadata = ();

    fn init() -> Stored {
        Stored::default()
    }

    fn step(stored: &Stored, &(action, unknown): &Self::Op) -> (bool, Stored) {
        action.on(*stored).map_or((unknown, *stored), |after| (true, after))
    }
}

type Docs = BTreeMap<usize, Vec<Operation<Store>>>;

fn add(docs: &mut Docs, op: Simulated) {
    let unknown = op.outcome == "info";
    if op.outcome != "fail" {
        let return_time = if unknown { i64::MAX } else { op.completed };
        let op_for_peer = Operation {
            client_id: None,
            call_time: op.invoked,
            return_time,
            op: (op.action, unknown),
            metadata: None,
        };
        docs.entry(op.doc).or_default().push(op_for_peer);
    }
}

fn generated(shape: Shape, file: &Path) -> Result<(History, Docs)> {
    let mut docs = Docs::new();
    generate(shape, file, |op| add(&mut docs, op))?;
    Ok((History::read(file)?, docs))
}

/// Our time and the peer's, or nothing if it gives up. Called without a timeout, it starts no thread.
fn race(history: &History, model: Model, docs: &Docs) -> Result<Option<(f64, f64)>> {
    if let ([ops], true) = (&docs.values().collect::<Vec<_>>()[..], history.ops().len() > 100)
        && check_operations_timeout(ops, PATIENCE) == CheckResult::Unknown
    {
        return Ok(None);
    }
    let options = Options { model, ..Options::default() };
    let findings = check(history, &options)?;
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let (mut ours, mut theirs, mut invalid) = (f64::MAX, f64::MAX, 0);
    // In turns, so that a busy neighbour of the machine slows both sides alike.
    let started = Instant::now();
    for _ in (0..TURNS).take_while(|_| started.elapsed() < PATIENCE) {
        ours = ours.min(one_thread.install(|| seconds(|| drop(check(history, &options)))));
        theirs = theirs.min(seconds(|| invalid = docs.values().filter(|ops| !check_operations(ops)).count()));
    }
    let violating = findings.violating_docs.len();
    ensure!(invalid == violating, "the peer finds {invalid} invalid documents, and lostwrite {violating}");
    // Only a register's search can give up. With 16 clients on 16 operations, a document may just have few reads.
    ensure!(model != Model::CasRegister || findings.inconclusive.is_empty(), "{:?}", findings.inconclusive);
    Ok(Some((ours, theirs)))
}

fn show(what: &str, (ours, theirs): (f64, f64), target: &str) {
    row(what, &format!("{:.2} ms against {:.2} ms", ours * 1e3, theirs * 1e3), theirs / ours, target);
}

pub fn properties(file: &Path) -> Result<()> {
    println!("Checking documents alone, against porcupine-rs, one thread each");
    let short = [
        ("1M short, 4 clients a document", SHORT),
        ("  with anomalies", Shape { lost: 0.02, ..SHORT }),
        ("  with deletes", Shape { deletes: 0.1, ..SHORT }),
        ("  with 1 client", Shape { team: 1, ..SHORT }),
        ("  with 2 clients", Shape { team: 2, ..SHORT }),
        ("  with 8 clients", Shape { team: 8, ..SHORT }),
        ("  with 16 clients", Shape { team: 16, ..SHORT }),
    ];
    for (name, shape) in short {
        let (history, docs) = generated(shape, file)?;
        if let Some(times) = race(&history, Model::Properties, &docs)? {
            show(name, times, "as fast (at least 5x)");
        }
    }
    let mut largest = None;
    for ops in [1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000] {
        let (history, docs) = generated(Shape { ops, ops_per_doc: ops, info: 0.0, ..SHORT }, file)?;
        let Some(times) = race(&history, Model::Properties, &docs)? else { break };
        largest = Some((ops, times));
    }
    if let Some((ops, times)) = largest {
        let target = format!("as fast (at least 1000x); the most that it finishes in {PATIENCE:?}");
        show(&format!("{ops} on one document, 16 clients"), times, &target);
    }
    Ok(())
}

pub fn registers(file: &Path) -> Result<()> {
    println!("Checking registers alone, 5% of writes unknown, against porcupine-rs, one thread each");
    let cases =
        [("valid", 100, 5, 0.0), ("valid", 1000, 5, 0.0), ("valid", 300, 10, 0.0), ("lossy", 200, 5, 0.1)];
    for (name, ops, clients, lost) in cases {
        let mut total = (0.0, 0.0);
        let mut finished = 0;
        for seed in 0..20 {
            let shape =
                Shape { model: Model::CasRegister, ops, ops_per_doc: ops, clients, lost, seed, ..SHORT };
            let (history, docs) = generated(shape, file)?;
            let Some((ours, theirs)) = race(&history, Model::CasRegister, &docs)? else { break };
            total = (total.0 + ours, total.1 + theirs);
            finished += 1;
        }
        let what = format!("{finished} {name}, {ops} by {clients} clients");
        show(
            &what,
            total,
            if finished < 20 {
                "as fast (at least 2x); it gave up on the next"
            } else {
                "as fast (at least 2x)"
            },
        );
    }
    Ok(())
}

/// Every register history in a folder, and in the folders inside it.
pub fn published(folder: &Path) -> Result<()> {
    let (mut total, mut finished, mut given_up) = ((0.0, 0.0), 0, 0);
    let mut paths = vec![folder.to_owned()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
        } else if path.extension().is_some_and(|extension| extension == "edn") {
            let history = History::read(&path)?;
            match race(&history, Model::CasRegister, &as_integers(&history))? {
                Some((ours, theirs)) => {
                    (total, finished) = ((total.0 + ours, total.1 + theirs), finished + 1)
                }
                None => given_up += 1,
            }
        }
    }
    println!("Checking {} alone, against porcupine-rs, one thread each", folder.display());
    show(
        &format!("{finished} histories"),
        total,
        &format!("as fast (at least 2x); it gave up on {given_up} more"),
    );
    Ok(())
}

fn as_integers(history: &History) -> Docs {
    let mut numbers = HashMap::from([(Fact::NULL, 0)]);
    let mut number = |digest| {
        let next = numbers.len() as i64;
        *numbers.entry(digest).or_insert(next)
    };
    let mut docs = Docs::new();
    for op in history.ops().iter().filter(|op| op.is_ok() || !op.is_read() && !op.failed()) {
        let action = match op.f {
            Function::Cas => {
                let pair: Vec<_> = history.facts(op).map(|fact| number(fact.digest)).collect();
                Action::Cas(pair[0], pair[1])
            }
            Function::Read => Action::Read([number(history.digest(op)), 0, 0, 0]),
            _ => Action::Set(number(history.digest(op))),
        };
        let outcome = if op.is_ok() { "ok" } else { "info" };
        add(&mut docs, Simulated { doc: 0, action, outcome, invoked: op.invoked, completed: op.completed });
    }
    docs
}
