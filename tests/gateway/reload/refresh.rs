use std::sync::{Arc, Mutex};

use super::{api, messages, next, reload, reloads};
use crate::harness::{Folder, Gateway, Mock, until};
use crate::soap::{Contract, JSON};

fn wsdl(field: &str) -> String {
    Contract::of(&format!(r#"<element name="{field}" type="int"/>"#)).wsdl()
}

fn takes(gateway: &Gateway, field: &str) -> bool {
    gateway
        .request(
            "POST /api/call",
            &[JSON],
            format!(r#"{{"{field}": 1}}"#).as_bytes(),
        )
        .status()
        == 200
}

/// Serves a WSDL that the test can replace. An empty one is an outage.
fn publisher() -> (Mock, impl Fn(&str)) {
    let text = Arc::new(Mutex::new(wsdl("one")));
    let served = text.clone();
    let server = Mock::start(move |_, connection| match &*served.lock().unwrap() {
        text if text.is_empty() => connection.reply(503, &[], ""),
        text => connection.reply(200, &[], text),
    });
    (server, move |new: &str| {
        *text.lock().unwrap() = new.to_owned()
    })
}

#[test]
fn a_republished_wsdl_is_taken_up_and_a_bad_one_is_not() {
    let (backend, (server, publish)) = (Mock::echo(), publisher());
    let soap = format!(
        "soap: {{ wsdl: '{}/?wsdl', refresh: 10ms }}\noperations: {{ call: {{}} }}",
        server.url()
    );
    let gateway = Gateway::before(&backend, &soap);
    server.request(2);
    assert_eq!(gateway.metric(&reloads("ok")), Some(0.0));

    for (bad, why) in [
        (String::new(), "503"),
        (wsdl("two").replace("call", "other"), "no operation `call`"),
    ] {
        publish(&bad);
        until(why, || {
            messages(&gateway, "reload_failed")
                .iter()
                .any(|message| message.contains(why))
        });
        assert!(takes(&gateway, "one"));
    }
    assert_eq!(
        next(&gateway, "reloaded", || publish(&wsdl("two"))),
        "soap.refresh of api: changed api"
    );
    assert!(takes(&gateway, "two") && !takes(&gateway, "one"));
    assert!(gateway.get("/openapi.json").text().contains(r#""two""#));
}

#[test]
fn a_refresh_publishes_no_edit_to_the_folder() {
    let backend = Mock::echo();
    let gateway = Folder::with_api(&backend.url(), "soap: { wsdl: api.wsdl, refresh: 10ms }")
        .file("api.wsdl", wsdl("one"))
        .serve();
    gateway.save("api.yaml", "half: [written");
    gateway.save("draft.yaml", api(&backend.url(), ""));
    gateway.save("api.wsdl", wsdl("two"));
    until("the new WSDL is served", || takes(&gateway, "two"));
    assert_eq!(gateway.get("/draft").status(), 404);
}

#[test]
fn a_refresh_does_not_move_the_backend() {
    let (first, second) = (Mock::echo(), Mock::echo());
    let location = regex::Regex::new(r#"location="[^"]*""#).unwrap();
    let at = |backend: &Mock| {
        location
            .replace(&wsdl("one"), format!(r#"location="{}""#, backend.url()))
            .into_owned()
    };
    assert!(at(&first).contains(&first.url()));
    let gateway = Folder::new()
        .file(
            "api.yaml",
            "auth: none\nsoap: { wsdl: api.wsdl, refresh: 10ms }",
        )
        .file("api.wsdl", at(&first))
        .serve();
    let why = next(&gateway, "reload_failed", || {
        gateway.save("api.wsdl", at(&second))
    });
    assert!(why.contains("another host"), "{why}");
    assert!(takes(&gateway, "one") && second.connections() == 0);
    reload(&gateway);
    assert!(takes(&gateway, "one") && second.connections() == 1);
}

#[test]
fn sighup_fetches_a_wsdl_again_and_outlasts_its_servers_outage() {
    let (backend, (server, publish)) = (Mock::echo(), publisher());
    let gateway = Gateway::before(&backend, &format!("soap: {{ wsdl: '{}' }}", server.url()));
    publish(&wsdl("two"));
    reload(&gateway);
    publish("");
    gateway.save("other.yaml", api(&backend.url(), ""));
    assert_eq!(reload(&gateway), "SIGHUP: added other");
    assert!(messages(&gateway, "reload_warning")[0].contains("the last copy stands"));
    assert!(takes(&gateway, "two"));
}
