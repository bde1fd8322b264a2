//! Workload files, and the seeded plans that they give.

mod plan;

pub use plan::{DocPlan, Lane, Phase, Plan, PlannedOp, TimeUnit};
