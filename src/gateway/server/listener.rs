//! Listening sockets, bound or inherited before Pingora starts. Its own binding retries a busy port
//! for 30 seconds and then panics, and does not tell which port the system chose.

use std::io;
use std::net::{SocketAddr, TcpListener};

use tokio::net::TcpSocket;

use crate::gateway::StartError;

const BACKLOG: u32 = 4096;

/// Opens the socket for the setting `key`. It keeps the `inherited` one, with the connections that
/// are queued on it, unless the address has changed.
pub(super) fn open(
    key: &'static str,
    address: SocketAddr,
    inherited: Option<TcpListener>,
) -> Result<TcpListener, StartError> {
    let fits = |bound: SocketAddr| {
        bound.ip() == address.ip() && [0, bound.port()].contains(&address.port())
    };
    match inherited.filter(|socket| socket.local_addr().is_ok_and(fits)) {
        Some(socket) => Ok(socket),
        None => bind(address).map_err(|error| StartError::Bind {
            key,
            address,
            error,
        }),
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}
