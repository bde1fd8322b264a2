//! Fits a workload to what a target can express, and draws its plans.

use std::collections::HashMap;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Map, Value};

use super::arrival::{arrange, back_to_back, oldest_last};
use super::file::Amounts;
use super::key_sets::KeySets;
use super::stamps::Stamps;
use super::values::{Values, awkward_groups};
use super::{DocPlan, Need, Plan, Properties, Property, Random, TimeUnit, Workload, random_for};
use crate::check::Model;
use crate::history::Change;
use crate::support::patch;

/// The writes to a document with a straggler.
const LONG_LIFE: usize = 20;

/// The adds in a burst. A program cannot be paused between its steps, so a narrow race takes many tries.
const BURST: usize = 64;

/// What a target can express.
#[derive(Clone, Debug)]
pub struct Abilities {
    pub time_unit: TimeUnit,
    pub deletes: bool,
    /// The only properties that it stores, unless the workload names its own.
    pub properties: Option<Properties>,
}

impl Default for Abilities {
    fn default() -> Self {
        Self { time_unit: TimeUnit::default(), deletes: true, properties: None }
    }
}

/// A workload without the settings that its target cannot express.
#[derive(Clone, Debug)]
pub struct Fitted {
    pub workload: Workload,
    time_unit: TimeUnit,
}

impl Workload {
    /// The error says why nothing of this workload is left.
    pub fn fit(&self, abilities: &Abilities) -> Result<Fitted, String> {
        let mut workload = self.clone();
        workload.properties = match workload.properties {
            Some(own) => Some(own.with_defaults_of(abilities.properties.as_ref())),
            None => abilities.properties.clone(),
        };
        workload.stamps.retain(|stamps| stamps.fits(abilities.time_unit));
        workload.deletes.retain(|share| abilities.deletes || *share == 0.0);
        if let Some(own) = &workload.properties {
            workload
                .key_sets
                .retain(|sets| *sets != KeySets::SameNames && sets.fewest_properties() <= own.0.len());
        }
        let reason = match workload.model {
            Model::Properties if workload.stamps.is_empty() => {
                "its timestamps are finer than the guard's `time_unit`"
            }
            Model::Properties if workload.deletes.is_empty() => "the guard has no deletes",
            Model::Properties if workload.key_sets.is_empty() => {
                "it needs other properties than the given ones"
            }
            _ => return Ok(Fitted { workload, time_unit: abilities.time_unit }),
        };
        Err(reason.to_owned())
    }
}

impl Fitted {
    /// For a run in which adds may be lost, copied or left unknown: among equal amounts, one of these hides another.
    pub fn keep_distinct_amounts(&mut self) {
        if self.workload.amounts.contains(&Amounts::PowersOfFour) {
            (self.workload.amounts, self.workload.bursts) = (vec![Amounts::PowersOfFour], 0);
        }
    }

    /// What must have happened for a pass.
    pub fn needs(&self) -> Vec<Need> {
        let workload = &self.workload;
        let has_several_writes = workload.writes.iter().any(|count| *count > 1);
        let has_order = workload.model == Model::Properties
            && workload.stamps.iter().any(|stamps| *stamps != Stamps::Tied);
        let implied = [(Need::Reordering, has_order), (Need::Overlap, workload.hot || workload.team > 1)];
        let implied =
            implied.into_iter().filter(|(_, applies)| has_several_writes && *applies).map(|(need, _)| need);
        workload.needs.clone().unwrap_or_else(|| implied.collect())
    }

    /// One flat key, stamped at the driver's whole second.
    pub fn plainest_change(&self) -> Change {
        if self.workload.model == Model::Counter {
            return Change::Add { value: 1 };
        }
        let properties = self.workload.properties.clone().unwrap_or_else(Properties::device);
        let property = properties.plainest();
        Change::Patch { ts: 0, value: patch::nest(&property.path, property.value(1)) }
    }

