//! Streams a history through the parser, so that its text is never in memory all at once.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::assemble::Assembler;
use super::chunk::{Chunk, MAX_LINE_BYTES};
use super::{History, edn};

/// Small enough for a chunk and its tables to stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;

/// Few operations take less, so room reserved by this measure is seldom outgrown.
const BYTES_PER_OP: u64 = 120;

/// What a history's own text cannot tell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// Each value is a pair of a key and a value, as in Jepsen's independent tests. The key is the document.
    pub independent: bool,
}

impl History {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_as(path, Layout::default())
    }

    pub fn read_as(path: &Path, layout: Layout) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Self::from_reader(&name, BufReader::new(file), size, layout)
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        Self::from_reader(name, bytes, bytes.len() as u64, Layout::default())
    }

    /// `size` is the number of bytes to expect, or 0 if that is not known.
    pub fn from_reader(
        name: &str,
        mut input: impl BufRead + Send,
        size: u64,
        layout: Layout,
    ) -> Result<Self> {
        let unreadable = || format!("cannot read {name}");

        let mut first =
            next_lines(&mut input, size.min(CHUNK_BYTES as u64) as usize).with_context(unreadable)?;
        if edn::is_edn(&first) {
            input.take(edn::MAX_BYTES as u64).read_to_end(&mut first).with_context(unreadable)?;
            return edn::read(name, &first, layout);
        }
        let mut assembler = Assembler::new(name, (size / BYTES_PER_OP) as usize);
        if first.len() < CHUNK_BYTES {
            assembler.add(Chunk::parse(&first, layout))?;
            return Ok(assembler.finish());
        }
        let rest = std::iter::repeat_with(|| next_lines(&mut input, CHUNK_BYTES));
        let chunks = std::iter::once(Ok(first))
            .chain(rest.take_while(|lines| !lines.as_ref().is_ok_and(Vec::is_empty)));
        let queue = Mutex::new(Queue { assembler, next: 0, early: BTreeMap::new() });
        chunks.fuse().enumerate().par_bridge().try_for_each(|(number, lines)| {
            let mut chunk = Chunk::parse(&lines.with_context(unreadable)?, layout);
            chunk.flattener.values.compact();
            queue.lock().expect("no other thread panicked").add(number, chunk)
        })?;
        Ok(queue.into_inner().expect("no other thread panicked").assembler.finish())
    }
}

/// A chunk's worth of bytes and the rest of their last line, unless that is too long to accept anyway.
fn next_lines(input: &mut impl BufRead, expected: usize) -> io::Result<Vec<u8>> {
    let mut lines = Vec::with_capacity(expected + expected / 16);
    if input.take(CHUNK_BYTES as u64).read_to_end(&mut lines)? == CHUNK_BYTES {
        input.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut lines)?;
    }
    Ok(lines)
}

/// Holds back chunks that were parsed ahead of their turn. After an error no turn comes, so the
/// error that is reported is the file's first.
struct Queue {
    assembler: Assembler,
    next: usize,
    early: BTreeMap<usize, Chunk>,
}

impl Queue {
    fn add(&mut self, number: usize, chunk: Chunk) -> Result<()> {
        self.early.insert(number, chunk);
        while let Some(chunk) = self.early.remove(&self.next) {
            self.assembler.add(chunk)?;
            self.next += 1;
        }
        Ok(())
    }
}
