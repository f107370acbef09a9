//! Logins that authenticate a connection: NTLM and Kerberos, over HTTP (RFC 4559).
//!
//! No handshake may make a backend act twice. So NTLM's first message goes with the call itself, and any reply but
//! a challenge is the call's reply. Only a body that is too large to send twice is preceded by an `OPTIONS` request.

mod channel_binding;
mod kdc;
mod kerberos;
mod ntlm;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use pingora::http::ResponseHeader;

pub use kdc::{KerberosAccount, KerberosKey};
use kerberos::Tickets;
pub use ntlm::NtlmAccount;

use super::{Address, Exchange, Failure, FailureKind, Framing, Request, challenge};
use crate::limits::MemoryReservation;
use crate::net::BufferedSocket;
use crate::problem::Outcome;

/// Says whether the connection stays authenticated after this reply (MS-N2HT, 2.2.1).
pub const PERSISTENT_AUTH: HeaderName = HeaderName::from_static("persistent-auth");
/// The most challenges to one call: on a connection that has lost its login, for the other scheme, on a connection
/// that then closes, and the one that is answered.
const MAX_CHALLENGES: u8 = 4;
/// The largest body that is sent with NTLM's first message, and so is sent twice.
const SMALL_BODY: u64 = 64 * 1024;
const MAX_OPTIONS_REPLY: u64 = 1 << 20;
const NTLM: &str = "NTLM";
const NEGOTIATE: &str = "Negotiate";

/// Credentials that authenticate a connection. No other login uses the connections that they have opened.
pub struct ConnectionLogin {
    /// Its mark on pooled connections. Zero is that of calls with no such login.
    id: u64,
    mechanism: Mechanism,
}

enum Mechanism {
    Ntlm {
        account: NtlmAccount,
        /// Whether the server takes NTLM only under the name `Negotiate`.
        is_negotiate: AtomicBool,
    },
    Kerberos(Tickets),
}

/// What a request says about its connection's login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    /// Nothing, since the connection is authenticated.
    Authenticated,
    /// NTLM's first message, which holds nothing of the account.
    Offer,
    /// The answer to a challenge, or a Kerberos ticket.
    Proof,
}

/// An exchange's place in a login's handshake.
pub(super) struct Handshake {
    pub login: Arc<ConnectionLogin>,
    pub leg: Leg,
    /// How many challenges the call has had.
    challenges: u8,
}

/// The login that a pooled connection belongs to.
#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    pub login: u64,
    pub is_authenticated: bool,
}

/// A connection that no request is using, and how long it was in the pool.
struct Connection {
    address: Arc<Address>,
    socket: BufferedSocket,
    idle: Option<Duration>,
}

impl Leg {
    /// Whether a reply asks for the next leg. Otherwise it is the reply to the call.
    pub fn is_challenged_by(self, head: &ResponseHeader) -> bool {
        let offers = |scheme| challenge::offered(head, scheme).is_some();
        self != Self::Proof && (offers(NTLM) || offers(NEGOTIATE))
    }
}

/// A reply's `Persistent-Auth`.
pub fn persistent_auth(head: &ResponseHeader) -> Option<bool> {
    let value = head.headers.get(PERSISTENT_AUTH)?;
    Some(value.as_bytes().eq_ignore_ascii_case(b"true"))
}

impl Handshake {
    /// The state of the connection after this reply. Unless the server says, NTLM lasts and Kerberos does not.
    pub fn owner_after(&self, head: &ResponseHeader) -> Owner {
        let lasts = self.leg == Leg::Authenticated || self.login.is_ntlm();
        Owner {
            login: self.login.id,
            is_authenticated: self.leg != Leg::Offer
                && head.status != StatusCode::UNAUTHORIZED
                && persistent_auth(head).unwrap_or(lasts),
        }
    }
}

impl ConnectionLogin {
    pub fn ntlm(account: NtlmAccount) -> Arc<Self> {
        Self::new(Mechanism::Ntlm {
            account,
            is_negotiate: false.into(),
        })
    }

    pub fn kerberos(tickets: Tickets) -> Arc<Self> {
        Self::new(Mechanism::Kerberos(tickets))
    }

