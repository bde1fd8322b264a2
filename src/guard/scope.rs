//! The variables that a guard's templates and expressions see.

use std::sync::Arc;

use itertools::Itertools;
use minijinja::Value;
use minijinja::value::Object;
use serde_json::Value as Json;

use super::filters::{from_json, to_json};
use crate::support::patch;
use crate::support::secret::{self, MASK};

pub type Name = Arc<str>;

/// Later names hide earlier ones, and all hide those of the parent.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    parent: Option<Arc<Scope>>,
    names: Vec<(Name, Value)>,
}

impl Scope {
    pub fn below(parent: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { parent: Some(parent.clone()), names: Vec::with_capacity(8) })
    }

    pub fn set(self: &mut Arc<Self>, name: &Name, value: impl Into<Value>) {
        Arc::make_mut(self).names.push((name.clone(), value.into()));
    }

    pub fn own_names(&self) -> &[(Name, Value)] {
        &self.names
    }

    /// Whether a variable, such as `row.n`, has a value.
    pub fn has(self: &Arc<Self>, variable: &str) -> bool {
        let whole = Value::from_dyn_object(self.clone());
        variable
            .split('.')
            .try_fold(whole, |value, part| value.get_attr(part))
            .is_ok_and(|value| !value.is_undefined())
    }

    /// Adds to a template's message if the value that it could not use may be the `null` of a delete.
    pub fn with_delete_hint(self: &Arc<Self>, error: &minijinja::Error, message: String) -> String {
        let patch = self.get_value_by_str("patch").and_then(|patch| to_json(&patch).ok());
        let fields = self.get_value_by_str("fields").and_then(|fields| fields.try_iter().ok());
        let patches =
            fields.into_iter().flatten().filter_map(|field| to_json(&field.get_attr("patch").ok()?).ok());
        let deleted = patch.into_iter().chain(patches).find_map(|patch| {
            patch::leaves(&patch)
                .iter()
                .find(|leaf| leaf.value.is_null())
                .map(|leaf| patch::dotted(&leaf.parts))
        });
        match deleted.filter(|_| error.detail().is_some_and(|detail| detail.contains("none"))) {
            Some(key) => format!(
                "{message}. This write deletes `{key}`, so its value is none: handle that with `is none`, \
                 or put `deletes = false` at the top of the guard"
            ),
            None => message,
        }
    }

    /// The same scope with stand-ins for the environment and for these names.
    pub fn masked(self: &Arc<Self>, hidden: &[Name]) -> Arc<Self> {
        let mut masked = Self::below(self);
        masked.set(&"env".into(), Value::from_object(Environment { masked: true }));
        if let Some(cookies) = self.get_value_by_str("cookies") {
            masked.set(&"cookies".into(), Value::from_object(MaskedValues(cookies)));
        }
        hidden.iter().filter(|name| self.has(name)).for_each(|name| masked.set(name, MASK));
        masked
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match self.names.iter().rev().find(|(name, _)| **name == *key) {
            Some((_, value)) => Some(value.clone()),
            None => self.parent.as_ref()?.get_value_by_str(key),
        }
    }
}

/// `env.NAME`.
#[derive(Debug)]
pub struct Environment {
    pub masked: bool,
}

impl Object for Environment {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let value = std::env::var(name).ok()?;
        if self.masked {
            // `env["NAME"]` is not seen when the guard is compiled.
            secret::register_named(name, &value);
        }
        Some(if self.masked { Value::from(MASK) } else { Value::from(value) })
    }
}

/// The same names, each with a stand-in.
#[derive(Debug)]
struct MaskedValues(Value);

impl Object for MaskedValues {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get_item(key).ok().filter(|value| !value.is_undefined()).map(|_| MASK.into())
    }
}

/// `new.NAME`: the patch's value, or NULL where it has none.
#[derive(Debug)]
pub struct NullWhereMissing(pub Value);

impl Object for NullWhereMissing {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(self.0.get_item(key).ok().filter(|value| !value.is_undefined()).unwrap_or(Value::from(())))
    }
}

/// `headers.NAME`, in any case.
#[derive(Debug)]
pub struct Headers(pub serde_json::Map<String, Json>);

impl Object for Headers {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(&key.as_str()?.to_ascii_lowercase()).map(from_json)
    }
}

/// One leaf of a patch.
#[derive(Debug)]
struct Field {
    parts: Vec<String>,
    value: Json,
}

impl Object for Field {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "path" => self.parts.join(".").into(),
            "parts" => self.parts.iter().map(String::as_str).collect(),
            "json_path" => {
                format!("$.{}", self.parts.iter().map(|part| Json::from(part.as_str())).join(".")).into()
            }
            "value" => from_json(&self.value),
            "patch" => from_json(&patch::nest(&self.parts, self.value.clone())),
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> minijinja::value::Enumerator {
        minijinja::value::Enumerator::Str(&["path", "parts", "json_path", "value", "patch"])
    }
}

pub fn fields(patch: &Json) -> Value {
    let field = |leaf: patch::Leaf| Field {
        parts: leaf.parts.into_iter().map(str::to_owned).collect(),
        value: leaf.value.clone(),
    };
    patch::leaves(patch).into_iter().map(field).map(Value::from_object).collect()
}

/// Each leaf as a patch of its own, by dotted path.
pub fn patches(patch: &Json) -> Value {
    let alone = |leaf: patch::Leaf| (leaf.parts.join("."), patch::nest(&leaf.parts, leaf.value.clone()));
    from_json(&patch::leaves(patch).into_iter().map(alone).collect())
}
