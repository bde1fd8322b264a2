//! A guard file together with the files that it extends.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;

use super::file::{GuardFile, StepFile};
use super::secrets::refuse_secrets;
use crate::check::{AnomalyKind, Model};
use crate::client::{Params, Settings};
use crate::database::{Database, Dialect};
use crate::support::source::{FileKind, OneOrMany, Source};
use crate::workload::{Properties, Sample};

pub struct Guard {
    /// The file itself, then what it extends.
    layers: Vec<(Arc<Source>, GuardFile)>,
    /// The JSON files that they name as their `sample`.
    samples: Vec<Source>,
}

impl Guard {
    /// Opens a built-in name, or a path that counts from `folder`.
    pub fn open(reference: &str, folder: &Path) -> Result<Arc<Self>> {
        let source = Source::open(FileKind::Guard, reference, folder)?;
        let layers = source.with_ancestors(FileKind::Guard, |file: &GuardFile| file.extends.as_ref())?;
        layers.iter().try_for_each(|(source, _)| refuse_secrets(source))?;
        Self::new(layers, Sample::open)
    }

    pub fn built_in() -> Result<Vec<Arc<Self>>> {
        FileKind::Guard.built_in_names().iter().map(|name| Self::open(name, Path::new(""))).collect()
    }

    /// Loads what `sources` gave, with no need for the files.
    pub fn from_sources(sources: &[Source]) -> Result<Arc<Self>> {
        let mut sources = sources.iter().cloned();
        let mut next = || sources.next().context("a guard's text is missing");
        let layers = next()?.with_ancestors_from(|file: &GuardFile| file.extends.as_ref(), |_, _| next())?;
        Self::new(layers, |_, _| next())
    }

    fn new(
        mut layers: Vec<(Source, GuardFile)>,
        mut open_sample: impl FnMut(&str, &Source) -> Result<Source>,
    ) -> Result<Arc<Self>> {
        let mut samples = Vec::new();
        for (source, file) in &mut layers {
            samples.extend(Sample::take_in(file.sample.as_mut(), source, &mut open_sample)?);
        }
        let layers = layers.into_iter().map(|(source, file)| (Arc::new(source), file)).collect();
        let guard = Self { layers, samples };
        let file = guard.layers[0].0.origin();
        if guard.model() == Model::CasRegister {
            bail!("{file}: a guard's model is `properties`, `counter` or `actions`");
        }
        for (source, own) in &guard.layers {
            let is_other_model = own.model.is_some_and(|model| model != Model::Actions);
            for (name, steps) in &own.action {
                let Some(first) = steps.0.first() else {
                    bail!("{}: the action `{name}` has no steps", source.origin())
                };
                if own.write.is_some() || is_other_model {
                    let hint = "a guard with actions has no `write`, and its model is `actions`";
                    return Err(source.error_at(first.span(), hint));
                }
            }
        }
        if guard.dialects().is_empty() {
            bail!(
                "{file}: a guard needs `[read]`, and `[[write]]` or `[action.NAME]` steps, each with `run` or `url`, for the same database"
            );
        }
        Ok(Arc::new(guard))
    }

    pub fn name(&self) -> &str {
        &self.layers[0].0.name
    }

    pub fn sources(&self) -> Vec<Source> {
        self.layers.iter().map(|(source, _)| Source::clone(source)).chain(self.samples.clone()).collect()
    }

    /// The text of all its files, for people to read.
    pub fn text(&self) -> String {
        let parents = self.layers[1..]
            .iter()
            .map(|(source, _)| format!("# ---- {}.toml ----\n{}", source.name, source.text));
        std::iter::once(self.layers[0].0.text.clone()).chain(parents).join("\n")
    }

    /// The nearest file's value for a key, and that file.
    pub(super) fn find<'a, T: ?Sized>(
        &'a self,
        key: impl Fn(&'a GuardFile) -> Option<&'a T>,
    ) -> Option<(&'a Arc<Source>, &'a T)> {
        self.layers.iter().find_map(|(source, file)| Some((source, key(file)?)))
    }

    pub(super) fn get<T>(&self, key: impl Fn(&GuardFile) -> Option<T>) -> Option<T> {
        self.layers.iter().find_map(|(_, file)| key(file))
    }

    /// Farthest first, so that nearer files overwrite.
    pub(super) fn layers(&self) -> impl Iterator<Item = &(Arc<Source>, GuardFile)> {
        self.layers.iter().rev()
    }

