//! The parts of a read that vary by themselves, and the form in which reads are compared.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Map, Value};

use super::values::{Path, is_blank, is_time, is_update_time, is_version};
use crate::model::actions::account::Mask;
use crate::support::patch::dotted;

const A_TIME: &str = "<a time>";
const A_VALUE: &str = "<a value>";
const OLD_VALUE: &str = "<the old value>";
const NEW_VALUE: &str = "<a new value>";
const ANYTHING: &str = "<anything>";

/// What compared reads hold in place of a masked value.
pub const STAND_INS: [&str; 5] = [A_TIME, A_VALUE, OLD_VALUE, NEW_VALUE, ANYTHING];

/// Every position of a list, and every generated key of a map.
const EACH: &str = "*";

const FEW_KEYS: usize = 2;

/// All the values that one read has at one path. There are several below a list.
type Column<'a> = Vec<&'a Value>;

/// One of several identical runs.
#[derive(Clone, Default)]
pub struct Sample<'a> {
    after: Column<'a>,
    /// The same document before the calls, if it was read then.
    before: Option<Column<'a>>,
}

impl<'a> Sample<'a> {
    pub fn new(before: Option<&'a Value>, after: &'a Value) -> Self {
        Self { after: vec![after], before: before.map(|before| vec![before]) }
    }

    fn below(&self, inner: impl Fn(&'a Value) -> Column<'a>) -> Self {
        let all = |column: &Column<'a>| column.iter().flat_map(|value| inner(value)).collect();
        Self { after: all(&self.after), before: self.before.as_ref().map(all) }
    }

    fn member(&self, key: &str) -> Self {
        self.below(|value| value.get(key).into_iter().collect())
    }
}

/// What is known of one path, and of those below it. Masks only ever grow.
#[derive(Debug, Default)]
pub struct Masks {
    /// Its type, its length or whether it is set differs between identical runs.
    has_no_shape: bool,
    varies: bool,
    is_time: bool,
    /// Two reads in a row differ here.
    drifts: bool,
    /// Some action replaced the value in each of its runs.
    is_replaced: bool,
    is_replaced_by_chance: bool,
    /// Some action changed nothing in this list but its order.
    is_reordered: bool,
    is_shuffled: bool,
    /// Keys that all of some identical runs had, and keys that only some had.
    shared_keys: BTreeSet<String>,
    generated_keys: BTreeSet<String>,
    key_count_varies: bool,
    members: BTreeMap<String, Masks>,
    items: Option<Box<Masks>>,
}

/// Where a walk through a read has come to.
#[derive(Clone, Copy)]
struct Place<'a> {
    key: &'a str,
    is_in_list: bool,
    is_one_document: bool,
}

