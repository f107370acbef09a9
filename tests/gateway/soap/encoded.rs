//! rpc/encoded, against `wsdl/encoded.wsdl`.

use super::{ENCODED, Service, assert_holds, assert_unreadable, envelope};
use crate::harness::{Folder, Message};

const REQUEST: &str = r#"{"node":null,"count":1}"#;

/// The reply for an rpc wrapper with these parts, and these values after it.
fn answered(service: &Service, parts: &str, values: &str) -> Message {
    service.will_answer(
        200,
        &[],
        envelope(
            "",
            &format!("<t:callResponse>{parts}</t:callResponse>{values}"),
        ),
    );
    service.post(REQUEST)
}

#[test]
fn values_carry_their_types_and_arrays_their_sizes() {
    let service = Service::with_wsdl(ENCODED, "");
    for (json, content) in [
        (
            r#""numbers":[1,null]"#,
            r#"<numbers soapenc:arrayType="xsd:long[2]" xsi:type="soapenc:Array"><item xsi:type="xsd:long">1</item><item xsi:nil="true"/></numbers>"#,
        ),
        (r#""numbers":[]"#, r#"soapenc:arrayType="xsd:long[0]""#),
        (
            r#""grid":[["a","b"],["c","d"]]"#,
            r#"soapenc:arrayType="xsd:string[2,2]""#,
        ),
        (r#""rows":[[1],[]]"#, r#"soapenc:arrayType="xsd:int[][2]""#),
        (
            r#""children":[{"$type":"Leaf","weight":1.5}]"#,
            r#"<item xsi:type="t:Leaf"><weight xsi:type="xsd:decimal">1.5</weight></item>"#,
        ),
        (
            r#""map":[{"key":"a","value":[1,"b"]}]"#,
            r#"<key xsi:type="xsd:string">a</key><value soapenc:arrayType="xsd:anyType[2]""#,
        ),
    ] {
        let request = format!(r#"{{"node":{{"$type":"Node",{json}}},"count":1}}"#);
        assert_eq!(service.post(&request).text(), request);
        assert_holds(&service.last_envelope(), content);
    }
    assert_holds(
        &service.last_envelope(),
        r#"<t:call soap:encodingStyle="http://schemas.xmlsoap.org/soap/encoding/">"#,
    );
    service.refuses(
        r#"{"node":{"grid":[["a"],[]]},"count":1}"#,
        "/node/grid/1",
        "like the first row",
    );
}

#[test]
fn soap_12_has_its_own_encoding() {
    let service = Service::with_wsdl(ENCODED, "port: Soap12");
    let request = r#"{"node":{"$type":"Node","grid":[["a","b"]]},"count":1}"#;
    assert_eq!(service.post(request).text(), request);
    assert_holds(
        &service.last_envelope(),
        r#"<grid enc:itemType="xsd:string" enc:arraySize="1 2">"#,
    );
}

#[test]
fn references_give_their_values() {
    let reply = answered(
        &Service::with_wsdl(ENCODED, ""),
        r##"<callReturn href="#id0"/><count href="#id2"/>"##,
        r##"<multiRef id="id1" e:root="0" i:type="t:Leaf"><weight href="#id2"/></multiRef>
            <multiRef id="id0" e:root="0"><children e:arrayType="t:Node[2]"><a href="#id1"/><b href="#id1"/></children></multiRef>
            <multiRef id="id2" i:type="x:int">7</multiRef>"##,
    );
    assert_eq!(
        reply.text(),
        r#"{"node":{"$type":"Node","children":[{"$type":"Leaf","weight":7},{"$type":"Leaf","weight":7}]},"count":7}"#
    );
}

#[test]
fn a_sparse_array_has_nulls_and_cannot_claim_any_size() {
    let service = Service::with_wsdl(ENCODED, "");
    let sparse = |size: &str| {
        answered(
            &service,
            &format!(
                r#"<node><numbers e:arrayType="x:long[{size}]"><n e:position="[1]">7</n></numbers></node>"#
            ),
            "",
        )
    };
    assert_eq!(
        sparse("3").text(),
        r#"{"node":{"$type":"Node","numbers":[null,7,null]}}"#
    );
    assert_unreadable(&sparse("1"), "do not fit");
    assert_unreadable(&sparse("99999999999"), "larger than");
}

#[test]
fn references_that_loop_dangle_or_multiply_are_refused() {
    let service = Service::start(
        Folder::new().file("api.wsdl", ENCODED),
        "",
        "limits: { response_body: 100KB }",
    );
    let node = |id: usize, next: usize| {
        format!(
            r##"<v id="n{id}"><children><a href="#n{next}"/><a href="#n{next}"/></children></v>"##
        )
    };
    let answer = |values: &str| answered(&service, r##"<node href="#n0"/>"##, values);
    assert_unreadable(&answer(&(node(0, 1) + &node(1, 0))), "leads back to itself");
    assert_unreadable(&answer(&node(0, 1)), "no element has that id");
    let bomb = String::from_iter((0..40).map(|id| node(id, id + 1))) + r#"<v id="n40"/>"#;
    assert_unreadable(&answer(&bomb), "larger than 100000 bytes");
}

#[test]
fn a_fault_is_known_by_its_type() {
    let service = Service::with_wsdl(ENCODED, "");
    let fault = r##"<s:Fault><faultcode>s:Server</faultcode><faultstring>no</faultstring><detail><t:any href="#a"/></detail></s:Fault>
        <multiRef id="a" i:type="t:Node"><name>x</name></multiRef>"##;
    service.will_answer(500, &[], envelope("", fault));
    let fault = &service.post(REQUEST).problem(422, "soap_fault")["fault"];
    assert_eq!(
        (&fault["name"], &fault["detail"]["name"]),
        (&"Refusal".into(), &"x".into())
    );
}
