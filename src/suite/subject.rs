//! A thing to test, before it is set up anywhere.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::check::{AnomalyKind, AppliedRule, Model};
use crate::client::{Gate, Params, Settings, Target};
use crate::database::Dialect;
use crate::guard::{CompiledGuard, Guard, GuardTarget};
use crate::history::Order;
use crate::model::{self, Rules};
use crate::program;
use crate::proxy::Address;
use crate::results::spec::Tested;
use crate::support::secret::{mask_argument, mask_params};
use crate::support::source::GAP;
use crate::workload::{Abilities, KeySets, Properties, Workload};

#[derive(Clone)]
pub enum Form {
    Guard(Arc<Guard>, Arc<CompiledGuard>),
    /// A shell command that speaks the process protocol.
    Exec(String),
    Rust(Arc<dyn Target>),
}

#[derive(Clone)]
pub struct Subject {
    pub name: String,
    pub model: Model,
    /// Only properties are judged by an order.
    pub rule: Option<AppliedRule>,
    pub abilities: Abilities,
    pub settings: Settings,
    /// The settings and parameters that were given from outside.
    pub params: Params,
    pub form: Form,
    /// A program's running copies, which go from one cell to the next.
    children: Arc<program::Pool>,
}

fn as_set(order: Order) -> AppliedRule {
    AppliedRule::new(order, "`order` says so")
}

impl Subject {
    /// Takes from `params` what the guard knows.
    pub fn guard(guard: &Arc<Guard>, dialect: Dialect, params: &Params) -> Result<Self> {
        let params: Params = params.clone().into_iter().filter(|(name, _)| guard.knows(name)).collect();
        let mut settings = guard.settings();
        // `order` and `writes` were free names for a guard's own parameters before they were settings.
        let is_own = |name: &str| ["order", "writes"].contains(&name) && guard.params().contains_key(name);
        settings.apply(&params.clone().into_iter().filter(|(name, _)| !is_own(name)).collect())?;
        let program = CompiledGuard::compile(guard, dialect, &params, &settings)?;
        // `new` gives NULL both for a delete and for a key that is not sent.
        let deletes = settings.deletes.unwrap_or(!program.mentions("new"));
        let rule = match (settings.order, program.mentions("ts")) {
            (Some(order), _) => as_set(order),
            (None, true) => AppliedRule::new(Order::Timestamp, "the guard uses `ts`"),
            (None, false) => AppliedRule::new(Order::Arrival, "the guard never uses `ts`"),
        };
        let abilities = Abilities { deletes, properties: guard.properties()?, ..Abilities::of(&settings) };
        let (name, model) = (guard.name().to_owned(), guard.model());
        let (form, children) = (Form::Guard(guard.clone(), Arc::new(program)), Arc::default());
        Ok(Self { name, model, rule: None, abilities, settings, params, form, children }.judged_by(rule))
    }

    /// A subject with no guard file.
    pub fn opaque(name: &str, form: Form, model: Model, params: &Params) -> Result<Self> {
        let params: Params =
            params.clone().into_iter().filter(|(name, _)| Settings::NAMES.contains(&name.as_str())).collect();
        let mut settings = Settings::default();
        settings.apply(&params)?;
        let rule = settings.order.map_or(AppliedRule::new(Order::Timestamp, "the code is sent `ts`"), as_set);
        let (name, abilities, children) = (name.to_owned(), Abilities::of(&settings), Arc::default());
        Ok(Self { name, model, rule: None, abilities, settings, params, form, children }.judged_by(rule))
    }

    pub fn judged_by(mut self, rule: AppliedRule) -> Self {
        self.rule = (self.model == Model::Properties).then_some(rule);
        self.settings.order = self.rule.as_ref().map(|rule| rule.order);
        self.abilities.order = self.settings.order.unwrap_or_default();
        self
    }

    pub fn rules(&self) -> Result<Box<dyn Rules>> {
        model::rules(self.model, &self.abilities)
    }

    /// For a cell that plays small schedules.
    pub fn plain_workload(&self, name: &str, properties: Option<Properties>) -> Result<Workload> {
        let (name, key_sets) = (name.to_owned(), vec![KeySets::Same]);
        let plain = Workload { name, model: self.model, properties, key_sets, ..Workload::default() };
        self.rules()?.fit(&plain, false).map_err(anyhow::Error::msg)
    }

    pub fn tested(&self) -> Tested {
        match &self.form {
            Form::Guard(guard, _) => Tested::Guard(guard.sources()),
            Form::Exec(command) => Tested::Exec { name: self.name.clone(), command: mask_argument(command) },
            Form::Rust(_) => Tested::Rust(self.name.clone()),
        }
    }

    /// Its parameters with their secrets masked. A value that the guard's own text lists is no secret.
    pub fn shown_params(&self) -> Params {
        let declared = if let Form::Guard(guard, _) = &self.form { guard.params() } else { Params::new() };
        let is_listed =
            |(name, _): &(String, Value)| declared.get(name).is_some_and(|value| value.is_array());
        let (listed, free): (Params, Params) = self.params.clone().into_iter().partition(is_listed);
        listed.into_iter().chain(mask_params(&free)).collect()
    }

    /// An error names each parameter that a drafted guard has left to its user, and that is still unset.
    pub fn check_has_no_gaps(&self) -> Result<()> {
        let Form::Guard(guard, _) = &self.form else { return Ok(()) };
        let unset = guard.params().into_iter().filter(|(name, _)| !self.params.contains_key(name));
        let gap = |(name, value): (String, Value)| {
            Some(format!("\n  {name}:{}", value.as_str()?.strip_prefix(GAP)?))
        };
        let (gaps, file) = (unset.filter_map(gap).collect::<String>(), guard.sources()[0].origin());
        ensure!(
            gaps.is_empty(),
            "{file} has gaps in [params]; fill them in, or give them with --param:{gaps}"
        );
        Ok(())
    }

    /// The anomalies that its own file allows.
    pub fn allow(&self) -> Vec<AnomalyKind> {
        if let Form::Guard(guard, _) = &self.form { guard.allow() } else { Vec::new() }
    }

    /// Whether it is the user's own code, which is told where its database is.
    pub fn is_given_a_database(&self) -> bool {
        match &self.form {
            Form::Guard(_, program) => program.dialect == Dialect::Http,
            Form::Exec(_) => true,
            Form::Rust(_) => false,
        }
    }

    pub fn program(&self) -> Option<&CompiledGuard> {
        match &self.form {
            Form::Guard(_, program) => Some(program),
            Form::Exec(_) | Form::Rust(_) => None,
        }
    }

    /// Sets the subject up in a fresh place. Logs go to `folder`. Call `close` on the result.
    /// The gate hears the set-up statements.
    pub async fn open(
        &self,
        address: &Address,
        folder: &Path,
        gate: Arc<dyn Gate>,
    ) -> Result<Arc<dyn Target>> {
        match &self.form {
            Form::Guard(_, program) => {
                Ok(Arc::new(GuardTarget::open(program.clone(), &self.settings, address, folder, gate).await?))
            }
            Form::Exec(command) => Ok(Arc::new(
                program::Program::open(command, &self.settings, address, folder, self.children.clone())
                    .await?,
            )),
            Form::Rust(target) => Ok(target.clone()),
        }
    }
}
