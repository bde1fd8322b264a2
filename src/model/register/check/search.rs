//! A depth-first search for a valid order, which can be paused.
//!
//! How many `info` operations have been used is kept apart from the state. A dead end is remembered
//! with the shortage of them that caused it, and rules out that state under any equal or worse shortage.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Violation;
use super::moves::{Chain, Chains, Move, State, Unseen};
use super::schedule::{Call, Event, InFlight, Schedule, Step};
use super::sets::{Shortage, Slots};
use crate::check::doc::OpId;

/// A state with more chains of one length than this is beyond any budget.
const MOST_CHAINS: usize = 1 << 20;

/// Chains are listed by recursion, which must fit on the stack.
const LONGEST_CHAIN: usize = 1000;

pub enum Progress {
    Passed,
    Exhausted,
    Paused,
}

/// Moves are listed a few at a time, the likeliest first, because most states never need the rest.
#[derive(Clone, Copy)]
enum Stage {
    Own,
    Early,
    Chains(usize),
    Over,
}

struct Frame<const WORDS: usize> {
    state: State<WORDS>,
    /// The `info` operations that the move into this state used.
    spent: Chain,
    last_change: Option<OpId>,
    next_stage: Stage,
    /// Its untried moves are those of `Search::moves` from here on.
    first_move: usize,
    shortage: Shortage,
}

pub struct Search<'a, const WORDS: usize> {
    in_flight: InFlight<'a, WORDS>,
    /// The search passes when it gets to this event.
    goal: usize,
    /// The states to start from that have not been tried.
    starts: Vec<State<WORDS>>,
    stack: Vec<Frame<WORDS>>,
    moves: Vec<Move>,
    /// By class.
    used: Vec<u32>,
    dead_ends: FxHashMap<State<WORDS>, SmallVec<[Shortage; 1]>>,
    shortage_bytes: usize,
    overwhelmed: bool,
    pub steps: u64,
    pub furthest: usize,
    pub violation: Violation,
}

impl<'a, const WORDS: usize> Search<'a, WORDS> {
    pub fn from_start(schedule: &'a Schedule) -> Self {
        let none = Slots::NONE;
        let nil = State { position: 0, value: 0, done: none, optional: none, unseen: Unseen::Nothing };
        Self {
            in_flight: InFlight::new(schedule),
            goal: schedule.events.len(),
            starts: vec![nil],
            stack: Vec::new(),
            moves: Vec::new(),
            used: vec![0; schedule.classes.len()],
            dead_ends: FxHashMap::default(),
            shortage_bytes: 0,
            overwhelmed: false,
            steps: 0,
            furthest: 0,
            violation: Violation::default(),
        }
    }

    /// Tries to get past `obstacle` from `width` events before it, granting whatever the past might have:
    /// any value, each call in flight done or not, and every `info` operation unused.
    pub fn of_window(schedule: &'a Schedule, obstacle: usize, width: usize) -> Self {
        let mut search = Self { goal: obstacle + 1, ..Self::from_start(schedule) };
        let start = obstacle.saturating_sub(width);
        search.in_flight.seek(start);
        let in_flight = &search.in_flight;
        let (mut reads, mut needed) = (Slots::NONE, vec![0]);
        for call in in_flight.all.iter().map(|slot| in_flight.call(slot)) {
            reads.set(call.slot, call.step.only_reads());
            needed.extend(call.step.needs);
        }
        // A value that nothing needs is no better than any other.
        needed.extend(schedule.classes.iter().filter_map(|class| class.step.needs));
        needed.extend(schedule.events[start..obstacle].iter().filter_map(|event| match event {
            Event::Invoke(call) => call.step.needs,
            _ => None,
        }));
        needed.sort_unstable();
        needed.dedup();
        let any = State { position: start as u32, done: reads, optional: in_flight.all, ..search.starts[0] };
        search.starts = needed.into_iter().map(|value| State { value, ..any }).collect();
        search
    }

    /// An estimate, with room for the moment when a list or table grows.
    pub fn bytes(&self) -> usize {
        let table = self.dead_ends.capacity() * size_of::<(State<WORDS>, SmallVec<[Shortage; 1]>)>();
        let lists = self.stack.len() * size_of::<Frame<WORDS>>() + self.moves.len() * size_of::<Move>();
        if self.overwhelmed { usize::MAX / 2 } else { 4 * table + 2 * lists + self.shortage_bytes }
    }

    pub fn run(&mut self, steps: u64) -> Progress {
        let pause = self.steps + steps;
        while self.steps < pause && !self.overwhelmed {
            self.steps += 1;
            let (state, spent, last_change) = match self.stack.last() {
                None => {
                    let Some(start) = self.starts.pop() else { return Progress::Exhausted };
                    self.in_flight.seek(start.position as usize);
                    (self.in_flight.settled(start), Chain::new(), None)
                }
                Some(frame) => {
                    let (state, last_change) = (frame.state, frame.last_change);
                    let Some(chosen) = self.next_move() else {
                        self.give_up();
                        continue;
                    };
                    let change = self.change_of(&chosen).or(last_change);
                    let state = self.in_flight.after(state, &chosen);
                    (state, if let Move::Infos(chain) = chosen { chain } else { Chain::new() }, change)
                }
            };
            if state.position as usize >= self.goal {
                return Progress::Passed;
            }
            self.enter(state, spent, last_change);
        }
        Progress::Paused
    }

