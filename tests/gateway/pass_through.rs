//! What crosses the gateway in a plain HTTP call, and what does not.

use crate::harness::{Folder, Gateway, Mock, pattern};

#[test]
fn method_query_headers_and_body_arrive_unchanged() {
    let backend = Mock::start(|_, connection| {
        connection.reply(
            418,
            &["Set-Cookie: a=1", "Set-Cookie: b=2", "X-BatchID: 7"],
            "short",
        );
    });
    let gateway = Gateway::before(&backend, "");
    let reply = gateway.request(
        "PUT /api/a/b?x=%2F+&x=",
        &["SOAPAction: \"go\""],
        b"\x00\xff",
    );

    let request = backend.request(0);
    assert_eq!(
        (request.call(), &request.body[..]),
        ("PUT /a/b?x=%2F+&x=", &b"\x00\xff"[..])
    );
    assert!(
        request
            .headers
            .contains(&("SOAPAction".into(), "\"go\"".into()))
    );
    assert_eq!(
        request.headers[0],
        ("Host".into(), backend.address.to_string())
    );
    assert_eq!((reply.status(), reply.text()), (418, "short"));
    assert!(reply.headers.contains(&("X-BatchID".into(), "7".into())));
    assert_eq!(
        reply
            .headers
            .iter()
            .filter(|(name, _)| name == "Set-Cookie")
            .count(),
        2
    );
}

#[test]
fn bodies_around_the_buffer_sizes_come_through_whole_with_their_length() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    for (index, size) in [0, 1, 65_535, 65_536, 65_537, 131_073, 5 << 20]
        .into_iter()
        .enumerate()
    {
        let body = pattern(size);
        assert!(
            connection.request("POST /api", &[], &body).body == body,
            "{size} bytes"
        );
        let request = backend.request(index);
        assert_eq!(request.header("content-length"), Some(&*size.to_string()));
        assert_eq!(request.header("transfer-encoding"), None);
    }
    assert_eq!(backend.connections(), 1);
}

