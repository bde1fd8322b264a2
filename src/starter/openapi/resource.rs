//! The guard file of one resource: a path that reads one document, with its create and its actions.

use itertools::Itertools;
use serde_json::Value;

use super::spec::{Body, Operation, Spec, members, pattern, placeholder, segments};
use super::values::{NoValue, Picked, Picker, Purpose, is_required, writable};
use crate::starter::body::{Piece, member, plain_header, plain_url, words};
use crate::starter::draft::{Draft, Step};
use crate::support::source::GAP;

/// The cases grow with the square of the actions.
const MOST_FIELDS: usize = 8;
const MOST_SUB_PATHS: usize = 6;
/// Paths that make a service send mail, fetch or push, or that hand out access.
const CALLING_OUT: [&str; 23] = [
    "hook",
    "webhook",
    "mirror",
    "key",
    "token",
    "secret",
    "migrate",
    "import",
    "export",
    "sync",
    "notify",
    "email",
    "mail",
    "send",
    "sms",
    "invite",
    "invitation",
    "callback",
    "oauth",
    "oauth2",
    "integration",
    "dispatch",
    "dispatches",
];
const KEY_NAMES: [&str; 8] = ["id", "uuid", "_id", "number", "slug", "name", "username", "key"];

pub fn could_call_out(segments: &[&str]) -> bool {
    let mut all =
        segments.iter().filter(|segment| placeholder(segment).is_none()).flat_map(|segment| words(segment));
    all.any(|word| CALLING_OUT.contains(&word.as_str()) || CALLING_OUT.contains(&word.trim_end_matches('s')))
}

/// The request that makes what `segments` reads: a POST to its collection, or else a PUT to it.
pub fn creation<'a>(spec: &Spec<'a>, segments: &[&str]) -> Option<Operation<'a>> {
    let (_, collection) = segments.split_last().filter(|(last, _)| placeholder(last).is_some())?;
    spec.operation(collection, "POST").or_else(|| spec.operation(segments, "PUT"))
}

#[derive(Debug, thiserror::Error)]
pub enum LeftOut {
    #[error(transparent)]
    Value(#[from] NoValue),
    #[error("its body is {0}")]
    Body(String),
    #[error("nothing that can be sent changes it")]
    NoActions,
}

pub struct Resource<'a> {
    spec: &'a Spec<'a>,
    picker: Picker<'a>,
    /// What every path starts with, and what every query holds.
    prefix: &'a str,
    query: &'a [(String, Piece)],
    /// Code for each parameter of the path, in order.
    keys: Vec<String>,
    /// The fields that the path is made of. To change one would move the document.
    key_fields: Vec<String>,
    left_out: Vec<String>,
}

impl<'a> Resource<'a> {
    pub fn new(spec: &'a Spec<'a>, prefix: &'a str, query: &'a [(String, Piece)]) -> Self {
        let picker = Picker { spec, gaps: Vec::new() };
        Self { spec, picker, prefix, query, keys: Vec::new(), key_fields: Vec::new(), left_out: Vec::new() }
    }

    /// The file's text, and the names of its gaps.
    pub fn draft(mut self, read: Operation<'a>) -> Result<(String, Vec<String>), LeftOut> {
        let path = segments(read.path);
        let mut create = Vec::new();
        let parameters = self.spec.parameters(read, "path");
        for (index, segment) in path.iter().enumerate() {
            let Some(name) = placeholder(segment) else { continue };
            let (own, is_last) = (&path[..=index], index + 1 == path.len());
            let schema =
                parameters.iter().find(|known| known.0 == name).map_or(&Value::Null, |known| &known.2);
            let variable = if is_last { "key".to_owned() } else { format!("parent{}", self.keys.len() + 1) };
            match creation(self.spec, own).map(|operation| self.create(operation, name, schema, variable)) {
                Some(Ok(step)) => create.push(step),
                Some(Err(reason)) if is_last => return Err(reason),
                _ => {
                    let hint = format!("the {{{name}}} of an existing /{}", own.join("/"));
                    self.keys.push(self.picker.gap(name, &hint));
                }
            }
        }
        let mut reading = self.step(read, None, Purpose::Create)?;
        reading.takes.push(("document".to_owned(), "body".to_owned()));
        let actions = self.actions(read, &path);
        if actions.iter().all(|(_, steps)| steps.iter().any(|step| step.method == "DELETE")) {
            return Err(LeftOut::NoActions);
        }

        let mut draft = Draft::default();
        draft.set("extends", "service.toml");
        if !self.picker.gaps.is_empty() {
            draft.line("\n[params]");
            for (name, hint) in &self.picker.gaps {
                draft.set(name, &format!("{GAP} {hint}"));
            }
        }
        draft.section("create", &create).section("read", &[reading]);
        for (name, steps) in &actions {
            draft.action(name, steps);
        }
        draft.left_out(&self.left_out);
        Ok((draft.text, self.picker.gaps.into_iter().map(|(name, _)| name).collect()))
    }

