//! The states of the search, and the moves between them.
//!
//! An operation takes effect only when a completion forces the matter. These rules cut the choices
//! further, and each keeps some valid order if there is one:
//!
//! - A read takes effect as soon as the register has its value.
//! - Of equal operations in flight, the one that completes first goes first.
//! - A write goes early, and an `info` operation goes at all, only for another operation to see it.
//! - An `info` write can do the job of any other operation later, so it is spent only when none would serve.
//! - Any write could have hidden just before another. So once one goes, those in flight become optional.

use smallvec::SmallVec;

use super::schedule::{Call, Event, InFlight, Step, Value};
use super::sets::{Shortage, Slots};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct State<const WORDS: usize> {
    /// The next event: the completion of a call that has not taken effect.
    pub position: u32,
    pub value: Value,
    pub done: Slots<WORDS>,
    pub optional: Slots<WORDS>,
    pub unseen: Unseen,
}

/// What left the current value, if that move is pointless until something sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unseen {
    Nothing,
    Write,
    Infos,
}

/// Classes of `info` operations, each leaving what the one before it in this list needs.
pub type Chain = SmallVec<[u32; 4]>;

pub enum Move {
    Apply(u32),
    /// Lets an optional call complete without effect.
    Skip(u32),
    Infos(Chain),
}

impl<const WORDS: usize> InFlight<'_, WORDS> {
    /// The call whose completion is next.
    pub fn due(&self) -> Option<Call> {
        match self.schedule.events.get(self.position) {
            Some(Event::Complete(call)) => Some(*call),
            _ => None,
        }
    }

    /// The state after a move. This list is left at its position.
    pub fn after(&mut self, mut state: State<WORDS>, chosen: &Move) -> State<WORDS> {
        match chosen {
            Move::Skip(slot) => state.done.set(*slot, true),
            Move::Apply(slot) => {
                let step = self.call(*slot).step;
                let early = step.needs.is_none() && self.due().is_some_and(|due| due.slot != *slot);
                state.done.set(*slot, true);
                state = self.changed(state, step, if early { Unseen::Write } else { Unseen::Nothing });
            }
            Move::Infos(chain) => {
                let step = |at: usize| self.schedule.classes[chain[at] as usize].step;
                let whole = Step { needs: step(chain.len() - 1).needs, leaves: step(0).leaves };
                state = self.changed(state, whole, Unseen::Infos);
            }
        }
        self.settled(state)
    }

    pub fn changed(&self, state: State<WORDS>, step: Step, unseen: Unseen) -> State<WORDS> {
        let done = state.done.with(self.readers[step.leaves as usize]);
        State {
            position: state.position,
            value: step.leaves,
            done,
            optional: if step.needs.is_none() { state.optional.with(self.writes) } else { state.optional },
            unseen: if done == state.done { unseen } else { Unseen::Nothing },
        }
    }

    /// Passes every event that leaves no choice.
    pub fn settled(&mut self, mut state: State<WORDS>) -> State<WORDS> {
        state.optional = state.optional.without(state.done);
        while let Some(event) = self.schedule.events.get(self.position) {
            match event {
                Event::Invoke(call) => {
                    state.done.set(call.slot, call.step.only_reads() && call.step.leaves == state.value)
                }
                Event::Complete(call) if state.done.has(call.slot) => state.done.set(call.slot, false),
                Event::Complete(_) => break,
                Event::Offer(_) => {}
            }
            self.seek(self.position + 1);
        }
        State { position: self.position as u32, ..state }
    }

    /// The moves of the due call itself, best last.
    pub fn own_moves(&self, state: &State<WORDS>, due: Call, moves: &mut Vec<Move>) {
        let free = state.unseen == Unseen::Nothing;
        if free && state.optional.has(due.slot) {
            moves.push(Move::Skip(due.slot));
        }
        if due.step.needs.map_or(free, |value| value == state.value) {
            moves.push(Move::Apply(due.slot));
        }
    }

    /// The moves of the other calls in flight, best last.
    pub fn early_moves(&self, state: &State<WORDS>, due: Call, moves: &mut Vec<Move>) {
        let writes = if state.unseen == Unseen::Nothing { self.writes } else { Slots::NONE };
        let candidates = writes.with(self.changers[state.value as usize]).without(state.done);
        let mut calls: SmallVec<[Call; 16]> = candidates.iter().map(|slot| self.call(slot)).collect();
        calls.retain(|call| {
            let value = call.step.leaves as usize;
            let awaited = self.readers[value].with(self.changers[value]).without(state.done) != Slots::NONE;
            call.slot != due.slot && (call.step.needs.is_some() || awaited || self.offered_from[value] > 0)
        });
        calls.sort_unstable_by_key(|call| (Some(call.step.leaves) != due.step.needs, call.deadline));
        // A cas is optional only at the start of a window, and then cannot stand in for one that is not.
        let kind = |call: &Call| (call.step, call.step.needs.is_some() && state.optional.has(call.slot));
        for (at, call) in calls.iter().enumerate().rev() {
            if calls[..at].iter().all(|sooner| kind(sooner) != kind(call)) {
                moves.push(Move::Apply(call.slot));
            }
        }
    }

    /// The values that calls in flight are waiting for, that of the due call last.
    pub fn awaited(&self, state: &State<WORDS>, due: Call) -> SmallVec<[Value; 16]> {
        let waiting = self.all.without(state.done).iter().filter_map(|slot| self.call(slot).step.needs);
        let mut values: SmallVec<[Value; 16]> = waiting.collect();
        values.sort_unstable_by_key(|&value| (Some(value) == due.step.needs, value));
        values.dedup();
        values
    }
}

