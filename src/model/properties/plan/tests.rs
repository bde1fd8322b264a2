use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;

use super::*;
use crate::check::Model;
use crate::client::TimeUnit;
use crate::model::rules;
use crate::support::source::Source;
use crate::workload::{Plan, PlannedOp};

fn plan_of(workload: &Workload, abilities: &Abilities, seed: u64) -> Plan {
    let rules = rules(workload.model, abilities).unwrap();
    rules.plan(&rules.fit(workload, false).unwrap(), seed, 0, 16)
}

fn built_in(name: &str) -> Plan {
    plan_of(&Workload::open(name, Path::new("")).unwrap(), &Abilities::default(), 7)
}

fn writes(doc: &DocPlan) -> Vec<(i64, &Value)> {
    let ops = doc.phases.iter().flatten().flatten();
    ops.filter_map(|op| match op {
        PlannedOp::Write { change: Change::Patch { ts, value }, .. } => Some((*ts, value)),
        _ => None,
    })
    .collect()
}

fn paths(patch: &Value) -> HashSet<String> {
    patch::leaves(patch).iter().map(|leaf| leaf.parts.join(".")).collect()
}

#[test]
fn a_plan_depends_only_on_its_seed() {
    // A plan of actions needs a service to name them.
    for workload in
        Workload::built_in().unwrap().into_iter().filter(|workload| workload.model != Model::Actions)
    {
        let plan = |seed| plan_of(&workload, &Abilities::default(), seed);
        assert_eq!(plan(1), plan(1), "{}", workload.name);
        assert_ne!(plan(1), plan(2), "{}", workload.name);
    }
}

#[test]
fn each_workload_relates_its_writes_as_it_says() {
    type Rule = fn(&HashSet<String>, &HashSet<String>, i64) -> bool;
    let rules: [(&str, Rule); 8] = [
        ("whole-document", |a, b, gap| a == b && a.len() == 12 && gap >= 2_000),
        ("same-keys", |a, b, gap| a == b && gap >= 2_000),
        ("disjoint", |a, b, gap| a.is_disjoint(b) && gap >= 2_000),
        ("overlapping", |a, b, gap| a != b && !a.is_disjoint(b) && gap >= 2_000),
        ("interleaved", |a, b, gap| (a == b || a.is_disjoint(b)) && gap >= 2_000),
        ("name-collision", |a, b, _| a.is_disjoint(b)),
        ("ties", |a, b, gap| (a == b || a.is_disjoint(b)) && gap == 0),
        ("sub-millisecond", |a, b, gap| a == b && (1..1_000).contains(&gap)),
    ];
    for (name, rule) in rules {
        for doc in &built_in(name).docs {
            for [(ts_a, a), (ts_b, b)] in writes(doc).into_iter().array_combinations() {
                assert!(
                    rule(&paths(a), &paths(b), (ts_a - ts_b).abs()),
                    "{name}: {a} at {ts_a}, {b} at {ts_b}"
                );
            }
        }
    }
}

#[test]
fn a_straggler_comes_long_after_the_delete_that_it_must_not_undo() {
    let plan = built_in("mixed");
    let writes = writes(plan.docs.last().unwrap());
    let [(deleted_at, delete), between @ .., (late_at, late)] = writes.as_slice() else { panic!() };
    assert!(
        late_at < deleted_at
            && paths(late).is_superset(&paths(delete))
            && delete.to_string().contains("null")
    );
    assert!(between.iter().all(|(_, patch)| paths(patch).is_disjoint(&paths(late))));
    assert!(between.len() > 16 && between.last().unwrap().0 - deleted_at > 50_000_000);
}

#[test]
fn no_generated_path_holds_a_dot_or_is_a_prefix_of_another() {
    let all = Properties::awkward().into_iter().flat_map(|family| family.0).map(|property| property.path);
    for [a, b] in all.array_combinations() {
        assert!(!a.starts_with(&b) && !b.starts_with(&a) && !a.concat().contains(['.', '$']), "{a:?}, {b:?}");
    }
}

#[test]
fn on_a_hot_document_a_client_itself_sends_an_older_write_after_a_newer() {
    let hot = Workload::open("hot-document", Path::new("")).unwrap();
    let rules = rules(hot.model, &Abilities::default()).unwrap();
    for clients in [2, 16, 256] {
        let plan = rules.plan(&hot, 1, 0, clients);
        let is_in_order = |lane: &Vec<PlannedOp>| {
            writes(&DocPlan { phases: vec![vec![lane.clone()]] }).is_sorted_by_key(|(ts, _)| *ts)
        };
        assert!(!plan.docs[0].phases[0].iter().all(is_in_order), "{clients} clients");
    }
}

