//! Credentials are masked in replies, and business data is not.

use serde_json::json;

use super::*;
use crate::harness::gzip;

const KEY: &str = "900719925474";

/// Each operation answers with the request's body, under the status in its path.
const WAYS: &str = "operations:
  direct: { route: 'POST /direct/{status}', to: 'POST /{status}' }
  cached: { route: 'POST /cached/{status}', to: 'POST /{status}', cache: { ttl: 1m, shared: true } }
  stored: { route: 'POST /stored/{status}', to: 'POST /{status}', job: { wait: 10s } }";

#[test]
fn a_logins_ordinary_cookies_stay_in_business_data_and_its_credentials_do_not() {
    let cookies = [
        "Set-Cookie: company=ACME-EMEA-1000-0042; HttpOnly",
        "Set-Cookie: tenant=550e8400-e29b-41d4-a716-446655440000",
        "Set-Cookie: JSESSIONID=ABCDEFGHIJKLMNOP.node1",
        "Set-Cookie: x=9f8a7B6c5d4E3f2a1b0c; HttpOnly",
    ];
    let backend = Mock::start(move |request, connection| match request.call() {
        "POST /login" => connection.reply(200, &cookies, "the-sessions-token"),
        "POST /cookie" => connection.reply(200, &[], request.header("cookie").unwrap()),
        _ => connection.reply(200, &[JSON], &request.body),
    });
    let login =
        "{ session: { open: POST /login, token: response.text, send: { header: X-Token } } }";
    let gateway = folder(&backend.url(), login, WAYS).serve();
    let data = r#"["ACME-EMEA-1000-0042","/a?company=ACME-EMEA-1000-0042","550e8400-e29b-41d4-a716-446655440000"]"#;
    let credentials = r#"["ABCDEFGHIJKLMNOP.node1","9f8a7B6c5d4E3f2a1b0c","the-sessions-token"]"#;
    for way in ["direct", "cached", "stored"] {
        let echo =
            |body: &str| gateway.request(&format!("POST /api/{way}/200"), &[JSON], body.as_bytes());
        assert_eq!(echo(data).text(), data);
        assert_eq!(
            echo(credentials).json(),
            json!([22, 20, 18].map(|length| "*".repeat(length)))
        );
    }
    let header = gateway.request("POST /api/direct/cookie", &[], b"");
    assert_eq!(header.text().replace('*', ""), "");
}

