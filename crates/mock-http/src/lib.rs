//! A web server on loopback, for tests to play a registry, an identity provider or a receiver with.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

pub struct Request {
    pub path: String,
    /// The request line, the headers and any body, as they were sent.
    pub head: String,
}

/// Serves until the tests end.
pub struct StandIn {
    pub url: String,
}

impl StandIn {
    /// `answer` gives a status and a body. With a status of 0, the connection is dropped.
    pub fn new(answer: impl Fn(&Request) -> (u16, String) + Send + 'static) -> Self {
        Self::wrapping(Some, answer)
    }

    /// `wrap` may put TLS around each connection.
    pub fn wrapping<S: Read + Write>(
        wrap: impl Fn(TcpStream) -> Option<S> + Send + 'static,
        answer: impl Fn(&Request) -> (u16, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().filter_map(|stream| wrap(stream.ok()?)) {
                let mut reader = BufReader::new(&mut stream);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let mut head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                head.extend(length.and_then(|length| std::io::read_to_string(reader.take(length)).ok()));
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                let (status, body) = answer(&Request { path: path.to_owned(), head: head.join("\n") });
                if status != 0 {
                    let length = body.len();
                    let head = format!("HTTP/1.1 {status} -\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
                    let _ = stream.write_all((head + &body).as_bytes());
                }
            }
        });
        Self { url }
    }
}
