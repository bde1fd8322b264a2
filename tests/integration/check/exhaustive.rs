//! Every checker against a search of all orders, on small random histories.
//!
//! `LOSTWRITE_CASES` raises the number of histories for a longer run.

use std::collections::HashSet;
use std::ops::Range;

use lostwrite::internal::{AnomalyKind, Findings, Model, Outcome, at, leaves, merge, nest};
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Call, judge_as, judge_text, lines};

pub type Rng = ChaCha8Rng;

/// Runs a test on many seeds, and makes sure that it met both valid and invalid histories.
pub fn for_many_seeds(test: impl Fn(&mut Rng) -> bool) {
    let cases = std::env::var("LOSTWRITE_CASES").map_or(1500, |cases| cases.parse().unwrap());
    let valid = (0..cases).filter(|&seed| test(&mut Rng::seed_from_u64(seed))).count() as u64;
    assert!((cases / 10..cases * 9 / 10).contains(&valid), "{valid} of {cases} were valid");
}

/// Whether the calls have an order, within their intervals, in which `step` accepts each.
/// `step` gets the calls that took effect before, in order.
pub fn has_order<K: Eq + std::hash::Hash>(
    calls: &[Call],
    step: impl Fn(&[&Call], &Call) -> Option<K>,
) -> bool {
    let calls: Vec<_> = calls.iter().filter(|call| call.outcome != Outcome::Fail).collect();
    let mut seen = HashSet::new();
    let mut orders = vec![(0_u32, Vec::new())];
    while let Some((done, order)) = orders.pop() {
        let left = || calls.iter().enumerate().filter(move |(at, _)| done >> at & 1 == 0);
        let deadlines = left().filter(|(_, call)| call.outcome == Outcome::Ok).map(|(_, call)| call.end);
        let Some(deadline) = deadlines.min() else { return true };
        for (at, &call) in left().filter(|(_, call)| call.start <= deadline) {
            if step(&order, call).is_some_and(|state| seen.insert((done | 1 << at, state))) {
                orders.push((done | 1 << at, [&order[..], &[call]].concat()));
            }
        }
    }
    false
}

/// Gives the calls intervals and outcomes, and each read the answer of a store that is mostly right.
/// Times are few, so that many are equal.
fn perform(rng: &mut Rng, mut calls: Vec<Call>, answer: impl Fn(&mut Rng, &[&Call]) -> Value) -> Vec<Call> {
    let (horizon, longest) = *[(6, 3), (20, 12), (40, 8), (12, 20)].choose(rng).unwrap();
    let mut instants = Vec::new();
    for call in &mut calls {
        call.start = rng.random_range(0..horizon);
        call.end = call.start + rng.random_range(0..longest);
        if call.f != "read" && rng.random_bool(0.3) {
            call.outcome = *[Outcome::Fail, Outcome::Info, Outcome::Info].choose(rng).unwrap();
        }
        let latest = if call.outcome == Outcome::Info { 2 * horizon + longest } else { call.end };
        let lands = call.outcome != Outcome::Fail
            && rng.random_bool(if call.outcome == Outcome::Ok { 1.0 } else { 0.7 });
        instants.push(lands.then(|| rng.random_range(call.start..=latest)));
    }
    if rng.random_bool(0.7) {
        let start = horizon + longest;
        calls.push(super::read(Value::Null, (start, start + 1)));
        instants.push(Some(start));
    }
    let sloppiness = *[0.0, 0.1, 0.3].choose(rng).unwrap();
    for read in 0..calls.len() {
        if calls[read].f != "read" {
            continue;
        }
        let mut landed: Vec<_> = (0..calls.len()).filter(|&at| calls[at].f != "read").collect();
        landed.retain(|&at| {
            (instants[at].is_some() && instants[at] <= instants[read]) != rng.random_bool(sloppiness)
        });
        landed.sort_by_key(|&at| instants[at]);
        calls[read].value = answer(rng, &landed.iter().map(|&at| &calls[at]).collect::<Vec<_>>());
    }
    calls
}

