//! Draws the choices of one round.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use super::{Random, Workload, random_for};

pub struct Dealer {
    pub random: Random,
    /// How many clients work on one document together.
    pub team_size: usize,
    /// Enough for every client to get work, however many there are.
    pub documents: usize,
    /// For each setting, the choices that have yet to come up.
    decks: HashMap<&'static str, Vec<usize>>,
}

impl Dealer {
    pub fn new(workload: &Workload, seed: u64, round: u64, clients: usize) -> Self {
        let team_size = if workload.hot { clients } else { workload.team.min(clients) };
        let random = random_for(seed, &format!("{} round {round}", workload.name));
        let documents = workload.documents.max(clients / team_size);
        Self { random, team_size, documents, decks: HashMap::new() }
    }

    /// Every choice comes up once before any comes again, so that a round never misses one by chance.
    pub fn deal(&mut self, setting: &'static str, choices: usize) -> usize {
        let deck = self.decks.entry(setting).or_default();
        if deck.is_empty() {
            deck.extend(0..choices);
            deck.shuffle(&mut self.random);
        }
        deck.pop().unwrap_or_default()
    }

    pub fn draw<T: Copy>(&mut self, setting: &'static str, choices: &[T]) -> T {
        choices[self.deal(setting, choices.len())]
    }
}
