//! Limits on messages. The large inputs here would take hours if their cost were quadratic.

use serde_json::json;

use super::{Contract, Service, assert_holds, assert_unreadable, envelope};

const ANY: &str = r#"<any minOccurs="0" maxOccurs="unbounded"/>"#;

#[test]
fn nesting_is_limited_both_ways() {
    let service = Service::of(r#"<element ref="t:m" minOccurs="0"/>"#);
    let json = |depth: usize| format!("{}{{}}{}", r#"{"m":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(service.post(&json(90)).text(), json(90));
    for depth in [100, 100_000] {
        service.refuses(&json(depth), "", "deeper than 100");
        service.cannot_read(
            &("<t:m>".repeat(depth) + &"</t:m>".repeat(depth)),
            "deeper than 100",
        );
    }
}

#[test]
fn digits_are_limited_once_expanded() {
    let service = Service::of(r#"<element name="a" type="decimal"/>"#);
    service.writes(r#"{"a":1e999}"#, &format!("<a>1{}</a>", "0".repeat(999)));
    for number in ["1e1000", "1e-99999999999999999999", &"9".repeat(1001)] {
        assert_holds(
            &service
                .post(&format!(r#"{{"a":{number}}}"#))
                .problem(400, "invalid_request")
                .to_string(),
            "1000 digits",
        );
        service.cannot_read(&format!("<a>{number}</a>"), "1000 digits");
    }
}

#[test]
fn a_reply_with_a_doctype_is_refused() {
    let reply = r#"<!DOCTYPE a [<!ENTITY e "x">]>"#.to_owned() + &envelope("", "<t:m>&e;</t:m>");
    assert_unreadable(&Service::of("").given(200, &[], reply), "DOCTYPE");
}

#[test]
fn a_request_arrives_whole_or_gets_413() {
    let service = Contract::of(r#"<element name="a" type="string"/>"#)
        .serve_with("", "limits: { request_body: 65536 }");
    let request = |size: usize| format!(r#"{{"a":"{}"}}"#, "a".repeat(size - 8));
    for size in [65_535, 65_536] {
        assert!(service.post(&request(size)).text() == request(size));
    }
    service
        .post(&request(65_537))
        .problem(413, "payload_too_large");
    assert_eq!(service.backend.requests().len(), 2);
}

#[test]
fn a_small_request_cannot_ask_for_a_vast_envelope() {
    let service = Contract::of(&format!(
        r#"<element name="a" type="decimal" minOccurs="0" maxOccurs="unbounded"/>
           <element name="list" minOccurs="0"><simpleType><list itemType="decimal"/></simpleType></element>{ANY}"#
    ))
    .serve_with("any: fields", "");
    let numbers = vec!["1e999"; 2_200].join(",");
    service.refuses(
        &format!(r#"{{"a":[{numbers}]}}"#),
        "",
        "as XML it is larger than",
    );
    service.refuses(
        &format!(r#"{{"list":[{numbers}]}}"#),
        "/list",
        "as XML it is larger than",
    );
    service.refuses(
        &json!({"n".repeat(50_000): vec![0; 20_000]}).to_string(),
        "",
        "as XML it is larger than",
    );
}

#[test]
fn a_small_reply_cannot_ask_for_vast_json() {
    let service = Contract::of(
        r#"<element name="a" type="int" minOccurs="0" maxOccurs="unbounded"/>
           <element name="names" minOccurs="0"><simpleType><list itemType="QName"/></simpleType></element>
           <element name="numbers" minOccurs="0"><simpleType><list itemType="decimal"/></simpleType></element>"#,
    )
    .serve_with("", "limits: { response_body: 1MB }");
    let (long, count) = (format!(r#"xmlns:p="{}""#, "n".repeat(200_000)), 30_000);
    let attributes = String::from_iter((0..count).map(|index| format!(r#" p:a{index}="""#)));
    for body in [
        format!(
            "<s:Fault {long}><detail>{}</detail></s:Fault>",
            "<p:a/>".repeat(count)
        ),
        format!("<t:m {long}><names>{}</names></t:m>", "p:a ".repeat(count)),
        format!("<t:m {long}>{}</t:m>", r#"<a p:a="">1</a>"#.repeat(count)),
        format!("<t:m {long}{attributes}/>"),
        format!("<t:m {long}><new{attributes}/></t:m>"),
        // The last is never reached.
        format!("<t:m><numbers>{} x</numbers></t:m>", "1e999 ".repeat(2000)),
    ] {
        assert_unreadable(&service.given_body(200, &body), "as JSON it is larger than");
    }
}

#[test]
fn wide_requests_are_translated() {
    let service = Contract::of(ANY).serve_with("any: fields", "");
    let wide = |prefix: &str| {
        serde_json::Map::from_iter(
            (1..100_000).map(|index| (format!("{prefix}{index}"), json!("urn:a"))),
        )
    };
    for request in [
        json!(wide("k")),
        json!({"$any": [{"name": "a", "attributes": wide("xmlns:q"), "value": null}]}),
    ] {
        service.will_answer(200, &[], envelope("", "<t:m/>"));
        assert_eq!(service.post(&request.to_string()).text(), "{}");
    }
}

#[test]
fn wide_replies_are_translated() {
    let service = Service::of(
        r#"<element name="a" type="int" maxOccurs="unbounded"/><element name="b" type="int" maxOccurs="unbounded"/>"#,
    );
    let interleaved = service
        .given_body(
            200,
            &format!("<t:m>{}</t:m>", "<a>1</a><b>2</b><c/>".repeat(50_000)),
        )
        .json();
    assert_eq!(
        ["a", "b", "$any"].map(|key| interleaved[key].as_array().unwrap().len()),
        [50_000; 3]
    );

    let echoed = "a+".repeat(50_000);
    let fault = service.given_body(
        500,
        &format!("<s:Fault><faultstring>{echoed}</faultstring></s:Fault>"),
    );
    assert!(fault.problem(502, "soap_fault")["detail"] == echoed);
}