    /// Adds the code for the new document's key to `keys`.
    fn create(
        &mut self,
        operation: Operation<'a>,
        parameter: &str,
        key_schema: &Value,
        variable: String,
    ) -> Result<Step, LeftOut> {
        let (body, reply) = (self.spec.body(operation), self.spec.reply_schema(operation));
        let sent = body.as_ref().map(|body| &body.schema).unwrap_or(&Value::Null);
        let mut fields = self.picker.required(sent, Purpose::Create, 0, "")?;
        // A flag with no stated default may already have the value that an action sets, and files often
        // fail to say that a name is required.
        for (name, schema) in writable(self.spec, sent).into_iter().take(2 * MOST_FIELDS) {
            let is_wanted = schema["type"] == "boolean" || ["name", "title"].contains(&name);
            if is_wanted && schema["default"].is_null() && !is_required(sent, name) {
                let value = self.picker.pick(name, &schema, Purpose::Create, 1);
                fields.extend(value.ok().map(|value| (name, value)));
            }
        }
        let value = body.is_some().then(|| Piece::object(fields));
        if operation.method == "PUT" {
            self.keys.push("id".to_owned());
            let step = self.step(operation, value, Purpose::Create);
            return step.inspect_err(|_| drop(self.keys.pop()));
        }
        let mut step = self.step(operation, value, Purpose::Create)?;
        let wrapper = ["data", "result"]
            .into_iter()
            .find(|name| reply["properties"]["id"].is_null() && reply["properties"][name].is_object());
        let shown = wrapper.map_or(reply.clone(), |name| self.spec.schema(&reply["properties"][name]));
        let is_text =
            key_schema["type"] == "string" && words(parameter).last().is_none_or(|word| word != "id");
        let fits = |name: &&str| {
            let property = self.spec.schema(&shown["properties"][name]);
            shown["properties"][name].is_object() && !(is_text && property["type"] == "integer")
        };
        let last_word =
            words(parameter).pop().map(|word| word.replace("index", "number")).unwrap_or_default();
        let field = [parameter, &last_word].into_iter().chain(KEY_NAMES).find(fits);
        let mut headers = members(&self.spec.reply(operation)["headers"]);
        let code = if field.is_none() && headers.any(|(name, _)| name.eq_ignore_ascii_case("location")) {
            "headers.location | split('/') | select | last".to_owned()
        } else {
            member(&wrapper.map_or("body".to_owned(), |name| member("body", name)), field.unwrap_or("id"))
        };
        step.takes.push((format!("let.{variable}"), code));
        self.keys.push(variable);
        self.key_fields = vec![parameter.to_owned(), field.unwrap_or("id").to_owned()];
        Ok(step)
    }

