//! Fits a workload to what a target can express, and draws its plans.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Map, Value};

use super::learn::Unsendable;
use crate::client::Writes;
use crate::history::{Change, Order};
use crate::support::patch;
use crate::workload::{
    Abilities, Dealer, DocPlan, KeySets, Need, Properties, Property, Stamps, Values, Workload, arrange,
    awkward_groups, oldest_last,
};

/// The writes to a document with a straggler.
const LONG_LIFE: usize = 20;

/// The workload without the settings that its target cannot express. The error says why nothing is left.
pub fn fit(workload: &Workload, abilities: &Abilities) -> Result<Workload, String> {
    let mut workload = workload.clone();
    workload.properties = match workload.properties {
        Some(own) => Some(own.with_defaults_of(abilities.properties.as_ref())),
        None => abilities.properties.clone(),
    };
    if abilities.order == Order::Arrival {
        fit_to_arrival(&mut workload)?;
    }
    if abilities.writes == Writes::Whole {
        if workload.key_sets.iter().all(|sets| sets.are_disjoint()) {
            return Err("every write is whole, so no two can have keys of their own".to_owned());
        }
        workload.key_sets = vec![KeySets::All];
    }
    workload.stamps.retain(|stamps| stamps.fits(abilities.time_unit));
    workload.deletes.retain(|share| abilities.deletes || *share == 0.0);
    if let Some(own) = &workload.properties {
        let fits = |sets: &KeySets| *sets != KeySets::SameNames && sets.fewest_properties() <= own.0.len();
        workload.key_sets.retain(fits);
    }
    let reason = match () {
        () if workload.stamps.is_empty() => "its timestamps are finer than the guard's `time_unit`",
        () if workload.deletes.is_empty() => "the guard has no deletes",
        () if workload.key_sets.is_empty() => "it needs other properties than the given ones",
        () => return Ok(workload),
    };
    Err(reason.to_owned())
}

/// A copy that comes late has no right outcome by arrival: a service may apply it again, or know it for a copy.
fn fit_to_arrival(workload: &mut Workload) -> Result<(), String> {
    workload
        .stamps
        .retain(|stamps| !matches!(stamps, Stamps::Tied | Stamps::SubMillisecond | Stamps::BeforeCreate));
    workload.redelivery.retain(|share| *share == 0.0);
    if workload.stamps.is_empty() || workload.redelivery.is_empty() {
        return Err("it has no meaning for writes that are judged by arrival".to_owned());
    }
    workload.stragglers = 0;
    workload.needs.iter_mut().for_each(|needs| needs.retain(|need| *need != Need::Reordering));
    Ok(())
}

pub fn documents(
    workload: &Workload,
    abilities: &Abilities,
    unsendable: &Unsendable,
    dealer: &mut Dealer,
) -> Vec<DocPlan> {
    let (device, awkward, count) = (Properties::device(), Properties::awkward(), dealer.documents);
    let mut generator =
        Generator { workload, abilities, unsendable, dealer, device, awkward, values_made: 0 };
    let mut docs: Vec<_> = (0..count).map(|_| generator.document()).collect();
    docs.extend((0..workload.stragglers).map(|_| generator.straggler()));
    docs
}

struct Generator<'a> {
    workload: &'a Workload,
    abilities: &'a Abilities,
    unsendable: &'a Unsendable,
    dealer: &'a mut Dealer,
    device: Properties,
    awkward: Vec<Properties>,
    values_made: u32,
}

