//! The timestamps of a document's writes, in microseconds from a whole second.

use rand::RngExt;
use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Random;
use crate::client::TimeUnit;

const MILLISECOND: i64 = 1_000;
const SECOND: i64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stamps {
    /// At least 2 ms apart.
    Distinct,
    /// All the same.
    Tied,
    /// Distinct, within one millisecond.
    SubMillisecond,
    /// About a minute before the document is made.
    BeforeCreate,
    /// From 1 µs to seconds apart, on and around round numbers, with a tie now and then.
    Varied,
    /// From seconds to over a minute apart, the newest close to now.
    FarApart,
}

impl Stamps {
    pub fn fits(self, unit: TimeUnit) -> bool {
        self != Self::SubMillisecond || unit == TimeUnit::Microseconds
    }

    /// In rising order, and exact in `unit`.
    pub fn draw(self, count: usize, unit: TimeUnit, random: &mut Random) -> Vec<i64> {
        let unit = unit.micros();
        let mut stamp = match self {
            // The driver's whole second is up to two seconds after the document's creation.
            Self::BeforeCreate => -62 * SECOND + random.random_range(0..SECOND),
            Self::SubMillisecond if random.random_bool(0.3) => 0,
            Self::SubMillisecond => random.random_range(0..1_000) * MILLISECOND,
            Self::Varied => near_round_number(SECOND, random),
            Self::Distinct | Self::Tied | Self::FarApart => random.random_range(0..SECOND),
        };
        let mut stamps = Vec::with_capacity(count);
        for _ in 0..count {
            stamp = stamp.div_euclid(unit) * unit;
            stamps.push(stamp);
            stamp += match self {
                Self::Tied => 0,
                Self::Varied if random.random_bool(0.1) => 0,
                Self::Varied if random.random_bool(0.4) => {
                    (near_round_number(stamp, random) - stamp).max(unit)
                }
                Self::Varied => {
                    pick(&[1, 1, 2, 10, 400, 999, 1_000, 50_000, 999_999, SECOND, 2 * SECOND], random)
                        .max(unit)
                }
                Self::FarApart => pick(&[3, 7, 16, 35, 65], random) * SECOND + random.random_range(0..SECOND),
                Self::SubMillisecond if random.random_bool(0.5) => 1,
                Self::SubMillisecond => random.random_range(1..=(999 / count as i64).max(1)),
                // A long run of writes stays close to the wall clock.
                Self::Distinct | Self::BeforeCreate if count > 100 => (2 * MILLISECOND).max(unit),
                Self::Distinct | Self::BeforeCreate => {
                    random.random_range(2 * MILLISECOND..40 * MILLISECOND).max(unit)
                }
            };
        }
        if let (Self::FarApart, Some(&newest)) = (self, stamps.last()) {
            stamps.iter_mut().for_each(|stamp| *stamp -= newest / SECOND * SECOND);
        }
        stamps
    }
}

/// The next whole second, half second or millisecond, or just beside it. Round numbers print
/// shorter, and their neighbours round the other way.
fn near_round_number(after: i64, random: &mut Random) -> i64 {
    let step = pick(&[SECOND, SECOND, SECOND / 2, SECOND / 10, MILLISECOND], random);
    (after / step + 1) * step + pick(&[0, 0, 0, -1, 1, -400, 500], random)
}

fn pick(choices: &[i64], random: &mut Random) -> i64 {
    choices.choose(random).copied().unwrap_or_default()
}