    fn actions(&mut self, read: Operation<'a>, path: &[&str]) -> Vec<(String, Vec<Step>)> {
        let shown = self.spec.reply_schema(read);
        let mut wanted: Vec<(String, Operation<'a>, Result<Option<Piece>, NoValue>)> = Vec::new();
        let update = ["PATCH", "PUT"].into_iter().find_map(|method| {
            let operation = self.spec.operation(path, method)?;
            Some((operation, self.spec.body(operation).filter(Body::can_be_written)?))
        });
        if let Some((operation, body)) = update {
            for (name, value) in self.fields(&body, &shown) {
                wanted.push((name, operation, value.map(Some)));
            }
        }
        let own = pattern(path);
        let is_below =
            |other: &Vec<&str>| other.len() == path.len() + 1 && pattern(&other[..path.len()]) == own;
        let below = self.spec.paths().map(segments).filter(is_below);
        for (count, other) in below.filter(|other| placeholder(other[path.len()]).is_none()).enumerate() {
            let name = other[path.len()];
            let offered = |method| self.spec.operation(&other, method);
            let Some(operation) = ["POST", "PATCH", "PUT"].into_iter().find_map(offered) else { continue };
            let is_in_read = members(&shown["properties"])
                .any(|(field, _)| words(field).iter().any(|word| words(name).contains(word)));
            let reason = if could_call_out(&[name]) {
                "it could make the service call out"
            } else if offered("GET").is_some() && !is_in_read {
                "the read does not seem to show it"
            } else if count >= 2 * MOST_SUB_PATHS || wanted.len() >= MOST_FIELDS + MOST_SUB_PATHS {
                "there are enough actions to begin with"
            } else {
                let body = self.spec.body(operation);
                let value = body.map(|body| self.picker.pick("", &body.schema, Purpose::Argument, 0));
                let is_taken = wanted.iter().any(|(field, ..)| field == name);
                let name = if is_taken { format!("{} {name}", operation.method) } else { name.to_owned() };
                wanted.push((name, operation, value.transpose()));
                continue;
            };
            self.left_out.push(format!("{} {}: {reason}", operation.method, operation.path));
        }
        let delete = self.spec.operation(path, "DELETE");
        wanted.extend(delete.map(|operation| ("delete".to_owned(), operation, Ok(None))));

        let mut actions = Vec::new();
        for (name, operation, value) in wanted {
            match value.map_err(LeftOut::from).and_then(|value| self.with_token(read, operation, value)) {
                Ok(steps) => actions.push((name, steps)),
                Err(reason) => self.left_out.push(format!("{name}: {reason}")),
            }
        }
        actions
    }

    /// A body for each field that can be set and read back.
    fn fields(&mut self, body: &Body, shown: &Value) -> Vec<(String, Picked)> {
        let is_shown = |name: &str, schema: &Value| {
            schema["writeOnly"] != true
                && (shown["properties"].is_null() || shown["properties"][name].is_object())
        };
        let mut fields = writable(self.spec, &body.schema);
        fields.retain(|(name, schema)| {
            is_shown(name, schema) && *name != "id" && !self.key_fields.iter().any(|key| key == name)
        });
        let (mut bodies, mut surplus) = (Vec::new(), Vec::new());
        for (name, schema) in fields {
            if bodies.iter().filter(|(_, body): &&(_, Picked)| body.is_ok()).count() == MOST_FIELDS {
                surplus.push(name);
                continue;
            }
            let whole = self.picker.pick(name, &schema, Purpose::Set, 1).and_then(|value| {
                let others = self.picker.required(&body.schema, Purpose::Create, 0, name)?;
                Ok(Piece::object(others.into_iter().chain([(name, value)])))
            });
            bodies.push((name.to_owned(), whole));
        }
        self.left_out
            .extend((!surplus.is_empty()).then(|| format!("further fields: {}", surplus.join(", "))));
        bodies
    }

    /// A request that takes If-Match reads the document's tag first.
    fn with_token(
        &mut self,
        read: Operation<'a>,
        operation: Operation<'a>,
        value: Option<Piece>,
    ) -> Result<Vec<Step>, LeftOut> {
        let mut step = self.step(operation, value, Purpose::Argument)?;
        let headers = self.spec.parameters(operation, "header");
        if !headers.iter().any(|(name, ..)| name.eq_ignore_ascii_case("if-match")) {
            return Ok(vec![step]);
        }
        step.headers.insert(0, ("If-Match".to_owned(), "{{ headers.etag }}".to_owned()));
        Ok(vec![self.step(read, None, Purpose::Create)?, step])
    }

    fn step(
        &mut self,
        operation: Operation<'a>,
        value: Option<Piece>,
        purpose: Purpose,
    ) -> Result<Step, LeftOut> {
        let mut keys = self.keys.iter();
        let path =
            operation.path.split('/').map(|segment| match placeholder(segment).and_then(|_| keys.next()) {
                Some(code) => Piece::Code(code.clone()).form(),
                None => plain_url(segment),
            });
        let url = format!("{}{}", self.prefix, path.format("/"));
        let mut step = Step { method: operation.method.to_owned(), url, ..Step::default() };
        let required = |place| self.spec.parameters(operation, place).into_iter().filter(|known| known.1);
        let mut query = self.query.iter().map(|(name, value)| (name.as_str(), value.clone())).collect_vec();
        for (name, _, schema) in required("query") {
            query.push((name, self.picker.needed(name, &schema, purpose, 1)?));
        }
        if !query.is_empty() {
            step.url = format!("{}?{}", step.url, Piece::object(query).form());
        }
        for (name, _, schema) in required("header") {
            if !["if-match", "authorization", "content-type"].contains(&name.to_lowercase().as_str()) {
                step.headers.push((name.to_owned(), self.picker.needed(name, &schema, purpose, 1)?.header()));
            }
        }
        if let Some((body, value)) = self.spec.body(operation).zip(value) {
            if !body.can_be_written() {
                return Err(LeftOut::Body(body.content_type));
            }
            step.body = Some(if body.is_form() { value.form() } else { value.json() });
            if !body.is_plain_json() {
                step.headers.push(("Content-Type".to_owned(), plain_header(&body.content_type)));
            }
        }
        Ok(step)
    }
}