fn reads(rng: &mut Rng) -> Vec<Call> {
    vec![super::read(Value::Null, (0, 0)); rng.random_range(1..5)]
}

fn merged(writes: &[&Call]) -> Value {
    let mut writes: Vec<_> = writes.iter().filter(|call| call.f == "write").collect();
    writes.sort_by_key(|write| write.ts);
    let mut doc = json!({});
    writes.into_iter().for_each(|write| merge(&mut doc, &write.value));
    doc
}

const PLAIN_PATHS: &[&[&str]] = &[&["a"], &["t.x"], &["t", "x"], &["t", "y", "z"]];
pub const ALL_PATHS: &[&[&str]] = &[&["a"], &["t.x"], &["t", "x"], &["t", "y", "z"], &["t", "y"], &["t"]];

fn properties_history(rng: &mut Rng, plain: bool) -> Vec<Call> {
    patches_and_reads(rng, plain, true, 1..6)
}

/// A write without a timestamp takes effect as it lands.
pub fn patches_and_reads(rng: &mut Rng, plain: bool, stamped: bool, writes: Range<i64>) -> Vec<Call> {
    let mut stamps: Vec<i64> = (0..rng.random_range(writes)).collect();
    stamps.shuffle(rng);
    let mut odd = || !plain && rng.random_bool(0.5);
    let (ties, repeats, deletes, subtrees) = (odd(), odd(), odd(), odd());
    let mut calls = reads(rng);
    for ts in stamps {
        let mut patch = json!({});
        for _ in 0..rng.random_range(1..4) {
            let path = if subtrees { ALL_PATHS } else { PLAIN_PATHS }.choose(rng).unwrap();
            *lostwrite::internal::place(&mut patch, path) = match rng.random_range(0..8) {
                0 | 1 if deletes => Value::Null,
                2 if subtrees => json!({}),
                _ if repeats => json!(rng.random_range(0..2)),
                _ => json!(format!("v{ts}")),
            };
        }
        let ts = stamped.then_some(if ties { ts / 2 } else { ts });
        calls.push(Call { ts, ..Call::new("write", patch, (0, 0)) });
    }
    perform(rng, calls, |rng, landed| {
        let mut doc = merged(landed);
        if rng.random_bool(0.1) {
            let path = PLAIN_PATHS.choose(rng).unwrap();
            let other = landed.choose(rng).map_or(&Value::Null, |write| at(&write.value, path));
            merge(&mut doc, &nest(path, other.clone()));
        }
        doc
    })
}

/// What a write leaves at a path, if it touches it. `null` is absence.
pub fn effect<'a>(write: &'a Call, path: &[&str]) -> Option<&'a Value> {
    let mut value = &write.value;
    for key in path {
        let Some(members) = value.as_object() else { return Some(&Value::Null) };
        value = members.get(*key)?;
    }
    Some(if value.is_object() { &Value::Null } else { value })
}

pub fn shown<'a>(read: &'a Call, path: &[&str]) -> &'a Value {
    Some(at(&read.value, path)).filter(|value| !value.is_object()).unwrap_or(&Value::Null)
}

/// Among the newest writes to a path, any is right.
fn is_linearizable(calls: &[Call]) -> bool {
    has_order(calls, |before, call| {
        let right = |path: &&[&str]| {
            let writes = || before.iter().filter(|write| write.f == "write" && effect(write, path).is_some());
            match writes().map(|write| write.ts).max() {
                Some(ts) => {
                    writes().any(|write| write.ts == ts && effect(write, path) == Some(shown(call, path)))
                }
                None => shown(call, path).is_null(),
            }
        };
        (call.f == "write" || ALL_PATHS.iter().all(right)).then_some(())
    })
}

