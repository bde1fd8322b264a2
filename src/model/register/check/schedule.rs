//! A register's operations as a list of events, and what is in flight at a place in that list.

use rustc_hash::FxHashMap;

use super::sets::Slots;
use crate::check::doc::{Doc, OpId};
use crate::history::{Function, digest_of_json};

/// Values are numbered from 0, which is what the register holds at first.
pub type Value = u32;

/// A read of `v` is the step from `v` to `v`. A write needs nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Step {
    pub needs: Option<Value>,
    pub leaves: Value,
}

impl Step {
    pub fn only_reads(self) -> bool {
        self.needs == Some(self.leaves)
    }
}

/// An `ok` operation. No two that are in flight together have the same slot.
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub op: OpId,
    pub step: Step,
    pub slot: u32,
    pub deadline: i64,
}

#[derive(Clone, Copy)]
pub enum Event {
    Invoke(Call),
    Complete(Call),
    /// One more `info` operation of this class may take effect from here on.
    Offer(u32),
}

/// `info` operations with the same step. Once invoked they are interchangeable, so only their number matters.
pub struct Class {
    pub step: Step,
    pub ops: Vec<OpId>,
}

#[derive(Default)]
pub struct Schedule {
    pub events: Vec<Event>,
    pub classes: Vec<Class>,
    /// By value: the classes that leave it, writes first.
    pub classes_into: Vec<Vec<u32>>,
    pub slots: usize,
}

impl Schedule {
    pub fn of(doc: &Doc) -> Self {
        let mut schedule = Self { events: Vec::with_capacity(2 * doc.ops.len()), ..Self::default() };
        let mut values = FxHashMap::from_iter([(digest_of_json(&doc.history.initial.to_string()), 0)]);
        let mut classes = FxHashMap::default();
        let mut calls = vec![Call::default(); doc.ops.len()];
        let mut free_slots = Vec::new();
        let mut clock = doc.clock();
        for (id, op) in doc.numbered().filter(|(_, op)| !op.failed()) {
            while let Some(done) = clock.next_before(op.invoked) {
                schedule.events.push(Event::Complete(calls[done as usize]));
                free_slots.push(calls[done as usize].slot);
            }
            let mut number = |digest| {
                let next = values.len() as Value;
                *values.entry(digest).or_insert(next)
            };
            let step = if op.f == Function::Cas {
                let mut halves = doc.history.facts(op).map(|fact| number(fact.digest));
                Step { needs: halves.next(), leaves: halves.next().unwrap_or_default() }
            } else {
                let value = number(doc.history.digest(op));
                Step { needs: op.is_read().then_some(value), leaves: value }
            };
            if op.is_ok() {
                let slot = free_slots.pop().unwrap_or(schedule.slots as u32);
                schedule.slots = schedule.slots.max(slot as usize + 1);
                calls[id as usize] = Call { op: id, step, slot, deadline: op.completed };
                schedule.events.push(Event::Invoke(calls[id as usize]));
            } else if !step.only_reads() {
                let class = *classes.entry(step).or_insert_with(|| {
                    schedule.classes.push(Class { step, ops: Vec::new() });
                    schedule.classes.len() as u32 - 1
                });
                schedule.classes[class as usize].ops.push(id);
                schedule.events.push(Event::Offer(class));
            }
        }
        schedule.events.extend(clock.rest().map(|done| Event::Complete(calls[done as usize])));
        schedule.classes_into.resize(values.len(), Vec::new());
        for (class, number) in schedule.classes.iter().zip(0..) {
            let into = &mut schedule.classes_into[class.step.leaves as usize];
            into.insert(if class.step.needs.is_some() { into.len() } else { 0 }, number);
        }
        schedule
    }
}

/// What has been invoked and not completed before one event. It moves both ways.
pub struct InFlight<'a, const WORDS: usize> {
    pub schedule: &'a Schedule,
    pub position: usize,
    /// By slot.
    pub calls: Vec<Call>,
    pub all: Slots<WORDS>,
    pub writes: Slots<WORDS>,
    /// By value: the calls that read it, and those that change it to another.
    pub readers: Vec<Slots<WORDS>>,
    pub changers: Vec<Slots<WORDS>>,
    /// By class.
    pub offered: Vec<u32>,
    /// By value: how many `info` operations on offer need it.
    pub offered_from: Vec<u32>,
}

impl<'a, const WORDS: usize> InFlight<'a, WORDS> {
    pub fn new(schedule: &'a Schedule) -> Self {
        let values = schedule.classes_into.len();
        Self {
            schedule,
            position: 0,
            calls: vec![Call::default(); schedule.slots],
            all: Slots::NONE,
            writes: Slots::NONE,
            readers: vec![Slots::NONE; values],
            changers: vec![Slots::NONE; values],
            offered: vec![0; schedule.classes.len()],
            offered_from: vec![0; values],
        }
    }

    pub fn seek(&mut self, position: usize) {
        while self.position < position {
            self.cross(self.position, true);
            self.position += 1;
        }
        while self.position > position {
            self.position -= 1;
            self.cross(self.position, false);
        }
    }

    fn cross(&mut self, event: usize, forward: bool) {
        let (call, present) = match self.schedule.events[event] {
            Event::Invoke(call) => (call, forward),
            Event::Complete(call) => (call, !forward),
            Event::Offer(class) => {
                let count = |count: &mut u32| *count = if forward { *count + 1 } else { *count - 1 };
                count(&mut self.offered[class as usize]);
                if let Some(value) = self.schedule.classes[class as usize].step.needs {
                    count(&mut self.offered_from[value as usize]);
                }
                return;
            }
        };
        self.calls[call.slot as usize] = call;
        self.all.set(call.slot, present);
        let group = match call.step.needs {
            None => &mut self.writes,
            Some(value) if call.step.only_reads() => &mut self.readers[value as usize],
            Some(value) => &mut self.changers[value as usize],
        };
        group.set(call.slot, present);
    }

    pub fn call(&self, slot: u32) -> Call {
        self.calls[slot as usize]
    }
}
