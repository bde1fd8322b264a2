//! One view of OpenAPI 3.0, OpenAPI 3.1 and Swagger 2.0. Whatever is missing or malformed reads as absent.

use std::collections::HashMap;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;

use super::load::Documents;

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
/// Schemas may contain themselves.
const DEEPEST: usize = 8;

pub struct Spec<'a> {
    documents: &'a Documents,
    pub root: &'a Value,
    /// By the path's pattern.
    paths: HashMap<String, &'a str>,
}

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub path: &'a str,
    pub method: &'static str,
    pub own: &'a Value,
    /// The path's item, whose parameters all its operations have.
    shared: &'a Value,
}

/// A request's body.
pub struct Body {
    pub content_type: String,
    pub schema: Value,
}

impl Body {
    pub fn is_form(&self) -> bool {
        self.content_type == FORM
    }

    pub fn is_plain_json(&self) -> bool {
        self.content_type == JSON
    }

    /// A guard can write JSON and forms. A JSON Patch has a shape that its schema does not tell.
    pub fn can_be_written(&self) -> bool {
        self.is_form() || self.content_type.contains("json") && !self.content_type.contains("json-patch")
    }
}

pub fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !segment.is_empty()).collect()
}

/// The name in a segment such as `{id}`.
pub fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

/// The same for paths that differ only in what they call their parameters.
pub fn pattern(segments: &[&str]) -> String {
    segments.iter().map(|segment| if placeholder(segment).is_some() { "{}" } else { segment }).join("/")
}

pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    object.as_object().into_iter().flatten()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Spec<'a> {
    pub fn new(documents: &'a Documents) -> Self {
        let root = &documents.all[documents.main.as_str()];
        let paths =
            members(&root["paths"]).map(|(path, _)| (pattern(&segments(path)), path.as_str())).collect();
        Self { documents, root, paths }
    }

    /// Where the file says that the service is.
    pub fn server(&self) -> Option<Url> {
        let server = &self.root["servers"][0];
        let with_defaults = |url: &str| {
            members(&server["variables"]).fold(url.to_owned(), |url, (name, variable)| {
                url.replace(&format!("{{{name}}}"), variable["default"].as_str().unwrap_or_default())
            })
        };
        let url = server["url"].as_str().map(with_defaults).unwrap_or_else(|| {
            let scheme = self.root["schemes"][0].as_str().unwrap_or("http");
            let host =
                self.root["host"].as_str().map(|host| format!("{scheme}://{host}")).unwrap_or_default();
            host + self.root["basePath"].as_str().unwrap_or("/")
        });
        let here = Some(&self.documents.main).filter(|main| main.scheme() != "file").cloned();
        here.or(Url::parse("http://unknown.invalid").ok())?.join(&url).ok()
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        members(&self.root["paths"]).map(|(path, _)| path.as_str()).filter(|path| path.starts_with('/'))
    }

    pub fn operation(&self, segments: &[&str], method: &'static str) -> Option<Operation<'a>> {
        let path = *self.paths.get(&pattern(segments))?;
        let shared = self.follow(&self.root["paths"][path]);
        Some(Operation { path, method, own: shared.get(method.to_lowercase())?, shared })
    }

    fn follow(&self, value: &'a Value) -> &'a Value {
        let target = |value: &&'a Value| {
            let (file, pointer) = value["$ref"].as_str()?.split_once('#')?;
            let pointer = percent_decode_str(pointer).decode_utf8_lossy();
            Some(self.documents.all.get(file).and_then(|file| file.pointer(&pointer)).unwrap_or(&Value::Null))
        };
        std::iter::successors(Some(value), target).take(DEEPEST).last().unwrap_or(value)
    }

    /// A schema with its `$ref`, its `allOf` and its first real alternative written into it.
    /// One whose reference leads nowhere has `unknown`.
    pub fn schema(&self, schema: &Value) -> Value {
        let mut flat = Map::new();
        self.merge_into(&mut flat, schema, 0);
        if let Some(Value::Array(types)) = flat.get("type") {
            flat["type"] = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        }
        flat.into()
    }

    fn merge_into(&self, flat: &mut Map<String, Value>, schema: &Value, depth: usize) {
        for (key, value) in members(schema).filter(|_| depth < DEEPEST) {
            match (key.as_str(), flat.get_mut(key), value) {
                ("$ref", ..) if self.follow(schema).is_null() => {
                    drop(flat.insert("unknown".to_owned(), true.into()))
                }
                ("$ref", ..) => self.merge_into(flat, self.follow(schema), depth + 1),
                ("allOf", ..) => {
                    items(value).iter().take(DEEPEST).for_each(|part| self.merge_into(flat, part, depth + 2))
                }
                ("anyOf" | "oneOf", ..) => {
                    let first = items(value).iter().find(|choice| choice["type"] != "null");
                    self.merge_into(flat, first.unwrap_or(&Value::Null), depth + 1);
                }
                ("properties", Some(Value::Object(known)), Value::Object(more)) => known.extend(more.clone()),
                ("required", Some(Value::Array(known)), Value::Array(more)) => known.extend(more.clone()),
                _ => drop(flat.insert(key.clone(), value.clone())),
            }
        }
    }

    /// The parameters that go in `place`: `path`, `query`, `header`, or Swagger's `body` and `formData`.
    pub fn parameters(&self, operation: Operation<'a>, place: &str) -> Vec<(&'a str, bool, Value)> {
        let all =
            [operation.own, operation.shared].into_iter().flat_map(|holder| items(&holder["parameters"]));
        let here = all.map(|parameter| self.follow(parameter)).filter(|parameter| parameter["in"] == place);
        let described = |parameter: &'a Value| {
            let schema = self.schema(parameter.get("schema").unwrap_or(parameter));
            Some((parameter["name"].as_str()?, parameter["required"] == true, schema))
        };
        here.filter_map(described).unique_by(|(name, ..)| *name).collect()
    }

    pub fn body(&self, operation: Operation<'a>) -> Option<Body> {
        let body = |content_type: &str, schema| Some(Body { content_type: content_type.to_owned(), schema });
        if let Some((_, _, schema)) = self.parameters(operation, "body").pop() {
            return body(JSON, schema);
        }
        let fields = self.parameters(operation, "formData");
        if !fields.is_empty() {
            let required = fields.iter().filter(|field| field.1).map(|field| field.0).collect_vec();
            let has_file = fields.iter().any(|field| field.2["type"] == "file");
            let properties: Value = fields.iter().map(|(name, _, schema)| (*name, schema.clone())).collect();
            let content_type = if has_file { "multipart/form-data" } else { FORM };
            return body(content_type, json!({"properties": properties, "required": required}));
        }
        let offers = members(&self.follow(&operation.own["requestBody"])["content"]);
        let offers = offers.filter_map(|(name, offer)| {
            body(if name == "*/*" { JSON } else { name }, self.schema(&offer["schema"]))
        });
        offers.min_by_key(|body| (!body.can_be_written(), !body.is_plain_json(), body.is_form()))
    }

    /// The first successful reply.
    pub fn reply(&self, operation: Operation<'a>) -> &'a Value {
        let success = members(&operation.own["responses"]).find(|(status, _)| status.starts_with('2'));
        success.map_or(&Value::Null, |(_, reply)| self.follow(reply))
    }

    pub fn reply_schema(&self, operation: Operation<'a>) -> Value {
        let reply = self.reply(operation);
        let content =
            members(&reply["content"]).min_by_key(|(name, _)| !name.contains("json")).map(|(_, offer)| offer);
        self.schema(&content.unwrap_or(reply)["schema"])
    }
}
