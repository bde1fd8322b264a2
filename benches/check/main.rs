//! Measures the checkers against a bare scan of the same file, and against porcupine-rs.
//!
//!     cargo bench --bench check [-- [process] [arrival] [peer] [register] [FOLDER of EDN histories]]
//!
//! Inputs are generated in the target folder. The largest takes 2.5 GB of disk and 4 GiB of memory.

mod generate;
mod peer;
#[path = "../usage.rs"]
mod usage;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use generate::{Shape, generate};
use lostwrite::internal::Model;
use serde::de::IgnoredAny;
use usage::Usage;

const MILLION: usize = 1_000_000;
const TURNS: usize = 3;
const RUNS_A_TURN: usize = 3;
const REST: Duration = Duration::from_secs(20);

/// As in lostwrite itself. The peer gains more from it than our checker does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SHORT: Shape = Shape {
    model: Model::Properties,
    ops: MILLION,
    ops_per_doc: 16,
    clients: 16,
    team: 4,
    info: 0.05,
    lost: 0.0,
    deletes: 0.0,
    arrival: false,
    seed: 1,
};

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if usage::act_as_parent()? {
        return Ok(());
    }
    if words == ["--use-memory"] {
        std::hint::black_box(vec![1_u8; 4 << 30]);
        return Ok(());
    }
    let wants = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    if wants("process") {
        whole_process(folder.path())?;
    }
    if wants("arrival") {
        by_arrival(folder.path())?;
    }
    let file = folder.path().join("peer.jsonl");
    if wants("peer") {
        peer::properties(&file)?;
    }
    if wants("register") {
        peer::registers(&file)?;
    }
    words.iter().map(Path::new).filter(|path| path.is_dir()).try_for_each(peer::published)
}

fn row(what: &str, measured: &str, ratio: f64, target: &str) {
    println!("  {what:<34}{measured:<52}{ratio:>9.2}x  {target}");
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

#[derive(Clone, Copy)]
struct Measured {
    scan: f64,
    wall: f64,
    /// Seconds of CPU in lostwrite itself, and in the kernel.
    user: f64,
    system: f64,
    mib: f64,
}

impl Measured {
    const NONE: Self = Self { scan: f64::MAX, wall: f64::MAX, user: 0.0, system: 0.0, mib: 0.0 };

    /// The quicker check, with the quicker scan and the larger memory.
    fn or_better(self, other: Self) -> Self {
        let quicker = if other.wall < self.wall { other } else { self };
        Self { scan: self.scan.min(other.scan), mib: self.mib.max(other.mib), ..quicker }
    }
}

impl std::fmt::Display for Measured {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { scan, wall, user, system, mib } = self;
        write!(f, "{wall:.2} s, {user:.2} + {system:.2} CPU s, {mib:.0} MiB; scan {scan:.2} s")
    }
}

fn whole_process(folder: &Path) -> Result<()> {
    println!("lostwrite check, whole process, on {} threads", rayon::current_num_threads());
    let hot_shape = Shape { ops_per_doc: MILLION, clients: 64, ..SHORT };
    let lossy = |shape| Shape { lost: 0.02, ..shape };
    let counter = |shape| Shape { model: Model::Counter, ..shape };
    let shapes = [SHORT, hot_shape, lossy(SHORT), lossy(hot_shape), counter(SHORT), counter(hot_shape)];
    let [short, hot, lossy_short, lossy_hot, short_counters, hot_counter] = measure(shapes, folder)?;
    let like_valid = "the valid documents (at most 1.5x)";
    for (name, measured, against, target) in [
        ("1M on short documents", short, short.scan, "the scan (at most 2x, 200 MiB)"),
        ("1M on one document, 64 clients", hot, hot.scan, "the scan (at most 4x, 400 MiB)"),
        ("short, with anomalies", lossy_short, short.wall, like_valid),
        ("one document, with anomalies", lossy_hot, hot.wall, like_valid),
        ("short counters", short_counters, short.wall, like_valid),
        ("one counter", hot_counter, hot.wall, like_valid),
    ] {
        row(name, &measured.to_string(), measured.wall / against, target);
    }
    growth(&folder.join("short.jsonl"), &folder.join("long.jsonl"))
}