    fn new(mechanism: Mechanism) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Arc::new(Self { id, mechanism })
    }

    fn is_ntlm(&self) -> bool {
        matches!(self.mechanism, Mechanism::Ntlm { .. })
    }

    fn scheme(&self) -> &'static str {
        match &self.mechanism {
            Mechanism::Ntlm { is_negotiate, .. } if !is_negotiate.load(Relaxed) => NTLM,
            _ => NEGOTIATE,
        }
    }

    /// Starts an exchange as [`Address::open`] does, with the leg that its connection needs.
    pub(super) async fn open(
        self: &Arc<Self>,
        address: &Arc<Address>,
        request: &Request,
        may_reuse: bool,
    ) -> Result<Exchange, Failure> {
        let asks_ahead = self.is_ntlm() && !is_small(request);
        let pooled = may_reuse.then(|| address.pool.take(self.id)).flatten();
        if let Some((
            socket,
            idle,
            Owner {
                is_authenticated, ..
            },
        )) = pooled
        {
            let (address, idle) = (address.clone(), Some(idle));
            let connection = Connection {
                address,
                socket,
                idle,
            };
            if is_authenticated {
                return self
                    .start(connection, request, Leg::Authenticated, None)
                    .await;
            } else if !asks_ahead {
                return self.begin(connection, request).await;
            }
        }
        let connection = Connection::to(address, request).await?;
        if !asks_ahead {
            return self.begin(connection, request).await;
        }
        let mut exchange = self.begin(connection, &options_for(request)?).await?;
        let unlimited = &mut MemoryReservation::unlimited();
        let asked = exchange.complete(b"", MAX_OPTIONS_REPLY, unlimited).await;
        asked.map_err(not_sent)?;
        let challenge = self.read_challenge(exchange.raw_head());
        match (Connection::after(exchange), challenge) {
            (Some(connection), Some(challenge)) => {
                self.prove(connection, request, &challenge).await
            }
            (Some(connection), None) => self.begin(connection, request).await,
            (None, _) => {
                self.begin(Connection::to(address, request).await?, request)
                    .await
            }
        }
    }

    /// Starts a handshake with this request.
    async fn begin(
        self: &Arc<Self>,
        connection: Connection,
        request: &Request,
    ) -> Result<Exchange, Failure> {
        let (leg, token) = match &self.mechanism {
            Mechanism::Ntlm { .. } => (Leg::Offer, ntlm::negotiate_message()),
            Mechanism::Kerberos(tickets) => {
                let token = tickets.token(connection.host(), connection.binding());
                (Leg::Proof, token.map_err(no_login)?)
            }
        };
        self.start(connection, request, leg, Some(token)).await
    }

    /// Answers NTLM's challenge with this request.
    async fn prove(
        self: &Arc<Self>,
        connection: Connection,
        request: &Request,
        challenge: &[u8],
    ) -> Result<Exchange, Failure> {
        let Mechanism::Ntlm { account, .. } = &self.mechanism else {
            unreachable!("only NTLM reads a challenge")
        };
        let token = account.answer(challenge, connection.host(), connection.binding());
        let token = token.ok_or_else(|| no_login("the backend's NTLM challenge is malformed"))?;
        self.start(connection, request, Leg::Proof, Some(token))
            .await
    }

    async fn start(
        self: &Arc<Self>,
        connection: Connection,
        request: &Request,
        leg: Leg,
        token: Option<Vec<u8>>,
    ) -> Result<Exchange, Failure> {
        let mut request = request.clone();
        request.remove_header(AUTHORIZATION.as_str());
        if let Some(token) = token {
            let value = format!("{} {}", self.scheme(), BASE64_STANDARD.encode(token));
            let value = HeaderValue::try_from(value).expect("base64 is a header value");
            request.add_header(AUTHORIZATION, value);
        }
        let Connection {
            address,
            socket,
            idle,
        } = connection;
        let mut exchange = Exchange::start(address, socket, idle, &request);
        exchange.handshake = Some(Box::new(Handshake {
            login: self.clone(),
            leg,
            challenges: 0,
        }));
        Ok(exchange)
    }

    /// NTLM's challenge in a reply. A reply that has none shows which scheme to use from now on.
    fn read_challenge(&self, head: &ResponseHeader) -> Option<Vec<u8>> {
        let Mechanism::Ntlm { is_negotiate, .. } = &self.mechanism else {
            return None;
        };
        let offered = [NTLM, NEGOTIATE].map(|scheme| challenge::offered(head, scheme));
        let decode = |token| BASE64_STANDARD.decode(token).ok();
        let challenges = offered.map(|token| decode(token?).filter(|own| ntlm::is_message(own)));
        let shown = (challenges.iter().position(Option::is_some))
            .or(offered.iter().position(Option::is_some))?;
        is_negotiate.store(shown == 1, Relaxed);
        challenges.into_iter().flatten().next()
    }
}