impl Masks {
    /// Masks what differs between identical runs.
    pub fn learn(&mut self, runs: &[Sample<'_>]) {
        self.learn_at(runs, Place { key: "", is_in_list: false, is_one_document: false });
    }

    /// Masks what differs between two reads of a document that nothing wrote to in between.
    pub fn learn_drift(&mut self, first: &Value, second: &Value) {
        let reads = [first, second].map(|read| Sample::new(None, read));
        self.learn_at(&reads, Place { key: "", is_in_list: false, is_one_document: true });
    }

    fn learn_at(&mut self, runs: &[Sample<'_>], place: Place<'_>) {
        if !agree(runs, |run| run.after.iter().map(|value| shape(value)).collect()) {
            self.has_no_shape = true;
            self.drifts |= place.is_one_document;
        }
        if self.has_no_shape || runs.iter().all(|run| run.after.is_empty()) {
            return;
        }
        self.learn_scalars(runs, place);
        for key in &self.learn_keys(runs) {
            let below = runs.iter().map(|run| run.member(key)).collect_vec();
            self.members.entry(key.clone()).or_default().learn_at(&below, Place { key, ..place });
        }
        let below = runs.iter().map(|run| run.below(|value| self.items_of(value))).collect_vec();
        if below.iter().any(|run| !run.after.is_empty()) {
            self.items.get_or_insert_default().learn_at(&below, Place { is_in_list: true, ..place });
            self.learn_order(runs);
        }
    }

    fn learn_scalars(&mut self, runs: &[Sample<'_>], place: Place<'_>) {
        if !agree(runs, |run| scalars(&run.after).map(|value| plain(value).to_string()).collect()) {
            self.varies = true;
            self.drifts |= place.is_one_document;
            self.is_time |=
                runs.iter().flat_map(|run| scalars(&run.after)).any(|value| is_time(place.key, value));
        }
        // Rows of a list may be made anew with no loss, and so may a version.
        if runs.len() > 1 && !place.is_in_list && !is_version(place.key) {
            let replaces = |run: &Sample<'_>| {
                let before = scalars(run.before.as_ref()?).next()?;
                Some(scalars(&run.after).next()? != before)
            };
            match runs.iter().filter_map(replaces).all_equal_value() {
                Ok(always) => self.is_replaced |= always,
                Err(disagreement) => self.is_replaced_by_chance |= disagreement.0.is_some(),
            }
        }
    }

    /// Returns the keys that are compared by name.
    fn learn_keys(&mut self, runs: &[Sample<'_>]) -> Vec<String> {
        let counts = runs.iter().map(|run| keys(&run.after).counts()).collect_vec();
        let all = counts.iter().flat_map(|counts| counts.keys().copied()).unique().collect_vec();
        for key in all.iter().filter(|_| runs.len() > 1) {
            let is_shared = counts.iter().map(|counts| counts.get(key)).all_equal();
            if is_shared { &mut self.shared_keys } else { &mut self.generated_keys }.insert((*key).clone());
        }
        self.key_count_varies |= !counts.iter().map(|counts| counts.values().sum::<usize>()).all_equal();
        all.into_iter().filter(|key| self.keeps_key(key)).cloned().collect()
    }

    fn learn_order(&mut self, runs: &[Sample<'_>]) {
        let lists = |column: &Column<'_>, are_sorted: bool| {
            let lists = column.iter().filter_map(|value| value.as_array());
            lists.map(|items| self.compared_items(items, are_sorted).to_string()).sorted().collect_vec()
        };
        let differ_only_in_order = |one: &Column<'_>, other: &Column<'_>| {
            one != other && lists(one, true) == lists(other, true) && lists(one, false) != lists(other, false)
        };
        let is_shuffled = runs.iter().any(|run| differ_only_in_order(&runs[0].after, &run.after));
        let is_reordered = runs
            .iter()
            .all(|run| run.before.as_ref().is_some_and(|before| differ_only_in_order(before, &run.after)));
        self.is_shuffled |= is_shuffled;
        self.is_reordered |= is_reordered;
    }

    fn keeps_key(&self, key: &str) -> bool {
        // A few keys that come and go say nothing of a key that is new. Many say that it is one of them.
        let keeps_new = self.generated_keys.len() <= if self.key_count_varies { FEW_KEYS } else { 0 };
        !self.generated_keys.contains(key) && (keeps_new || self.shared_keys.contains(key))
    }

    /// A list's items, or the members of a map that are under generated keys.
    fn items_of<'a>(&self, value: &'a Value) -> Column<'a> {
        match value {
            Value::Array(items) => items.iter().collect(),
            Value::Object(members) if !self.key_count_varies => {
                members.iter().filter(|(key, _)| !self.keeps_key(key)).map(|(_, member)| member).collect()
            }
            _ => Vec::new(),
        }
    }

    fn tells_old_from_new(&self) -> bool {
        self.varies
            && self.is_replaced
            && !(self.is_time || self.drifts || self.is_replaced_by_chance || self.has_no_shape)
    }

    /// Whether a comparison gains from a read of the same document before the calls.
    pub fn want_a_read_before(&self) -> bool {
        self.tells_old_from_new() || self.members.values().any(Self::want_a_read_before)
    }

    /// The form in which reads are compared: lists sorted, nulls left out, and stand-ins for what varies.
    pub fn apply(&self, before: Option<&Value>, value: &Value) -> Value {
        match value {
            _ if self.has_no_shape => ANYTHING.into(),
            Value::Array(items) => self.compared_items(items, !self.is_reordered || self.is_shuffled),
            Value::Object(members) => {
                let unknown = Self::default();
                let mut compared = Map::new();
                for (key, member) in members.iter().filter(|(key, _)| self.keeps_key(key)) {
                    let masks = self.members.get(key).unwrap_or(&unknown);
                    if !masks.has_no_shape && !member.is_null() {
                        compared.insert(key.clone(), masks.apply(before.map(|before| &before[key]), member));
                    }
                }
                let generated = self.items_of(value);
                if !generated.is_empty() {
                    compared.insert(EACH.to_owned(), self.compared_items(generated, true));
                }
                compared.sort_keys();
                compared.into()
            }
            _ if !self.varies || is_blank(value) || self.is_time && *value == 0 => plain(value),
            _ if self.is_time => A_TIME.into(),
            _ => match before.filter(|_| self.tells_old_from_new()) {
                Some(before) if before == value => OLD_VALUE.into(),
                Some(_) => NEW_VALUE.into(),
                None => A_VALUE.into(),
            },
        }
    }

    fn compared_items<'a>(&self, items: impl IntoIterator<Item = &'a Value>, are_sorted: bool) -> Value {
        let unknown = Self::default();
        let masks = self.items.as_deref().unwrap_or(&unknown);
        let mut items = items.into_iter().map(|item| masks.apply(None, item)).collect_vec();
        if are_sorted {
            items.sort_by_cached_key(Value::to_string);
        }
        items.into()
    }