fn by_arrival(folder: &Path) -> Result<()> {
    println!("lostwrite check by arrival, whole process, on {} threads", rayon::current_num_threads());
    let short = Shape { arrival: true, ..SHORT };
    let hot = Shape { ops_per_doc: MILLION, clients: 64, ..short };
    let (names, shapes) = (
        [
            "1M on short documents",
            "short, with deletes",
            "short, with anomalies",
            "1M on documents of 60",
            "1M on one document, 64 clients",
            "one document, with anomalies",
        ],
        [
            short,
            Shape { deletes: 0.2, ..short },
            Shape { lost: 0.02, ..short },
            Shape { ops_per_doc: 60, ..short },
            hot,
            Shape { lost: 0.02, ..hot },
        ],
    );
    for (name, measured) in names.into_iter().zip(measure(shapes, folder)?) {
        row(name, &measured.to_string(), measured.wall / measured.scan, "the scan (at most 4x)");
    }
    let ([small], [large]) =
        (measure([short], folder)?, measure([Shape { ops: 10 * MILLION, ..short }], folder)?);
    row("10M on short documents", &large.to_string(), large.wall / small.wall, "the time of 1M");
    Ok(())
}

/// A virtual machine may hand idle memory back to its host, and then takes seconds for each GiB that it wants again.
/// A short check that is repeated escapes that and a long one does not, so both sizes start from the same state.
fn growth(short_path: &Path, long_path: &Path) -> Result<()> {
    save(SHORT, short_path)?;
    save(Shape { ops: 10 * MILLION, ..SHORT }, long_path)?;
    for (state, is_idle) in [("in use", false), ("idle", true)] {
        let mut best = [Measured::NONE; 2];
        for _ in 0..TURNS {
            for (best, path) in best.iter_mut().zip([short_path, long_path]) {
                if is_idle {
                    std::thread::sleep(REST);
                } else {
                    Command::new(std::env::current_exe()?).arg("--use-memory").status()?;
                }
                *best = best.or_better(measure_once(path, 0)?);
            }
        }
        let [short, long] = best;
        row(&format!("1M short, memory {state}"), &short.to_string(), short.wall / short.scan, "the scan");
        let what = format!("10M short, memory {state}");
        row(&what, &long.to_string(), long.wall / short.wall, "the time of 1M (at most 12x)");
        row("", "", long.mib / short.mib, "the memory of 1M (at most 11x)");
    }
    Ok(())
}

fn save(shape: Shape, path: &Path) -> Result<()> {
    generate(shape, path, drop)?;
    Ok(File::open(path)?.sync_all()?)
}

/// Takes turns between the histories, and between the check and the scan, and keeps the best time of each.
fn measure<const N: usize>(shapes: [Shape; N], folder: &Path) -> Result<[Measured; N]> {
    let folder = tempfile::tempdir_in(folder)?;
    let path = |number: usize| folder.path().join(format!("{number}.jsonl"));
    (0..N).try_for_each(|number| save(shapes[number], &path(number)))?;
    let mut best = [Measured::NONE; N];
    for _ in 0..TURNS {
        for (number, best) in best.iter_mut().enumerate() {
            for _ in 0..RUNS_A_TURN {
                *best = best.or_better(measure_once(&path(number), i32::from(shapes[number].lost > 0.0))?);
            }
        }
    }
    Ok(best)
}

fn measure_once(path: &Path, exit: i32) -> Result<Measured> {
    let Usage { wall, user, system, mib } =
        Usage::of(Command::new(env!("CARGO_BIN_EXE_lostwrite")).arg("check").arg(path), exit)?;
    Ok(Measured { scan: bare_scan(path)?, wall, user, system, mib })
}

/// One thread that reads the file and only validates its JSON.
fn bare_scan(path: &Path) -> Result<f64> {
    let start = Instant::now();
    let (mut input, mut line) = (BufReader::with_capacity(1 << 18, File::open(path)?), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        serde_json::from_slice::<IgnoredAny>(&line)?;
        line.clear();
    }
    Ok(start.elapsed().as_secs_f64())
}
