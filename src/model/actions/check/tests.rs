//! The rules of comparison and of judging, on runs that are written out.

use serde_json::{Value, json};

use super::masks::{Masks, Sample};
use super::*;
use crate::client::{Action, Answer, Call};
use crate::history::Outcome;

fn learnt(groups: &[&[Value]]) -> Masks {
    let mut masks = Masks::default();
    for group in groups {
        masks.learn(&group.iter().map(|read| Sample::new(None, read)).collect::<Vec<_>>());
    }
    masks
}

fn agree(masks: &Masks, one: Value, other: Value) -> bool {
    masks.apply(None, &one) == masks.apply(None, &other)
}

#[test]
fn a_mask_covers_every_position_of_a_list_and_nothing_beside_it() {
    let masks = learnt(&[&[json!({"rows": [{"id": 1, "n": "a"}]}), json!({"rows": [{"id": 2, "n": "a"}]})]]);
    let rows = |ids: [u8; 2], names: [&str; 2]| json!({"rows": [{"id": ids[0], "n": names[0]}, {"id": ids[1], "n": names[1]}]});
    assert!(agree(&masks, rows([3, 4], ["a", "b"]), rows([5, 6], ["b", "a"])));
    assert!(!agree(&masks, rows([3, 4], ["a", "b"]), rows([3, 4], ["a", "a"])));
}

#[test]
fn a_masked_time_is_still_set_or_not() {
    let masks =
        learnt(&[&[json!({"paid": "2027-01-02T08:00:01Z"}), json!({"paid": "2027-01-02T08:00:02Z"})]]);
    let paid = json!({"paid": "2027-01-02T08:00:03Z"});
    assert!(agree(&masks, paid.clone(), json!({"paid": "2027-01-02T09:00:00Z"})));
    for unset in [json!(null), json!(""), json!(0), json!("0001-01-01T00:00:00Z")] {
        assert!(!agree(&masks, paid.clone(), json!({"paid": unset})));
    }
}

#[test]
fn generated_keys_count_by_their_values_and_fixed_keys_by_name() {
    let masks = learnt(&[&[json!({"main": 1, "x7": "a"}), json!({"main": 1, "q2": "a"})]]);
    assert!(agree(&masks, json!({"main": 1, "k": "a", "l": "b"}), json!({"main": 1, "m": "b", "n": "a"})));
    assert!(!agree(&masks, json!({"main": 1, "k": 2}), json!({"main": 2, "k": 1})));
}

#[test]
fn a_key_that_comes_and_goes_hides_no_other() {
    let masks = learnt(&[&[json!({"n": 1, "debug": 1}), json!({"n": 1})]]);
    assert!(agree(&masks, json!({"n": 2, "debug": 1}), json!({"n": 2})));
    assert!(!agree(&masks, json!({"n": 2}), json!({"n": 1})));
    assert!(!agree(&masks, json!({"n": 1, "tags": ["a"]}), json!({"n": 1, "tags": ["a", "b"]})));
}

#[test]
fn numbers_and_absence_have_one_spelling() {
    assert!(agree(&Masks::default(), json!({"a": [1.0], "b": null}), json!({"a": [1]})));
}

fn answer(status: u16) -> Answer {
    let outcome = match status {
        200 => Outcome::Ok,
        400..500 => Outcome::Fail,
        _ => Outcome::Info,
    };
    Answer { outcome, status: Some(status), text: String::new(), value: Value::Null, timed_out: false }
}

/// A service that is a function: an action changes the document, and gives a status.
struct Service(Value, fn(&mut Value, &Call) -> u16);

impl Service {
    fn run(&self, plan: &Plan) -> Run {
        let mut doc = self.0.clone();
        let prior_answers = plan.prior.iter().map(|call| answer(self.1(&mut doc, call))).collect();
        let before = plan.reads_before.then(|| doc.clone());
        let answers = plan.calls.iter().map(|call| answer(self.1(&mut doc, call))).collect();
        Run { doc: String::new(), plan: plan.clone(), prior_answers, before, answers, read: Ok(doc) }
    }

    /// The fault of a race with these statuses and this last read, if it has one.
    fn fault(&self, actions: &[Action], race: &[(&str, u16)], read: Value) -> Option<Fault> {
        let mut serial = SerialRuns::new(actions.to_vec());
        for action in [actions, actions].concat() {
            serial.add(self.run(&Plan {
                reads_before: true,
                calls: vec![Call::new(&action.name, 1)],
                ..Plan::default()
            }));
        }
        let calls: Vec<_> = race.iter().zip(1..).map(|((name, _), racer)| Call::new(name, racer)).collect();
        let answers = race.iter().map(|(_, status)| answer(*status)).collect();
        let run =
            Run { answers, read: Ok(read), ..self.run(&Plan { calls: calls.clone(), ..Plan::default() }) };
        loop {
            let race = Race { run: &run, serial: &serial };
            let fault = race.verdict().and_then(|verdict| match verdict {
                Verdict::Fits => Ok(None),
                Verdict::FitsNoOrder => Ok(Some(race.blame(&calls)?.unwrap().fault)),
                Verdict::Unjudged(why) => panic!("{why}"),
            });
            match fault {
                Ok(fault) => return fault,
                Err(NotRun(plan)) => serial.add(self.run(&plan)),
            }
        }
    }
}