/// The promise about single paths, word for word.
fn path_is_fine(calls: &[Call], read: &Call, path: &[&str]) -> bool {
    let writes = || calls.iter().filter(|call| call.f == "write" && effect(call, path).is_some());
    let acknowledged = writes().filter(|write| write.outcome == Outcome::Ok && write.end < read.start);
    let floor = acknowledged.filter_map(|write| write.ts).max();
    let supplies = |write: &Call| {
        let possible = write.outcome != Outcome::Fail && write.start <= read.end && write.ts >= floor;
        possible && effect(write, path) == Some(shown(read, path))
    };
    writes().any(supplies) || floor.is_none() && shown(read, path).is_null()
}

pub fn shows_wrong_end(findings: &Findings) -> bool {
    findings.anomalies.keys().any(|kind| ![AnomalyKind::StaleRead, AnomalyKind::TornRead].contains(kind))
}

/// The history without its other reads, if it has a final read.
pub fn end_state_only(calls: &[Call]) -> Option<Vec<Call>> {
    let last = calls.iter().filter(|call| call.f == "read").max_by_key(|read| read.start)?;
    let writes = calls.iter().filter(|call| call.f != "read");
    writes.clone().all(|write| write.end < last.start).then(|| writes.chain([last]).cloned().collect())
}

fn without_reads_beside_the_last(calls: &[Call]) -> Vec<Call> {
    let last = calls.iter().filter(|call| call.f == "read").max_by_key(|read| read.start).unwrap();
    calls.iter().filter(|call| call.end < last.start).chain([last]).cloned().collect()
}

#[test]
fn plain_documents_get_the_verdict_of_a_full_search() {
    for_many_seeds(|rng| {
        let calls = properties_history(rng, true);
        let (findings, valid) = (judge_as(Model::Properties, &calls), is_linearizable(&calls));
        assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
        assert_eq!(findings.inexact, [""; 0]);
        if end_state_only(&calls).is_some_and(|end| !is_linearizable(&end)) {
            assert!(shows_wrong_end(&findings), "{}", lines("d", &calls));
        }
        if findings.anomalies.contains_key(&AnomalyKind::LostKey) {
            assert!(!is_linearizable(&without_reads_beside_the_last(&calls)), "{}", lines("d", &calls));
        }
        valid
    });
}

#[test]
fn documents_are_judged_together_as_they_are_alone() {
    let (mut text, mut alone) = (String::new(), Findings::default());
    for seed in 0..2500 {
        let calls = properties_history(&mut Rng::seed_from_u64(seed), seed % 3 == 0);
        let doc = lines(&seed.to_string(), &calls);
        alone.absorb(judge_text(&doc).unwrap());
        text += &doc;
    }
    let together = judge_text(&text).unwrap();
    assert!(together.violating_docs.len() > 250);
    assert_eq!(together.violating_docs, alone.violating_docs);
    assert_eq!((together.anomalies, together.evidence), (alone.anomalies, alone.evidence));
}

#[test]
fn any_document_raises_no_false_alarm_and_has_every_path_checked() {
    for_many_seeds(|rng| {
        let calls = properties_history(rng, false);
        let (findings, valid) = (judge_as(Model::Properties, &calls), is_linearizable(&calls));
        let paths_are_fine = |calls: &[Call]| {
            let mut reads = calls.iter().filter(|call| call.f == "read");
            reads.all(|read| ALL_PATHS.iter().all(|path| path_is_fine(calls, read, path)))
        };
        if valid || findings.inexact.is_empty() || !paths_are_fine(&calls) {
            assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
        }
        if end_state_only(&calls).is_some_and(|end| !paths_are_fine(&end)) {
            assert!(shows_wrong_end(&findings), "{}", lines("d", &calls));
        }
        for example in &findings.examples {
            assert_ne!(example.expected, example.found, "{}", lines("d", &calls));
            assert_ne!(leaves(&example.expected_doc), leaves(&example.found_doc), "{}", lines("d", &calls));
        }
        valid
    });
}

