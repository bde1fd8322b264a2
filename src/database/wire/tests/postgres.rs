use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::{Conversation, Database, Unreadable, framer};

fn message(kind: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    [&[kind][..], &(body.as_ref().len() as u32 + 4).to_be_bytes(), body.as_ref()].concat()
}

fn opening(code: u32) -> Vec<u8> {
    [8, code].map(u32::to_be_bytes).concat()
}

fn bind(binary: bool, value: &[u8]) -> Vec<u8> {
    message(
        b'B',
        [b"\0s\0\0\x01\0", &[binary.into(), 0, 1][..], &(value.len() as u32).to_be_bytes(), value, b"\0\0"]
            .concat(),
    )
}

fn conversation(random: &mut ChaCha8Rng) -> Conversation {
    let mut talk = Conversation::default();
    let [sync, flush, parsed, bound] = [b'S', b'H', b'1', b'2'].map(|kind| message(kind, ""));
    let (ready, execute, error) =
        (message(b'Z', "I"), message(b'E', "\0\0\0\0\0"), message(b'E', "SERROR\0C40001\0Mno\0\0"));
    let parse = |types: &[u8]| message(b'P', [b"s\0UPDATE t SET n = $1\0", types].concat());
    if random.random() {
        talk.client(&[opening(80_877_103)]).server(&[b"N".to_vec()]);
    }
    talk.client(&[opening(196_608)])
        .server(&[message(b'R', "\0\0\0\x03")])
        .client(&[message(b'p', "secret\0")]);
    talk.server(&[message(b'K', "\0\0\0\x4d\0\0\0\0"), ready.clone()]).means("0 rows");
    for _ in 0..random.random_range(1..8) {
        let (n, rows) = (random.random::<i32>(), random.random_range(0..4));
        let (updated, update) =
            (message(b'C', format!("UPDATE {rows}\0")), format!("Write UPDATE t SET n = {n}"));
        match random.random_range(0..7) {
            0 => {
                talk.client(&[message(b'Q', "BEGIN; SELECT n\n FROM t WHERE id = 'a;b'\0")])
                    .means("Read SELECT n FROM t WHERE id = \"a;b\"");
                talk.server(&[
                    message(b'T', "\0\0"),
                    message(b'D', "\0\0").repeat(rows),
                    message(b'N', "\0"),
                ]);
                talk.server(&[message(b'C', format!("SELECT {rows}\0")), ready.clone()])
            }
            1 => {
                talk.client(&[
                    parse(b"\0\0"),
                    bind(false, n.to_string().as_bytes()),
                    execute.clone(),
                    sync.clone(),
                ])
                .means(update);
                talk.server(&[parsed.clone(), bound.clone(), updated, ready.clone()])
            }
            // As asyncpg does it: the server names the types, and the values come later in binary.
            2 => {
                talk.client(&[parse(b"\0\0"), message(b'D', "Ss\0"), flush.clone()]);
                talk.server(&[parsed.clone(), message(b't', "\0\x01\0\0\0\x17"), message(b'n', "")])
                    .means("0 rows");
                talk.client(&[bind(true, &n.to_be_bytes()), execute.clone(), sync.clone()]).means(update);
                talk.server(&[bound.clone(), updated, ready.clone()])
            }
            // After an error, nothing is answered until the Sync.
            3 => {
                let run = [bind(true, &n.to_be_bytes()), execute.clone(), flush.clone()];
                talk.client(&[parse(b"\0\x01\0\0\0\x17")]).client(&run).means(update);
                talk.server(&[parsed.clone(), bound.clone(), error.clone()]).means("error 40001");
                talk.client(&run)
                    .client(std::slice::from_ref(&sync))
                    .server(std::slice::from_ref(&ready))
                    .means("0 rows");
                continue;
            }
            4 => {
                talk.client(&[
                    message(b'P', "s\0COPY t FROM STDIN\0\0\0"),
                    bind(false, b""),
                    execute.clone(),
                    sync.clone(),
                ]);
                talk.means("Write COPY t FROM STDIN")
                    .server(&[parsed.clone(), bound.clone(), message(b'G', "\0\0\0")])
                    .means("0 rows");
                talk.client(&[message(b'd', "1\n"), message(b'c', ""), sync.clone()]);
                talk.server(&[message(b'C', format!("COPY {rows}\0")), ready.clone()])
            }
            5 => {
                let list = [1, 0, 23, 2, 1, 4, n, -1].map(i32::to_be_bytes).concat();
                talk.client(&[
                    parse(b"\0\x01\0\0\x03\xef"),
                    bind(true, &list),
                    execute.clone(),
                    sync.clone(),
                ]);
                talk.means(format!("Write UPDATE t SET n = [{n},null]")).server(&[updated, ready.clone()])
            }
            _ => {
                let decimal = [2, 0, 0x4000, 2, 12, 5000].map(u16::to_be_bytes).concat();
                talk.client(&[
                    parse(b"\0\x01\0\0\x06\xa4"),
                    bind(true, &decimal),
                    execute.clone(),
                    sync.clone(),
                ]);
                talk.means("Write UPDATE t SET n = -12.5").server(&[updated, ready.clone()])
            }
        }
        .means(format!("{rows} rows"));
    }
    talk
}

#[test]
fn is_understood_in_any_pieces() {
    super::is_understood_in_any_pieces(Database::Postgres, conversation);
}

#[test]
fn survives_damage() {
    super::survives_damage(Database::Postgres, conversation);
}

#[test]
fn tls_is_left_to_the_two_ends() {
    let mut framer = framer(Database::Postgres);
    framer.request(&opening(80_877_103), true).unwrap();
    assert_eq!(framer.reply(b"S").unwrap_err(), Unreadable::Encrypted);
}

#[test]
fn a_failed_added_commit_fails_its_statement() {
    let (reply, error) = ([message(b'C', "UPDATE 1\0"), message(b'Z', "T")], message(b'E', "C23505\0\0"));
    let commit = [message(b'1', ""), error.clone(), message(b'Z', "I")].concat();
    let mended = |commit| framer(Database::Postgres).as_autocommit(reply.concat(), commit);
    assert_eq!(mended(None), [reply[0].clone(), message(b'Z', "I")].concat());
    assert_eq!(mended(Some(&commit)), [error, message(b'Z', "I")].concat());
}

#[test]
fn no_commit_is_added_after_a_begin_that_was_only_flushed() {
    let batch = |text: &str, end| {
        [
            message(b'P', format!("s\0{text}\0\0\0")),
            bind(false, b""),
            message(b'E', "\0\0\0\0\0"),
            message(end, ""),
        ]
        .concat()
    };
    for has_begun in [false, true] {
        let mut framer = framer(Database::Postgres);
        framer.request(&opening(196_608), true).unwrap();
        framer.reply(&message(b'Z', "I")).unwrap();
        if has_begun {
            framer.request(&batch("BEGIN", b'H'), true).unwrap();
            for kind in *b"12C" {
                framer.reply(&message(kind, "")).unwrap();
            }
        }
        let update = framer.request(&batch("UPDATE t SET n = 1", b'S'), true).unwrap().unwrap();
        assert_eq!(update.label.unwrap().allows_added_commit, !has_begun);
    }
}
