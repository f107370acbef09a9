//! What a schema leaves open: wildcards, `anyType` and mixed content.

use serde_json::json;

use super::{Contract, Service, assert_holds};

const ANY: &str = r#"<any processContents="lax" minOccurs="0" maxOccurs="unbounded"/>"#;

#[test]
fn a_wildcard_takes_nodes_and_never_markup() {
    let service =
        Service::of(r###"<any namespace="##other" processContents="lax" maxOccurs="2"/>"###);
    service.maps(
        r#"{"$any":[{"name":"a","namespace":"urn:a","attributes":{"k":"v"},"children":[{"name":"b","value":"<c/>"}]}]}"#,
        r#"<a xmlns="urn:a" k="v"><b xmlns="">&lt;c/&gt;</b></a>"#,
    );
    service.refuses(
        r#"{"$any":[{"name":"a><b","namespace":"urn:a"}]}"#,
        "/$any/0/name",
        "must be an XML name",
    );
    service.refuses(
        r#"{"$any":[{"name":"a","namespace":"urn:a","attributes":{"k='' j":""}}]}"#,
        "/$any/0/attributes/k='' j",
        "must be `name`",
    );
    service.refuses(
        r#"{"$any":[{"name":"a","namespace":"urn:t"}]}"#,
        "/$any/0",
        "has no place here",
    );
    service.refuses(r#"{"$any":"<a/>"}"#, "/$any", "expected an array");
    Service::of("").refuses(r#"{"$any":[]}"#, "/$any", "is not a known key");
}

#[test]
fn an_attribute_wildcard_takes_attributes() {
    let service = Contract::with_type(r#"<attribute name="a" type="int"/><anyAttribute/>"#).serve();
    service.maps(r#"{"$attributes":{"{urn:a}b":"c"}}"#, "");
    service.refuses(
        r#"{"$attributes":{"a":"x"}}"#,
        "/$attributes/a",
        "is declared in the schema",
    );
}

#[test]
fn open_content_cannot_stand_in_for_a_declared_element() {
    let contract = Contract::of(&format!(
        r#"<element name="one" type="int" minOccurs="0"/><element name="many" type="int" minOccurs="0" maxOccurs="9"/>
           <choice minOccurs="0" maxOccurs="9"><element name="p" type="int"/><element name="q" type="int"/></choice>{ANY}"#
    ));
    let service = contract.serve();
    for name in ["one", "many", "p"] {
        service.refuses(
            &json!({"many": [1], "$any": [{"name": name, "value": "x"}]}).to_string(),
            "/$any/0",
            "is declared in the schema",
        );
    }
    contract
        .serve_with("any: fields", "")
        .refuses(r#"{"p":"x"}"#, "/p", "is not a known key");
}

#[test]
fn a_caller_cannot_make_the_backend_follow_a_reference() {
    let include = json!({"name": "Include", "namespace": "http://www.w3.org/2004/08/xop/include", "attributes": {"href": "file:///a"}});
    Service::of(ANY).refuses(
        &json!({"$any": [include]}).to_string(),
        "/$any/0",
        "is a reference",
    );
    let request = json!({"count": 1, "node": {"anything": {"$attributes": {"href": "file:///a"}}}});
    Service::with_wsdl(super::ENCODED, "").refuses(
        &request.to_string(),
        "/node/anything/$attributes/href",
        "SOAP encoding",
    );
}

#[test]
fn a_policy_can_make_open_content_ordinary_keys() {
    let service = Contract::of(&format!(r#"<element name="record" nillable="true"><complexType><sequence><element name="type" type="string" minOccurs="0"/>{ANY}</sequence></complexType></element>"#))
        .serve_with("any: fields", "");
    service.maps(
        r#"{"record":{"type":"Account","Name":"007","Phone":null,"Tag":["a","b"],"Owner":{"Id":"1"}}}"#,
        r#"<record><type>Account</type><Name>007</Name><Phone xsi:nil="true"/><Tag>a</Tag><Tag>b</Tag><Owner><Id>1</Id></Owner></record>"#,
    );
    service.refuses(
        r#"{"record":{"a b":1}}"#,
        "/record/a b",
        "cannot be the name of an element",
    );
    service.refuses(
        r#"{"record":{"$nil":true,"Name":"lost"}}"#,
        "/record/$nil",
        "attributes only",
    );
}

#[test]
fn an_any_type_says_its_type_unless_json_does() {
    let service = Contract::of(r#"<element name="v"/>"#)
        .and(r#"<complexType name="Point"><attribute name="x" type="int"/></complexType>"#)
        .serve();
    for (json, content) in [
        (r#""7""#, r#"<v xsi:type="xsd:string">7</v>"#),
        ("7", r#"<v xsi:type="xsd:int">7</v>"#),
        (
            "9007199254740993",
            r#"<v xsi:type="xsd:long">9007199254740993</v>"#,
        ),
        ("true", r#"<v xsi:type="xsd:boolean">true</v>"#),
        (
            r#"{"$type":"xsd:date","value":"2024-03-01"}"#,
            r#"<v xsi:type="xsd:date">2024-03-01</v>"#,
        ),
        (
            r#"{"$type":"Point","x":1}"#,
            r#"<v xsi:type="t:Point" x="1"></v>"#,
        ),
        (r#"{"$any":[{"name":"a","value":"b"}]}"#, "<v><a>b</a></v>"),
    ] {
        service.maps(&format!(r#"{{"v":{json}}}"#), content);
    }
    service.reads("<v>7</v>", r#"{"v":"7"}"#);
    service.refuses(
        r#"{"v":{"$type":"xsd:date","value":"soon"}}"#,
        "/v/value",
        "soon",
    );
}

#[test]
fn mixed_content_with_text_is_nodes_in_order() {
    let service = Service::of(
        r#"<element name="p"><complexType mixed="true"><sequence><element name="b" type="int" minOccurs="0"/></sequence></complexType></element>"#,
    );
    service.maps(
        r#"{"p":{"$any":[{"value":"x "},{"name":"b","value":"1"},{"value":" y"}]}}"#,
        "<p>x <b>1</b> y</p>",
    );
    service.maps(r#"{"p":{"b":1}}"#, "<p><b>1</b></p>");
    service.refuses(
        r#"{"p":{"$any":[{"value":"x"},{"name":"b","value":"one"}]}}"#,
        "/p/$any/1/value",
        "one",
    );
    service.refuses(
        r#"{"p":{"$any":[{"value":"x"},{"name":"b","namespace":"urn:a"}]}}"#,
        "/p/$any/1",
        "is not an element of this type",
    );
    service.refuses(
        r#"{"p":{"$any":[{"name":"b","value":"1"}]}}"#,
        "/p/$any/0",
        "give it as the key `b`",
    );
}

#[test]
fn a_data_set_keeps_its_schema_and_its_rows() {
    let service = Service::of(
        r#"<element name="result"><complexType><sequence><element ref="schema"/><any/></sequence></complexType></element>"#,
    );
    let reply = service.given_body(200, r#"<t:m><result><x:schema id="Set"><x:element name="Id" type="x:int"/></x:schema>
        <d:diffgram xmlns:d="urn:schemas-microsoft-com:xml-diffgram-v1"><Set><Row d:id="Row1"><Id>007</Id></Row></Set></d:diffgram></result></t:m>"#);
    let nodes = &reply.json()["result"]["$any"];
    assert_eq!(nodes[0]["children"][0]["attributes"]["type"], "x:int");
    assert_eq!(
        nodes[1]["children"][0]["children"],
        json!([{"name": "Row", "attributes": {"{urn:schemas-microsoft-com:xml-diffgram-v1}id": "Row1"}, "children": [{"name": "Id", "value": "007"}]}])
    );
    assert_eq!(service.post(reply.text()).text(), reply.text());
    assert_holds(
        &service.last_envelope(),
        r#"type="x:int" xmlns:x="http://www.w3.org/2001/XMLSchema""#,
    );
}
