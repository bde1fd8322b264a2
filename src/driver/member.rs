//! One client: it sends its operations, and records each before and after.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::{Shared, shifted};
use crate::client::{Caller, Failure, Gate, Settings, Target, Turn, Write};
use crate::history::Outcome;
use crate::workload::{Lane, PlannedOp};

/// How long the final reads may fail in a row, at least, while the target recovers from faults.
const RECOVERY: Duration = Duration::from_secs(20);

const FIRST_WAIT: Duration = Duration::from_millis(10);

/// Holds a write between its steps for the planned time, on its first attempt.
#[derive(Default)]
struct Pause {
    micros: AtomicU64,
    attempts: AtomicU64,
}

#[async_trait]
impl Gate for Pause {
    async fn before(&self, turn: Turn) -> Result<(), Failure> {
        let micros = self.micros.load(Ordering::Relaxed);
        match turn {
            _ if micros == 0 => {}
            Turn::Statement(0) => drop(self.attempts.fetch_add(1, Ordering::Relaxed)),
            Turn::Statement(_) if self.attempts.load(Ordering::Relaxed) == 1 => {
                tokio::time::sleep(Duration::from_micros(micros)).await
            }
            Turn::Statement(_) | Turn::Commit => {}
        }
        Ok(())
    }
}

pub struct Member {
    pub process: usize,
    pub caller: Caller,
    pause: Arc<Pause>,
    timeout: Duration,
    shared: Arc<Shared>,
    /// The document that the conflict policy has stopped this client from writing to.
    stopped_on: Option<Arc<str>>,
}

impl Member {
    pub async fn connect(
        process: usize,
        target: Arc<dyn Target>,
        settings: Settings,
        seed: u64,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let pause = Arc::new(Pause::default());
        let target = match &shared.traffic {
            Some(traffic) => traffic.wrap(target, process),
            None => target,
        };
        let timeout = settings.timeout;
        let mut caller = Caller::new(
            target,
            pause.clone(),
            settings,
            shared.stop.clone(),
            seed.wrapping_add(process as u64),
        );
        caller.connect().await.map_err(Failure::into_error)?;
        Ok(Self { process, caller, pause, timeout, shared, stopped_on: None })
    }

    pub async fn send(&mut self, doc: &Arc<str>, origin: i64, lane: Lane) -> Result<()> {
        for op in lane {
            match op {
                _ if self.shared.stop.is_cancelled() => break,
                PlannedOp::Read => drop(self.read(doc).await?),
                PlannedOp::Write { .. } if self.stopped_on.as_ref() == Some(doc) => {}
                PlannedOp::Write { change, request, pause } => {
                    self.pause.micros.store(pause.as_micros() as u64, Ordering::Relaxed);
                    self.pause.attempts.store(0, Ordering::Relaxed);
                    self.write(Write { doc, change: &shifted(change, origin), request }).await?;
                    if self.caller.must_stop() {
                        self.stopped_on = Some(doc.clone());
                    }
                }
            }
        }
        Ok(())
    }

    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        self.shared.recorder.invoke(self.process, write.doc, Some(write.change));
        let completion = self.caller.write(write).await?;
        self.shared.recorder.complete(self.process, &completion);
        if completion.outcome == Outcome::Ok {
            self.shared.acknowledged.fetch_add(1, Ordering::Relaxed);
        } else if !matches!(self.caller.last_failure, Some(Failure::Conflict(_))) {
            self.shared.errors.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn read(&mut self, doc: &str) -> Result<Outcome> {
        self.shared.recorder.invoke(self.process, doc, None);
        let completion = self.caller.read(doc).await?;
        self.shared.recorder.complete(self.process, &completion);
        Ok(completion.outcome)
    }

    /// Keeps trying until no read has worked for as long as a request may take.
    pub async fn final_reads(mut self, docs: Vec<Arc<str>>) -> Result<()> {
        let patience =
            self.timeout.max(if self.shared.traffic.is_some() { RECOVERY } else { Duration::ZERO });
        let (mut unread, mut failures) = (VecDeque::from(docs), 0);
        let mut deadline = Instant::now() + patience;
        while let Some(doc) = unread.pop_front() {
            if self.read(&doc).await? == Outcome::Ok {
                (failures, deadline) = (0, Instant::now() + patience);
                continue;
            }
            failures += 1;
            if failures >= 3 && Instant::now() >= deadline {
                break;
            }
            // One document that cannot be read must not keep the others from it.
            unread.push_back(doc);
            tokio::time::sleep(self.caller.pause().max(FIRST_WAIT * (1 << failures.min(5)))).await;
        }
        Ok(())
    }
}
