//! All that it takes to run a cell again.

use serde::{Deserialize, Serialize};

use super::summary::{Cell, Sweep};
use crate::check::{AnomalyKind, Model};
use crate::client::Params;
use crate::history::Order;
use crate::support::source::Source;
use crate::workload::Workload;

/// One guard under one workload on one target. It holds no URL, and its secrets are masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellSpec {
    pub model: Model,
    #[serde(default, skip_serializing_if = "is_by_timestamp")]
    pub order: Order,
    /// The kind of target, with its version if one was asked for, and `#N` if the run has several such.
    pub db: String,
    /// The server's own settings.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub server: Params,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    #[serde(default)]
    pub allow: Vec<AnomalyKind>,
    /// The settings and parameters that were given from outside.
    #[serde(default)]
    pub params: Params,
    pub tested: Tested,
    /// Fitted to what is tested. A cell that plays small schedules uses only its name and its properties.
    #[serde(default)]
    pub workload: Workload,
    #[serde(default)]
    pub clients: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Sweep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tested {
    /// The guard file, and then each file that it extends.
    Guard(Vec<Source>),
    Exec {
        name: String,
        command: String,
    },
    Rust(String),
}

fn is_by_timestamp(order: &Order) -> bool {
    *order == Order::Timestamp
}

impl CellSpec {
    /// What reports call the guard or the program.
    pub fn guard(&self) -> &str {
        match &self.tested {
            Tested::Guard(sources) => sources.first().map_or("", |source| &source.name),
            Tested::Exec { name, .. } | Tested::Rust(name) => name,
        }
    }

    /// The kind of target, without a version.
    pub fn database(&self) -> &str {
        self.db.split(['@', '#']).next().unwrap_or_default()
    }

    /// No two cells of a run have the same.
    pub fn identity(&self) -> String {
        format!("{} {:?}", self.db, self.blank_cell().identity())
    }

    /// Its entry in the summary, before anything has run.
    pub fn blank_cell(&self) -> Cell {
        let server = self.server.iter().map(|(name, value)| (format!("server.{name}"), value.clone()));
        Cell {
            target: self.db.clone(),
            database: self.database().to_owned(),
            guard: self.guard().to_owned(),
            workload: self.workload.name.clone(),
            model: self.model,
            clients: self.clients,
            faults: self.faults.clone(),
            params: self.params.clone().into_iter().chain(server).collect(),
            allowed: self.allow.clone(),
            label: self.label.clone(),
            sweep: self.sweep,
            ..Cell::default()
        }
    }
}
