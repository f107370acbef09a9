//! Every secret here holds the word MARKED, which must show nowhere.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::harness::Gateway;

const PASSWORD: &str = "MARKED-password-1";

/// `URL` stands for the backend's.
const LOGINS: [&str; 8] = [
    "basic: { username: gw, password: MARKED-password-1 }",
    "api_key: { header: X-Key, value: MARKED-password-1 }",
    "api_key: { query: key, value: '${SECRET}' }",
    "oauth2: { grant: client_credentials, token_url: 'URL/login?code=MARKED-code', client_id: gw, client_secret: MARKED-password-1 }",
    "oauth2: { grant: password, token_url: URL/refuse, username: gw, password: MARKED-password-1, params: { pin: MARKED-pin } }",
    "session: { open: { to: POST /login, body: { pin: MARKED-pin } }, token: response.body.access_token, send: { query: sid } }",
    "session: { open: { to: POST /login, form: { pin: MARKED-pin } }, send: { cookie: sid } }",
    "session: { open: { to: POST /refuse, body: \"{'pin': vars.pin}\" }, token: response.text, send: { header: X-Token } }",
];

/// A backend that echoes whatever it gets, in its body and its headers, as error pages and links
/// do.
fn leaky_backend() -> Mock {
    let tokens = Tokens::default();
    Mock::start(move |request, connection| {
        let echo = format!("{} {:?} {}", request.line, request.headers, request.text());
        let status = match request.call().split(['/', '?']).nth(1).unwrap() {
            "login" => {
                let token = tokens.issue();
                return connection.reply(
                    200,
                    &[&format!("Set-Cookie: sid={token}")],
                    format!(r#"{{"access_token": "{token}"}}"#),
                );
            }
            "drop" => return connection.hang_up(),
            "garble" => return assert!(connection.send(echo)),
            "refuse" => 401,
            "fail" => 500,
            _ => 200,
        };
        connection.reply(
            status,
            &[
                &format!("X-Echo: {echo}"),
                &format!("Location: {}", request.line.split(' ').nth(1).unwrap()),
            ],
            echo,
        );
    })
}

fn everything_shown(mut gateway: Gateway, replies: Vec<Message>) -> String {
    let mut shown = String::from_iter(
        replies
            .iter()
            .map(|reply| format!("{:?} {}\n", reply.headers, reply.text())),
    );
    shown += &[
        gateway.get("/openapi.json").text(),
        gateway.admin("/metrics").text(),
        &gateway.banner,
    ]
    .concat();
    let folder = gateway.path().to_str().unwrap().to_owned();
    gateway.terminate();
    gateway.exit_status();
    gateway.logged("event", "stopped");
    shown += &serde_json::to_string(&gateway.log()).unwrap();
    for args in [
        &["check", &folder][..],
        &["check", "--json", &folder],
        &["jobs", "--dir", &folder, "list", "--json"],
    ] {
        let output = Folder::new().env("SECRET", PASSWORD).run(args);
        assert!(output.status.success(), "{output:?}");
        shown += &String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    }
    for file in gateway
        .path()
        .join("data")
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|file| {
            file.file_name()
                .to_string_lossy()
                .starts_with("jobs.sqlite")
        })
    {
        shown += &String::from_utf8_lossy(&std::fs::read(file.path()).unwrap());
    }
    shown
}

#[track_caller]
fn assert_no_leak(shown: &str, login: &str) {
    for secret in ["MARKED", &BASE64_STANDARD.encode(format!("gw:{PASSWORD}"))] {
        if let Some((before, _)) = shown.split_once(secret) {
            panic!(
                "{login} shows a secret after: {}",
                &before[before.floor_char_boundary(before.len().saturating_sub(300))..]
            );
        }
    }
}

#[test]
fn no_secret_shows_in_a_reply_the_log_a_metric_the_spec_or_a_job() {
    let backend = leaky_backend();
    let operations = "vars: { pin: MARKED-pin }
operations:
  direct: { route: 'GET /direct/{what}', to: 'GET /{what}' }
  cached: { route: 'GET /cached/{what}', to: 'GET /{what}', cache: { ttl: 1m, shared: true } }
  stored: { route: 'GET /stored/{what}', to: 'GET /{what}', job: { wait: 500ms } }";
    std::thread::scope(|scope| {
        for login in LOGINS {
            let login = format!("{{ {} }}", login.replace("URL", &backend.url()));
            let gateway = folder(&backend.url(), &login, operations)
                .env("SECRET", PASSWORD)
                .serve();
            scope.spawn(move || {
                let targets = ["echo", "fail", "drop", "garble", "refuse"].map(|what| {
                    ["stored", "direct", "cached"].map(|way| format!("/api/{way}/{what}"))
                });
                let replies: Vec<_> = targets
                    .as_flattened()
                    .iter()
                    .map(|target| gateway.get(target))
                    .collect();
                assert!(
                    login.contains("/refuse")
                        || replies[..3]
                            .iter()
                            .all(|reply| reply.text().contains("************")),
                    "{replies:?}"
                );
                assert_no_leak(&everything_shown(gateway, replies), &login);
            });
        }
    });
}

#[test]
fn no_secret_shows_in_a_soap_fault_or_a_stored_envelope() {
    let backend = Mock::start(|request, connection| {
        let echo = request.text().replace('&', "&amp;").replace('<', "&lt;");
        reply_soap(
            connection,
            500,
            &format!(
                "<s:Fault><faultcode>s:Server</faultcode><faultstring>{echo}</faultstring></s:Fault>"
            ),
        );
    });
    let login = "{ ws_security: { username: gw, password: MARKED-password-1 } }";
    let gateway = soap_folder(&backend.url(), login).serve();
    let replies = [&[JSON][..], &[JSON, "Idempotency-Key: 1"]]
        .map(|headers| gateway.request("POST /api/check", headers, br#"{"id": 1}"#));
    assert!(
        backend
            .requests()
            .iter()
            .all(|request| request.text().contains(PASSWORD))
    );
    assert_no_leak(&everything_shown(gateway, replies.into()), login);
}

#[test]
fn no_secret_shows_in_a_mistake() {
    for login in LOGINS {
        let login = login.replace("URL", "http://backend.test");
        let as_block = format!("\n    {}", login.replacen(": { ", ":\n      { ", 1));
        for broken in [
            format!("{{ {login}, typo: 1 }}"),
            format!("{{ {login}"),
            format!("{{ {} }}", login.replacen("{ ", "{ typo: MARKED, ", 1)),
            as_block.replacen("{ ", "{ typo: 1, ", 1),
            "{ basic: MARKED }".to_owned(),
        ] {
            let folder = folder(
                "http://backend.test",
                &broken,
                "vars:\n  pin: !MARKED MARKED-pin",
            )
            .env("SECRET", PASSWORD);
            for args in [&["check", "."][..], &["check", "--json", "."]] {
                let output = folder.run(args);
                assert!(!output.status.success());
                assert_no_leak(
                    &String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
                    &broken,
                );
            }
        }
    }
}
