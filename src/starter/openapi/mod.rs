//! A suite from an OpenAPI file: `service.toml`, a guard file for each resource, and `suite.toml`.

mod load;
mod login;
mod resource;
mod spec;
mod values;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};

use self::login::{Login, login};
use self::resource::{Resource, could_call_out, creation};
use self::spec::{Spec, placeholder, segments};
use super::Drafted;
use super::body::plain_url;
use super::draft::{Draft, Names};
use super::secrets::Variables;
use crate::support::secret::mask_url;

const READY_WORDS: [&str; 6] = ["health", "healthz", "healthcheck", "ready", "readyz", "ping"];

pub async fn draft(
    place: &str,
    headers: &[(String, String)],
    start: Option<&str>,
    database: Option<&str>,
) -> Result<Drafted> {
    let documents = load::load(place, headers).await?;
    let (spec, place) = (Spec::new(&documents), mask_url(place));
    let has_version = spec.root.get("openapi").or(spec.root.get("swagger")).is_some();
    ensure!(
        has_version && spec.root["paths"].is_object(),
        "{place} is not an OpenAPI file: it needs `openapi` or `swagger`, and `paths`"
    );
    let server = spec.server();
    let prefix =
        server.as_ref().map(|server| plain_url(server.path().trim_end_matches('/'))).unwrap_or_default();
    let reads =
        spec.paths().map(segments).filter(|path| path.last().is_some_and(|last| placeholder(last).is_some()));
    let reads =
        reads.filter_map(|path| spec.operation(&path, "GET")).unique_by(|read| read.path).collect_vec();

    let mut variables = Variables::default();
    let given =
        headers.iter().map(|(name, value)| (name.clone(), variables.header(name, value))).collect_vec();
    let first_create = reads.iter().find_map(|read| creation(&spec, &segments(read.path)));
    let login = match first_create.filter(|_| variables.is_empty()) {
        Some(operation) => login(&spec, operation, &prefix, &mut variables),
        None => Login::default(),
    };

    let (mut drafted, mut left_out, mut names) = (Drafted::default(), Vec::new(), Names::default());
    let shared_files = ["service", "suite"].map(|name| names.take(name) + ".toml");
    for read in reads {
        let path = segments(read.path);
        let made = match creation(&spec, &path) {
            _ if could_call_out(&path) => {
                Err("it could make the service call out, or hand out access".to_owned())
            }
            None => Err("no POST or PUT creates it".to_owned()),
            Some(_) => {
                Resource::new(&spec, &prefix, &login.query).draft(read).map_err(|reason| reason.to_string())
            }
        };
        match made {
            Ok((text, gaps)) => {
                let is_plain = |segment: &&&str| {
                    placeholder(segment).is_none()
                        && **segment != "api"
                        && !segment.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
                };
                let file = names.take(&path.iter().filter(is_plain).tail(3).join("-")) + ".toml";
                if !gaps.is_empty() {
                    drafted.notes.push(format!("In {file}, fill in {}.", gaps.join(", ")));
                }
                drafted.files.push((file, text));
            }
            Err(reason) => left_out.push(format!("{}: {reason}", read.path)),
        }
    }
    let foreign = documents.foreign.iter().unique();
    left_out.extend(foreign.map(|address| format!("{}: it is on another host", mask_url(address))));
    let reasons = left_out.iter().map(|line| format!("\n  {line}")).join("");
    ensure!(
        !drafted.files.is_empty(),
        "{place} has no resource to test: one needs a create, a GET by id, and a request that changes it{reasons}"
    );

    let mut suite = Draft::default();
    suite.line("[[cells]]\nguards = [");
    for (file, _) in &drafted.files {
        suite.line(&format!("  \"{file}\","));
    }
    suite.line("]").left_out(&left_out);
    drafted.notes.extend((!left_out.is_empty()).then(|| format!("Left out:{reasons}")));

    let mut service = Draft::default();
    service.comment("What all the resources share.");
    let is_ready_path = |path: &&str| {
        !path.contains('{') && segments(path).last().is_some_and(|last| READY_WORDS.contains(last))
    };
    let ready =
        spec.paths().filter(is_ready_path).find(|path| spec.operation(&segments(path), "GET").is_some());
    let ready = ready.map(|path| format!("{prefix}{path}"));
    service.service(start, ready.as_deref(), database).line("\n[http]");
    // Any other address in the file may be that of the live service, which a test must never write to unasked.
    match chain!([&documents.main], &server).find(|address| load::is_loopback(address)) {
        _ if start.is_some() => {}
        Some(address) => { service.set("base_url", &address.origin().ascii_serialization()); }
        None => drafted.notes.push("Say where a test copy of the service runs: with --db URL, or in service.toml with `base_url` or [service].".to_owned()),
    }
    service.headers(&[given, login.headers].concat()).section("session", login.session.as_slice());

    drafted.files.extend(shared_files.into_iter().zip([service.text, suite.text]));
    drafted.notes.extend(variables.note());
    Ok(Drafted { command: "lostwrite run suite.toml".to_owned(), ..drafted })
}
