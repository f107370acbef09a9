//! Where a reply's bytes wait for the caller to take them.

use std::io;

use super::http2;
use crate::net::BufferedSocket;

/// The unsent part of a reply, on any protocol. The methods are those of [`BufferedSocket`].
#[derive(Clone, Copy)]
pub enum WriteQueue<'a> {
    Http1(&'a BufferedSocket),
    Http2(&'a http2::Backlog),
    InMemory,
}

impl WriteQueue<'_> {
    pub fn queued(self) -> usize {
        match self {
            Self::Http1(socket) => socket.queued(),
            Self::Http2(backlog) => backlog.queued(),
            Self::InMemory => 0,
        }
    }

    pub fn sent(self) -> u64 {
        match self {
            Self::Http1(socket) => socket.sent(),
            Self::Http2(backlog) => backlog.sent(),
            Self::InMemory => 0,
        }
    }

    pub async fn drain(self) -> io::Result<()> {
        match self {
            Self::Http1(socket) => socket.drain().await,
            Self::Http2(backlog) => backlog.drain().await,
            Self::InMemory => Ok(()),
        }
    }
}