    pub fn plan(&self, seed: u64, round: u64, clients: usize) -> Plan {
        let workload = &self.workload;
        let team_size = if workload.hot { clients } else { workload.team.min(clients) };
        let mut generator = Generator {
            fitted: self,
            random: random_for(seed, &format!("{} round {round}", workload.name)),
            device: Properties::device(),
            awkward: Properties::awkward(),
            values_made: 0,
            decks: HashMap::new(),
        };
        // Every client gets work, however many there are.
        let mut docs: Vec<_> =
            (0..workload.documents.max(clients / team_size)).map(|_| generator.document(team_size)).collect();
        if workload.model == Model::Properties {
            docs.extend((0..workload.stragglers).map(|_| generator.straggler()));
        } else {
            docs.extend(vec![
                back_to_back(vec![Change::Add { value: 1 }; BURST], team_size);
                workload.bursts
            ]);
        }
        Plan { team_size, docs }
    }
}

struct Generator<'a> {
    fitted: &'a Fitted,
    random: Random,
    device: Properties,
    awkward: Vec<Properties>,
    values_made: u32,
    /// For each setting, the choices that have yet to come up.
    decks: HashMap<&'static str, Vec<usize>>,
}

impl Generator<'_> {
    /// Deals like cards, so that a round never misses a choice by chance.
    fn deal(&mut self, setting: &'static str, choices: usize) -> usize {
        let deck = self.decks.entry(setting).or_default();
        if deck.is_empty() {
            deck.extend(0..choices);
            deck.shuffle(&mut self.random);
        }
        deck.pop().unwrap_or_default()
    }

    fn draw<T: Copy>(&mut self, setting: &'static str, choices: &[T]) -> T {
        choices[self.deal(setting, choices.len())]
    }

    fn document(&mut self, team_size: usize) -> DocPlan {
        let workload = &self.fitted.workload;
        let writes = self.draw("writes", &workload.writes);
        // Only a client's second write is sure to start after another has ended.
        let fewest = if workload.model == Model::Properties { 2 * team_size } else { team_size.min(2) };
        let writes = if workload.hot { writes.max(fewest) } else { writes };
        let changes = match (workload.model, self.draw("amounts", &workload.amounts)) {
            (Model::Counter, Amounts::Ones) => vec![Change::Add { value: 1 }; writes],
            (Model::Counter, Amounts::PowersOfFour) => {
                (0..writes).map(|power| Change::Add { value: 1 << (2 * power) }).collect()
            }
            _ => self.patches(writes),
        };
        // To the checker, a redelivered add would be a second add.
        let redelivery = if workload.model == Model::Counter {
            0.0
        } else {
            self.draw("redelivery", &workload.redelivery)
        };
        arrange(workload, changes, team_size, redelivery, &mut self.random)
    }

    /// The first two writes share keys that the rest leave alone, so whatever a service forgets with time or with
    /// use, such as a tombstone, it has forgotten when the first one arrives.
    fn straggler(&mut self) -> DocPlan {
        let deletes = self.fitted.workload.deletes.iter().any(|share| *share > 0.0);
        let pool = self.pool(Values::Unique, 0);
        let (cold, busy) = pool.split_at(pool.len().div_ceil(2).min(3));
        let stamps = Stamps::FarApart.draw(LONG_LIFE, self.fitted.time_unit, &mut self.random);
        let write = |(index, ts): (usize, i64)| {
            let keys = match index {
                // The third key is the straggler's alone, and must survive.
                1 => &cold[..cold.len().min(2)],
                2.. if !busy.is_empty() => &busy[index % busy.len()..][..1],
                _ => cold,
            };
            let mut patch = Value::Object(Map::new());
            for (place, key) in keys.iter().enumerate() {
                let is_delete = deletes && (index, place) == (1, 0);
                *patch::place(&mut patch, &key.path) =
                    if is_delete { Value::Null } else { key.value(self.next_number()) };
            }
            Change::Patch { ts, value: patch }
        };
        oldest_last(stamps.into_iter().enumerate().map(write).collect())
    }

    fn patches(&mut self, writes: usize) -> Vec<Change> {
        let workload = &self.fitted.workload;
        let (values, deletes, keys) = (
            self.draw("values", &workload.values),
            self.draw("deletes", &workload.deletes),
            self.draw("keys", &workload.keys),
        );
        let (pool, relation) = (self.pool(values, keys), self.draw("key_sets", &workload.key_sets));
        // Two names are seen to be mixed up when they come in different writes, so these documents get every name.
        let keys = if (values, relation) == (Values::Awkward, KeySets::Disjoint) { pool.len() } else { keys };
        let (properties, key_sets) = relation.draw(pool, keys, writes, &mut self.random);
        let stamps = self.draw("stamps", &workload.stamps).draw(
            key_sets.len(),
            self.fitted.time_unit,
            &mut self.random,
        );
        let repeated: Vec<Vec<Value>> = properties
            .iter()
            .map(|property| if values == Values::Awkward { self.few_values(property) } else { Vec::new() })
            .collect();
        let mut changes = Vec::with_capacity(stamps.len());
        for (keys, ts) in key_sets.into_iter().zip(stamps) {
            // The same patch again with a newer stamp is no copy.
            if (values, relation) == (Values::Awkward, KeySets::Same)
                && let [.., Change::Patch { value, .. }, _] = changes.as_slice()
                && self.random.random_bool(0.6)
            {
                changes.push(Change::Patch { ts, value: value.clone() });
                continue;
            }
            let mut patch = Value::Object(Map::new());
            for key in keys {
                let value = match repeated[key].choose(&mut self.random) {
                    _ if self.random.random_bool(deletes) => Value::Null,
                    Some(value) => value.clone(),
                    None => properties[key].value(self.next_number()),
                };
                *patch::place(&mut patch, &properties[key].path) = value;
            }
            changes.push(Change::Patch { ts, value: patch });
        }
        changes
    }

    /// The properties that a document may have, the likeliest first.
    fn pool(&mut self, values: Values, keys: usize) -> Vec<Property> {
        let own = self.fitted.workload.properties.as_ref();
        let mut families = match (own, values) {
            (Some(own), _) => vec![own.0.clone()],
            (None, Values::Unique) => vec![self.device.0.clone()],
            // Names that get mixed up must meet in one document.
            (None, Values::Awkward) => {
                let mut families: Vec<_> = self.awkward.iter().map(|family| family.0.clone()).collect();
                let first = self.deal("family", families.len());
                families.swap(0, first);
                families[1..].shuffle(&mut self.random);
                families
            }
        };
        families.iter_mut().for_each(|family| family.shuffle(&mut self.random));
        let mut pool = families.concat();
        if own.is_none() {
            let sensor = |n: usize| match n % 4 {
                0 => Property::counting(&["bank".to_owned(), format!("sensor{n}")]),
                _ => Property::counting(&[format!("sensor{n}")]),
            };
            pool.extend((pool.len()..keys).map(sensor));
        }
        pool
    }

    /// Two or three, so that a key often returns to a value that it had.
    fn few_values(&mut self, property: &Property) -> Vec<Value> {
        let is_users_own = self.fitted.workload.properties.is_some();
        let group = self.deal("group", awkward_groups());
        let values = property.awkward_values(is_users_own, self.next_number(), group);
        let count = self.random.random_range(2..=3);
        values.sample(&mut self.random, count).cloned().collect()
    }

    fn next_number(&mut self) -> u32 {
        self.values_made += 1;
        self.values_made
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::path::Path;

    use itertools::Itertools;

    use super::*;
    use crate::support::source::Source;
    use crate::workload::PlannedOp;

    fn plan_of(workload: &Workload, abilities: &Abilities, seed: u64) -> Plan {
        workload.fit(abilities).unwrap().plan(seed, 0, 16)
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
        for workload in Workload::built_in().unwrap() {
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
            assert!(
                !a.starts_with(&b) && !b.starts_with(&a) && !a.concat().contains(['.', '$']),
                "{a:?}, {b:?}"
            );
        }
    }

    #[test]
    fn on_a_hot_document_a_client_itself_sends_an_older_write_after_a_newer() {
        let hot = Workload::open("hot-document", Path::new("")).unwrap().fit(&Abilities::default()).unwrap();
        for clients in [2, 16, 256] {
            let plan = hot.plan(1, 0, clients);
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
        assert!(open("sub-millisecond").fit(&abilities).is_err());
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
}
