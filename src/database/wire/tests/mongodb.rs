use std::sync::Arc;

use bson::{Document, doc};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::{Conversation, Database, Greeting};

fn message(operation: u32, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [[16 + body.len() as u32, 1, 0, operation].map(u32::to_le_bytes).concat(), body].concat()
}

fn command(flags: u8, body: Document) -> Vec<u8> {
    message(2013, &[&[flags, 0, 0, 0, 0], &body.to_vec().unwrap()])
}

fn conversation(random: &mut ChaCha8Rng) -> Conversation {
    let mut talk = Conversation::default();
    let (hello, welcome) =
        (doc! {"isMaster": 1}, doc! {"connectionId": 77, "compression": ["zlib"], "hosts": ["a:1"]});
    talk.client(&[message(2004, &[b"\0\0\0\0admin.$cmd\0", &[0; 8], &hello.to_vec().unwrap()])]);
    talk.server(&[message(1, &[&[0; 20], &welcome.to_vec().unwrap()])]).means("0 rows");
    for _ in 0..random.random_range(1..8) {
        let (n, rows) = (random.random::<i32>(), random.random_range(0..4));
        match random.random_range(0..4) {
            0 => {
                talk.client(&[command(
                    0,
                    doc! {"find": "t", "filter": {"_id": "d7"}, "lsid": {"id": 1}, "$db": "x"},
                )]);
                talk.means(r#"Read {"find":"t","filter":{_id:"d7"}}"#);
                talk.server(&[command(0, doc! {"cursor": {"firstBatch": vec![doc! {"n": n}; rows]}})])
                    .means(format!("{rows} rows"))
            }
            1 => {
                let update =
                    doc! {"q": {}, "u": {"$set": {"n": [n], "at": bson::DateTime::MAX}}}.to_vec().unwrap();
                let (body, length) =
                    (doc! {"update": "t"}.to_vec().unwrap(), (12 + update.len() as u32).to_le_bytes());
                talk.client(&[message(2013, &[&[0; 5], &body, b"\x01", &length, b"updates\0", &update])]);
                talk.means(format!(
                    r#"Write {{"update":"t","updates":[{{q:{{}},u:{{$set:{{n:[{n}],at:<bytes>}}}}}}]}}"#
                ));
                talk.server(&[command(0, doc! {"n": 0, "writeErrors": [{"code": 11000}]})])
                    .means("error 11000")
            }
            // An unacknowledged write gets no reply, and a monitor's hello gets many.
            2 => {
                talk.client(&[command(2, doc! {"insert": "t"}), command(0, doc! {"hello": 1})]);
                talk.server(&[command(2, welcome.clone()), command(0, welcome.clone())])
                    .means("0 rows")
                    .means("0 rows")
            }
            _ => {
                talk.client(&[command(0, doc! {"commitTransaction": 1})])
                    .means(r#"Commit {"commitTransaction":1}"#);
                talk.server(&[command(0, doc! {"ok": 0, "code": 112})]).means("error 112")
            }
        };
    }
    talk
}

#[test]
fn is_understood_in_any_pieces() {
    super::is_understood_in_any_pieces(Database::Mongodb, conversation);
}

#[test]
fn survives_damage() {
    super::survives_damage(Database::Mongodb, conversation);
}

#[test]
fn hello_keeps_the_driver_on_the_proxy_and_uncompressed() {
    let members = Arc::new([("b:2".to_owned(), "proxy:2".to_owned())].into());
    let mut framer = (Database::Mongodb.server().unwrap().framer)(&Greeting {
        own_address: "proxy:1".to_owned(),
        members,
    });
    framer.request(&command(0, doc! {"hello": 1}), false).unwrap();
    let real = doc! {"hosts": ["a:1", "b:2", "c:3"], "me": "a:1", "primary": "b:2", "compression": ["zlib"]};
    let shown = doc! {"hosts": ["proxy:1", "proxy:2", "c:3"], "me": "proxy:1", "primary": "proxy:2"};
    assert_eq!(framer.reply(&command(0, real)).unwrap().unwrap().replacement, Some(command(0, shown)));
}

#[test]
fn a_command_that_is_nested_too_deeply_is_an_unknown_write() {
    let nest =
        |inner: Vec<u8>, _| [&(inner.len() as u32 + 8).to_le_bytes()[..], b"\x03a\0", &inner, b"\0"].concat();
    let deep = message(2013, &[&[0; 5], &(0..5000).fold(b"\x05\0\0\0\0".to_vec(), nest)]);
    let label = super::framer(Database::Mongodb).request(&deep, true).unwrap().unwrap().label.unwrap();
    assert_eq!(super::text(&label), "Write (a command that could not be read)");
}