impl Generator<'_> {
    fn document(&mut self) -> DocPlan {
        let (workload, team) = (self.workload, self.dealer.team_size);
        let writes = self.dealer.draw("writes", &workload.writes);
        // Only a client's second write is sure to start after another has ended.
        let changes = self.patches(if workload.hot { writes.max(2 * team) } else { writes });
        let redelivery = self.dealer.draw("redelivery", &workload.redelivery);
        arrange(workload, changes, team, redelivery, &mut self.dealer.random)
    }

    /// The first two writes share keys that the rest leave alone, so whatever a service forgets with time or with
    /// use, such as a tombstone, it has forgotten when the first one arrives.
    fn straggler(&mut self) -> DocPlan {
        let deletes = self.workload.deletes.iter().any(|share| *share > 0.0);
        let pool = self.pool(Values::Unique, 0);
        let (cold, busy) = pool.split_at(pool.len().div_ceil(2).min(3));
        let stamps = Stamps::FarApart.draw(LONG_LIFE, self.abilities.time_unit, &mut self.dealer.random);
        let write = |(index, ts): (usize, i64)| {
            let keys = match index {
                _ if self.abilities.writes == Writes::Whole => &pool[..],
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
        let workload = self.workload;
        let values = self.dealer.draw("values", &workload.values);
        let deletes = self.dealer.draw("deletes", &workload.deletes);
        let keys = self.dealer.draw("keys", &workload.keys);
        let (pool, relation) = (self.pool(values, keys), self.dealer.draw("key_sets", &workload.key_sets));
        // Two names are seen to be mixed up when they come in different writes, so these documents get every name.
        let keys = if (values, relation) == (Values::Awkward, KeySets::Disjoint) { pool.len() } else { keys };
        let (properties, mut key_sets) = relation.draw(pool, keys, writes, &mut self.dealer.random);
        // A handler that saves back only the values that it found loses nothing until a key is written again.
        if self.abilities.order == Order::Arrival && relation.are_disjoint() {
            key_sets.extend_from_within(..);
        }
        let stamps = self.dealer.draw("stamps", &workload.stamps);
        let stamps = stamps.draw(key_sets.len(), self.abilities.time_unit, &mut self.dealer.random);
        let few = |property| if values == Values::Awkward { self.few_values(property) } else { Vec::new() };
        let repeated: Vec<Vec<Value>> = properties.iter().map(few).collect();
        let mut changes = Vec::with_capacity(stamps.len());
        for (keys, ts) in key_sets.into_iter().zip(stamps) {
            // The same patch again with a newer stamp is no copy.
            if (values, relation) == (Values::Awkward, KeySets::Same)
                && let [.., Change::Patch { value, .. }, _] = changes.as_slice()
                && self.dealer.random.random_bool(0.6)
            {
                changes.push(Change::Patch { ts, value: value.clone() });
                continue;
            }
            let mut patch = Value::Object(Map::new());
            for key in keys {
                let value = match repeated[key].choose(&mut self.dealer.random) {
                    _ if self.dealer.random.random_bool(deletes) => Value::Null,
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
        let own = self.workload.properties.as_ref();
        let mut families = match (own, values) {
            (Some(own), _) => vec![own.0.clone()],
            (None, Values::Unique) => vec![self.device.0.clone()],
            // Names that get mixed up must meet in one document.
            (None, Values::Awkward) => {
                let mut families: Vec<_> = self.awkward.iter().map(|family| family.0.clone()).collect();
                let first = self.dealer.deal("family", families.len());
                families.swap(0, first);
                families[1..].shuffle(&mut self.dealer.random);
                families
            }
        };
        families.iter_mut().for_each(|family| family.shuffle(&mut self.dealer.random));
        let mut pool = families.concat();
        if own.is_none() {
            let sensor = |n: usize| match n % 4 {
                0 => Property::counting(&["bank".to_owned(), format!("sensor{n}")]),
                _ => Property::counting(&[format!("sensor{n}")]),
            };
            pool.extend((pool.len()..keys).map(sensor));
        }
        pool.into_iter().map(|property| property.with_default(&self.unsendable.defaults)).collect()
    }

    /// Two or three, so that a key often returns to a value that it had.
    fn few_values(&mut self, property: &Property) -> Vec<Value> {
        let is_users_own = self.workload.properties.is_some();
        let group = self.dealer.deal("group", awkward_groups().len());
        let mut values = property.awkward_values(is_users_own, self.next_number(), group);
        values.retain(|value| !self.unsendable.awkward.contains(value));
        let count = self.dealer.random.random_range(2..=3);
        values.sample(&mut self.dealer.random, count).cloned().collect()
    }

    fn next_number(&mut self) -> u32 {
        self.values_made += 1;
        self.values_made
    }
}

#[cfg(test)]
mod tests;
