//! Writes a history as it happens.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Change, Completion, FORMAT, Order, Outcome};
use crate::support::secret::mask_json;

const FLUSH_BYTES: usize = 64 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);

/// Shared by all clients. Call `invoke` before sending a request, and `complete` after its reply.
///
/// The clock is read under the same lock that orders the lines. So any prefix of the file holds every
/// write that its reads can have seen, and a killed run raises no false alarm.
pub struct Recorder {
    start: Instant,
    order: Order,
    sink: Arc<Mutex<Sink>>,
}

#[derive(Default)]
struct Sink {
    lines: Vec<u8>,
    file: Option<(File, PathBuf)>,
    error: Option<io::Error>,
    /// By process: whether its open operation is a read.
    reading: Vec<bool>,
}

impl Sink {
    /// After a failed write nothing more is written, because a gap would look like a lost write.
    fn flush(&mut self) {
        if let Some((file, _)) = &mut self.file {
            if self.error.is_none() {
                self.error = file.write_all(&self.lines).err();
            }
            self.lines.clear();
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.flush();
    }
}

fn lock(sink: &Mutex<Sink>) -> MutexGuard<'_, Sink> {
    sink.lock()
}

impl Recorder {
    /// `header` is an object of further fields for the header line.
    pub fn to_file(path: &Path, header: Value) -> io::Result<Self> {
        let mut first_line = json!({"type": "header", "format": FORMAT});
        if header.is_object() {
            crate::support::patch::merge(&mut first_line, &header);
        }
        let mut file = File::create(path)?;
        file.write_all(mask_json(&format!("{first_line}\n")).as_bytes())?;
        let recorder = Self::in_memory();
        lock(&recorder.sink).file = Some((file, path.to_owned()));
        let sink = Arc::downgrade(&recorder.sink);
        thread::Builder::new().name("history".to_owned()).spawn(move || {
            while sink.upgrade().map(|sink| lock(&sink).flush()).is_some() {
                thread::sleep(FLUSH_INTERVAL);
            }
        })?;
        Ok(recorder)
    }

    pub fn in_memory() -> Self {
        Self { start: Instant::now(), order: Order::Timestamp, sink: Arc::default() }
    }

    /// By arrival, writes are recorded without their timestamps, which is how a history names that rule.
    pub fn judged_by(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// No change means a read.
    pub fn invoke(&self, process: usize, doc: &str, change: Option<&Change>) {
        let invoke = Invoke::new(process, doc, change);
        let line = unclosed(&Invoke { ts: invoke.ts.filter(|_| self.order == Order::Timestamp), ..invoke });
        let mut sink = lock(&self.sink);
        if sink.reading.len() <= process {
            sink.reading.resize(process + 1, false);
        }
        sink.reading[process] = change.is_none();
        self.append(&mut sink, &line);
    }

    pub fn complete(&self, process: usize, completion: &Completion) {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            completion: &'a Completion,
            process: usize,
        }
        let mut line = unclosed(&Line { completion, process });
        let mut sink = lock(&self.sink);
        let was_read = sink.reading.get(process) == Some(&true);
        if was_read && completion.outcome == Outcome::Ok && completion.value.is_none() {
            line.extend_from_slice(br#","value":null"#);
        }
        self.append(&mut sink, &line);
    }

    pub fn fault(&self, kind: &str, active: bool) {
        let line = unclosed(&json!({"type": "fault", "kind": kind, "active": active}));
        self.append(&mut lock(&self.sink), &line);
    }

    fn append(&self, sink: &mut Sink, unclosed: &[u8]) {
        sink.lines.extend_from_slice(unclosed);
        sink.lines.extend_from_slice(br#","time":"#);
        write_json(&mut sink.lines, &(self.start.elapsed().as_nanos() as u64));
        sink.lines.extend_from_slice(b"}\n");
        if sink.lines.len() >= FLUSH_BYTES {
            sink.flush();
        }
    }

    /// Writes out what is left, and reports the first write that failed.
    pub fn finish(&self) -> Result<()> {
        let mut sink = lock(&self.sink);
        sink.flush();
        if let (Some(error), Some((_, path))) = (&sink.error, &sink.file) {
            bail!("cannot write {}: {error}", path.display());
        }
        Ok(())
    }

    /// All that an in-memory recorder holds.
    pub fn bytes(&self) -> Vec<u8> {
        lock(&self.sink).lines.clone()
    }
}

#[derive(Serialize)]
struct Invoke<'a> {
    r#type: &'static str,
    process: usize,
    f: &'static str,
    doc: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Argument<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Argument<'a> {
    Patch(&'a Value),
    Amount(i64),
    Action { action: &'a str, racer: u32 },
}

impl<'a> Invoke<'a> {
    fn new(process: usize, doc: &'a str, change: Option<&'a Change>) -> Self {
        let (f, ts, value) = match change {
            None => ("read", None, None),
            Some(Change::Patch { ts, value }) => ("write", Some(*ts), Some(Argument::Patch(value))),
            Some(Change::Add { value }) => ("add", None, Some(Argument::Amount(*value))),
            Some(Change::Act { action, racer, .. }) => {
                ("act", None, Some(Argument::Action { action, racer: *racer }))
            }
        };
        Self { r#type: "invoke", process, f, doc, ts, value }
    }
}

/// The line that asks a program to carry out an operation. It has no time, and no line ending.
pub fn invoke_line(process: usize, doc: &str, change: Option<&Change>) -> String {
    serde_json::to_string(&Invoke::new(process, doc, change)).expect("JSON values always serialise")
}

/// An object without its secrets, and without its closing brace, so that the time can follow.
fn unclosed(object: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_string(object).expect("JSON values always serialise");
    if let Cow::Owned(masked) = mask_json(&line) {
        line = masked;
    }
    line.pop();
    line.into_bytes()
}

fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("JSON values always serialise");
}