    /// Whether it holds a masked value that two equal things would still share, unlike a time.
    pub fn hide_an_identity(&self) -> bool {
        let all = self.masked(&[], &Sample::default());
        !all.is_empty() && all.iter().all(|(_, masks, _)| !masks.is_time && !masks.has_no_shape)
    }

    /// The masked paths at which a document changed, besides those that change at any write or read.
    pub fn hidden_changes(&self, before: &Value, after: &Value) -> Vec<String> {
        let mut masked = self.masked(&[], &Sample::new(Some(before), after));
        masked.retain(|(path, masks, has_changed)| {
            let key = path.last().map_or("", String::as_str);
            *has_changed && !masks.drifts && !is_update_time(key) && !is_version(key)
        });
        let name = |path: Path| if path.is_empty() { "the whole document".to_owned() } else { dotted(&path) };
        masked.into_iter().map(|(path, ..)| name(path)).collect()
    }

    pub fn describe(&self) -> Vec<Mask> {
        let why = |masks: &Self| match masks {
            Self { has_no_shape: true, .. } => "its length or type varies, so it is left out",
            Self { key_count_varies: true, .. } => "keys come and go here, and those are left out",
            Self { varies: false, .. } => "its keys are generated, so only their values count",
            Self { is_time: true, .. } => "it is a time, so it counts only as set or not set",
            _ if masks.tells_old_from_new() => "it varies, so it counts only as replaced or not",
            _ => "it varies, so it counts only as set or not set",
        };
        let masked = self.masked(&[], &Sample::default()).into_iter();
        masked.map(|(path, masks, _)| Mask { path: dotted(&path), why: why(masks).to_owned() }).collect()
    }

    /// Each masked path from here down, with whether the sample's calls changed a masked value there.
    fn masked(&self, path: &[String], sample: &Sample<'_>) -> Vec<(Path, &Self, bool)> {
        let has_changed = sample.before.as_ref().is_some_and(|before| *before != sample.after);
        if self.has_no_shape {
            return vec![(path.to_vec(), self, has_changed)];
        }
        let is_masked = self.varies || !self.generated_keys.is_empty();
        let mut found = Vec::from_iter(is_masked.then(|| (path.to_vec(), self, self.varies && has_changed)));
        let below = |key: &str| [path, &[key.to_owned()]].concat();
        for (key, masks) in self.members.iter().filter(|(key, _)| self.keeps_key(key)) {
            found.extend(masks.masked(&below(key), &sample.member(key)));
        }
        if let Some(masks) = &self.items {
            found.extend(masks.masked(&below(EACH), &sample.below(|value| self.items_of(value))));
        }
        found
    }
}

/// Whether all the runs give the same things, in any order.
fn agree<T: Ord>(runs: &[Sample<'_>], things: impl Fn(&Sample<'_>) -> Vec<T>) -> bool {
    runs.iter().map(|run| things(run).into_iter().sorted().collect_vec()).all_equal()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Blank,
    Scalar,
    List(usize),
    Map,
}

fn shape(value: &Value) -> Shape {
    match value {
        Value::Array(items) => Shape::List(items.len()),
        Value::Object(_) => Shape::Map,
        _ if is_blank(value) => Shape::Blank,
        _ => Shape::Scalar,
    }
}

fn scalars<'a>(column: &[&'a Value]) -> impl Iterator<Item = &'a Value> {
    column.iter().copied().filter(|value| shape(value) == Shape::Scalar)
}

fn keys<'a>(column: &[&'a Value]) -> impl Iterator<Item = &'a String> {
    column.iter().filter_map(|value| value.as_object()).flat_map(Map::keys)
}

/// Writes 1.0 as 1.
fn plain(value: &Value) -> Value {
    match value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 9e15) {
        Some(whole) => (whole as i64).into(),
        None => value.clone(),
    }
}
