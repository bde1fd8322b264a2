//! Histories from a simulated store that is correct, unless it is told to lose writes.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

use lostwrite::internal::Model;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

pub const KEYS: usize = 4;
const REGISTER_VALUES: i64 = 5;
const FIRST_TS: i64 = 1_800_000_000_000_000;

#[derive(Clone, Copy)]
pub struct Shape {
    pub model: Model,
    pub ops: usize,
    pub ops_per_doc: usize,
    pub clients: usize,
    /// How many of them work on one short document together.
    pub team: usize,
    /// The share of writes whose outcome is unknown. Half of them take effect.
    pub info: f64,
    /// The share of acknowledged writes that are lost.
    pub lost: f64,
    /// The share of writes that delete their keys.
    pub deletes: f64,
    /// Whether writes have no timestamps, and the last to be served wins.
    pub arrival: bool,
    pub seed: u64,
}

/// By key: the timestamp of the write that it holds, or 0. A counter or a register uses only the first.
pub type Stored = [i64; KEYS];

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Read(Stored),
    /// A read where there are deletes, which have the odd timestamps.
    ReadLive(Stored),
    /// `keys` is a set of bits.
    Patch {
        ts: i64,
        keys: u8,
    },
    Delete {
        ts: i64,
        keys: u8,
    },
    Add(i64),
    Set(i64),
    Cas(i64, i64),
}

impl Action {
    /// What the store holds afterwards, unless the action cannot happen now.
    pub fn on(self, mut stored: Stored) -> Option<Stored> {
        match self {
            Self::Read(seen) => return (seen == stored).then_some(stored),
            Self::ReadLive(seen) => return (seen == live(stored)).then_some(stored),
            Self::Patch { ts, keys } | Self::Delete { ts, keys } => {
                (0..KEYS)
                    .filter(|key| keys >> key & 1 == 1)
                    .for_each(|key| stored[key] = stored[key].max(ts));
            }
            Self::Add(amount) => stored[0] += amount,
            Self::Cas(expected, _) if expected != stored[0] => return None,
            Self::Set(value) | Self::Cas(_, value) => stored[0] = value,
        }
        Some(stored)
    }
}

fn live(stored: Stored) -> Stored {
    stored.map(|ts| if ts % 2 == 0 { ts } else { 0 })
}

#[derive(Clone, Copy)]
pub struct Simulated {
    pub doc: usize,
    pub action: Action,
    pub outcome: &'static str,
    pub invoked: i64,
    pub completed: i64,
}

enum Phase {
    Idle,
    Sent(Simulated),
    Served(Simulated),
}

/// Writes the history to `path`, and hands each finished operation to `keep`.
pub fn generate(shape: Shape, path: &Path, mut keep: impl FnMut(Simulated)) -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(shape.seed);
    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    let mut store: HashMap<usize, Stored> = HashMap::new();
    let mut phases: Vec<_> = (0..shape.clients).map(|_| Phase::Idle).collect();
    let mut agenda: BinaryHeap<_> =
        (0..shape.clients).map(|client| Reverse((client as i64, client))).collect();
    // Teams work through documents of their own. A hot document has one team.
    let teams = if shape.ops_per_doc < shape.ops { shape.clients.div_ceil(shape.team) } else { 1 };
    let mut sent_by_team = vec![0; teams];
    let mut sent = 0;
    while let Some(Reverse((time, client))) = agenda.pop() {
        phases[client] = match phases[client] {
            Phase::Idle if sent == shape.ops => continue,
            Phase::Idle => {
                let team = client % teams;
                let (round, place) =
                    (sent_by_team[team] / shape.ops_per_doc, sent_by_team[team] % shape.ops_per_doc);
                let action = draw(&mut rng, shape, sent, place);
                (sent, sent_by_team[team]) = (sent + 1, sent_by_team[team] + 1);
                let op = Simulated {
                    doc: round * teams + team,
                    action,
                    outcome: "ok",
                    invoked: time,
                    completed: time,
                };
                write_invoke(&mut out, client, &op, shape.arrival)?;
                Phase::Sent(op)
            }
            Phase::Sent(op) => Phase::Served(serve(&mut rng, shape, op, store.entry(op.doc).or_default())),
            Phase::Served(op) => {
                let op = Simulated { completed: time, ..op };
                write_completion(&mut out, client, &op, shape.model)?;
                keep(op);
                Phase::Idle
            }
        };
        let longest = if matches!(phases[client], Phase::Idle) { 20_000 } else { 200_000 };
        agenda.push(Reverse((time + rng.random_range(1..longest), client)));
    }
    out.flush()
}

