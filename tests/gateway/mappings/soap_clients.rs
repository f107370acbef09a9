use serde_json::json;

use crate::harness::{Folder, Gateway, Latch, Message, Mock};
use crate::jobs::{bearer, guarded};
use crate::soap::{Contract, Service, assert_holds, envelope};

const XML: &str = "Content-Type: text/xml";

fn send(gateway: &Gateway, headers: &[&str], body: &str) -> Message {
    gateway.request(
        "POST /api/soap",
        &[&[XML], headers].concat(),
        envelope("", body).as_bytes(),
    )
}

#[track_caller]
fn assert_fault(reply: &Message, status: u16, code: &str, words: &str) {
    assert_eq!(reply.status(), status, "{}", reply.text());
    assert_holds(reply.text(), &format!("<faultcode>{code}</faultcode>"));
    assert_holds(reply.text(), words);
}

const ITEMS: &str = r#"publish: { soap: { namespace: "urn:t" } }
operations:
  put:
    route: PUT /items/{id}
    input:
      query: { properties: { tag: { type: array, items: { type: string } } } }
      body: &item
        type: object
        properties:
          price: { type: number, minimum: 0 }
          the note: { type: [string, "null"] }
          grid: { type: array, items: { type: array, items: { type: integer } } }
          extra: { type: object }
          rush: { type: boolean, xml: { attribute: true } }
    output: { body: *item }
  wipe: { route: PUT /items/all, auth: { scopes: [admin] } }
"#;

#[test]
fn an_envelope_becomes_the_rest_call_and_its_reply_comes_back_exactly() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), ITEMS, "").serve();
    let content = r#"<price>12345678901234567890.10</price><the_note xsi:nil="true"></the_note><grid><item>1</item><item>2</item></grid><grid></grid><extra>{"a":"&lt;"}</extra>"#;
    let request = format!(
        r#"<t:put rush="1" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><id>a b</id><tag>x&amp;y</tag><tag>z</tag>{content}</t:put>"#
    );
    let reply = send(
        &gateway,
        &[&bearer(json!({})), "SOAPAction: \"put\""],
        &request,
    );
    assert_holds(
        reply.text(),
        &format!(r#" rush="true">{content}</tns:putResponse>"#),
    );
    let sent = backend.request(0);
    assert_eq!(
        (
            sent.call(),
            sent.header("soapaction"),
            sent.header("authorization")
        ),
        ("PUT /items/a%20b?tag=x%26y&tag=z", None, None)
    );
    assert_eq!(
        sent.text(),
        r#"{"price":12345678901234567890.10,"the note":null,"grid":[[1,2],[]],"extra":{"a":"<"},"rush":true}"#
    );
    assert_eq!(
        gateway.logged("request_id", reply.header("x-request-id").unwrap())["operation"],
        "put"
    );
}