    pub fn description(&self) -> String {
        self.get(|file| file.description.clone()).unwrap_or_default()
    }

    pub fn model(&self) -> Model {
        let declared = self.get(|file| file.model.or((!file.action.is_empty()).then_some(Model::Actions)));
        let has_nearer_write =
            self.get(|file| (file.write.is_some() || !file.action.is_empty()).then(|| file.write.is_some()));
        match (declared, has_nearer_write) {
            (Some(Model::Actions), Some(true)) => self.get(|file| file.model).unwrap_or_default(),
            _ => declared.unwrap_or_default(),
        }
    }

    /// In the order in which they are written. A nearer file replaces an action by its name.
    pub(super) fn actions(&self) -> IndexMap<&str, (&Arc<Source>, &[StepFile])> {
        let layers = self.layers().filter(|_| self.model() == Model::Actions);
        let each = layers.flat_map(|(source, file)| {
            let written =
                file.action.iter().sorted_by_key(|(_, steps)| steps.0.first().map(|step| step.span().start));
            written.map(move |(name, steps)| (name.as_str(), (source, &steps.0[..])))
        });
        each.collect()
    }

    pub fn uses_existing_tables(&self) -> bool {
        self.get(|file| file.existing_tables).unwrap_or_default()
    }

    pub fn allow(&self) -> Vec<AnomalyKind> {
        self.get(|file| file.allow.clone()).unwrap_or_default()
    }

    /// The properties that its schema holds, if it names them.
    pub fn properties(&self) -> Result<Option<Properties>> {
        let own = |(source, file): &(Arc<Source>, GuardFile)| {
            Properties::from_file(source, file.sample.as_ref(), file.properties.as_ref())
        };
        let mut properties = self.layers.iter().find_map(|layer| own(layer).transpose()).transpose()?;
        if let Some((source, defaults)) = self.find(|file| file.defaults.as_ref()) {
            let values = defaults.get_ref().clone().into();
            let set = properties.get_or_insert(Properties(Vec::new())).set_defaults(&values);
            set.map_err(|error| source.error_at(defaults.span(), &error.to_string()))?;
        }
        Ok(properties)
    }

    /// The servers that its service can be started on. The first is the default.
    pub fn service_databases(&self) -> Vec<Database> {
        self.get(|file| file.service.as_ref().map(|service| service.database.0.clone())).unwrap_or_default()
    }

    pub fn params(&self) -> Params {
        self.layers().flat_map(|(_, file)| file.params.clone()).collect()
    }

    /// Whether `--param` can set this name.
    pub fn knows(&self, param: &str) -> bool {
        Settings::NAMES.contains(&param) || self.layers().any(|(_, file)| file.params.contains_key(param))
    }

    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        self.layers().for_each(|(_, file)| file.put_settings_in(&mut settings));
        settings
    }

    /// Where it can run.
    pub fn dialects(&self) -> Vec<Dialect> {
        let declared = self.get(|file| file.database.clone());
        let section = |key: fn(&GuardFile) -> Option<&OneOrMany<StepFile>>| {
            self.find(key).map_or(&[][..], |(_, steps)| &steps.0)
        };
        let write = if self.model() == Model::Actions { &[] } else { section(|file| file.write.as_ref()) };
        let writing =
            self.actions().into_values().map(|(_, steps)| steps).pad_using(1, |_| write).collect_vec();
        let has_step = |steps: &[StepFile], dialect: Dialect| {
            steps.iter().any(|step| match &step.run {
                None => step.url.is_some() && dialect == Dialect::Http,
                Some(run) => run.pick(dialect).is_some_and(|(text, _)| match dialect {
                    Dialect::Http => false,
                    // Shared text is a MongoDB command if it looks like one, and SQL if not.
                    _ if run.is_shared() && declared.is_none() => looks_like_json(text) != dialect.is_sql(),
                    _ => true,
                }),
            })
        };
        Dialect::all()
            .filter(|dialect| declared.as_ref().is_none_or(|declared| declared.0.contains(dialect)))
            .filter(|dialect| writing.iter().all(|steps| has_step(steps, *dialect)))
            .filter(|dialect| has_step(section(|file| file.read.as_ref()), *dialect))
            .collect()
    }
}

fn looks_like_json(text: &str) -> bool {
    let mut text = text.trim_start();
    while let Some((_, rest)) = text.strip_prefix("{%").and_then(|tag| tag.split_once("%}")) {
        text = rest.trim_start();
    }
    text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
}
