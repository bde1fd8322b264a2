//! Workload files, and the seeded plans that they give.

mod abilities;
mod arrange;
mod dealer;
mod file;
mod key_sets;
mod plan;
mod properties;
mod stamps;
mod values;

pub use abilities::Abilities;
pub use arrange::{arrange, back_to_back, oldest_last};
pub use dealer::Dealer;
pub use file::{Amounts, Need, Workload, WorkloadFile};
pub use key_sets::KeySets;
pub use plan::{DocPlan, Lane, Phase, Plan, PlannedOp};
pub use properties::{Properties, PropertiesSection, Property, Sample, patch_of};
pub use stamps::Stamps;
pub use values::{Values, awkward_groups};

/// Named, because the algorithm behind `StdRng` may change between releases.
pub type Random = rand::rngs::ChaCha8Rng;

/// A generator of its own for each use of a seed, so that one use never shifts another.
pub fn random_for(seed: u64, purpose: &str) -> Random {
    use md5::Digest;
    let digest = md5::Md5::digest(format!("{seed} {purpose}"));
    rand::SeedableRng::from_seed(std::array::from_fn(|index| digest[index % digest.len()]))
}