fn bump(doc: &mut Value, key: &str, by: i64) -> u16 {
    doc[key] = (doc[key].as_i64().unwrap_or(0) + by).into();
    200
}

#[test]
fn an_unknown_outcome_may_have_landed_and_a_refusal_may_not() {
    let (service, add) = (Service(json!({"n": 0}), |doc, _| bump(doc, "n", 1)), [Action::new("add")]);
    let fault = |second, n| service.fault(&add, &[("add", 200), ("add", second)], json!({"n": n}));
    assert_eq!([fault(200, 2), fault(500, 1), fault(500, 2), fault(412, 1)], [None, None, None, None]);
    assert_eq!(fault(200, 1), Some(Fault::Lost(Call::new("add", 1))));
    assert_eq!(fault(412, 2), Some(Fault::RefusedButApplied(Call::new("add", 2))));
    assert_eq!(fault(500, 3), Some(Fault::NoOrder));
    assert_eq!(service.fault(&add, &[("add", 423), ("add", 423)], json!({"n": 0})), None);
}

#[test]
fn only_a_second_success_of_a_repeatable_action_is_forgiven() {
    let service = Service(json!({"state": "new"}), |doc, call| match doc["state"] == "new" {
        true => {
            doc["state"] = call.action.clone().into();
            200
        }
        false => 409,
    });
    let actions = [Action::new("cancel").repeatable(), Action::new("pay")];
    let fault = |one, other| service.fault(&actions, &[(one, 200), (other, 200)], json!({"state": one}));
    assert_eq!(fault("cancel", "cancel"), None);
    assert_eq!([fault("pay", "pay"), fault("pay", "cancel")], [Some(Fault::BothWon), Some(Fault::BothWon)]);
}

#[test]
fn a_version_may_end_higher_but_not_lower_and_a_count_may_not() {
    let service = Service(json!({"lockVersion": 0, "likes": 0}), |doc, call| {
        if doc[&call.action].is_null() {
            doc[&call.action] = true.into();
            bump(doc, "lockVersion", 1);
            bump(doc, "likes", 1);
        }
        200
    });
    let actions = [Action::new("a"), Action::new("b")];
    let fault = |second, read| service.fault(&actions, &[("a", 200), (second, 200)], read);
    assert_eq!(fault("a", json!({"a": true, "lockVersion": 2, "likes": 1})), None);
    assert_eq!(fault("a", json!({"a": true, "lockVersion": 2, "likes": 2})), Some(Fault::NoOrder));
    assert!(fault("b", json!({"a": true, "b": true, "lockVersion": 1, "likes": 2})).is_some());
}

#[test]
fn a_stale_audit_line_is_mixed_but_a_lost_one_or_half_of_an_action_is_not() {
    let service = Service(json!({"n": 0, "log": []}), |doc, _| {
        let from = doc["n"].clone();
        bump(doc, "n", 1);
        let line = json!({"from": from, "to": doc["n"]});
        doc["log"].as_array_mut().unwrap().push(line);
        200
    });
    let fault = |second, n: u8, lines: &[[u8; 2]]| {
        let log: Vec<_> = lines.iter().map(|[from, to]| json!({"from": from, "to": to})).collect();
        service.fault(&[Action::new("add")], &[("add", 200), ("add", second)], json!({"n": n, "log": log}))
    };
    assert_eq!(
        [fault(200, 2, &[[0, 1], [0, 1]]), fault(200, 2, &[[0, 1], [0, 2]])],
        [Some(Fault::Mixed), Some(Fault::Mixed)]
    );
    for lost in [fault(200, 2, &[[0, 1]]), fault(200, 1, &[[0, 1], [0, 1]])] {
        assert_eq!(lost, Some(Fault::Lost(Call::new("add", 1))));
    }
    assert!(fault(500, 2, &[[0, 1]]).is_some_and(|fault| fault != Fault::Mixed));
}

#[test]
fn values_from_two_orders_are_mixed_and_not_lost() {
    let service = Service(json!({}), |doc, call| {
        (doc["note"], doc["editor"]) = (call.racer.into(), call.racer.into());
        200
    });
    let fault = |read| service.fault(&[Action::new("edit")], &[("edit", 200), ("edit", 200)], read);
    assert_eq!(fault(json!({"note": 1, "editor": 1})), None);
    assert_eq!(fault(json!({"note": 2, "editor": 1})), Some(Fault::Mixed));
}
