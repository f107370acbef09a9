//! Settings for servers that label their replies wrongly, or need requests spelt in one way.

use crate::harness::{Latch, Mock};
use crate::jobs::{ASYNC, Kind, Site, accepted, output};
use crate::reload::reload;
use crate::soap::{Contract, JSON, Service, assert_holds, assert_unreadable, envelope};

const TEXT: &str = r#"<element name="a" type="string"/>"#;
const SOAPENV: &str = "soapenv: 'http://schemas.xmlsoap.org/soap/envelope/'";
const AS_UTF8: &str = "Content-Type: text/xml; charset=utf-8";

/// An envelope in ISO-8859-1, whose declaration names `label`.
fn latin1(label: &str, body: &str) -> Vec<u8> {
    let text = format!(
        r#"<?xml version="1.0" encoding="{label}"?>{}"#,
        envelope("", body)
    );
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

#[test]
fn the_header_outranks_the_declaration_and_a_failure_names_both() {
    let service = Service::of(TEXT);
    let reply = service.given(200, &[AS_UTF8], latin1("ISO-8859-1", "<t:m><a>é</a></t:m>"));
    assert_unreadable(&reply, "says `utf-8`, which outranks `ISO-8859-1`");
    let as_latin1 = "Content-Type: text/xml; charset=iso-8859-1";
    let reply = service.given(200, &[as_latin1], latin1("utf-8", "<t:m><a>é</a></t:m>"));
    assert_eq!(reply.text(), r#"{"a":"é"}"#);
    let reply = service.given(200, &[AS_UTF8], latin1("UTF8", "<t:m><a>é</a></t:m>"));
    assert_unreadable(&reply, "not valid UTF-8");
    assert!(!reply.text().contains("outranks"));
}

#[test]
fn charset_overrides_both_labels_in_replies_faults_and_mtom() {
    let service = Contract::of(TEXT).serve_with("charset: windows-1252", "");
    let wrong = latin1("shift_jis", "<t:m><a>é</a></t:m>");
    assert_eq!(
        service.given(200, &[AS_UTF8], &wrong).text(),
        r#"{"a":"é"}"#
    );

    let fault = "<s:Fault><faultcode>s:Client</faultcode><faultstring>é</faultstring></s:Fault>";
    let reply = service.given(500, &[AS_UTF8], latin1("utf-8", fault));
    assert_eq!(reply.problem(400, "soap_fault")["detail"], "é");

    let root = b"--b\r\nContent-Type: application/xop+xml; charset=utf-8\r\n\r\n";
    let parts = [root, &wrong[..], b"\r\n--b--\r\n"].concat();
    let reply = service.given(200, &["Content-Type: multipart/related; boundary=b"], parts);
    assert_eq!(reply.text(), r#"{"a":"é"}"#);

    let marked = format!("\u{feff}{}", envelope("", "<t:m><a>é</a></t:m>"));
    assert_eq!(
        service.given(200, &[AS_UTF8], marked).text(),
        r#"{"a":"é"}"#
    );
}

#[test]
fn a_reply_that_breaks_charset_names_the_setting() {
    let service = Contract::of(TEXT).serve_with("charset: utf-8", "");
    let reply = service.given(200, &[], latin1("ISO-8859-1", "<t:m><a>é</a></t:m>"));
    assert_unreadable(&reply, "`soap.charset` says `utf-8`");
}

#[test]
fn charset_leaves_the_requests_of_soap_clients_alone() {
    let service = Contract::of(TEXT).serve_with("charset: latin1", "publish: { soap: {} }");
    service.will_answer(200, &[AS_UTF8], latin1("utf-8", "<t:m><a>ü</a></t:m>"));
    let request = envelope("", "<t:m><a>é</a></t:m>");
    let reply = (service.gateway).request("POST /api/soap", &[AS_UTF8], request.as_bytes());
    assert_holds(service.last_request().text(), "<a>é</a>");
    assert_holds(reply.text(), "<a>ü</a>");
}

#[test]
fn translate_follows_the_settings() {
    let policy = format!(
        "auth: none\nsoap: {{ wsdl: api.wsdl, charset: latin1, empty_header: true, prefixes: {{ {SOAPENV}, my: 'urn:t' }} }}"
    );
    let folder = (Contract::of(TEXT).folder().file("api.yaml", policy))
        .file("request", r#"{"a": "x"}"#)
        .file("reply", latin1("utf-8", "<t:m><a>é</a></t:m>"));
    let printed = |file| String::from_utf8(folder.run(&["translate", ".", "call", file]).stdout);
    assert_holds(
        &printed("request").unwrap(),
        "<soapenv:Header/><soapenv:Body><my:m>",
    );
    assert_holds(&printed("reply").unwrap(), r#""é""#);
}

#[test]
fn prefixes_name_the_envelope_the_schemas_and_xsi_and_leave_json_alone() {
    let elements = r#"<element name="a" type="string" nillable="true"/><element name="b"/>"#;
    let prefixes = format!(
        "prefixes: {{ {SOAPENV}, xsd: 'urn:t', i: 'http://www.w3.org/2001/XMLSchema-instance' }}"
    );
    let service = Contract::of(elements).serve_with(&prefixes, "");
    let json = r#"{"a":null,"b":{"$type":"xsd:date","value":"2024-03-01"}}"#;
    assert_eq!(service.post(json).text(), json);
    assert_eq!(
        service.last_request().text(),
        concat!(
            r#"<?xml version="1.0" encoding="utf-8"?><soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/""#,
            r#" xmlns:xsd="urn:t" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" xmlns:xsd_2="http://www.w3.org/2001/XMLSchema">"#,
            r#"<soapenv:Body><xsd:m><a i:nil="true"/><b i:type="xsd_2:date">2024-03-01</b></xsd:m></soapenv:Body></soapenv:Envelope>"#
        )
    );
}

#[test]
fn a_chosen_prefix_is_never_made_up_for_another_namespace() {
    let contract = Contract::of(r#"<element name="a" type="QName" form="qualified"/>"#);
    let service = contract.serve_with("prefixes: { q1: 'urn:t', ns1: 'urn:x' }", "");
    service.maps(
        r#"{"a":"{urn:o}b"}"#,
        r#"<q1:a xmlns:q2="urn:o">q2:b</q1:a>"#,
    );
    assert_holds(service.last_request().text(), r#" xmlns:ns1="urn:x""#);
}

#[test]
fn prefixes_hold_in_encoded_messages() {
    let prefixes =
        format!("prefixes: {{ {SOAPENV}, SOAP-ENC: 'http://schemas.xmlsoap.org/soap/encoding/' }}");
    let contract = Contract {
        parts: r#"<part name="a" type="e:Array" xmlns:e="http://schemas.xmlsoap.org/soap/encoding/"/>"#,
        binding: r#"<soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>"#,
        bound: r#"<soap:body use="encoded"/>"#,
        ..Contract::of("")
    };
    let service = contract.serve_with(&prefixes, "");
    service.post(r#"{"a":[1]}"#);
    let request = service.last_request();
    assert_holds(request.text(), " soapenv:encodingStyle=");
    assert_holds(
        request.text(),
        r#" SOAP-ENC:arrayType="xsd:anyType[1]" xsi:type="SOAP-ENC:Array""#,
    );
}

#[test]
fn prefixes_hold_with_addressing_and_mtom() {
    let contract = Contract {
        binding: r#"<soap:binding transport="http://schemas.xmlsoap.org/soap/http"/><UsingAddressing xmlns="http://www.w3.org/2006/05/addressing/wsdl"/>"#,
        ..Contract::of(r#"<element name="a" type="base64Binary"/>"#)
    };
    let soap = format!(
        "mtom: true, empty_header: true, prefixes: {{ {SOAPENV}, a: 'http://www.w3.org/2005/08/addressing' }}"
    );
    let service = contract.serve_with(&soap, "");
    assert_eq!(service.post(r#"{"a":"QUJD"}"#).text(), r#"{"a":"QUJD"}"#);
    let request = service.last_request();
    assert_holds(request.text(), "<soapenv:Header><a:Action ");
    assert_holds(request.text(), "<xop:Include ");
    assert_eq!(request.text().matches("<soapenv:Header").count(), 1);
}

#[test]
fn a_request_has_an_empty_header_only_once_the_policy_asks_for_it() {
    let service = Service::of(TEXT);
    service.post("{}");
    assert!(!service.last_request().text().contains("Header"));
    let policy = std::fs::read_to_string(service.gateway.path().join("api.yaml")).unwrap();
    let policy = policy.replace("api.wsdl,", "api.wsdl, empty_header: true");
    service.gateway.save("api.yaml", policy);
    reload(&service.gateway);
    assert_eq!(service.post("{}").text(), "{}");
    assert_holds(service.last_request().text(), "<soap:Header/><soap:Body>");
}

#[test]
fn a_reload_that_sets_charset_drops_cached_replies() {
    let cached = "idempotent: true\ncache: { ttl: 1h, shared: true }";
    let service = Contract::of(TEXT).serve_with("", cached);
    let (as_latin1, body) = (
        "Content-Type: text/xml; charset=latin1",
        envelope("", "<t:m><a>é</a></t:m>"),
    );
    assert_eq!(
        service.given(200, &[as_latin1], &body).text(),
        r#"{"a":"Ã©"}"#
    );
    assert_eq!(service.post("{}").text(), r#"{"a":"Ã©"}"#);
    let policy = std::fs::read_to_string(service.gateway.path().join("api.yaml")).unwrap();
    (service.gateway).save(
        "api.yaml",
        policy.replace("api.wsdl,", "api.wsdl, charset: utf-8"),
    );
    reload(&service.gateway);
    assert_eq!(
        service.given(200, &[as_latin1], &body).text(),
        r#"{"a":"é"}"#
    );
}

#[test]
fn a_job_keeps_its_settings_for_its_polls_and_its_security_header() {
    let (site, latch) = (Site::on(Kind::Embedded), Latch::default());
    let held = latch.clone();
    let backend = Mock::start(move |_, connection| {
        held.wait();
        connection.reply(200, &[AS_UTF8], latin1("utf-8", "<t:m><a>é</a></t:m>"));
    });
    let folder = |soap: &str| {
        let policy = format!(
            r#"auth: none
backend: {{ url: '{}', concurrency: 1, login: {{ ws_security: {{ username: gw, password: right }} }} }}
soap: {{ wsdl: api.wsdl, {soap} }}
job: {{ poll: {{ id: response.body.a, status: {{ operation: call, body: "{{'a': id}}" }}, every: 10ms, done: "true" }} }}"#,
            backend.url()
        );
        Contract::of(TEXT).folder().file("api.yaml", policy)
    };
    let gateway = site.serve(folder(&format!(
        "charset: latin1, prefixes: {{ {SOAPENV}, my: 'urn:t', o: 'http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd' }}"
    )));
    accepted(&gateway.request("POST /api/call", &[ASYNC, JSON], b"{}"));
    backend.request(0);
    let queued = accepted(&gateway.request("POST /api/call", &[ASYNC, JSON], b"{}"));
    drop(gateway);

    latch.open();
    let gateway = site.serve(folder(""));
    assert_eq!(output(&gateway, &queued).text(), r#"{"a":"é"}"#);
    for request in [backend.request(1), backend.request(2)] {
        assert_holds(request.text(), "<soapenv:Header><o:Security ");
        assert_holds(request.text(), r#" soapenv:mustUnderstand="1">"#);
    }
    assert_holds(backend.request(2).text(), "<my:m><a>é</a>");
}

#[test]
fn mistakes_in_the_settings_are_found_at_load_with_their_lines() {
    let policy = "auth: none
soap:
  wsdl: api.wsdl
  charset: klingon
  prefixes:
    'urn:t': t
    soap: urn:t
    xml: urn:o
    a: urn:t
    b: urn:t
    c: ''
";
    let said = Contract::of(TEXT)
        .folder()
        .file("api.yaml", policy)
        .refusal(&[]);
    for mistake in [
        ":4: the character set `klingon` is not known",
        ":6: `urn:t` cannot be a prefix",
        ":7: `soap` can stand only for the envelope",
        ":8: the prefixes `xml` and `xmlns`",
        ":10: the namespace of `b` has the prefix `a` already",
        ":11: expected a namespace for `c`",
    ] {
        assert_holds(&said, mistake);
    }
}

#[test]
fn check_warns_of_a_prefix_whose_namespace_is_misspelt() {
    let policy = "auth: none\nsoap: { wsdl: api.wsdl, prefixes: { s: 'http://schemas.xmlsoap.org/soap/envelope' } }";
    let folder = Contract::of(TEXT).folder().file("api.yaml", policy);
    let ended = folder.run(&["check", "."]);
    assert!(ended.status.success());
    let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
    assert_holds(
        &said,
        "did you mean `http://schemas.xmlsoap.org/soap/envelope/`?",
    );
}