#[test]
fn a_caller_cannot_forge_or_remove_what_the_gateway_says_of_it() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "");
    let withheld = [
        "Authorization: Basic YTpi",
        "Proxy-Authorization: Basic YTpi",
        "Forwarded: for=192.0.2.1",
        "X-Forwarded-Prefix: /other",
        "X_Forwarded_For: 192.0.2.1",
        "X-Real-IP: 192.0.2.1",
        "X-HTTP-Method-Override: DELETE",
        "X-Original-URL: /admin",
        "Connection: X-Hop, X-Forwarded-For, Content-Length",
        "X-Hop: 1",
        "Keep-Alive: timeout=5",
        "TE: trailers",
        "Upgrade: h2c",
    ];
    let replaced = [
        "X-Forwarded-For: 192.0.2.1",
        "X-Forwarded-Proto: https",
        "X-Request-Id: mine",
    ];
    let reply = gateway.request("POST /api", &[&withheld[..], &replaced].concat(), b"body");

    let request = backend.request(0);
    for header in withheld {
        assert_eq!(
            request.header(header.split(':').next().unwrap()),
            None,
            "{header}"
        );
    }
    assert_eq!(request.header("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(request.header("x-forwarded-proto"), Some("http"));
    assert_eq!(
        request.header("x-forwarded-host"),
        Some("gateway.localhost")
    );
    assert_eq!(request.header("x-request-id"), reply.header("x-request-id"));
    assert_eq!(
        (
            request.header("x-request-id").unwrap().len(),
            request.text()
        ),
        (32, "body")
    );
}

#[test]
fn hop_by_hop_headers_of_a_reply_stay_behind() {
    let backend = Mock::start(|_, connection| {
        let headers = [
            "Connection: close, X-Hop",
            "X-Hop: 1",
            "Keep-Alive: timeout=1",
            "Alt-Svc: h2=\"b:1\"",
        ];
        connection.reply(200, &headers, "ok");
    });
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    for _ in 0..2 {
        let reply = connection.request("GET /api", &[], b"");
        assert_eq!(
            ["x-hop", "keep-alive", "alt-svc"].map(|name| reply.header(name)),
            [None; 3]
        );
        assert_eq!(reply.header("connection"), Some("keep-alive"));
    }
    assert_eq!(backend.connections(), 2);
}

#[test]
fn replies_with_no_body_leave_the_connection_in_step() {
    let backend = Mock::start(|request, connection| {
        connection.send(match request.call() {
            "HEAD /" => "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n",
            "HEAD /chunked" => "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
            "GET /204" => "HTTP/1.1 204 No Content\r\n\r\n",
            "GET /304" => "HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n",
            _ => "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nlast",
        });
    });
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    assert_eq!(
        connection
            .request("HEAD /api", &[], b"")
            .header("content-length"),
        Some("99")
    );
    for (call, status) in [
        ("HEAD /api/chunked", 200),
        ("HEAD /none", 404),
        ("GET /api/204", 204),
        ("GET /api/304", 304),
    ] {
        let reply = connection.request(call, &[], b"");
        assert_eq!(
            (reply.status(), reply.header("transfer-encoding")),
            (status, None)
        );
    }
    assert_eq!(connection.request("GET /api", &[], b"").text(), "last");
    assert_eq!(backend.connections(), 1);
}

#[test]
fn interim_replies_are_skipped() {
    let backend = Mock::start(|_, connection| {
        connection
            .send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n");
        connection.reply(201, &[], "made");
    });
    let reply = Gateway::before(&backend, "").get("/api");
    assert_eq!(
        (reply.status(), reply.text(), reply.header("link")),
        (201, "made", None)
    );
}

#[test]
fn a_reply_of_unknown_length_is_framed_for_each_version_of_http() {
    let backend = Mock::start(|_, connection| {
        connection.send("HTTP/1.0 200 OK\r\n\r\nuntil the close");
        connection.hang_up();
    });
    let gateway = Gateway::before(&backend, "");
    let reply = gateway.get("/api");
    assert_eq!(reply.header("transfer-encoding"), Some("chunked"));
    assert_eq!((reply.text(), reply.whole), ("until the close", true));

    let mut old = gateway.connect();
    old.send("GET /api HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    let reply = old.read_reply();
    assert_eq!(
        (reply.header("connection"), reply.text()),
        (Some("close"), "until the close")
    );
}

#[test]
fn redirects_are_not_followed_and_do_not_show_the_backend() {
    let backend = Mock::start(|request, connection| {
        let location = request
            .header("x-go")
            .unwrap()
            .replace("SELF", request.header("host").unwrap());
        connection.reply(302, &[&format!("Location: {location}")], "");
    });
    let gateway = Folder::with_api(&format!("{}/base", backend.url()), "").serve();
    let cases = [
        ("http://SELF/base/a?b=c#d", "/api/a?b=c#d"),
        ("https://SELF/base", "/api"),
        ("//SELF/base/a", "/api/a"),
        ("/base/a", "/api/a"),
        ("http://SELF/basement", "/basement"),
        ("http://SELF//other.test/", "/other.test/"),
        ("next?page=2", "next?page=2"),
        ("https://other.test/base/a", "https://other.test/base/a"),
    ];
    for (given, public) in cases {
        let reply = gateway.request("GET /api", &[&format!("X-Go: {given}")], b"");
        assert_eq!(
            (reply.status(), reply.header("location")),
            (302, Some(public))
        );
    }
    assert_eq!(backend.requests().len(), cases.len());
}

#[test]
fn a_reply_that_can_have_no_body_claims_none() {
    let backend = Mock::start(|_, connection| {
        connection.send("HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n");
    });
    let reply = Gateway::before(&backend, "").get("/api");
    assert_eq!(
        (reply.status(), reply.header("content-length")),
        (204, None)
    );
}
