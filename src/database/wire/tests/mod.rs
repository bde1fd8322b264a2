//! Plays made-up conversations to each framer: whole, in pieces, and damaged.
//!
//! With `LOSTWRITE_FUZZ_SECONDS=600`, each `survives_damage` test runs for that long, from fresh seeds.

mod mongodb;
mod mysql;
mod postgres;
mod sql;

use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::{Framer, Greeting, LARGEST_MESSAGE, Label, Outcome, Part, Unreadable};
use crate::database::Database;

const SEEDS: u64 = 300;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Client,
    Server,
}

/// What each side sends in turn, and what a framer should make of it.
#[derive(Default)]
struct Conversation {
    turns: Vec<(Side, Vec<u8>)>,
    expected: Vec<String>,
}

impl Conversation {
    fn client(&mut self, messages: &[Vec<u8>]) -> &mut Self {
        self.turns.push((Side::Client, messages.concat()));
        self
    }

    fn server(&mut self, messages: &[Vec<u8>]) -> &mut Self {
        self.turns.push((Side::Server, messages.concat()));
        self
    }

    fn means(&mut self, event: impl Into<String>) -> &mut Self {
        self.expected.push(event.into());
        self
    }
}

fn framer(database: Database) -> Box<dyn Framer> {
    (database.server().unwrap().framer)(&Greeting::default())
}

fn text(label: &Label) -> String {
    let part = |part: &Part| match part {
        Part::Text(text) | Part::Key(text) => text.clone(),
        Part::Value(value) => value.to_string(),
        Part::Bytes(_) => "<bytes>".to_owned(),
    };
    format!("{:?} {}", label.effect, label.parts.iter().map(part).collect::<String>())
}

fn result(Outcome { rows, error, .. }: Outcome) -> String {
    error.map_or_else(|| format!("{rows} rows"), |code| format!("error {code}"))
}

/// The labels and the outcomes, with the bytes arriving in pieces of random sizes.
fn play(
    framer: &mut dyn Framer,
    turns: &[(Side, Vec<u8>)],
    random: &mut ChaCha8Rng,
) -> Result<Vec<String>, Unreadable> {
    let (mut events, mut inputs) = (Vec::new(), [Vec::new(), Vec::new()]);
    let piece = [1, 7, 100, usize::MAX][random.random_range(0..4)];
    for (side, bytes) in turns {
        let input = &mut inputs[*side as usize];
        for chunk in bytes.chunks(piece) {
            input.extend(chunk);
            loop {
                let framed = match side {
                    Side::Client => {
                        framer.request(input, true)?.map(|it| (it.length, it.label.as_ref().map(text)))
                    }
                    Side::Server => framer.reply(input)?.map(|it| (it.length, it.outcome.map(result))),
                };
                let Some((length, event)) = framed else { break };
                assert!((1..=input.len()).contains(&length));
                let message = input.drain(..length).collect::<Vec<_>>();
                framer.as_autocommit(message.clone(), random.random::<bool>().then_some(&message));
                events.extend(event);
            }
        }
    }
    Ok(events)
}

fn is_understood_in_any_pieces(database: Database, make: fn(&mut ChaCha8Rng) -> Conversation) {
    for seed in 0..SEEDS {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (Conversation { turns, expected }, mut framer) = (make(&mut random), framer(database));
        assert_eq!(play(&mut *framer, &turns, &mut random), Ok(expected), "seed {seed}");
        assert!(!framer.is_waiting(), "seed {seed}");
        assert_eq!(framer.session(), 77, "seed {seed}");
    }
}

/// No panic, no endless loop, and no message that is empty or longer than its input.
fn survives_damage(database: Database, make: fn(&mut ChaCha8Rng) -> Conversation) {
    let time =
        std::env::var("LOSTWRITE_FUZZ_SECONDS").ok().map(|text| Duration::from_secs(text.parse().unwrap()));
    let (began, first) = (Instant::now(), if time.is_some() { rand::random::<u64>() >> 1 } else { 0 });
    let seeds = (first..).take_while(|seed| time.map_or(*seed < 3 * SEEDS, |time| began.elapsed() < time));
    let mut count = 0;
    for seed in seeds {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut turns = make(&mut random).turns;
        for _ in 0..random.random_range(1..4) {
            damage(&mut turns, &mut random);
        }
        let played =
            std::panic::catch_unwind(move || drop(play(&mut *framer(database), &turns, &mut random)));
        assert!(played.is_ok(), "seed {seed}");
        count += 1;
    }
    println!("{count} damaged conversations");
}

fn damage(turns: &mut [(Side, Vec<u8>)], random: &mut ChaCha8Rng) {
    let (one, other) = (random.random_range(0..turns.len()), random.random_range(0..turns.len()));
    let bytes = &mut turns[one].1;
    let place = random.random_range(0..=bytes.len());
    match (random.random_range(0..8), bytes.get_mut(place)) {
        (0..=2, Some(byte)) => *byte = random.random(),
        (3..=4, Some(byte)) => {
            *byte = [0, 1, 4, 0x7f, 0xfb, 0xfe, 0xff, b'\'', b'('][random.random_range(0..9)]
        }
        (5, _) => bytes.truncate(place),
        (6, _) => bytes.insert(place, random.random()),
        _ => turns.swap(one, other),
    }
}

#[test]
fn what_cannot_be_read_is_named_as_soon_as_it_begins() {
    let too_large = LARGEST_MESSAGE as u32 + 1;
    for (database, start, reason) in [
        (Database::Postgres, too_large.to_be_bytes().to_vec(), Unreadable::TooLarge),
        (Database::Postgres, vec![0x16, 3, 1], Unreadable::Encrypted),
        (Database::Mysql, vec![0xff, 0xff, 0xff], Unreadable::TooLarge),
        (Database::Mongodb, too_large.to_le_bytes().to_vec(), Unreadable::TooLarge),
        (Database::Mongodb, vec![0x16, 3, 1], Unreadable::Encrypted),
    ] {
        assert_eq!(framer(database).request(&start, true).unwrap_err(), reason, "{database}");
    }
}
