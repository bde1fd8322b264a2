//! Picks a value for a schema, or says why there is none.

use itertools::Itertools;
use serde_json::{Value, json};

use super::spec::{Spec, items, members};
use crate::starter::body::{Piece, quoted, words};
use crate::support::secret::is_sensitive;

/// One amount for every action, so that taking meets the limit that giving has set.
const AMOUNT: f64 = 10.0;
/// Room for a document's id.
const ID_LENGTH: u64 = 16;
const DEEPEST: usize = 4;
const ADDRESS_FORMATS: [&str; 7] = ["uri", "url", "uri-reference", "iri", "hostname", "ipv4", "ipv6"];
const ADDRESS_WORDS: [&str; 13] = [
    "url", "urls", "uri", "href", "host", "hostname", "endpoint", "webhook", "callback", "addr", "website",
    "mirror", "phone",
];
const UNIQUE_WORDS: [&str; 10] =
    ["name", "title", "slug", "username", "login", "code", "key", "sku", "path", "handle"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// What a new document starts with.
    Create,
    /// A new value for a field, which differs between racers.
    Set,
    /// An argument of an action, such as an amount.
    Argument,
}

pub type Picked = Result<Piece, NoValue>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoValue {
    #[error("`{0}` could make the service call out")]
    CallsOut(String),
    #[error("`{0}` is {1}")]
    Unknown(String, &'static str),
}

/// The properties that a request may send.
pub fn writable<'s>(spec: &Spec<'_>, schema: &'s Value) -> Vec<(&'s str, Value)> {
    let all = members(&schema["properties"]).map(|(name, property)| (name.as_str(), spec.schema(property)));
    all.filter(|(_, property)| property["readOnly"] != true).collect()
}

pub fn is_required(schema: &Value, name: &str) -> bool {
    items(&schema["required"]).iter().any(|required| required == name)
}

pub struct Picker<'a> {
    pub spec: &'a Spec<'a>,
    /// The parameters that stand for values which only the user knows, each with its hint.
    pub gaps: Vec<(String, String)>,
}