#[test]
fn stamps_are_exact_in_a_coarser_unit() {
    let abilities = Abilities { time_unit: TimeUnit::Seconds, ..Abilities::default() };
    let open = |name| Workload::open(name, Path::new("")).unwrap();
    assert!(fit(&open("sub-millisecond"), &abilities).is_err());
    assert!(
        plan_of(&open("mixed"), &abilities, 3)
            .docs
            .iter()
            .flat_map(writes)
            .all(|(ts, _)| ts % 1_000_000 == 0)
    );
    assert!(
        plan_of(&open("overlapping"), &abilities, 3)
            .docs
            .iter()
            .all(|doc| writes(doc).iter().map(|write| write.0).all_unique())
    );
}

#[test]
fn by_arrival_keys_are_rewritten_and_no_request_comes_twice() {
    let abilities = Abilities { order: Order::Arrival, ..Abilities::default() };
    let mut left_out = Vec::new();
    for workload in Workload::built_in().unwrap().iter().filter(|workload| workload.name != "counter") {
        if fit(workload, &abilities).is_err() {
            left_out.push(workload.name.clone());
            continue;
        }
        for doc in &plan_of(workload, &abilities, 3).docs {
            let ops = doc.phases.iter().flatten().flatten();
            let mut requests =
                ops.filter_map(
                    |op| {
                        if let PlannedOp::Write { request, .. } = op { Some(request) } else { None }
                    },
                );
            assert!(requests.all_unique(), "{}", workload.name);
            let mut keys = writes(doc).into_iter().flat_map(|(_, patch)| paths(patch));
            assert!(writes(doc).len() < 3 || !keys.all_unique(), "{}", workload.name);
        }
    }
    left_out.sort();
    assert_eq!(left_out, ["redelivery", "stamped-before-create", "sub-millisecond", "ties"]);
}

#[test]
fn whole_writes_all_have_the_same_keys() {
    let abilities = Abilities { writes: Writes::Whole, ..Abilities::default() };
    let open = |name| Workload::open(name, Path::new("")).unwrap();
    assert!(fit(&open("disjoint"), &abilities).is_err());
    for doc in &plan_of(&open("mixed"), &abilities, 3).docs {
        assert!(writes(doc).iter().map(|(_, patch)| paths(patch)).all_equal());
    }
}

#[test]
fn types_refine_a_sample() {
    let text = "key_sets = 'all'\nsample = { cost = '19.99', rate = 1, tags = 1, day = '2020-01-02' }\n\
                    properties = { rate = 'decimal(3,2)', tags = 'text[]' }";
    let workload = Workload::load(&Source { name: "own".into(), text: text.into(), path: None }).unwrap();
    let form = regex::Regex::new(r#"^"\d\d?\.\d\d" \d\.\d\d? \["v\d+"\]$"#).unwrap();
    for doc in &plan_of(&workload, &Abilities::default(), 5).docs {
        assert!(writes(doc).iter().map(|(_, patch)| &patch["rate"]).all_unique());
        for (_, patch) in writes(doc) {
            patch["day"].as_str().unwrap().parse::<jiff::civil::Date>().unwrap();
            assert!(
                form.is_match(&format!("{} {} {}", patch["cost"], patch["rate"], patch["tags"])),
                "{patch}"
            );
        }
    }
}

#[test]
fn values_fit_the_users_own_properties() {
    let text =
        "key_sets = 'all'\n[properties]\nlevel = 'integer 1..100'\nmode = ['a', 'b']\nroom.name = 'text'";
    let workload = Workload::load(&Source { name: "own".into(), text: text.into(), path: None }).unwrap();
    for doc in &plan_of(&workload, &Abilities::default(), 5).docs {
        assert!(writes(doc).iter().map(|(_, patch)| &patch["room"]["name"]).all_unique());
        for (_, patch) in writes(doc) {
            assert!((1..=100).contains(&patch["level"].as_i64().unwrap()));
            assert!(patch["mode"] == "a" || patch["mode"] == "b");
            assert!(patch["room"]["name"].is_string());
        }
    }
}
