//! Faults, and replies that are neither a fault nor the answer.

mod parts;
mod stray;
mod text;

use serde_json::json;

use super::{Contract, Service, assert_holds, assert_unreadable, envelope};

fn service(policy: &str) -> Service {
    Contract {
        more: r#"<message name="Missing"><part name="detail" element="t:missing"/></message>"#.to_owned(),
        messages: r#"<input message="t:m"/><output message="t:m"/><fault name="NotFound" message="t:Missing"/>"#,
        ..Contract::of(r#"<element name="a" type="int"/>"#)
    }
    .and(r#"<element name="missing"><complexType><sequence><element name="id" type="long"/><element name="stackTrace" type="string" minOccurs="0"/></sequence></complexType></element>"#)
    .serve_with("", policy)
}

fn fault(code: &str, message: &str, detail: &str) -> String {
    format!(
        "<s:Fault><faultcode>{code}</faultcode><faultstring>{message}</faultstring><faultactor>http://127.0.0.1/soap</faultactor><detail>{detail}</detail></s:Fault>"
    )
}

const MISSING: &str = "<t:missing><id>9007199254740993</id></t:missing>";

#[test]
fn a_declared_fault_is_typed_whatever_status_carried_it() {
    let service = service("");
    for status in [500, 200, 404] {
        let reply = service.given_body(status, &fault("s:Server", "No such order", MISSING));
        let problem = reply.problem(422, "soap_fault");
        assert_eq!(
            (&problem["detail"], &problem["outcome"]),
            (&"No such order".into(), &"answered".into())
        );
        assert_holds(
            reply.text(),
            r#""fault":{"code":"Server","message":"No such order","name":"NotFound","detail":{"id":9007199254740993}}"#,
        );
    }
}

#[test]
fn the_status_follows_the_policy_and_then_the_code() {
    let service = service(
        "operations: { call: { faults: { NotFound: 404, Server.Busy: 503, 'soap:Locked': 423 } } }",
    );
    for (code, detail, status) in [
        ("s:Client", MISSING, 404),
        ("s:Server.Busy.Database", "", 503),
        ("t:Locked", "", 423),
        ("s:Client", "", 400),
        ("s:Client.Validation", "", 400),
        ("s:Server", "", 502),
        ("s:MustUnderstand", "", 502),
    ] {
        service
            .given_body(500, &fault(code, "no", detail))
            .problem(status, "soap_fault");
    }
}

#[test]
fn a_soap_12_fault_has_subcodes_and_prefers_english() {
    let service = service("");
    let sender = |subcode: &str| {
        let fault = format!(
            r#"<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>t:{subcode}</s:Value></s:Subcode></s:Code>
            <s:Reason><s:Text xml:lang="de">Nein</s:Text><s:Text xml:lang="en-GB">No</s:Text></s:Reason><s:Node>http://127.0.0.1/</s:Node></s:Fault>"#
        );
        service.given(
            400,
            &[],
            envelope("", &fault).replace(
                "http://schemas.xmlsoap.org/soap/envelope/",
                "http://www.w3.org/2003/05/soap-envelope",
            ),
        )
    };
    assert_eq!(
        sender("BadDate").problem(400, "soap_fault")["fault"],
        json!({"code": "Sender", "subcodes": ["BadDate"], "message": "No"})
    );
    sender("FailedAuthentication").problem(502, "soap_fault");
}

#[test]
fn a_detail_that_is_undeclared_or_breaks_its_type_is_nodes() {
    let service = service("");
    let undeclared = service
        .given_body(500, &fault("s:Server", "no", "<why>full</why>"))
        .problem(502, "soap_fault");
    assert_eq!(
        undeclared["fault"]["detail"],
        json!({"$any": [{"name": "why", "value": "full"}]})
    );
    let broken = service
        .given_body(
            500,
            &fault("s:Server", "no", "<t:missing><id>x</id></t:missing>"),
        )
        .problem(422, "soap_fault");
    assert_eq!(
        broken["fault"]["$any"][0]["children"],
        json!([{"name": "id", "value": "x"}])
    );
}

#[test]
fn a_deep_detail_is_kept() {
    let detail = format!("{}cause{}", "<a>".repeat(90), "</a>".repeat(90));
    assert_holds(
        service("")
            .given_body(500, &fault("s:Server", "no", &detail))
            .text(),
        r#""value":"cause""#,
    );
}

#[test]
fn no_fault_shows_a_stack_trace_or_the_backend() {
    let service = service("");
    let (url, trace) = (
        service.backend.url(),
        "java.io.IOException: closed\n\tat com.acme.Secret.open(Secret.java:12)",
    );
    for (message, detail) in [
        (trace.to_owned(), String::new()),
        (format!("Nothing listens at {url}/soap"), format!("<where>{}</where>", service.backend.address)),
        ("no".to_owned(), format!(r#"<t:missing><id>1</id><stackTrace>Secret.run()</stackTrace></t:missing><e why="{url}">{trace}</e>"#)),
        ("no".to_owned(), "<t:hostname>127.0.0.1</t:hostname><Exception><StackTrace><frame>Secret.run()</frame></StackTrace></Exception>".to_owned()),
        ("no".to_owned(), trace.to_owned()),
    ] {
        let reply = service.given_body(500, &fault("s:Server", &message, &detail));
        assert_eq!(reply.json()["code"], "soap_fault");
        assert!(!reply.text().contains("Secret") && !reply.text().contains("127.0.0.1"), "{}", reply.text());
    }
    service.cannot_read(&format!("<a>{url}</a>"), "at /a");
}

#[test]
fn a_refusal_of_the_gateway_is_never_401() {
    let service = service("");
    let refusal = service.given(401, &["WWW-Authenticate: Basic"], "Denied");
    assert_unreadable(&refusal, "refused the gateway's credentials");
    assert_eq!(refusal.header("www-authenticate"), None);
    service
        .given_body(401, &fault("s:Client", "Denied", ""))
        .problem(502, "soap_fault");
}

#[test]
fn what_is_not_the_answer_is_refused() {
    let service = service("");
    let whole = envelope("", "<t:m><a>1</a></t:m>");
    for (status, body, cause) in [
        (503, "<html>Down</html>", "HTTP status 503"),
        (302, "", "HTTP status 302"),
        (500, &whole, "HTTP status 500"),
        (200, "<html>Log in</html>", "expected a SOAP envelope"),
        (200, "", "is empty"),
        (200, &envelope("", ""), "is empty"),
        (200, &envelope("", "<t:other/>"), "found `{urn:t}other`"),
        (
            200,
            whole.strip_suffix("</s:Envelope>").unwrap(),
            "cannot be translated",
        ),
        (200, &whole.repeat(2), "cannot be translated"),
    ] {
        assert_unreadable(&service.given(status, &[], body), cause);
    }
}