impl Picker<'_> {
    /// Code for a value that the user is to fill in.
    pub fn gap(&mut self, name: &str, hint: &str) -> String {
        let name = format!("the_{}", words(name).join("_"));
        if self.gaps.iter().all(|(known, _)| *known != name) {
            self.gaps.push((name.clone(), hint.to_owned()));
        }
        format!("params.{name}")
    }

    /// A value that the request cannot do without. Only one that could make the service call out is refused.
    pub fn needed(&mut self, name: &str, schema: &Value, purpose: Purpose, depth: usize) -> Picked {
        match self.pick(name, schema, purpose, depth) {
            Err(NoValue::Unknown(name, what)) => Ok(Piece::Code(self.gap(&name, what))),
            picked => picked,
        }
    }

    /// The required members of an object, but for `except`.
    pub fn required<'s>(
        &mut self,
        schema: &'s Value,
        purpose: Purpose,
        depth: usize,
        except: &str,
    ) -> Result<Vec<(&'s str, Piece)>, NoValue> {
        let mut fields = writable(self.spec, schema);
        fields.retain(|(name, _)| is_required(schema, name) && *name != except);
        fields
            .iter()
            .map(|(name, field)| Ok((*name, self.needed(name, field, purpose, depth + 1)?)))
            .collect()
    }

    pub fn pick(&mut self, name: &str, schema: &Value, purpose: Purpose, depth: usize) -> Picked {
        let (words, format) = (words(name), schema["format"].as_str().unwrap_or_default());
        let last = words.last().map_or("", String::as_str);
        let unknown = |what| Err(NoValue::Unknown(name.to_owned(), what));
        let kind =
            schema["type"].as_str().unwrap_or(if schema["enum"].is_array() { "string" } else { "object" });
        let is_mail = format == "email" || last == "email";
        let is_address = ADDRESS_FORMATS.contains(&format) || ADDRESS_WORDS.contains(&last);
        if is_address || is_mail && purpose == Purpose::Set {
            return Err(NoValue::CallsOut(name.to_owned()));
        }
        if let Some(choice) = schema.get("const").map(Piece::from).or_else(|| choose(schema, purpose)) {
            return Ok(choice);
        }
        let example = schema.get("example").or(schema["examples"].get(0)).or(schema.get("default"));
        let example = example.filter(|example| !example.is_null());
        match kind {
            _ if schema["unknown"] == true || depth > DEEPEST => {
                unknown("a value whose schema could not be followed")
            }
            _ if words.len() > 1 && ["id", "ids", "uuid"].contains(&last) || format == "uuid" => {
                unknown("the id of something else")
            }
            "string" if is_sensitive(name) || format == "password" => {
                unknown("a secret, which the guard should read from `env`")
            }
            "boolean" => Ok(Piece::Plain(json!((schema["default"] == true) == (purpose == Purpose::Create)))),
            "integer" | "number" => match (purpose, example) {
                (Purpose::Create, Some(example)) => Ok(example.into()),
                _ => Ok(number(schema, purpose)),
            },
            "array" => {
                let item = self.pick(name, &self.spec.schema(&schema["items"]), purpose, depth + 1)?;
                Ok(Piece::List(vec![item]))
            }
            "string" if is_mail => Ok(Piece::Code(format!(r#"id{} ~ "@example.com""#, racer(purpose)))),
            "string" => match (formatted(format, purpose), example) {
                (Some(formatted), _) => Ok(formatted),
                (None, _) if schema["pattern"].is_null() && format.is_empty() => {
                    Ok(text(name, schema, purpose, UNIQUE_WORDS.contains(&last)))
                }
                (None, Some(example)) => Ok(example.into()),
                (None, None) => unknown("text in a format of its own"),
            },
            _ => self.object(name, schema, purpose, depth),
        }
    }

    fn object(&mut self, name: &str, schema: &Value, purpose: Purpose, depth: usize) -> Picked {
        let mut picked = self.required(schema, purpose, depth, "")?;
        let properties = writable(self.spec, schema);
        if properties.is_empty() && purpose != Purpose::Create {
            // Each racer sets a key of its own, and both must survive.
            let values = self.spec.schema(&schema["additionalProperties"]);
            let value = if values["type"].is_string() {
                self.pick(name, &values, purpose, depth + 1)?
            } else {
                Piece::Plain(1.into())
            };
            return Ok(Piece::Object(vec![(Piece::Code(r#""k" ~ racer"#.to_owned()), value)]));
        }
        if picked.is_empty() && purpose != Purpose::Create {
            let mut optional = properties.iter();
            picked.extend(optional.find_map(|(name, property)| {
                Some((*name, self.pick(name, property, purpose, depth + 1).ok()?))
            }));
        }
        Ok(Piece::object(picked))
    }
}

fn racer(purpose: Purpose) -> &'static str {
    if purpose == Purpose::Create { "" } else { " ~ racer" }
}

/// A document starts at the default, or else the first choice, and actions move it to the others.
fn choose(schema: &Value, purpose: Purpose) -> Option<Piece> {
    let all = items(&schema["enum"]).iter().filter(|choice| !choice.is_null() && *choice != "").collect_vec();
    let start = all.iter().find(|choice| ***choice == schema["default"]).or(all.first())?;
    let others =
        all.iter().filter(|choice| *choice != start).take(3).map(|choice| Piece::from(*choice)).collect_vec();
    Some(match others.as_slice() {
        [only] if purpose != Purpose::Create => only.clone(),
        [_, _, ..] if purpose != Purpose::Create => {
            Piece::Code(format!("{}[(racer - 1) % {}]", Piece::List(others.clone()).json(), others.len()))
        }
        _ => (*start).into(),
    })
}

fn number(schema: &Value, purpose: Purpose) -> Piece {
    // `exclusiveMinimum` is a flag before OpenAPI 3.1, and a number since.
    let bound = |plain: &str, exclusive: &str, inwards: f64| match &schema[exclusive] {
        Value::Bool(true) => schema[plain].as_f64().map(|bound| bound + inwards),
        other => other.as_f64().map(|bound| bound + inwards).or(schema[plain].as_f64()),
    };
    let least = bound("minimum", "exclusiveMinimum", 1.0).unwrap_or(f64::MIN).ceil();
    let most = bound("maximum", "exclusiveMaximum", -1.0).unwrap_or(f64::MAX).floor();
    let step = schema["multipleOf"].as_u64().filter(|step| *step > 0).unwrap_or(1) as f64;
    let start = (AMOUNT.min(most - 3.0 * step).max(least) / step).ceil() * step;
    match purpose {
        Purpose::Set if start + 3.0 * step <= most && step == 1.0 => Piece::Code(format!("{start} + racer")),
        Purpose::Set if start + 3.0 * step <= most => Piece::Code(format!("{start} + {step} * racer")),
        Purpose::Set => Piece::Plain(json!(most as i64)),
        Purpose::Create | Purpose::Argument => Piece::Plain(json!(start as i64)),
    }
}

fn formatted(format: &str, purpose: Purpose) -> Option<Piece> {
    let (before, after) = match format {
        "date-time" => ("2040-01-1", "T12:00:00Z"),
        "date" => ("2040-01-1", ""),
        "time" => ("12:00:0", ""),
        "decimal" => ("1", ""),
        _ => return None,
    };
    Some(match purpose {
        Purpose::Create => Piece::Plain(format!("{before}0{after}").into()),
        Purpose::Argument if format == "decimal" => Piece::Plain("10".into()),
        _ if after.is_empty() => Piece::Code(format!(r#""{before}" ~ (racer % 10)"#)),
        _ => Piece::Code(format!(r#""{before}" ~ (racer % 10) ~ "{after}""#)),
    })
}

/// A name may have to be unique among all documents, so it has the document's id in it.
fn text(name: &str, schema: &Value, purpose: Purpose, is_name: bool) -> Piece {
    let shortest = schema["minLength"].as_u64().unwrap_or(0).min(1000);
    let longest = schema["maxLength"].as_u64().unwrap_or(u64::MAX);
    let stem = match is_name || purpose == Purpose::Create {
        true => "id".to_owned(),
        false => quoted(&name.chars().filter(char::is_ascii_alphabetic).take(8).collect::<String>()),
    };
    let mut code = stem + racer(purpose);
    if shortest > 1 {
        code = format!("{} ~ {code}", quoted(&"x".repeat(shortest as usize - 1)));
    }
    if longest < ID_LENGTH + shortest + 2 {
        code = format!(r#"({code} ~ "")[-{longest}:]"#);
    }
    Piece::Code(code)
}
