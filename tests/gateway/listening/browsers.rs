//! What other sites' pages can make a browser send to an API with `auth: none`.

use serde_json::json;

use crate::harness::{Connection, Folder, Gateway, Message, Mock};
use crate::jobs::{ASYNC, accepted, bearer, guarded};
use crate::soap::{Contract, JSON, envelope};

const OTHER_SITE: &str = "Origin: https://other.example";
const CROSS_SITE: &str = "Sec-Fetch-Site: cross-site";
const OTHER_HOST: &str = "Host: other.example:8080";

#[track_caller]
fn assert_refused(gateway: &Gateway, reply: &Message, reason: &str) {
    assert_eq!(reply.status(), 403, "{}", reply.text());
    assert_eq!(gateway.reason(reply), reason);
}

fn status(gateway: &Gateway, headers: &[&str]) -> u16 {
    gateway.request("GET /api", headers, b"").status()
}

#[test]
fn a_cross_site_call_is_refused_unless_cors_names_its_origin() {
    for way in ["", "job: {}", "cache: { ttl: 1h, shared: true }"] {
        let backend = Mock::echo();
        let policy = format!("cors: {{ origins: 'https://app.example' }}\n{way}");
        let gateway = Gateway::before(&backend, &policy);
        for headers in [
            &[][..],
            &["Origin: http://gateway.localhost"],
            &["Origin: https://app.example", CROSS_SITE],
            &["Referer: https://app.example/page", CROSS_SITE],
            &["Origin: null", "Sec-Fetch-Site: same-origin"],
            &["Sec-Fetch-Site: none"],
        ] {
            assert_eq!(status(&gateway, headers), 200, "{headers:?}");
        }
        let calls = backend.requests().len();
        for headers in [
            &[OTHER_SITE][..],
            &["Origin: null"],
            &["Origin: http://gateway.localhost:3000"],
            &[CROSS_SITE],
            &["Sec-Fetch-Site: same-site"],
            &["Referer: https://app.example.other.example/", CROSS_SITE],
            &[OTHER_SITE, "Referer: https://app.example/"],
        ] {
            for call in ["GET /api", "POST /api"] {
                let reply = gateway.request(call, headers, b"");
                assert_refused(&gateway, &reply, "origin_not_allowed");
            }
        }
        assert_eq!(backend.requests().len(), calls);
    }
}

#[test]
fn on_loopback_a_foreign_host_is_refused_until_the_policy_names_it() {
    let gateway = Gateway::before(&Mock::echo(), "cors: { origins: 'http://app.test:3000' }");
    for host in [
        "localhost:1",
        "LOCALHOST.",
        "a.localhost",
        "127.0.0.1:1",
        "[::1]:1",
        "app.test:3000",
    ] {
        assert_eq!(status(&gateway, &[&format!("Host: {host}")]), 200, "{host}");
    }
    for host in [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "notlocalhost",
    ] {
        let headers = [&*format!("Host: {host}"), "X-Forwarded-Host: localhost"];
        let reply = gateway.request("GET /api", &headers, b"");
        assert_refused(&gateway, &reply, "host_not_allowed");
    }
    for settings in ["hosts: [Other.Example]", "trusted_proxies: [127.0.0.1]"] {
        for (settings, expected) in [(settings, 200), ("trusted_proxies: [192.0.2.1]", 403)] {
            gateway.save("gateway.yaml", settings);
            gateway.signal("HUP");
            crate::harness::until("the reload applies", || {
                status(&gateway, &[OTHER_HOST]) == expected
            });
            assert_eq!(status(&gateway, &[OTHER_HOST, OTHER_SITE]), 403);
        }
    }
}

#[test]
fn jobs_documents_soap_clients_and_metrics_are_guarded_too() {
    let contract = Contract::of("");
    let service = contract.serve_with("", "publish: { soap: {} }\njob: {}");
    let gateway = &service.gateway;
    let job = accepted(&gateway.request("POST /api/call", &[JSON, ASYNC], b"{}"));
    let soap = |header| {
        let body = envelope("", "<t:m/>");
        gateway.request(
            "POST /api/soap",
            &["Content-Type: text/xml", header],
            body.as_bytes(),
        )
    };
    assert_eq!(soap("Sec-Fetch-Site: same-origin").status(), 200);
    for (header, reason) in [
        (OTHER_SITE, "origin_not_allowed"),
        (OTHER_HOST, "host_not_allowed"),
    ] {
        assert_refused(gateway, &soap(header), reason);
        for call in [format!("GET {job}"), format!("DELETE {job}")] {
            assert_refused(gateway, &gateway.request(&call, &[header], b""), reason);
        }
    }
    for page in ["GET /docs", "GET /openapi.json", "GET /api/soap?wsdl"] {
        assert_refused(
            gateway,
            &gateway.request(page, &[OTHER_HOST], b""),
            "host_not_allowed",
        );
        assert_eq!(gateway.request(page, &[CROSS_SITE], b"").status(), 200);
    }
    let admin = |call| {
        Connection::to(gateway.admin)
            .request(call, &[OTHER_HOST], b"")
            .status()
    };
    assert_eq!((admin("GET /metrics"), admin("GET /healthz")), (403, 200));
}

#[test]
fn a_wsdl_that_is_served_with_no_policy_is_guarded() {
    let backend = Mock::echo();
    let arguments = ["--wsdl", "api.wsdl", "--backend", &backend.url()];
    let gateway = Contract::of("").folder().serve_with(&arguments);
    let call = |header| gateway.request("POST /api/call", &[header], b"").status();
    assert_eq!([OTHER_SITE, OTHER_HOST, JSON].map(call), [403, 403, 200]);
}

#[test]
fn an_api_that_asks_for_a_token_takes_any_host_and_origin() {
    let backend = Mock::echo();
    let policy = "operations: { all: { route: GET / }, open: { auth: none } }";
    let gateway = guarded(&backend.url(), policy, "").serve();
    assert_eq!(
        status(&gateway, &[&bearer(json!({})), OTHER_HOST, OTHER_SITE]),
        200
    );
    assert_eq!(
        gateway
            .request("POST /api/open", &[OTHER_SITE], b"")
            .status(),
        403
    );
}

#[test]
fn a_name_under_hosts_has_no_scheme_port_or_wildcard() {
    for name in ["https://a.example", "a.example:80", "*.example"] {
        let folder =
            Folder::with_api("http://backend.test", "").setting(&format!("hosts: '{name}'"));
        let said = String::from_utf8(folder.run(&["check", "."]).stderr).unwrap();
        assert!(said.contains("a host name such as"), "{said}");
    }
}
