//! Whom an anomaly blames and what it expects, set against a simulated store that knows what really happened.

use std::cell::Cell;
use std::collections::BTreeMap;

use itertools::Itertools;
use lostwrite::internal::{Anomaly, Operation, Outcome, Role, at, leaves};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{Call, add, judge_text, lines, read, write};

const KEYS: [&str; 3] = ["x", "y", "z"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Handler {
    Read,
    Correct,
    /// Writes its keys whatever their timestamps.
    Blind,
    /// Loads the document, and later saves all of it.
    SavesBack,
    Ignores,
}

#[derive(Clone, Debug)]
struct Request {
    handler: Handler,
    /// By key: nothing, a delete, or a value.
    keys: [Option<bool>; 3],
    age: i64,
    /// When it is sent, and how long it then takes to load, to save and to answer.
    times: [i64; 4],
    is_answered: bool,
}

fn requests() -> impl Strategy<Value = Vec<Request>> {
    use Handler::*;
    let handler =
        prop::sample::select(vec![Read, Read, Read, Correct, Correct, Blind, SavesBack, SavesBack, Ignores]);
    let keys = prop::array::uniform3(prop::option::of(prop::bool::weighted(0.85)));
    let times = (0..60_i64, 1..4_i64, 1..14_i64, 1..4_i64).prop_map(<[i64; 4]>::from);
    let request = (handler, keys, 0..40_i64, times, prop::bool::weighted(0.9));
    let request = request.prop_map(|(handler, keys, age, times, is_answered)| Request {
        handler,
        keys,
        age,
        times,
        is_answered,
    });
    prop::collection::vec(request, 2..20)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Store {
    Timestamps,
    Arrival,
    Counter,
}

struct Simulation {
    calls: Vec<Call>,
    /// Each save in turn: whose it was, and the document after it.
    saves: Vec<(usize, Value)>,
}

/// A request's process is its index. Each key holds a value and its timestamp; a counter is the key `n`.
fn simulate(requests: &[Request], store: Store) -> Simulation {
    type Stored = BTreeMap<&'static str, (Value, i64)>;
    let document = |stored: &Stored| match store {
        Store::Counter => stored.get("n").map_or(json!(0), |(sum, _)| sum.clone()),
        _ => stored
            .iter()
            .filter(|(_, (value, _))| !value.is_null())
            .map(|(key, (value, _))| (*key, value.clone()))
            .collect(),
    };
    let moment = |request: &Request, stage: usize| request.times[..=stage].iter().sum::<i64>();
    let call = |(index, request): (usize, &Request)| {
        let span = (moment(request, 0), moment(request, 3));
        let patch = KEYS
            .iter()
            .zip(request.keys)
            .filter_map(|(key, sets)| Some((*key, json!(sets?.then_some(index)))));
        let outcome = if request.is_answered { Outcome::Ok } else { Outcome::Info };
        match store {
            _ if request.handler == Handler::Read => read(Value::Null, span),
            Store::Timestamps => {
                write(request.age * 100 + index as i64, patch.collect(), span).ended(outcome)
            }
            Store::Arrival => Call::new("write", patch.collect(), span).ended(outcome),
            Store::Counter => add(1 << (2 * index), span).ended(outcome),
        }
    };
    let mut calls = requests.iter().enumerate().map(call).collect_vec();
    let (mut stored, mut loaded, mut saves) = (Stored::new(), vec![Stored::new(); calls.len()], Vec::new());
    let stages = (0..calls.len()).cartesian_product([1, 2]);
    for (index, stage) in stages.sorted_by_key(|&(index, stage)| moment(&requests[index], stage)) {
        let (call, handler) = (&mut calls[index], requests[index].handler);
        if stage == 1 {
            loaded[index] = stored.clone();
            continue;
        } else if handler == Handler::Read {
            call.value = document(&stored);
            continue;
        } else if handler == Handler::SavesBack {
            stored = loaded[index].clone();
        }
        if store == Store::Counter && handler != Handler::Ignores {
            stored
                .insert("n", (json!(document(&stored).as_i64().unwrap() + call.value.as_i64().unwrap()), 0));
        }
        for key in KEYS.into_iter().filter(|key| call.value.get(key).is_some() && handler != Handler::Ignores)
        {
            let ts = call.ts.unwrap_or_default();
            if handler == Handler::Blind || stored.get(key).is_none_or(|(_, newest)| *newest <= ts) {
                stored.insert(key, (call.value[key].clone(), ts));
            }
        }
        saves.push((index, document(&stored)));
    }
    calls.push(read(document(&stored), (100, 101)));
    Simulation { calls, saves }
}

/// Returns whether the anomaly names a culprit.
fn check_blame(anomaly: &Anomaly, simulation: &Simulation) -> Result<bool, TestCaseError> {
    let Some(loss) = &anomaly.loss else { return Ok(false) };
    let operation =
        |label: &String| anomaly.operations.iter().find(|operation| operation.label == *label).unwrap();
    let index = |label: &String| operation(label).process.parse::<usize>().unwrap();
    let lost = operation(&loss.write);
    let holds = |document: &Value| match lost.value.as_i64() {
        Some(amount) => document.as_i64().unwrap() / amount % 4 == 1,
        None => at(document, &anomaly.path) == at(&lost.value, &anomaly.path),
    };
    let since = simulation.saves.iter().skip_while(|(saver, _)| *saver != index(&loss.write)).collect_vec();
    let undoers = since
        .windows(2)
        .filter(|pair| holds(&pair[0].1) && !holds(&pair[1].1))
        .map(|pair| pair[1].0)
        .collect_vec();
    if !undoers.is_empty() && loss.other_suspects == 0 {
        prop_assert!(
            loss.suspects.iter().any(|suspect| undoers.contains(&index(suspect))),
            "{undoers:?} {loss:?}"
        );
    }
    if let Some(culprit) = &loss.culprit {
        // A write that was acknowledged and ignored still counts as overwritten by a later one whose value shows.
        let supplies =
            !anomaly.found.is_null() && at(&operation(culprit).value, &anomaly.path) == &anomaly.found;
        prop_assert!(
            undoers.contains(&index(culprit)) || (undoers.is_empty() && supplies),
            "{undoers:?} {loss:?}"
        );
    }
    let (seen, missed) = (loss.last_seen_by.as_ref().map(operation), operation(&loss.first_missed_by));
    prop_assert!(seen.is_none_or(|read| holds(&read.value)) && !holds(&missed.value));
    let could_undo = |suspect: &Operation| {
        let has_ended =
            |read: &Operation| suspect.outcome == Outcome::Ok && suspect.completed < Some(read.invoked);
        Some(suspect.invoked) <= missed.completed && !seen.is_some_and(has_ended)
    };
    prop_assert!(loss.suspects.iter().map(operation).all(could_undo));
    Ok(loss.culprit.is_some())
}

/// No expected value is older than one that was acknowledged, or that a read showed, before the witness began.
fn check_expected(anomaly: &Anomaly, calls: &[Call]) -> Result<(), TestCaseError> {
    let witness = anomaly.operations.iter().find(|operation| operation.role == Role::Witness).unwrap();
    let earlier =
        calls.iter().filter(|call| call.outcome == Outcome::Ok && call.end < witness.invoked).collect_vec();
    for key in KEYS {
        let writers = |value: &Value| {
            let sent_in_time = calls.iter().filter(|call| Some(call.start) <= witness.completed);
            sent_in_time.filter(|call| call.value.get(key) == Some(value)).filter_map(|call| call.ts).max()
        };
        let newest_known = earlier.iter().filter_map(|call| match call.value.get(key)? {
            shown if call.f == "read" => writers(shown),
            _ => call.ts,
        });
        let expected = &anomaly.expected_doc[key];
        prop_assert!(writers(expected) >= newest_known.max(), "{key} is not {expected}");
        prop_assert!(expected.is_null() || writers(expected).is_some());
    }
    prop_assert_eq!(at(&anomaly.expected_doc, &anomaly.path), &anomaly.expected);
    prop_assert!(leaves(&anomaly.expected_doc).iter().all(|leaf| leaf.parts.len() == 1));
    Ok(())
}

#[test]
fn each_blamed_write_and_each_expected_value_agrees_with_every_read() {
    for store in [Store::Timestamps, Store::Arrival, Store::Counter] {
        let config = Config {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let (losses, culprits) = (Cell::new(0), Cell::new(0));
        let outcome = TestRunner::new(config).run(&requests(), |requests| {
            let simulation = simulate(&requests, store);
            for anomaly in judge_text(&lines("d", &simulation.calls)).unwrap().examples {
                losses.set(losses.get() + usize::from(anomaly.loss.is_some()));
                culprits.set(culprits.get() + usize::from(check_blame(&anomaly, &simulation)?));
                if store == Store::Timestamps {
                    check_expected(&anomaly, &simulation.calls)?;
                }
            }
            Ok(())
        });
        outcome.unwrap();
        assert!(
            losses.get() >= 100 && culprits.get() > 0,
            "{store:?}: {losses:?} losses, {culprits:?} culprits"
        );
    }
}

#[test]
fn a_write_that_began_after_the_value_was_gone_is_not_blamed() {
    let calls = [
        write(9, json!({"x": "new"}), (0, 1)),
        read(json!({"x": "new"}), (2, 3)),
        write(1, json!({"x": "first"}), (4, 5)),
        read(json!({"x": "first"}), (6, 7)),
        write(2, json!({"x": "second"}), (8, 9)),
        read(json!({"x": "second"}), (10, 11)),
    ];
    let findings = judge_text(&lines("d", &calls)).unwrap();
    let loss = findings.examples[0].loss.as_ref().unwrap();
    assert_eq!(
        (loss.write.as_str(), loss.culprit.as_deref(), loss.first_missed_by.as_str()),
        ("C", Some("A"), "r2")
    );
}
