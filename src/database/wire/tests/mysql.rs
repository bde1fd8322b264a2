use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::{Conversation, Database, Unreadable, framer};

const TLS: u32 = 1 << 11;
const COMPRESS: u32 = 1 << 5;
const DEPRECATE_EOF: u32 = 1 << 24;
const QUERY_ATTRIBUTES: u32 = 1 << 27;

fn packet(parts: &[&[u8]]) -> Vec<u8> {
    [&(parts.concat().len() as u32).to_le_bytes()[..], &parts.concat()].concat()
}

fn greeting(abilities: u32) -> Vec<u8> {
    let abilities = abilities.to_le_bytes();
    packet(&[
        b"\x0a9.0\0\x4d\0\0\0saltsalt\0",
        &abilities[..2],
        b"\xff\x02\0",
        &abilities[2..],
        &[0; 11],
        b"salt\0",
    ])
}

fn ok(rows: u8, status: u8) -> Vec<u8> {
    packet(&[&[0, rows, 0, status, 0, 0, 0]])
}

fn conversation(random: &mut ChaCha8Rng) -> Conversation {
    let mut talk = Conversation::default();
    let (has_eof, has_attributes): (bool, bool) = random.random();
    let abilities =
        if has_eof { 0 } else { DEPRECATE_EOF } | if has_attributes { QUERY_ATTRIBUTES } else { 0 };
    let with_attributes = |bytes: &'static [u8]| if has_attributes { bytes } else { b"" };
    let query =
        |text: &str| packet(&[b"\x03", with_attributes(b"\x01\x01\0\x01\xfe\0\x01k\x01v"), text.as_bytes()]);
    let (column, eof) =
        (packet(&[b"\x03def"]), if has_eof { packet(&[b"\xfe\0\0\x02\0"]) } else { Vec::new() });
    let last = if has_eof { eof.clone() } else { packet(&[b"\xfe\0\0\x02\0\0\0"]) };
    talk.server(&[greeting(u32::MAX)]).client(&[packet(&[&abilities.to_le_bytes(), b"root\0"])]);
    talk.server(&[packet(&[b"\x01\x04"])]).client(&[packet(&[b"\x03not a query"])]).server(&[ok(0, 2)]);
    for _ in 0..random.random_range(1..8) {
        let (n, rows) = (random.random::<i16>(), random.random_range(0..4));
        match random.random_range(0..4) {
            // A row whose first value is empty begins like an OK packet.
            0 => {
                talk.client(&[query("SELECT a, b FROM `t` FOR UPDATE")])
                    .means("Lock SELECT a, b FROM `t` FOR UPDATE");
                talk.server(&[
                    packet(&[b"\x02"]),
                    column.repeat(2),
                    eof.clone(),
                    packet(&[b"\0\x01x"]).repeat(rows.into()),
                    last.clone(),
                ])
            }
            1 => {
                talk.client(&[query("DELETE FROM t; COMMIT")]).means("Write DELETE FROM t; COMMIT");
                talk.server(&[ok(rows, 2 | 8), ok(0, 2)])
            }
            2 => {
                talk.client(&[packet(&[b"\x16UPDATE t SET n = ?, m = ? WHERE id = ?"])]);
                talk.server(&[packet(&[b"\0\x05\0\0\0\0\0\x03\0\0\0\0"]), column.repeat(3), eof.clone()])
                    .means("0 rows");
                let name = with_attributes(b"\0");
                // The second time, the types are left out.
                for types in [&[b"\x01\x02\0", name, b"\x06\0", name, b"\xfd\0", name].concat()[..], b"\0"] {
                    let head = b"\x17\x05\0\0\0\0\x01\0\0\0";
                    talk.client(&[packet(&[
                        head,
                        with_attributes(b"\x03"),
                        b"\x02",
                        types,
                        &n.to_le_bytes(),
                        b"\x02d7",
                    ])]);
                    talk.means(format!("Write UPDATE t SET n = {n}, m = null WHERE id = \"d7\""));
                    talk.server(&[ok(1, 2)]).means("1 rows");
                }
                talk.client(&[packet(&[b"\x19\x05\0\0\0"]), packet(&[b"\x0e"])])
                    .server(&[ok(0, 2)])
                    .means("0 rows");
                continue;
            }
            _ => {
                talk.client(&[query("SELECT a FROM t")]).means("Read SELECT a FROM t");
                talk.server(&[
                    packet(&[b"\x01"]),
                    column.clone(),
                    eof.clone(),
                    packet(&[b"\xff\xbd\x04#40001no"]),
                ])
                .means("error 1213");
                continue;
            }
        }
        .means(format!("{rows} rows"));
    }
    talk
}

#[test]
fn is_understood_in_any_pieces() {
    super::is_understood_in_any_pieces(Database::Mysql, conversation);
}

#[test]
fn survives_damage() {
    super::survives_damage(Database::Mysql, conversation);
}

#[test]
fn the_offer_of_compression_is_taken_out_and_that_of_tls_is_not() {
    let mut framer = framer(Database::Mysql);
    assert_eq!(framer.reply(&greeting(TLS | COMPRESS)).unwrap().unwrap().replacement, Some(greeting(TLS)));
    assert_eq!(framer.request(&packet(&[&TLS.to_le_bytes()]), true).unwrap_err(), Unreadable::Encrypted);
}

#[test]
fn an_added_transaction_does_not_show_in_the_reply() {
    assert_eq!(framer(Database::Mysql).as_autocommit(ok(1, 3), None), ok(1, 2));
}
