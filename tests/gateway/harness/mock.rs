//! Scriptable servers on loopback.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Connection, Message, eventually};

const ANY_PORT: &str = "127.0.0.1:0";

pub struct Mock {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Message>>>,
    connections: Arc<AtomicUsize>,
}

impl Mock {
    /// Answers 200 with the request's own body.
    pub fn echo() -> Self {
        Self::start(|request, connection| connection.reply(200, &[], &request.body))
    }

    /// Reads and records each request, and lets `answer` reply to those that are whole.
    pub fn start(answer: impl Fn(&Message, &mut Connection) + Send + Sync + 'static) -> Self {
        Self::recording(ANY_PORT, None, answer)
    }

    pub fn https(
        tls: ServerConfig,
        answer: impl Fn(&Message, &mut Connection) + Send + Sync + 'static,
    ) -> Self {
        Self::recording(ANY_PORT, Some(Arc::new(tls)), answer)
    }

    /// Hands each connection to `script`, and closes it after.
    pub fn raw(script: impl Fn(&mut Connection) + Send + Sync + 'static) -> Self {
        Self::listen(ANY_PORT, None, Arc::default(), script)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Message> {
        self.requests.lock().unwrap().clone()
    }

    /// The method and target of each request.
    pub fn calls(&self) -> Vec<String> {
        self.requests()
            .iter()
            .map(|request| request.call().to_owned())
            .collect()
    }

    /// Waits for the request with this index.
    #[track_caller]
    pub fn request(&self, index: usize) -> Message {
        eventually("the backend has the request", || {
            self.requests.lock().unwrap().get(index).cloned()
        })
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    fn recording(
        at: &str,
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Message, &mut Connection) + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<Message>>>::default();
        Self::listen(at, tls, requests.clone(), move |connection| {
            while let Some(mut request) = connection.read_head() {
                connection.read_body(&mut request);
                requests.lock().unwrap().push(request.clone());
                if request.whole {
                    answer(&request, connection);
                }
            }
        })
    }

    fn listen(
        at: &str,
        tls: Option<Arc<ServerConfig>>,
        requests: Arc<Mutex<Vec<Message>>>,
        script: impl Fn(&mut Connection) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(at).unwrap();
        let address = listener.local_addr().unwrap();
        let connections = Arc::<AtomicUsize>::default();
        let (script, count) = (Arc::new(script), connections.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                count.fetch_add(1, SeqCst);
                let mut connection = Connection::over(socket, |socket| match tls.clone() {
                    Some(tls) => Box::new(StreamOwned::new(
                        ServerConnection::new(tls).unwrap(),
                        socket,
                    )),
                    None => Box::new(socket),
                });
                let script = script.clone();
                std::thread::spawn(move || script(&mut connection));
            }
        });
        Self {
            address,
            requests,
            connections,
        }
    }
}

/// The URL of a port that refuses connections. It stays ours while the socket lives.
pub fn closed_port() -> (String, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}

/// A port that refuses connections until a mock takes it.
pub struct ReservedPort {
    pub url: String,
    _socket: tokio::net::TcpSocket,
}

impl ReservedPort {
    pub fn new() -> Self {
        let (url, socket) = closed_port();
        socket.set_reuseaddr(true).unwrap();
        Self {
            url,
            _socket: socket,
        }
    }

    /// Starts [`Mock::echo`] on it.
    pub fn echo(&self) -> Mock {
        Mock::recording(
            self.url.trim_start_matches("http://"),
            None,
            |request, connection| connection.reply(200, &[], &request.body),
        )
    }
}

/// Holds a mock back until the test lets it go.
#[derive(Clone, Default)]
pub struct Latch(Arc<OnceLock<()>>);

impl Latch {
    pub fn open(&self) {
        self.0.get_or_init(|| ());
    }

    pub fn is_open(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn wait(&self) {
        self.0.wait();
    }

    /// A backend that answers 200 once the latch is open.
    pub fn backend(&self) -> Mock {
        let latch = self.clone();
        Mock::start(move |_, connection| {
            latch.wait();
            connection.reply(200, &[], "done");
        })
    }
}
