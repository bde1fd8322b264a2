//! An HTTP service on loopback, made of one function.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub struct Request {
    pub method: String,
    pub path: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub text: String,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub struct Response {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

pub fn reply(status: u16, body: impl ToString) -> Response {
    Response { status, headers: String::new(), body: body.to_string().into() }
}

impl Response {
    pub fn with_bytes(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    pub fn with(self, name: &str, value: impl std::fmt::Display) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }
}

/// Answers one request at a time, and returns the base URL.
pub fn serve(answer: impl FnMut(Request) -> Response + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = Arc::new(Mutex::new(answer));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                let mut stream = BufReader::new(stream);
                while let Some(request) = receive(&mut stream) {
                    let Response { status, headers, body } = answer.lock().unwrap()(request);
                    let text =
                        format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
                    stream.get_mut().write_all(&[text.into_bytes(), body].concat()).ok();
                }
            });
        }
    });
    url
}

fn receive(stream: &mut BufReader<TcpStream>) -> Option<Request> {
    let head: Vec<String> =
        stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut start = head.first()?.split(' ').map(str::to_owned);
    let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    Some(Request { method: start.next()?, path: start.next()?, headers, text: String::from_utf8(body).ok()? })
}
