//! Finds known secrets in text, however they are escaped or encoded.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use rustc_hash::FxHashMap;

/// How often text may have been escaped, as JSON inside JSON inside a page has been three times.
const LAYERS: usize = 4;

/// Secrets by their first four bytes. Unlike an automaton, it is cheap to add to at every login.
#[derive(Default)]
pub struct Spellings(FxHashMap<[u8; 4], Vec<Vec<u8>>>);

impl Spellings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, secret: &str) {
        let unescaped = Unescaped::of(secret.as_bytes()).map(|text| text.bytes);
        let plus_for_space = secret.replace(' ', "+").into_bytes();
        let doubled_quotes = secret.replace('\'', "''").into_bytes();
        let plain =
            [secret.as_bytes().to_vec(), plus_for_space, doubled_quotes, hex::encode(secret).into_bytes()];
        for spelling in plain.into_iter().chain(unescaped).chain(in_base64(secret.as_bytes())) {
            let known = spelling.first_chunk().map(|start| self.0.entry(*start).or_default());
            if let Some(known) = known.filter(|known| !known.contains(&spelling)) {
                known.push(spelling);
            }
        }
    }

    /// The places may overlap, and are in no order.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut places = self.find_literal(text.as_bytes());
        if let Some(Unescaped { bytes, origins }) = Unescaped::of(text.as_bytes()) {
            places.extend(
                self.find_literal(&bytes).into_iter().map(|place| origins[place.start]..origins[place.end]),
            );
        }
        places
    }

    fn find_literal(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for (start, window) in text.array_windows().enumerate() {
            if let Some(known) = self.0.get(window) {
                let found = known.iter().filter(|spelling| text[start..].starts_with(spelling));
                places.extend(found.map(|spelling| start..start + spelling.len()));
            }
        }
        places
    }
}

/// The characters that stand for a secret in base64, whatever comes before and after it, such as a user's name.
fn in_base64(secret: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let placings = (0..3_usize).flat_map(|before| [(before, STANDARD_NO_PAD), (before, URL_SAFE_NO_PAD)]);
    placings.filter_map(|(before, alphabet)| {
        let encoded = alphabet.encode([&[0; 2][..before], secret].concat()).into_bytes();
        let own = encoded.get((before * 4).div_ceil(3)..(before + secret.len()) * 4 / 3)?;
        (own.len() >= 7).then(|| own.to_vec())
    })
}

/// Text without its backslash, percent and HTML escapes.
struct Unescaped {
    bytes: Vec<u8>,
    /// Where each byte, and then the end, stands in the escaped text.
    origins: Vec<usize>,
}

impl Unescaped {
    /// Nothing if the text has no escapes.
    fn of(text: &[u8]) -> Option<Self> {
        memchr::memchr3(b'\\', b'%', b'&', text)?;
        let mut unescaped = Self { bytes: text.to_vec(), origins: (0..=text.len()).collect() };
        for _ in 0..LAYERS {
            let length = unescaped.bytes.len();
            unescaped = unescaped.without_one_layer();
            if unescaped.bytes.len() == length {
                break;
            }
        }
        Some(unescaped)
    }

    fn without_one_layer(&self) -> Self {
        let (mut bytes, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
        while let rest @ [first, ..] = &self.bytes[at..] {
            let length = escape(rest, &mut bytes).unwrap_or_else(|| {
                bytes.push(*first);
                1
            });
            origins.resize(bytes.len(), self.origins[at]);
            at += length;
        }
        origins.push(self.origins[at]);
        Self { bytes, origins }
    }
}

/// If the text starts with an escape, adds what it stands for, and gives its length.
fn escape(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    let number = |digits: &[u8], radix| u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    let (code, length) = match text {
        [b'%', high, low, ..] => {
            bytes.push(number(&[*high, *low], 16)? as u8);
            return Some(3);
        }
        [b'\\', b'u', ..] => match number(text.get(2..6)?, 16)? {
            high @ 0xd800..0xdc00 => {
                (0x10000 + ((high & 0x3ff) << 10) + (number(text.get(8..12)?, 16)? & 0x3ff), 12)
            }
            code => (code, 6),
        },
        [b'\\', b'n', ..] => ('\n'.into(), 2),
        [b'\\', b'r', ..] => ('\r'.into(), 2),
        [b'\\', b't', ..] => ('\t'.into(), 2),
        [b'\\', sign, ..] if sign.is_ascii_punctuation() => ((*sign).into(), 2),
        [b'&', rest @ ..] => {
            let name = &rest[..rest.iter().take(9).position(|byte| *byte == b';')?];
            let code = match name {
                [b'#', b'x' | b'X', digits @ ..] => number(digits, 16)?,
                [b'#', digits @ ..] => number(digits, 10)?,
                b"amp" => '&'.into(),
                b"lt" => '<'.into(),
                b"gt" => '>'.into(),
                b"quot" => '"'.into(),
                b"apos" => '\''.into(),
                _ => return None,
            };
            (code, name.len() + 2)
        }
        _ => return None,
    };
    bytes.extend_from_slice(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
    Some(length)
}