#[test]
fn the_same_guards_hold_and_the_body_decides_the_operation() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), ITEMS, "").serve();
    let token = bearer(json!({}));
    let anonymous = send(&gateway, &[], "<t:put><id>1</id></t:put>");
    assert_fault(
        &anonymous,
        401,
        "soap:Client",
        "<code>unauthenticated</code>",
    );
    assert!(anonymous.header("www-authenticate").is_some());
    assert_fault(
        &send(&gateway, &[&token], "<t:wipe/>"),
        403,
        "soap:Client",
        "admin",
    );
    assert_fault(
        &send(
            &gateway,
            &[&token, "SOAPAction: wipe"],
            "<t:put><id>1</id></t:put>",
        ),
        500,
        "soap:Client",
        "does not agree",
    );
    for (body, words) in [
        ("<t:other/>", "no operation takes"),
        ("<put><id>1</id></put>", "no operation takes"),
        ("<t:put><id>1</id></t:put><t:wipe/>", "one element"),
        ("<t:put><id>all</id></t:put>", "cannot stand in"),
        ("<t:put><id>..</id></t:put>", "cannot stand in"),
        ("<t:put><id>a/b</id></t:put>", "invalid_request"),
        ("<t:put><id>1</id><id>2</id></t:put>", "given twice"),
        (
            "<t:put><id>1</id><prise>1</prise></t:put>",
            "did you mean `price`?",
        ),
        (
            "<t:put><id>1</id><price>-1</price></t:put>",
            "<pointer>/price</pointer>",
        ),
        ("<t:put>", "invalid_request"),
    ] {
        assert_fault(&send(&gateway, &[&token], body), 500, "soap:Client", words);
    }
    let whole = |text: String| gateway.request("POST /api/soap", &[XML, &token], text.as_bytes());
    assert_fault(
        &whole(format!(
            "<!DOCTYPE a [<!ENTITY b 'c'>]>{}",
            envelope("", "<t:wipe/>")
        )),
        500,
        "soap:Client",
        "DOCTYPE",
    );
    assert_fault(
        &whole(envelope(r#"<t:h s:mustUnderstand="1"/>"#, "<t:put/>")),
        500,
        "soap:MustUnderstand",
        "{urn:t}h",
    );
    assert_eq!(backend.connections(), 0);
}

#[test]
fn a_job_that_has_not_ended_and_a_reply_that_does_not_fit_are_faults() {
    let latch = Latch::default();
    let policy = "publish: { soap: { namespace: 'urn:t' } }\noperations: { slow: { job: { wait: 0s } }, typed: { output: { body: { type: integer } } }, plain: {} }";
    let gateway = Gateway::before(&latch.backend(), policy);
    assert_fault(
        &send(&gateway, &[], "<t:slow/>"),
        500,
        "soap:Server",
        "see /jobs/open_",
    );
    latch.open();
    assert_fault(
        &send(&gateway, &[], "<t:typed/>"),
        500,
        "soap:Server",
        "does not fit the WSDL",
    );
    assert_holds(
        send(&gateway, &[], "<t:plain/>").text(),
        "<result>done</result>",
    );
}

fn original() -> Service {
    let mut contract = Contract::of(r#"<element name="n" type="t:Small"/>"#)
        .and(r#"<include schemaLocation="small.xsd"/><element name="oops" type="int"/>"#);
    contract.more = r#"<message name="f"><part name="f" element="t:oops"/></message><!-- on backend.invalid -->"#.to_owned();
    contract.messages = r#"<input message="t:m"/><output message="t:m"/><fault name="Oops" message="t:f"/></operation><operation name="hidden"><input message="t:f"/>"#;
    let small = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:t"><simpleType name="Small"><restriction base="int"><maxInclusive value="9"/></restriction></simpleType></schema>"#;
    Service::start(
        Folder::new()
            .file("api.wsdl", contract.wsdl())
            .file("small.xsd", small),
        "",
        "publish: { soap: {} }\noperations: { call: { route: 'GET /{n}' } }",
    )
}

#[test]
fn a_soap_backend_stays_reachable_under_its_own_wsdl() {
    let service = original();
    let wsdl = service.gateway.get("/api/soap?WSDL");
    assert_holds(
        wsdl.text(),
        r#"<soap:address location="http://gateway.localhost/api/soap"/>"#,
    );
    assert_holds(
        wsdl.text(),
        r#"schemaLocation="http://gateway.localhost/api/soap?wsdl=1""#,
    );
    assert!(!wsdl.text().contains("backend.invalid") && !wsdl.text().contains("hidden"));
    assert_holds(
        service.gateway.get("/api/soap?wsdl=1").text(),
        "maxInclusive",
    );
    assert_eq!(service.gateway.get("/api/soap?wsdl=2").status(), 404);

    assert_holds(
        send(
            &service.gateway,
            &["SOAPAction: \"urn:call\""],
            "<t:m><n>7</n></t:m>",
        )
        .text(),
        "<n>7</n>",
    );
    assert_fault(
        &send(
            &service.gateway,
            &["SOAPAction: \"urn:hidden\""],
            "<t:m><n>7</n></t:m>",
        ),
        500,
        "soap:Client",
        "does not agree",
    );
    for (body, words) in [
        ("<t:oops>1</t:oops>", "no operation takes"),
        ("<t:m><n>10</n></t:m>", "<pointer>/n</pointer>"),
        ("<t:m><n>1</n><admin/></t:m>", "invalid_request"),
    ] {
        assert_fault(
            &send(&service.gateway, &[], body),
            500,
            "soap:Client",
            words,
        );
    }
    assert_eq!(service.backend.requests().len(), 1);
}

#[test]
fn its_replies_and_faults_reach_the_client_even_where_they_stray() {
    let service = original();
    let given = |status, body: &str| {
        service.will_answer(status, &[XML], envelope("", body));
        send(&service.gateway, &[], "<t:m/>")
    };
    assert_holds(
        given(200, "<t:m><n>10</n><new>a</new></t:m>").text(),
        "<n>10</n><new>a</new>",
    );
    let fault = given(
        500,
        "<s:Fault><faultcode>s:Server.Stock</faultcode><faultstring>none left</faultstring><detail><t:oops>3</t:oops></detail></s:Fault>",
    );
    assert_fault(
        &fault,
        500,
        "soap:Server.Stock",
        "<faultstring>none left</faultstring>",
    );
    assert_holds(fault.text(), "oops>3</");

    let newer = envelope("", "<t:m><n>7</n></t:m>").replace(
        "http://schemas.xmlsoap.org/soap/envelope/",
        "http://www.w3.org/2003/05/soap-envelope",
    );
    let reply = service.gateway.request(
        "POST /api/soap",
        &["Content-Type: application/soap+xml; action=\"urn:call\""],
        newer.as_bytes(),
    );
    assert_eq!(
        (reply.status(), reply.header("content-type")),
        (200, Some("application/soap+xml; charset=utf-8"))
    );
}
