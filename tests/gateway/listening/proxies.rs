use crate::harness::{Folder, Gateway, Mock};

fn behind(proxies: &str, backend: &Mock, more: &str) -> Gateway {
    Folder::with_api(&backend.url(), more)
        .file("gateway.yaml", format!("trusted_proxies: [{proxies}]"))
        .serve()
}

const CLAIMS: [&str; 3] = [
    "X-Forwarded-For: 192.0.2.7",
    "X-Forwarded-Proto: https",
    "X-Forwarded-Host: api.example.com",
];

fn forwarded(backend: &Mock, index: usize) -> [String; 3] {
    let request = backend.request(index);
    ["for", "proto", "host"].map(|name| {
        request
            .header(&format!("x-forwarded-{name}"))
            .unwrap()
            .to_owned()
    })
}

#[test]
fn forwarded_headers_count_only_from_a_trusted_proxy() {
    let backend = Mock::echo();
    behind("10.0.0.0/8", &backend, "").request("GET /api", &CLAIMS, b"");
    assert_eq!(
        forwarded(&backend, 0),
        ["127.0.0.1", "http", "gateway.localhost"]
    );

    let gateway = behind("127.0.0.1", &backend, "");
    let mut connection = gateway.connect();
    connection.request("GET /api", &CLAIMS, b"");
    assert_eq!(
        forwarded(&backend, 1),
        ["192.0.2.7", "https", "api.example.com"]
    );
    assert_eq!(gateway.logged("event", "request")["client"], "192.0.2.7");

    // Nothing of one request stays with the connection, and nonsense is not passed on.
    connection.request(
        "GET /api",
        &[
            "X-Forwarded-Proto: gopher",
            "X-Forwarded-Host: a b",
            "Forwarded: for=192.0.2.9",
        ],
        b"",
    );
    assert_eq!(
        forwarded(&backend, 2),
        ["127.0.0.1", "http", "gateway.localhost"]
    );
    assert_eq!(backend.request(2).header("forwarded"), None);
}

#[test]
fn the_client_is_the_rightmost_address_that_is_not_trusted() {
    let backend = Mock::echo();
    let gateway = behind("127.0.0.0/8, 10.0.0.0/8, 'fd00::/8'", &backend, "");
    let cases: [(&[&str], &str); 8] = [
        (&["198.51.100.1, 192.0.2.7, 10.1.1.1"], "192.0.2.7"),
        (&["198.51.100.1", "192.0.2.7", "10.1.1.1"], "192.0.2.7"),
        (&["10.9.9.9, 192.0.2.7"], "192.0.2.7"),
        (&["10.2.2.2,, 10.1.1.1"], "10.2.2.2"),
        (&["192.0.2.7:4711, ::ffff:10.1.1.1"], "192.0.2.7"),
        (&["[2001:db8::1]:4711, [fd00::1]"], "2001:db8::1"),
        (&["198.51.100.1, unknown, 10.1.1.1"], "10.1.1.1"),
        (&["198.51.100.1, é"], "127.0.0.1"),
    ];
    for (index, (lists, client)) in cases.into_iter().enumerate() {
        let headers: Vec<_> = lists
            .iter()
            .map(|list| format!("X-Forwarded-For: {list}"))
            .collect();
        let headers: Vec<_> = headers.iter().map(String::as_str).collect();
        gateway.request("GET /api", &headers, b"");
        assert_eq!(forwarded(&backend, index)[0], client, "{lists:?}");
    }
}

#[test]
fn each_client_behind_a_proxy_has_its_own_rate() {
    let gateway = behind("127.0.0.1", &Mock::echo(), "limits: { rate: 1/h }");
    let statuses = ["192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1"].map(|list| {
        gateway
            .request("GET /api", &[&format!("X-Forwarded-For: {list}")], b"")
            .status()
    });
    assert_eq!(statuses, [200, 200, 429]);
}