fn sum(adds: &[&Call]) -> i64 {
    adds.iter().filter(|call| call.f == "add").filter_map(|add| add.value.as_i64()).sum()
}

fn counter_case(rng: &mut Rng, amounts: impl Fn(&mut Rng, u32) -> i64) -> (Vec<Call>, Findings, bool) {
    let mut calls = reads(rng);
    calls.extend((0..rng.random_range(1..6)).map(|number| super::add(amounts(rng, number), (0, 0))));
    let calls = perform(rng, calls, |rng, landed| {
        let twice = landed.choose(rng).copied().filter(|_| rng.random_bool(0.05));
        json!(sum(landed) + sum(twice.as_slice()))
    });
    let valid =
        has_order(&calls, |before, call| (call.f == "add" || call.value == sum(before)).then_some(()));
    let findings = judge_as(Model::Counter, &calls);
    (calls, findings, valid)
}

#[test]
fn counters_with_powers_of_four_get_the_verdict_of_a_full_search() {
    for_many_seeds(|rng| {
        let sign = *[1, -1].choose(rng).unwrap();
        let (calls, findings, valid) = counter_case(rng, |_, number| sign * 4_i64.pow(number));
        assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
        assert_eq!(findings.inexact, [""; 0]);
        valid
    });
}

#[test]
fn other_counters_raise_no_false_alarm_and_are_held_to_their_bounds() {
    for_many_seeds(|rng| {
        let range = [1..2, 1..6, -5..0, -4..5].choose(rng).unwrap().clone();
        let (calls, findings, valid) = counter_case(rng, |rng, _| rng.random_range(range.clone()));
        let in_bounds = |read: &Call| {
            let adds = calls
                .iter()
                .filter(|add| add.f == "add" && add.outcome != Outcome::Fail && add.start <= read.end);
            let (must, may): (Vec<_>, Vec<_>) =
                adds.partition(|add| add.outcome == Outcome::Ok && add.end < read.start);
            let (down, up): (Vec<_>, Vec<_>) = may.into_iter().partition(|add| sum(&[add]) < 0);
            (sum(&down)..=sum(&up)).contains(&(read.value.as_i64().unwrap() - sum(&must)))
        };
        if valid || !calls.iter().filter(|call| call.f == "read").all(in_bounds) {
            assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
        }
        valid
    });
}

/// The register's value after a call, unless the call cannot happen now.
fn register_step(value: &Value, call: &Call) -> Option<Value> {
    match call.f {
        "write" => Some(call.value.clone()),
        "cas" => (call.value[0] == *value).then(|| call.value[1].clone()),
        _ => (call.value == *value).then(|| value.clone()),
    }
}

fn register_value(calls: &[&Call]) -> Value {
    calls.iter().fold(Value::Null, |value, call| register_step(&value, call).unwrap_or(value))
}

#[test]
fn registers_get_the_verdict_of_a_full_search() {
    for_many_seeds(|rng| {
        let values = &[json!(0), Value::Null, json!({"a": [1]}), json!("0")][..rng.random_range(2..5)];
        let mut calls = reads(rng);
        for _ in 0..rng.random_range(1..10) {
            let pair: Vec<_> = (0..2).map(|_| values.choose(rng).unwrap().clone()).collect();
            let (f, value) =
                if rng.random_bool(0.5) { ("write", pair[0].clone()) } else { ("cas", pair.into()) };
            calls.push(Call::new(f, value, (0, 0)));
        }
        let mut calls = perform(rng, calls, |_, landed| register_value(landed));
        for cas in calls.iter_mut().filter(|call| call.f == "cas" && rng.random_bool(0.4)) {
            cas.outcome = Outcome::Info;
        }
        let valid = has_order(&calls, |before, call| register_step(&register_value(before), call));
        let findings = judge_as(Model::CasRegister, &calls);
        assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
        assert_eq!(findings.inexact, [""; 0]);
        valid
    });
}
