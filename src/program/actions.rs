//! The list in which a program names its actions.

use serde::Deserialize;
use serde_json::Value;

use crate::client::Action;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    name: String,
    #[serde(default)]
    given: Vec<String>,
    #[serde(default)]
    repeatable: bool,
}

/// Each item is a name, or an object with more to say.
pub fn parse(list: Value) -> Result<Vec<Action>, String> {
    let Value::Array(items) = list else { return Err("`value` must be a list".to_owned()) };
    let action = |item: Value| match item {
        Value::String(name) => Ok(Action::new(&name)),
        object => {
            let Declared { name, given, repeatable } =
                serde_json::from_value(object).map_err(|error| error.to_string())?;
            Ok(Action { given, repeatable, ..Action::new(&name) })
        }
    };
    items.into_iter().map(action).collect()
}
