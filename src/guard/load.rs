//! A guard file together with the files that it extends.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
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
            bail!("{file}: a guard's model is `properties` or `counter`");
        }
        if guard.dialects().is_empty() {
            bail!(
                "{file}: a guard needs `[[write]]` and `[read]` steps, each with `run` or `url`, for the same database"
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
        self.get(|file| file.model).unwrap_or_default()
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
        let has_step = |steps: Option<(_, &OneOrMany<StepFile>)>, dialect: Dialect| {
            steps.into_iter().flat_map(|(_, steps)| &steps.0).any(|step| match &step.run {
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
            .filter(|dialect| has_step(self.find(|file| file.write.as_ref()), *dialect))
            .filter(|dialect| has_step(self.find(|file| file.read.as_ref()), *dialect))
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
