use std::io::Cursor;

use pingora::protocols::http::v1::client::HttpSession;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, duplex};

use super::{ReadError, ReplyReader};
use crate::limits::without_waiting;
use crate::net::BufferedSocket;

/// A reply's status, its sorted headers, its body, and whether its connection can be reused.
type Read = (u16, Vec<(String, Vec<u8>)>, Vec<u8>, bool);

fn headers_of(head: &pingora::http::ResponseHeader) -> Vec<(String, Vec<u8>)> {
    let all = head.headers.iter();
    let mut all =
        Vec::from_iter(all.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())));
    all.sort();
    all
}

/// Reads a reply that comes in pieces of this size, and then ends its connection.
fn read(reply: &[u8], size: usize) -> Result<Read, ReadError> {
    let empty: Box<dyn AsyncRead + Unpin> = Box::new(&[][..]);
    let pieces = reply.chunks(size).map(<[u8]>::to_vec).rev();
    let mut from = pieces.fold(empty, |rest, piece| {
        Box::new(Cursor::new(piece).chain(rest))
    });
    let reading = async {
        let (mut reader, mut body) = (ReplyReader::new(false, false), Vec::new());
        let head = reader.read_head(&mut from).await?;
        let (status, headers) = (head.status.as_u16(), headers_of(head.mapped()));
        while !reader.has_ended() {
            body.extend(reader.read_body(&mut from).await?);
        }
        let is_quiet = from.read(&mut [0]).await? == 0;
        Ok((
            status,
            headers,
            body,
            is_quiet && reader.leaves_connection_usable(),
        ))
    };
    without_waiting(reading).expect("all of it is at hand")
}

fn read_by_pingora(reply: &[u8]) -> Option<Read> {
    let reading = async {
        let (near, mut far) = duplex(reply.len() + 1);
        far.write_all(reply).await.unwrap();
        drop(far);
        let (mut session, mut body) = (
            HttpSession::new(BufferedSocket::new(near).stream()),
            Vec::new(),
        );
        while session
            .get_status()
            .is_none_or(|status| status.is_informational())
        {
            session.read_response().await.ok()?;
        }
        while let Some(piece) = session.read_body_bytes().await.ok()? {
            body.extend(piece);
        }
        let head = session.resp_header()?;
        let (status, headers) = (head.status.as_u16(), headers_of(head));
        session.respect_keepalive();
        Some((status, headers, body, session.reuse().await.is_some()))
    };
    without_waiting(reading).expect("all of it is at hand")
}

fn replies() -> impl Strategy<Value = String> {
    let starts = select(vec![
        "HTTP/1.1 200 OK\r\n",
        "HTTP/1.0 200\r\n",
        "\r\nHTTP/1.1 500 Très mal\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 \r\n",
        "HTTP/1.1 204 No Content\r\n",
        "HTTP/1.1 304 Not Modified\r\n",
        "HTTP/1.1 099 Low\r\n",
        "HTTP/2 200 OK\r\n",
    ]);
    let headers = select(vec![
        "Content-Length: 5\r\n",
        "content-length : 5 , 5\r\n",
        "Content-Length: 0\r\n",
        "Content-Length: +5\r\n",
        "Content-Length: 5,\r\n",
        "Content-Length: 18446744073709551616\r\n",
        "Content-Length:\r\n 5\r\n",
        "Transfer-Encoding: chunked\r\n",
        "TRANSFER-ENCODING: Chunked \n",
        "X-Folded: a \r\n\t b\r\n \r\n c\r\n",
        "X-Empty:\r\n",
        "Set-Cookie: é=1\r\n",
        "No colon\r\n",
        "X\r\n : late colon\r\n",
    ]);
    let closes = select(vec![
        "",
        "Connection: close\r\n",
        "Connection: Keep-Alive\r\n",
    ]);
    let bodies = select(vec![
        "hello",
        "5\r\nhello\r\n",
        "A;x=y\r\n0123456789\r\n",
        "1 \r\n!\r\n",
        "0\r\n\r\n",
        "0\r\nX: y\r\n\r\n",
        "0\r\nX: y\n\r\n",
        "2\r\nabc\r\n",
        "5\nhello\n",
        "fffffffffffffffff\r\n",
    ]);
    let many = |part| proptest::collection::vec(part, 0..4);
    (starts, closes, many(headers), many(bodies)).prop_map(|(start, close, headers, body)| {
        format!("{start}{close}{}\r\n{}", headers.concat(), body.concat())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_reply_in_any_pieces_reads_as_pingora_reads_it(reply in replies(), size in 1..40_usize, cut in 0..12_usize) {
        let reply = &reply.as_bytes()[..reply.len() - cut.saturating_sub(6)];
        let whole = read(reply, reply.len()).ok();
        prop_assert_eq!(&read(reply, size).ok(), &whole);
        prop_assert_eq!(whole, read_by_pingora(reply), "{}", reply.escape_ascii());
    }
}

#[test]
fn any_byte_in_a_head_is_kept_dropped_or_refused() {
    for byte in 0..=u8::MAX {
        for (before, after) in [
            ("200 O", "K\r\nA: b"),
            ("200 OK\r\nA", "a: b"),
            ("200 OK\r\nA: b", "c"),
        ] {
            let reply = [
                b"HTTP/1.1 ",
                before.as_bytes(),
                &[byte],
                after.as_bytes(),
                b"\r\nContent-Length: 2\r\n\r\nok",
            ];
            if let Ok((_, _, body, _)) = read(&reply.concat(), 7) {
                assert_eq!(body, b"ok", "{byte}");
            }
        }
    }
}

#[test]
fn what_is_past_a_limit_or_has_no_clear_end_is_malformed() {
    let chunked =
        |body: &str| format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{body}");
    let with = |headers: &str| format!("HTTP/1.1 200 OK\r\n{headers}\r\n");
    for reply in [
        with(&"A: b\r\n".repeat(257)),
        with(&format!("A: {}\r\n", "b".repeat(1 << 20))),
        with(&format!("{}: b\r\n", "a".repeat(1 << 16))),
        with("Transfer-Encoding: gzip, chunked\r\n"),
        with(" Content-Length: 0\r\n"),
        "HTTP/1.1 100 Continue\r\n\r\n".repeat(17) + &with(""),
        "\r\n".repeat(1 << 19) + &with(""),
        "HTTP/1.1 101 Switching Protocols\r\n\r\n".to_owned(),
        "SSH-2.0-OpenSSH\r\n".to_owned(),
        chunked("1\r\na\r\n\r\n\r\n"),
        chunked(&format!("1;{}\r\na\r\n0\r\n\r\n", "x".repeat(9000))),
        chunked(&format!("0\r\n{}\r\n", "A: b\r\n".repeat(12_000))),
    ] {
        let error = read(reply.as_bytes(), 30_000).unwrap_err();
        assert!(
            matches!(error, ReadError::Malformed(_) | ReadError::Head(_)),
            "{reply:.80}: {error}"
        );
    }
    assert!(read(with(&"A: b\r\n".repeat(256)).as_bytes(), 100).is_ok());
}