impl Exchange {
    /// What its request says about its connection's login, if it has one.
    pub fn leg(&self) -> Option<Leg> {
        self.handshake.as_ref().map(|handshake| handshake.leg)
    }

    /// Starts the request's next leg, after a reply that [challenges](Leg::is_challenged_by) it. Nothing is sent yet.
    pub async fn answer_challenge(mut self, request: &Request) -> Result<Self, Failure> {
        let handshake = self.handshake.take().expect("it has a leg");
        if handshake.challenges == MAX_CHALLENGES {
            return Err(no_login(
                "the backend does not go on with the NTLM handshake; it must accept NTLM, and keep connections open",
            ));
        }
        // A ticket may have been renewed since the last leg.
        let login = request.connection_login().unwrap_or(&handshake.login);
        let challenge = login.read_challenge(self.raw_head());
        let challenge = challenge.filter(|_| handshake.leg == Leg::Offer);
        while challenge.is_some() && !self.is_done() {
            self.next(true).await.map_err(not_sent)?;
        }
        let address = self.address.clone();
        let mut next = match challenge {
            Some(challenge) if let Some(connection) = Connection::after(self) => {
                login.prove(connection, request, &challenge).await?
            }
            _ => login.open(&address, request, false).await?,
        };
        (next.handshake.iter_mut()).for_each(|next| next.challenges = handshake.challenges + 1);
        Ok(next)
    }
}

impl Connection {
    async fn to(address: &Arc<Address>, request: &Request) -> Result<Self, Failure> {
        Ok(Self {
            socket: address.connect(request).await?,
            address: address.clone(),
            idle: None,
        })
    }

    /// The connection of an exchange that has ended, if it can carry another.
    fn after(exchange: Exchange) -> Option<Self> {
        let (address, idle) = (exchange.address.clone(), exchange.idle);
        let mut socket = exchange.into_socket()?;
        socket.is_quiet().then_some(Self {
            address,
            socket,
            idle,
        })
    }

    fn host(&self) -> &str {
        self.address.endpoint.url().host_str().unwrap_or_default()
    }

    fn binding(&self) -> channel_binding::ChannelBinding {
        channel_binding::of(&self.socket)
    }
}

impl std::fmt::Debug for ConnectionLogin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.scheme())
    }
}

fn is_small(request: &Request) -> bool {
    match request.framing {
        Framing::Whole => request.body.len() as u64 <= SMALL_BODY,
        Framing::Stored(length) | Framing::Sized(length) => length <= SMALL_BODY,
        Framing::Chunked => false,
    }
}

/// A request for the same path that no backend can take for the call: it has none of its query, headers and body.
fn options_for(request: &Request) -> Result<Request, Failure> {
    let target = String::from_utf8_lossy(request.head().raw_path());
    let path = target.split('?').next().unwrap_or_default();
    let mut options = Request::new(Method::OPTIONS, path)?;
    options.add_user_agent();
    Ok(options)
}

fn no_login(cause: impl std::fmt::Display) -> Failure {
    Failure::not_sent(FailureKind::NoLogin).because(cause)
}

/// A failure between two legs. The backend has not acted on the call.
fn not_sent(failure: Failure) -> Failure {
    Failure {
        outcome: Outcome::NotSent,
        ..failure
    }
}