    fn change_of(&self, chosen: &Move) -> Option<OpId> {
        match chosen {
            Move::Apply(slot) => Some(self.in_flight.call(*slot).op),
            Move::Skip(_) => None,
            Move::Infos(chain) => {
                let class = chain[0] as usize;
                Some(self.in_flight.schedule.classes[class].ops[self.used[class] as usize])
            }
        }
    }

    fn enter(&mut self, state: State<WORDS>, spent: Chain, last_change: Option<OpId>) {
        if let Some(due) = self.in_flight.due().filter(|_| state.position as usize > self.furthest) {
            self.furthest = state.position as usize;
            self.violation = Violation { witness: due.op, last_change };
        }
        spent.iter().for_each(|&class| self.used[class as usize] += 1);
        let Some(shortage) = dead_end(&self.dead_ends, &state, &self.used) else {
            let (next_stage, first_move, shortage) = (Stage::Own, self.moves.len(), Shortage::default());
            self.stack.push(Frame { state, spent, last_change, next_stage, first_move, shortage });
            return;
        };
        spent.iter().for_each(|&class| self.used[class as usize] -= 1);
        if let Some(parent) = self.stack.last_mut() {
            parent.shortage.inherit(shortage, &spent);
        }
    }

    fn give_up(&mut self) {
        let Some(Frame { state, spent, shortage, .. }) = self.stack.pop() else { return };
        spent.iter().for_each(|&class| self.used[class as usize] -= 1);
        if let Some(parent) = self.stack.last_mut() {
            parent.shortage.inherit(&shortage, &spent);
        }
        let known = self.dead_ends.entry(state).or_default();
        self.steps += known.len() as u64 / 8;
        self.shortage_bytes += shortage.bytes();
        known.retain(|older| {
            let covered = shortage.covers(older);
            self.shortage_bytes -= if covered { older.bytes() } else { 0 };
            !covered
        });
        known.push(shortage);
    }

    /// The top state's next move, with `in_flight` at that state.
    fn next_move(&mut self) -> Option<Move> {
        let top = self.stack.len() - 1;
        let Frame { state, first_move, .. } = self.stack[top];
        self.in_flight.seek(state.position as usize);
        let due = self.in_flight.due()?;
        while self.moves.len() == first_move {
            let stage = self.stack[top].next_stage;
            self.stack[top].next_stage = match stage {
                Stage::Own => {
                    self.in_flight.own_moves(&state, due, &mut self.moves);
                    Stage::Early
                }
                Stage::Early => {
                    self.in_flight.early_moves(&state, due, &mut self.moves);
                    let may_chain = state.unseen != Unseen::Infos && !self.used.is_empty();
                    if may_chain { Stage::Chains(1) } else { Stage::Over }
                }
                Stage::Chains(length) if self.list_chains(top, due, length) => Stage::Chains(length + 1),
                Stage::Chains(_) => Stage::Over,
                Stage::Over => return None,
            };
        }
        self.moves.pop()
    }

    /// Tells whether there may be longer ones.
    fn list_chains(&mut self, top: usize, due: Call, length: usize) -> bool {
        let Frame { state, shortage, .. } = &mut self.stack[top];
        let mut values = self.in_flight.awaited(state, due);
        if length > 1 {
            // No chain does better than a write of the value that costs nothing.
            values.retain(|&mut leaves| {
                let best = self.in_flight.changed(*state, Step { needs: None, leaves }, Unseen::Infos);
                let best = self.in_flight.settled(best);
                self.in_flight.seek(state.position as usize);
                dead_end(&self.dead_ends, &best, &self.used)
                    .map(|known| shortage.inherit(known, &[]))
                    .is_none()
            });
        }
        let mut chains = Chains {
            in_flight: &self.in_flight,
            state,
            used: &self.used,
            length,
            moves: &mut self.moves,
            shortage,
            may_be_longer: false,
            allowance: MOST_CHAINS,
        };
        values.into_iter().for_each(|value| chains.list(value, &mut Chain::new()));
        self.steps += (MOST_CHAINS - chains.allowance) as u64 / 8;
        self.overwhelmed |= chains.allowance == 0 || length > LONGEST_CHAIN;
        chains.may_be_longer && !self.overwhelmed
    }
}

fn dead_end<'a, const WORDS: usize>(
    known: &'a FxHashMap<State<WORDS>, SmallVec<[Shortage; 1]>>,
    state: &State<WORDS>,
    used: &[u32],
) -> Option<&'a Shortage> {
    known.get(state)?.iter().find(|shortage| shortage.holds(used))
}