#[test]
fn a_numeric_key_leaves_json_valid_and_other_numbers_as_they_are() {
    let backend = Mock::start(|request, connection| match request.call() {
        "POST /gzip" => {
            connection.reply(200, &[JSON, "Content-Encoding: gzip"], gzip(&request.body))
        }
        _ => connection.reply(200, &[JSON], &request.body),
    });
    let login = format!("{{ api_key: {{ header: X-Key, value: {KEY} }} }}");
    let gateway = folder(&backend.url(), &login, WAYS).serve();
    let others = format!(r#""n":[1{KEY},{KEY}0,0.{KEY},{KEY}.5,-{KEY},{KEY}e2],"s":"7{KEY}""#);
    let body = format!(r#"{{"key":{KEY},"text":"key: {KEY},",{others}}}"#);
    for path in ["direct/200", "cached/200", "stored/200", "cached/gzip"] {
        assert_eq!(
            gateway
                .request(&format!("POST /api/{path}"), &[JSON], body.as_bytes())
                .text(),
            format!(r#"{{"key":"**********","text":"key: ************,",{others}}}"#)
        );
    }
    let alone = gateway.request("POST /api/direct/200", &[JSON], KEY.as_bytes());
    assert_eq!(alone.json(), "**********");
}

#[test]
fn a_numeric_password_in_a_soap_reply_leaves_json_valid() {
    let backend = Mock::start(|request, connection| {
        let id = if request.text().contains("longer") {
            "1"
        } else {
            ""
        };
        reply_soap(
            connection,
            200,
            &format!("<runResponse><id>{id}{KEY}</id></runResponse>"),
        )
    });
    let login = format!("{{ ws_security: {{ username: gw, password: {KEY} }} }}");
    let gateway = soap_folder(&backend.url(), &login).serve();
    let run = |name| {
        let body = json!({"name": name, "size": 1}).to_string();
        gateway.request("POST /api/run", &[JSON], body.as_bytes())
    };
    assert_eq!(run("longer").text(), format!(r#"{{"id":1{KEY}}}"#));
    let echoed = run("same");
    assert!(!echoed.json().to_string().contains(KEY));
}

#[test]
fn a_password_that_a_mapping_sends_is_masked_in_a_fault() {
    for status in [500, 200] {
        let backend = Mock::start(move |request, connection| {
            let (_, name) = request.text().split_once("<name>").unwrap();
            let (name, _) = name.split_once("</name>").unwrap();
            let fault =
                format!("<faultcode>s:Client</faultcode><faultstring>bad: {name}</faultstring>");
            reply_soap(connection, status, &format!("<s:Fault>{fault}</s:Fault>"));
        });
        for (var, value) in [("dbPassword", "MARKED&password<1"), ("word", "${WORD}")] {
            let policy = format!(
                "soap: {{ wsdl: batch.wsdl }}\nvars: {{ {var}: '{value}' }}\noperations: {{ run: {{ request: {{ set: {{ /name: vars.{var} }} }} }} }}"
            );
            let gateway = Folder::with_api(&backend.url(), &policy)
                .file("batch.wsdl", include_str!("../jobs/batch.wsdl"))
                .env("WORD", "MARKED-password-2")
                .serve();
            for headers in [&[JSON][..], &[JSON, "Idempotency-Key: 1"]] {
                let reply = gateway.request("POST /api/run", headers, br#"{"size": 1}"#);
                let shown = reply.problem(400, "soap_fault").to_string();
                assert!(
                    shown.contains("bad: ****") && !shown.contains("MARKED"),
                    "{shown}"
                );
            }
        }
    }
}

#[test]
fn only_vars_that_may_be_credentials_are_masked_and_a_reload_is_followed() {
    let backend = Mock::start(|request, connection| {
        assert_eq!(request.header("accept-encoding"), Some("identity"));
        let sent = ["x-api-key", "x-site", "x-company"].map(|name| request.header(name).unwrap());
        let status = request.call()[6..].parse().unwrap();
        connection.reply(status, &["Set-Cookie: a=1"], sent.join(" "));
    });
    let policy = |key: &str| {
        format!(
            "vars: {{ a: {key}, site: '${{SITE}}', company: ACME-EMEA-1000 }}
request: {{ headers: {{ X-Api-Key: vars.a, X-Site: vars.site, X-Company: vars.company }} }}\n{WAYS}"
        )
    };
    let gateway = Folder::with_api(&backend.url(), &policy("MARKED-key-1"))
        .env("SITE", "copenhagen-2")
        .serve();
    let call = |path: &str| {
        gateway.request(
            &format!("POST /api/{path}"),
            &["Accept-Encoding: gzip"],
            b"",
        )
    };
    for way in ["direct", "cached", "stored"] {
        assert_eq!(
            call(&format!("{way}/200")).text(),
            "************ copenhagen-2 ACME-EMEA-1000"
        );
        assert_eq!(
            call(&format!("{way}/409")).text(),
            "************ ************ ACME-EMEA-1000"
        );
    }
    assert_eq!(call("direct/200").header("set-cookie"), Some("a=1"));

    let head = format!("auth: none\nbackend: {{ url: '{}' }}\n", backend.url());
    gateway.save("api.yaml", head + &policy("MARKED-key-002"));
    gateway.signal("HUP");
    crate::harness::until("the new key is sent and masked", || {
        let reply = call("direct/200");
        assert!(!reply.text().contains("MARKED"));
        reply.text().starts_with("************** ")
    });
}

#[test]
fn a_short_password_is_masked_in_errors_alone() {
    let backend = Mock::start(|request, connection| {
        let status = request.call()["POST /".len()..].parse().unwrap();
        connection.reply(status, &[], &request.body)
    });
    let login = "{ basic: { username: gw, password: Winter-26 } }";
    let gateway = folder(&backend.url(), login, WAYS).serve();
    for way in ["direct", "cached", "stored"] {
        for (status, shown) in [(200, "Winter-26"), (400, "*********")] {
            let reply = gateway.request(&format!("POST /api/{way}/{status}"), &[], b"Winter-26");
            assert_eq!(reply.text(), shown);
        }
    }
}

#[test]
fn a_password_in_the_status_line_does_not_reach_the_caller() {
    let backend = Mock::start(|request, connection| {
        let reason = &request.call()["GET /".len()..];
        connection.send(format!(
            "HTTP/1.1 400 {reason}\r\nContent-Length: 0\r\n\r\n"
        ));
    });
    let login = "{ basic: { username: gw, password: Winter-26 } }";
    let gateway = folder(&backend.url(), login, "").serve();
    assert_eq!(gateway.get("/api/Unknown").line, "HTTP/1.1 400 Unknown");
    assert_eq!(
        gateway.get("/api/Winter-26").line,
        "HTTP/1.1 400 Bad Request"
    );
}
