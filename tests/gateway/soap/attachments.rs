//! MTOM, and SOAP with Attachments.

use super::{Contract, Service, assert_holds, assert_unreadable, envelope};
use crate::harness::Message;

const INCLUDE: &str = r#"<t:m><file><o:Include xmlns:o="http://www.w3.org/2004/08/xop/include" href="cid:a%40b"/></file></t:m>"#;

fn files() -> Contract {
    Contract::of(r#"<element name="file" type="base64Binary"/>"#)
}

/// The reply to a multipart answer. Each part is its headers, an empty line and its content.
fn given_parts(service: &Service, parts: &[&str], end: &str) -> Message {
    let body = String::from_iter(parts.iter().map(|part| format!("--uuid:b\r\n{part}\r\n"))) + end;
    service.given(200, &[r#"Content-Type: Multipart/Related; type=application/xop+xml; start="<root>"; boundary=uuid:b"#], body)
}

fn root(body: &str) -> String {
    format!("Content-ID: <root>\r\n\r\n{}", envelope("", body))
}

#[test]
fn an_included_part_gives_its_bytes() {
    let service = files().serve();
    for part in [
        "Content-ID: <a@b>\r\n\r\nhi\r\n",
        "content-id:\r\n <a@b>\r\nContent-Transfer-Encoding: BASE64\r\n\r\naGkN\r\nCg==",
    ] {
        assert_eq!(
            given_parts(&service, &[part, &root(INCLUDE)], "--uuid:b--").text(),
            r#"{"file":"aGkNCg=="}"#
        );
    }
}

#[test]
fn a_part_that_nothing_names_is_kept() {
    let reply = given_parts(
        &files().serve(),
        &[
            &root("<t:m/>"),
            "Content-ID: <x>\r\nContent-Type: text/csv\r\n\r\nhi",
        ],
        "--uuid:b--",
    );
    assert_eq!(
        reply.text(),
        r#"{"$attachments":[{"id":"x","contentType":"text/csv","value":"aGk="}]}"#
    );
}

#[test]
fn a_broken_multipart_reply_is_refused() {
    let (service, root) = (files().serve(), root(INCLUDE));
    assert_unreadable(
        &given_parts(&service, &[&root], "--uuid:b--"),
        "an attachment that the message does not have",
    );
    assert_unreadable(
        &given_parts(&service, &[&root, "Content-ID: <a@b>\r\n\r\nh"], ""),
        "ends before its closing boundary",
    );
    assert_unreadable(
        &given_parts(&service, &["\r\n"; 1001], "--uuid:b--"),
        "more than 1000 MIME parts",
    );
    assert_unreadable(
        &given_parts(&service, &[&"a: b\r\n".repeat(101)], "--uuid:b--"),
        "more than 100 headers",
    );
}

#[test]
fn a_request_uses_mtom_where_the_binding_or_the_policy_asks() {
    let asking = Contract {
        binding: r#"<p:Policy xmlns:p="http://www.w3.org/ns/ws-policy"><m:OptimizedMimeSerialization xmlns:m="http://schemas.xmlsoap.org/ws/2004/09/policy/optimizedmimeserialization"/></p:Policy><soap:binding/>"#,
        ..files()
    };
    for service in [asking.serve(), files().serve_with("mtom: true", "")] {
        service.maps(r#"{"file":"aGkNCg=="}"#, r#"<file><xop:Include xmlns:xop="http://www.w3.org/2004/08/xop/include" href="cid:part1@foregate"/></file>"#);
        let request = service.last_request();
        assert_holds(
            request.header("content-type").unwrap(),
            r#"multipart/related; type="application/xop+xml"; start-info="text/xml""#,
        );
        assert_holds(
            request.text(),
            "Content-ID: <part1@foregate>\r\n\r\nhi\r\n\r\n--",
        );
    }
    asking
        .serve_with("mtom: false", "")
        .maps(r#"{"file":"aGk="}"#, "<file>aGk=</file>");
}

#[test]
fn a_mime_part_is_a_key_beside_the_body() {
    let service = Contract {
        parts: r#"<part name="body" element="t:m"/><part name="photo" type="x:base64Binary"/>"#,
        bound: r#"<m:multipartRelated xmlns:m="http://schemas.xmlsoap.org/wsdl/mime/"><m:part><soap:body parts="body"/></m:part><m:part><m:content part="photo" type="image/png"/></m:part></m:multipartRelated>"#,
        ..Contract::of(r#"<element name="a" type="int"/>"#)
    }
    .serve();
    service.maps(r#"{"a":1,"photo":"aGk="}"#, "<a>1</a>");
    assert_holds(
        &service.last_envelope(),
        "Content-Type: image/png\r\nContent-Transfer-Encoding: binary\r\nContent-ID: <photo=",
    );
    service.refuses(r#"{"a":1}"#, "/photo", "is required");
}

#[test]
fn a_swa_reference_is_its_bytes() {
    let service = Contract::of(r#"<element xmlns:r="http://ws-i.org/profiles/basic/1.1/xsd" name="file" type="r:swaRef"/>"#).serve();
    service.maps(r#"{"file":"aGk="}"#, "<file>cid:part1@foregate</file>");
}
