use super::*;
use crate::harness::{Mock, gzip, until};
use crate::soap::{Service, assert_holds, envelope};

const ROWS: usize = 60_000;

fn answering(body: String) -> Mock {
    Mock::start(move |_, connection| connection.reply(200, &[JSON], &body))
}

fn get(keys: &str) -> String {
    format!("operations: {{ it: {{ route: GET /it, {keys} }} }}")
}

#[track_caller]
fn assert_reply_too_costly(gateway: &Gateway, reply: &Message) {
    let problem = reply.problem(502, "backend_invalid_reply");
    assert_eq!(problem["outcome"], "answered");
    assert_eq!(gateway.reason(reply), "reply_too_costly");
    gateway.await_metric(BUFFERED, 0.0);
}

#[test]
fn a_large_reply_is_mapped_in_a_few_times_its_size() {
    let backend = answering(json_rows(ROWS));
    let list = |json: String| json[7..json.len() - 1].to_owned();
    for (response, expected) in [
        (RENAME, renamed_rows(ROWS)),
        ("{ select: /row }", list(json_rows(ROWS))),
        ("{ body: response.body.row }", list(json_rows(ROWS))),
        (
            "{ failed: response.body.error, body: { rows: item.row, row: null } }",
            json_rows(ROWS).replacen("row", "rows", 1),
        ),
        ("{ select: /row/59999/id }", "59999".to_owned()),
    ] {
        let folder = Folder::with_api(&backend.url(), &get(&format!("response: {response}")));
        let gateway = serve(folder, "buffered: 12MiB");
        assert_body(&gateway.get("/api/it"), &expected);
        gateway.await_metric(BUFFERED, 0.0);
    }
}

#[test]
fn a_removed_field_is_not_in_a_large_error_either() {
    let backend = Mock::start(|_, connection| connection.reply(409, &[JSON], json_rows(ROWS)));
    let policy = get("response: { body: { row: { '*': { name: null } } } }");
    let reply = Gateway::before(&backend, &policy).get("/api/it");
    assert_eq!(reply.status(), 409);
    let ids = joined(ROWS, ",", |n| format!(r#"{{"id":{n}}}"#));
    assert!(reply.text() == format!(r#"{{"row":[{ids}]}}"#));
}

#[test]
fn a_reply_whose_mapping_does_not_fit_is_an_error_that_is_not_cached() {
    let backend = answering(json_rows(ROWS));
    for keys in [
        "cache: { ttl: 60s, shared: true }, response: { body: response.body.row == null }",
        "response: { failed: response.body.row == null }",
        "paginate: { by: link, items: /row, total: size(response.body.row) }",
        "limits: { timeout: 1s }, response: { body: { row: { '*': { seen: item in response.body.row } } } }",
    ] {
        let gateway = serve(
            Folder::with_api(&backend.url(), &get(keys)),
            "buffered: 12MiB",
        );
        for _ in 0..2 {
            assert_reply_too_costly(&gateway, &gateway.get("/api/it"));
        }
    }
    assert_eq!(backend.requests().len(), 8);
}

#[test]
fn a_list_is_counted_within_a_budget_that_its_items_would_not_fit() {
    let backend = answering(json_rows(ROWS));
    let keys = "response: { failed: size(response.body.row) == 0, body: size(response.body.row) }";
    let gateway = serve(
        Folder::with_api(&backend.url(), &get(keys)),
        "buffered: 12MiB",
    );
    assert_eq!(gateway.get("/api/it").text(), ROWS.to_string());
}

#[test]
fn pages_share_one_budget() {
    let backend = Mock::start(|request, connection| {
        let page: usize = request.call().rsplit('=').next().unwrap().parse().unwrap();
        let item = format!(r#"["{page}{}"]"#, "x".repeat(100_000));
        connection.reply(200, &[JSON], if page > 30 { "[]" } else { &item });
    });
    let policy = get("to: '/list?p={page}', paginate: { by: page }");
    let roomy = serve(Folder::with_api(&backend.url(), &policy), "buffered: 10MiB");
    assert_eq!(roomy.get("/api/it").json().as_array().unwrap().len(), 30);
    let tight = serve(Folder::with_api(&backend.url(), &policy), "buffered: 2MiB");
    let refused = tight.get("/api/it");
    assert!(matches!(refused.status(), 502 | 503), "{}", refused.text());
    assert_eq!(refused.json()["outcome"], "answered");
    tight.await_metric(BUFFERED, 0.0);
}

#[test]
fn a_large_reply_reaches_a_soap_client_whole_or_as_a_fault() {
    let reply = envelope("", &format!("<t:m>{}</t:m>", xml_rows(ROWS)));
    let call = |buffered: &str| {
        let limits = format!("limits: {{ buffered: {buffered} }}");
        let folder = rows_contract().folder().setting(&limits);
        let service = Service::start(folder, "", "publish: { soap: {} }");
        let headers = ["Content-Type: text/xml", "Content-Encoding: gzip"];
        service.will_answer(200, &headers, gzip(reply.as_bytes()));
        let request = envelope("", "<t:m/>");
        let reply = (service.gateway).request("POST /api/soap", &headers[..1], request.as_bytes());
        service.gateway.await_metric(BUFFERED, 0.0);
        reply
    };
    assert!(call("16MiB").text().contains(&xml_rows(ROWS)));
    assert_holds(call("6MiB").text(), "bytes of memory");
}

#[test]
fn a_large_fault_and_a_cached_reply_stay_charged_while_they_are_read_slowly() {
    let text = "-".repeat(8 << 20);
    let fault = format!(
        "<s:Fault><faultcode>s:Server</faultcode><faultstring>no</faultstring><detail><a>{text}</a></detail></s:Fault>"
    );
    let soap = rows_contract().serve();
    soap.will_answer(500, &["Content-Type: text/xml"], envelope("", &fault));
    let backend = answering(format!(r#""{text}""#));
    let cached = Gateway::before(&backend, &get("cache: { ttl: 60s, shared: true }"));
    assert_eq!(cached.get("/api/it").status(), 200);
    cached.await_metric(BUFFERED, 0.0);

    for (gateway, call, readers) in [
        (&soap.gateway, "POST /api/call", 1),
        (&cached, "GET /api/it", 3),
    ] {
        let unread = Vec::from_iter((0..readers).map(|_| {
            let mut connection = gateway.connect();
            connection.send_head(call, &["Content-Length: 0"]);
            connection.read_head().unwrap();
            connection
        }));
        // The readers of one cached reply share one charge.
        let charged = text.len() as f64..2.5 * text.len() as f64;
        until("it is charged", || {
            charged.contains(&gateway.metric(BUFFERED).unwrap())
        });
        drop(unread);
        gateway.await_metric(BUFFERED, 0.0);
    }
    assert_eq!(backend.requests().len(), 1);
}
