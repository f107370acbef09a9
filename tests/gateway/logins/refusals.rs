//! A forbidden call is distinguished from refused credentials, so that one caller cannot shut
//! others out, and a wrong password cannot lock the account.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::*;
use crate::harness::{Gateway, ISSUER, SECRET, until};
use crate::jobs::{ASYNC, accepted, as_user, ended_as};

const BASIC: &str = "{ basic: { username: gw, password: right } }";
const API_KEY: &str = "{ api_key: { header: X-Key, value: right } }";
const WS_SECURITY: &str = "{ ws_security: { username: gw, password: right } }";
const SESSION: &str = "{ session: { open: POST /login, close: POST /logout, token: response.body.access_token, send: { header: Authorization } } }";
const OAUTH2: &str =
    "{ oauth2: { grant: client_credentials, token_url: URL/login, client_id: gw } }";

/// A backend that answers 401 for any path with `secret` in it, and for any token but the latest.
fn backend(tokens: &Tokens) -> Mock {
    let tokens = tokens.clone();
    Mock::start(move |request, connection| match request.call() {
        "POST /login" => {
            let reply = format!(r#"{{"access_token": "{}"}}"#, tokens.issue());
            connection.reply(200, &[JSON], reply)
        }
        "POST /logout" => connection.reply(204, &[], ""),
        call if call.contains("secret") || (tokens.issued() > 0 && !tokens.opens(request)) => {
            connection.reply(401, &[], "")
        }
        _ => connection.reply(200, &[], "ok"),
    })
}

/// The API `api`, behind tokens.
fn guarded(backend: &Mock, login: &str, more: &str) -> Gateway {
    let (url, issuer) = (
        backend.url(),
        format!("issuer: '{ISSUER}', secret: '{SECRET}'"),
    );
    let login = login.replace("URL", &url);
    let api = format!(
        "auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{url}', login: {login} }}\n{more}"
    );
    Folder::new()
        .setting(&format!("issuers: {{ corp: {{ {issuer} }} }}"))
        .file("api.yaml", api)
        .serve()
}

fn status(gateway: &Gateway, caller: &str, call: &str) -> u16 {
    gateway.request(call, &[&as_user(caller)], b"").status()
}

fn fault(connection: &mut Connection, status: u16, code: &str, text: &str) {
    let fault = format!(
        r#"<s:Fault><faultcode xmlns:w="urn:w">{code}</faultcode><faultstring>{text}</faultstring></s:Fault>"#
    );
    reply_soap(connection, status, &fault);
}

fn check(gateway: &Gateway, id: usize) -> Message {
    let body = format!(r#"{{"id": {id}}}"#);
    gateway.request("POST /api/check", &[JSON], body.as_bytes())
}

#[test]
fn one_callers_forbidden_resources_do_not_hold_back_another_caller() {
    for login in [BASIC, API_KEY, SESSION, OAUTH2] {
        let backend = backend(&Tokens::default());
        let gateway = guarded(&backend, login, "");
        for round in 0..3 {
            for index in 0..8 {
                let call = format!("GET /api/secret-{round}-{index}/{index}");
                assert_eq!(status(&gateway, "eve", &call), 502);
            }
            let call = format!("GET /api/orders/{round}");
            assert_eq!(status(&gateway, "ann", &call), 200, "{login}");
        }
        assert!(count(&backend, "POST /login") <= 3, "{login}");
    }
}

#[test]
fn forbidden_resources_do_not_hold_back_others_where_callers_share_an_address() {
    let backend = backend(&Tokens::default());
    let gateway = folder(&backend.url(), BASIC, "").serve();
    for (forbidden, allowed) in [
        (["secret"; 5], "a"),
        (
            ["secret/1", "secret/2", "secret/3", "secret/4", "secret/5"],
            "b/1",
        ),
        (
            ["c/secret", "d/secret", "e/secret", "f/secret", "g/secret"],
            "a",
        ),
    ] {
        for path in forbidden {
            assert_eq!(gateway.get(&format!("/api/{path}")).status(), 502);
        }
        assert_eq!(gateway.get(&format!("/api/{allowed}")).status(), 200);
    }
}

#[test]
fn a_forbidden_record_does_not_hold_back_the_rest_of_its_soap_operation() {
    let backend = Mock::start(
        |request, connection| match request.text().contains("<id>13<") {
            true => fault(connection, 500, "w:NotAuthorized", "no"),
            false => reply_soap(
                connection,
                200,
                "<checkResponse><done>1</done></checkResponse>",
            ),
        },
    );
    let gateway = soap_folder(&backend.url(), WS_SECURITY).serve();
    for _ in 0..5 {
        assert_eq!(check(&gateway, 13).status(), 502);
    }
    assert_eq!(check(&gateway, 1).status(), 200);
}

#[test]
fn forbidden_posts_are_not_doubled_and_leave_one_session_open() {
    for login in [SESSION, OAUTH2] {
        let tokens = Tokens::default();
        let backend = backend(&tokens);
        let gateway = guarded(&backend, login, "");
        for index in 0..50 {
            assert_eq!(status(&gateway, "eve", "POST /api/secret"), 502);
            if index % 10 == 0 {
                assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
            }
        }
        assert_eq!((count(&backend, "POST /secret"), tokens.issued()), (51, 2));
        until("the first session is closed", || {
            count(&backend, "POST /logout") == usize::from(login == SESSION)
        });
        // A real expiry still causes a new login, for the same caller too.
        tokens.expire();
        assert_eq!(status(&gateway, "eve", "POST /api/run"), 200);
        assert_eq!(tokens.issued(), 3);
    }
}

#[test]
fn concurrent_forbidden_posts_are_not_doubled() {
    let tokens = Tokens::default();
    let backend = backend(&tokens);
    let gateway = folder(&backend.url(), SESSION, "").serve();
    assert_eq!(gateway.get("/api/a").status(), 200);
    let mut callers: Vec<_> = (0..50).map(|_| gateway.connect()).collect();
    for caller in &mut callers {
        caller.send_head("POST /api/secret", &[]);
    }
    for caller in &mut callers {
        let problem = caller.read_reply().problem(502, "backend_invalid_reply");
        assert_eq!(problem["outcome"], "answered");
    }
    assert!(
        count(&backend, "POST /secret") <= 53,
        "{:?}",
        backend.calls()
    );
    assert!(tokens.issued() <= 3);
}

#[test]
fn a_session_that_a_second_login_returns_is_not_closed() {
    let backend = Mock::start(|request, connection| match request.call() {
        "POST /login" => connection.reply(200, &[JSON], r#"{"access_token": "same"}"#),
        "POST /secret" => connection.reply(401, &[], ""),
        _ => connection.reply(200, &[], ""),
    });
    let gateway = folder(&backend.url(), SESSION, "").serve();
    assert_eq!(gateway.request("POST /api/secret", &[], b"").status(), 502);
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(
        (
            count(&backend, "POST /login"),
            count(&backend, "POST /logout")
        ),
        (2, 0)
    );
}

#[test]
fn a_forbidden_call_does_not_hold_back_others_where_a_second_session_is_refused() {
    let (tokens, has_session) = (Tokens::default(), AtomicBool::new(false));
    let backend = Mock::start({
        let tokens = tokens.clone();
        move |request, connection| match request.call() {
            "POST /login" if has_session.swap(true, SeqCst) => connection.reply(409, &[], ""),
            "POST /login" => {
                let reply = format!(r#"{{"access_token": "{}"}}"#, tokens.issue());
                connection.reply(200, &[JSON], reply)
            }
            "GET /a" if tokens.opens(request) => connection.reply(200, &[], ""),
            _ => connection.reply(401, &[], ""),
        }
    });
    let gateway = guarded(&backend, SESSION, "");
    for _ in 0..3 {
        assert_eq!(status(&gateway, "eve", "POST /api/secret"), 502);
        assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
    }
    assert_eq!(count(&backend, "POST /secret"), 3);
    // Once the session has really ended, calls wait for the next login.
    tokens.expire();
    for _ in 0..10 {
        assert_eq!(status(&gateway, "ann", "GET /api/a"), 502);
    }
    assert_eq!(
        (count(&backend, "GET /a"), count(&backend, "POST /login")),
        (4, 2)
    );
}

#[test]
fn a_token_that_only_lacks_a_scope_is_kept() {
    let backend = Mock::start(|request, connection| match request.call() {
        "POST /login" => connection.reply(200, &[JSON], r#"{"access_token": "t"}"#),
        _ => connection.reply(
            401,
            &[r#"WWW-Authenticate: Bearer error="insufficient_scope""#],
            "",
        ),
    });
    assert_eq!(
        status(&guarded(&backend, OAUTH2, ""), "eve", "POST /api/a"),
        502
    );
    assert_eq!(backend.calls(), ["POST /login", "POST /a"]);
}

#[test]
fn one_callers_forbidden_jobs_do_not_hold_back_anothers() {
    let backend = backend(&Tokens::default());
    let job = "operations: { run: { route: 'POST /{a}/{b}', job: { wait: 10s } } }";
    let gateway = guarded(&backend, BASIC, job);
    for index in 0..3 {
        let call = format!("POST /api/secret-{index}/{index}");
        assert_eq!(status(&gateway, "eve", &call), 502);
    }
    assert_eq!(status(&gateway, "ann", "POST /api/orders/1"), 200);
}

#[test]
fn a_caller_with_forbidden_calls_gets_a_new_login_when_the_session_expires() {
    for login in [SESSION, OAUTH2] {
        let tokens = Tokens::default();
        let backend = backend(&tokens);
        let job = "operations: { run: { route: 'POST /jobs/{a}/{b}', job: {} }, read: { route: 'GET /{a}/{b}' } }";
        let (gateway, eve) = (guarded(&backend, login, job), as_user("eve"));
        let run = |path: &str| {
            let reply = gateway.request(&format!("POST /api/jobs/{path}"), &[&eve, ASYNC], b"");
            ended_as(&gateway, &accepted(&reply), &[&eve])["status"].clone()
        };
        for index in 0..8 {
            assert_eq!(status(&gateway, "eve", "GET /api/orders/1"), 200);
            assert_eq!(
                status(&gateway, "eve", &format!("GET /api/secret-{index}/a")),
                502
            );
        }
        tokens.expire();
        assert_eq!(status(&gateway, "eve", "GET /api/orders/2"), 200);
        for index in 0..2 {
            assert_eq!(run(&format!("secret-{index}/a")), "failed");
        }
        tokens.expire();
        assert_eq!(run("new/a"), "succeeded");
        assert_eq!(count(&backend, "POST /jobs/new/a"), 2);
    }
}

#[test]
fn forbidden_jobs_cause_no_login_while_other_calls_show_the_session_to_be_good() {
    let backend = backend(&Tokens::default());
    let job =
        "operations: { run: { route: 'POST /jobs/{a}', job: {} }, read: { route: 'GET /{a}' } }";
    let (gateway, eve) = (guarded(&backend, SESSION, job), as_user("eve"));
    assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
    for index in 0..6 {
        let path = format!("/jobs/secret-{index}");
        let job = accepted(&gateway.request(&format!("POST /api{path}"), &[&eve, ASYNC], b""));
        until("the job has failed", || {
            assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
            gateway.request(&format!("GET {job}"), &[&eve], b"").json()["status"] == "failed"
        });
        let sent = count(&backend, &format!("POST {path}"));
        // The second is unlike the first, so it gets a login too.
        assert_eq!(sent, if index < 2 { 2 } else { 1 });
    }
    assert_eq!(count(&backend, "POST /login"), 3);
}

#[test]
fn a_refused_job_that_waits_for_a_login_does_not_carry_the_refused_token_again() {
    let (tokens, is_down) = (Tokens::default(), Arc::new(AtomicBool::new(false)));
    let login_is_down = is_down.clone();
    let backend = Mock::start(move |request, connection| match request.call() {
        "POST /login" if login_is_down.load(SeqCst) => connection.reply(503, &[], ""),
        "POST /login" => {
            let reply = format!(r#"{{"access_token": "{}"}}"#, tokens.issue());
            connection.reply(200, &[JSON], reply)
        }
        "POST /jobs/secret" => connection.reply(401, &[], ""),
        _ => connection.reply(200, &[], "ok"),
    });
    let job =
        "operations: { run: { route: 'POST /jobs/{a}', job: {} }, read: { route: 'GET /{a}' } }";
    let (gateway, eve) = (guarded(&backend, OAUTH2, job), as_user("eve"));
    assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
    is_down.store(true, SeqCst);
    let job = accepted(&gateway.request("POST /api/jobs/secret", &[&eve, ASYNC], b""));
    until("two logins have failed", || {
        assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
        count(&backend, "POST /login") >= 3
    });
    assert_eq!(count(&backend, "POST /jobs/secret"), 1);
    is_down.store(false, SeqCst);
    assert_eq!(ended_as(&gateway, &job, &[&eve])["status"], "failed");
    assert_eq!(count(&backend, "POST /jobs/secret"), 2);
}

#[test]
fn a_callers_forbidden_jobs_and_direct_calls_count_as_one_callers() {
    let backend = backend(&Tokens::default());
    let job = "operations: { run: { route: 'POST /{a}', job: { wait: 200ms } }, read: { route: 'GET /{a}' } }";
    let gateway = guarded(&backend, BASIC, job);
    for call in ["GET", "GET", "GET", "POST", "POST"] {
        assert_ne!(status(&gateway, "eve", &format!("{call} /api/secret")), 200);
    }
    assert_eq!(status(&gateway, "ann", "GET /api/a"), 200);
}

#[test]
fn a_wrong_password_is_sent_four_times_however_callers_and_calls_vary() {
    let backend = Mock::start(|_, connection| connection.reply(401, &[], ""));
    let gateway = guarded(&backend, BASIC, "");
    for caller in ["ann", "ann", "ann", "bob", "cy", "di"] {
        assert_eq!(status(&gateway, caller, "GET /api/a/1"), 502);
    }
    for path in ["a/1?page=2", "a/2", "b/1", "c"] {
        for caller in ["ann", "ed"] {
            assert_eq!(status(&gateway, caller, &format!("GET /api/{path}")), 502);
        }
    }
    assert_eq!(backend.calls().len(), 4);
}

#[test]
fn a_password_that_stops_working_causes_a_backoff_whoever_calls() {
    let has_changed = Arc::new(AtomicBool::new(false));
    let backend = Mock::start({
        let has_changed = has_changed.clone();
        move |_, connection| {
            connection.reply(if has_changed.load(SeqCst) { 401 } else { 200 }, &[], "")
        }
    });
    let gateway = guarded(&backend, BASIC, "");
    let calls = || {
        let call = |index| {
            (
                format!("user-{}", index % 7),
                format!("GET /api/{}/{index}", index % 4),
            )
        };
        Vec::from_iter(
            (0..30)
                .map(call)
                .map(|(caller, call)| status(&gateway, &caller, &call)),
        )
    };
    assert_eq!(calls(), [200; 30]);
    has_changed.store(true, SeqCst);
    assert_eq!(calls(), [502; 30]);
    assert_eq!(backend.calls().len(), 33);
}

#[test]
fn cxf_and_onvif_are_known_to_refuse_a_password() {
    let cxf = Mock::start(|_, connection| fault(connection, 500, "w:SecurityError", "no"));
    let onvif = Mock::start(|_, connection| {
        let envelope = r#"<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope" xmlns:ter="http://www.onvif.org/ver10/error"><e:Body><e:Fault>
            <e:Code><e:Value>e:Sender</e:Value><e:Subcode><e:Value>ter:NotAuthorized</e:Value></e:Subcode></e:Code>
            <e:Reason><e:Text xml:lang="en">Sender not Authorized</e:Text></e:Reason></e:Fault></e:Body></e:Envelope>"#;
        connection.reply(400, &["Content-Type: application/soap+xml"], envelope)
    });
    for backend in [cxf, onvif] {
        for (round, login) in [WS_SECURITY, BASIC].into_iter().enumerate() {
            let gateway = soap_folder(&backend.url(), login).serve();
            for id in 0..20 {
                assert_eq!(check(&gateway, id).status(), 502);
            }
            assert_eq!(backend.calls().len(), 3 * (round + 1));
        }
    }
}

#[test]
fn expired_names_a_fault_that_refuses_a_password() {
    let backend = Mock::start(
        |request, connection| match request.text().contains("<id>0<") {
            true => fault(connection, 500, "s:Client", "no such batch"),
            false => fault(
                connection,
                500,
                "s:Client",
                "The security token could not be authenticated",
            ),
        },
    );
    let expired = "right, expired: \"response.fault.message.contains('security token')\"";
    let gateway = soap_folder(&backend.url(), &WS_SECURITY.replace("right", expired)).serve();
    for _ in 0..5 {
        check(&gateway, 0).problem(400, "soap_fault");
    }
    for id in 1..20 {
        assert_eq!(check(&gateway, id).status(), 502);
    }
    assert_eq!(backend.calls().len(), 5 + 3);
}

#[test]
fn expired_works_for_each_kind_of_login() {
    for (login, most) in [(BASIC, 3), (API_KEY, 3), (OAUTH2, 21)] {
        let backend = Mock::start(|request, connection| match request.call() {
            "POST /login" => connection.reply(200, &[JSON], r#"{"access_token": "t"}"#),
            _ => connection.reply(403, &[], "bad credentials"),
        });
        let login = login.replace(
            " } }",
            ", expired: \"response.text == 'bad credentials'\" } }",
        );
        let gateway = guarded(&backend, &login, "");
        for _ in 0..20 {
            assert_eq!(status(&gateway, "ann", "GET /api/a"), 502);
        }
        assert_eq!(count(&backend, "GET /a"), most, "{login}");
    }
    let login = BASIC.replace("right", "right, expired: respons.status == 403");
    let printed = folder("http://backend.test", &login, "").run(&["check", "."]);
    assert!(String::from_utf8_lossy(&printed.stderr).contains("did you mean `response`"));
}

#[test]
fn a_fault_in_another_spelling_under_200_refuses_a_password() {
    let backend = Mock::start(|_, connection| {
        let body = "<checkResponse><status><faultcode>FailedAuthentication</faultcode><faultstring>no</faultstring></status></checkResponse>";
        reply_soap(connection, 200, body)
    });
    let gateway = soap_folder(&backend.url(), WS_SECURITY).serve();
    for id in 0..20 {
        assert_eq!(check(&gateway, id).status(), 502);
    }
    assert_eq!(backend.calls().len(), 3);
}
