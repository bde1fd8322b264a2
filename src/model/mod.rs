//! The models. Each has a folder that holds all that is particular to it.

pub mod actions;
mod counter;
mod judge;
mod properties;
mod register;
mod rules;
mod sampler;

use anyhow::{Result, bail};

pub use self::judge::{Options, check};
pub use self::register::check::Budget;
pub use self::rules::Rules;
pub use self::sampler::{Learnt, Sampler};
use crate::check::Model;
use crate::workload::Abilities;

/// How to run a model on a target with these abilities.
pub fn rules(model: Model, abilities: &Abilities) -> Result<Box<dyn Rules>> {
    Ok(match model {
        Model::Properties => Box::new(properties::PropertiesRules::new(abilities)),
        Model::Counter => Box::new(counter::CounterRules),
        Model::Actions => Box::<actions::LoadRules>::default(),
        Model::CasRegister => bail!("the {model} model is only for `lostwrite check`"),
    })
}
