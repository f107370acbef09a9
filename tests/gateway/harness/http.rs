//! HTTP/1.1 by hand, so that a test controls every byte and can tell whole from cut short.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::TEST_TIMEOUT;

pub trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

/// A request or a reply.
#[derive(Debug, Clone, Default)]
pub struct Message {
    /// The request line or status line.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Whether the body reached the end that its framing promised.
    pub whole: bool,
}

impl Message {
    pub fn status(&self) -> u16 {
        self.line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// A request's method and target.
    pub fn call(&self) -> &str {
        self.line.strip_suffix(" HTTP/1.1").unwrap()
    }

    /// The value of a header that must not be repeated.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut named = self
            .headers
            .iter()
            .filter(|(own, _)| own.eq_ignore_ascii_case(name));
        let first = named.next();
        assert!(
            named.next().is_none(),
            "{name} is repeated in {:?}",
            self.headers
        );
        first.map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Asserts that this is a well-formed problem with the status and code, and returns it.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        assert_eq!(self.status(), status, "{}", self.text());
        assert_eq!(
            self.header("content-type"),
            Some("application/problem+json")
        );
        let problem = self.json();
        assert_eq!(
            (&problem["status"], &problem["code"]),
            (&status.into(), &code.into())
        );
        assert_eq!(problem["request_id"].as_str(), self.header("x-request-id"));
        assert!(
            !self.text().contains("127.0.0.1"),
            "{problem} shows an address"
        );
        problem
    }
}

pub struct Connection {
    stream: BufReader<Box<dyn Transport>>,
    socket: TcpStream,
}

impl Connection {
    pub fn to(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).unwrap(), |socket| {
            Box::new(socket)
        })
    }

    pub fn over(socket: TcpStream, wrap: impl FnOnce(TcpStream) -> Box<dyn Transport>) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        socket.set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
        let stream = BufReader::new(wrap(socket.try_clone().unwrap()));
        Self { stream, socket }
    }

    /// A second handle, for writing from another thread.
    pub fn writer(&self) -> Self {
        Self::over(self.socket.try_clone().unwrap(), |socket| Box::new(socket))
    }

    /// Writes bytes, and returns whether the peer accepted them.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        let stream = self.stream.get_mut();
        stream
            .write_all(bytes.as_ref())
            .and_then(|()| stream.flush())
            .is_ok()
    }

    /// Sends a request's head. `call` is a method and a target. `Host` is added unless it is given.
    pub fn send_head(&mut self, call: &str, headers: &[&str]) {
        let has_host = headers.iter().any(|header| header.starts_with("Host:"));
        let headers: String = (!has_host)
            .then_some(&"Host: gateway.localhost")
            .into_iter()
            .chain(headers)
            .map(|header| format!("{header}\r\n"))
            .collect();
        self.send(format!("{call} HTTP/1.1\r\n{headers}\r\n"));
    }

    /// Sends one chunk. An empty one ends the body.
    pub fn send_chunk(&mut self, bytes: &[u8]) -> bool {
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    pub fn request(&mut self, call: &str, headers: &[&str], body: &[u8]) -> Message {
        let length = format!("Content-Length: {}", body.len());
        let length = (!body.is_empty()).then_some(length.as_str());
        self.send_head(call, &[headers, length.as_slice()].concat());
        self.send(body);
        if call.starts_with("HEAD ") {
            self.read_head().unwrap()
        } else {
            self.read_reply()
        }
    }

    pub fn reply(&mut self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) {
        let (body, headers) = (
            body.as_ref(),
            headers.iter().map(|header| format!("{header}\r\n")),
        );
        let (length, headers) = (body.len(), String::from_iter(headers));
        let head = format!("HTTP/1.1 {status} Mock\r\nContent-Length: {length}\r\n{headers}\r\n");
        self.send([head.as_bytes(), body].concat());
    }

    pub fn hang_up(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    /// Waits for the peer to close, and returns whether it did so without sending more.
    pub fn is_closed(&mut self) -> bool {
        match self.stream.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }

    pub fn read_reply(&mut self) -> Message {
        let mut reply = self.read_head().expect("a reply");
        self.read_body(&mut reply);
        reply
    }

    pub fn read_head(&mut self) -> Option<Message> {
        let mut message = Message {
            line: self.read_line()?,
            ..Message::default()
        };
        loop {
            let line = self.read_line()?;
            let Some((name, value)) = line.split_once(':') else {
                return Some(message);
            };
            message
                .headers
                .push((name.to_owned(), value.trim().to_owned()));
        }
    }

    pub fn read_body(&mut self, message: &mut Message) {
        let is_reply = message.line.starts_with("HTTP/");
        if is_reply && matches!(message.status(), 100..200 | 204 | 304) {
            message.whole = true;
        } else if message.header("transfer-encoding").is_some() {
            while let Some(chunk) = self.read_chunk() {
                message.body.extend_from_slice(&chunk);
                if chunk.is_empty() {
                    message.whole = true;
                    break;
                }
            }
        } else if let Some(length) = message.header("content-length") {
            let length = length.parse().unwrap();
            message.body = self.read_up_to(length);
            message.whole = message.body.len() == length;
        } else {
            message.whole = !is_reply || self.stream.read_to_end(&mut message.body).is_ok();
        }
    }

    /// Reads one chunk. `None` if the connection ends first.
    pub fn read_chunk(&mut self) -> Option<Vec<u8>> {
        let length = usize::from_str_radix(&self.read_line()?, 16).unwrap();
        let chunk = self.read_up_to(length);
        self.read_line().map(|_| chunk)
    }

    pub fn read_up_to(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = (&mut self.stream)
            .take(length as u64)
            .read_to_end(&mut bytes);
        bytes
    }

    fn read_line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line).ok()?;
        line.strip_suffix("\r\n").map(str::to_owned)
    }
}