/// Lists the chains of one length that lead from a state to a value, working backwards from that value.
pub struct Chains<'a, const WORDS: usize> {
    pub in_flight: &'a InFlight<'a, WORDS>,
    pub state: &'a State<WORDS>,
    pub used: &'a [u32],
    pub length: usize,
    pub moves: &'a mut Vec<Move>,
    /// Takes note of each class that would have served, had it not been used up.
    pub shortage: &'a mut Shortage,
    pub may_be_longer: bool,
    /// The listing stops when this reaches 0, since there may be very many chains.
    pub allowance: usize,
}

impl<const WORDS: usize> Chains<'_, WORDS> {
    pub fn list(&mut self, value: Value, chain: &mut Chain) {
        let schedule = self.in_flight.schedule;
        for &class in &schedule.classes_into[value as usize] {
            let needs = schedule.classes[class as usize].step.needs;
            let offered = self.in_flight.offered[class as usize];
            let starts_here =
                needs.map_or_else(|| self.calls_for_write(value), |needs| needs == self.state.value);
            let loops =
                chain.iter().any(|&later| Some(schedule.classes[later as usize].step.leaves) == needs);
            if offered == 0 || self.allowance == 0 || loops || needs.is_none() && !starts_here {
                continue;
            }
            self.allowance -= 1;
            if self.used[class as usize] >= offered {
                self.shortage.require(class, offered);
                continue;
            }
            chain.push(class);
            if chain.len() == self.length {
                self.may_be_longer |= needs.is_some();
                self.moves.extend(starts_here.then(|| Move::Infos(chain.clone())));
            } else if let Some(needs) = needs {
                self.list(needs, chain);
            }
            chain.pop();
        }
    }

    fn calls_for_write(&self, value: Value) -> bool {
        let Self { in_flight, state, used, .. } = *self;
        let writes = in_flight.writes.without(state.done);
        if state.unseen != Unseen::Nothing
            || writes.iter().any(|slot| in_flight.call(slot).step.leaves == value)
        {
            return false;
        }
        let serves = |&class: &u32| {
            let needs = in_flight.schedule.classes[class as usize].step.needs;
            needs == Some(state.value) && used[class as usize] < in_flight.offered[class as usize]
        };
        // Only a write can hide other writes.
        let hides = writes.without(state.optional) != Slots::NONE;
        hides || value != state.value && !in_flight.schedule.classes_into[value as usize].iter().any(serves)
    }
}