fn draw(rng: &mut ChaCha8Rng, shape: Shape, sent: usize, place: usize) -> Action {
    let is_read = rng.random_bool(0.5) || place + 1 == shape.ops_per_doc;
    let mut value = || rng.random_range(1..=REGISTER_VALUES);
    match shape.model {
        _ if is_read && shape.deletes > 0.0 => Action::ReadLive([0; KEYS]),
        _ if is_read => Action::Read([0; KEYS]),
        Model::Counter if shape.ops_per_doc <= 16 => Action::Add(4_i64.pow(place as u32)),
        Model::Counter => Action::Add(1),
        Model::CasRegister => [Action::Set(value()), Action::Cas(value(), value())][rng.random_range(0..2)],
        _ => {
            // Distinct, and up to a hundred operations out of order.
            let ts = 1 + 100 * (sent as i64 + sent as i64 * 37 % 100) + sent as i64 % 100;
            let keys = rng.random_range(1..1 << KEYS);
            match shape.deletes {
                0.0 => Action::Patch { ts, keys },
                share if rng.random_bool(share) => Action::Delete { ts: 2 * ts + 1, keys },
                _ => Action::Patch { ts: 2 * ts, keys },
            }
        }
    }
}

fn serve(rng: &mut ChaCha8Rng, shape: Shape, op: Simulated, stored: &mut Stored) -> Simulated {
    match op.action {
        Action::Read(_) => return Simulated { action: Action::Read(*stored), ..op },
        Action::ReadLive(_) => return Simulated { action: Action::ReadLive(live(*stored)), ..op },
        _ => {}
    }
    let mut before = *stored;
    if let (true, Action::Patch { keys, .. } | Action::Delete { keys, .. }) = (shape.arrival, op.action) {
        (0..KEYS).filter(|key| keys >> key & 1 == 1).for_each(|key| before[key] = 0);
    }
    let (after, unknown) = (op.action.on(before), rng.random_bool(shape.info));
    if !rng.random_bool(if unknown { 0.5 } else { shape.lost }) {
        *stored = after.unwrap_or(*stored);
    }
    Simulated { outcome: if unknown { "info" } else { after.map_or("fail", |_| "ok") }, ..op }
}

fn write_invoke(out: &mut impl Write, client: usize, op: &Simulated, arrival: bool) -> Result<()> {
    let (f, argument) = match op.action {
        Action::Read(_) | Action::ReadLive(_) => ("read", String::new()),
        Action::Add(amount) => ("add", format!(r#","value":{amount}"#)),
        Action::Set(value) => ("write", format!(r#","value":{value}"#)),
        Action::Cas(expected, new) => ("cas", format!(r#","value":[{expected},{new}]"#)),
        Action::Patch { ts, keys } | Action::Delete { ts, keys } => {
            let deletes = matches!(op.action, Action::Delete { .. });
            let patch = document(std::array::from_fn(|key| ts * i64::from(keys >> key & 1)), deletes);
            let ts = if arrival { String::new() } else { format!(r#","ts":{}"#, FIRST_TS + ts) };
            ("write", format!(r#"{ts},"value":{patch}"#))
        }
    };
    let Simulated { doc, invoked, .. } = op;
    writeln!(
        out,
        r#"{{"type":"invoke","process":{client},"f":"{f}","doc":"d{doc}"{argument},"time":{invoked}}}"#
    )
}

fn write_completion(out: &mut impl Write, client: usize, op: &Simulated, model: Model) -> Result<()> {
    let result = match (op.action, model) {
        (Action::Read(stored) | Action::ReadLive(stored), Model::Properties) => {
            format!(r#","value":{}"#, document(stored, false))
        }
        (Action::Read([0, ..]), _) => r#","value":null"#.to_owned(),
        (Action::Read([value, ..]), _) => format!(r#","value":{value}"#),
        _ if op.outcome == "ok" => r#","applied":true"#.to_owned(),
        _ => String::new(),
    };
    let Simulated { outcome, completed, .. } = op;
    writeln!(out, r#"{{"type":"{outcome}","process":{client}{result},"time":{completed}}}"#)
}

/// A string, an integer, and a nested decimal and string, each unique to its write.
fn document([label, level, temperature, mode]: Stored, deletes: bool) -> String {
    let object = |members: &[Option<String>]| {
        format!("{{{}}}", members.iter().flatten().cloned().collect::<Vec<_>>().join(","))
    };
    let leaf = |key: &str, ts: i64, value: String| {
        (ts > 0).then(|| format!(r#""{key}":{}"#, if deletes { "null" } else { &value }))
    };
    let nested = [
        leaf("localTemp", temperature, format!("{temperature}.5")),
        leaf("fanMode", mode, format!(r#""auto{mode}""#)),
    ];
    object(&[
        leaf("label", label, format!(r#""room {label}""#)),
        leaf("level", level, level.to_string()),
        (temperature + mode > 0).then(|| format!(r#""thermostat":{}"#, object(&nested))),
    ])
}
