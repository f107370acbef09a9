//! A long request is written with no tree, which must change neither its envelope nor its errors.

use super::{Contract, Service, assert_holds};

const ROWS: &str =
    r#"<sequence><element name="row" type="t:Row" minOccurs="0" maxOccurs="3"/></sequence>"#;
const TYPES: &str = r#"
<complexType name="Row">
  <sequence>
    <element name="name" type="string"/>
    <element name="due" type="date" nillable="true" minOccurs="0"/>
    <element name="pet" type="t:Pet" minOccurs="0"/>
    <element name="ids" type="t:Ids" minOccurs="0"/>
    <element name="either" type="t:Either" minOccurs="0"/>
    <element name="code" minOccurs="0"><simpleType><restriction base="string"><maxLength value="2"/></restriction></simpleType></element>
    <element name="next" type="t:Row" minOccurs="0"/>
  </sequence>
  <attribute name="id" type="byte"/><attribute name="tag" type="string"/>
</complexType>
<complexType name="Pet"><sequence><element name="age" type="int" minOccurs="0"/></sequence></complexType>
<complexType name="Dog"><complexContent><extension base="t:Pet"><attribute name="good" type="boolean" use="required"/></extension></complexContent></complexType>
<complexType name="Ids"><sequence><element name="n" type="decimal" minOccurs="0" maxOccurs="unbounded"/></sequence></complexType>
<complexType name="Either"><choice><element name="a" type="int"/><element name="b" type="int"/></choice></complexType>"#;

fn long(json: &str) -> String {
    json.to_owned() + &" ".repeat(4096)
}

/// Sends the JSON as it is, and made long in two ways. All must get this status, and the same errors or the same envelope.
#[track_caller]
fn assert_alike(service: &Service, json: &str, status: u16) {
    let [short, long] = [json.to_owned(), long(json)].map(|json| {
        let reply = service.post(&json);
        assert_eq!(reply.status(), status, "{json}: {}", reply.text());
        match status {
            200 => service.last_envelope(),
            _ => format!("{} {}", reply.json()["detail"], reply.json()["errors"]),
        }
    });
    assert_eq!(short, long, "{json}");

    // With a query it needs a tree, within which an array of this length is streamed.
    let padded = json.replace(":[", &format!(":[{}", " ".repeat(5000))) + &" ".repeat(130_000);
    let reply = (service.gateway).request("POST /api/call?", &[super::JSON], padded.as_bytes());
    assert_eq!(reply.status(), status, "{json}: {}", reply.text());
    match status {
        200 => assert_eq!(service.last_envelope(), short, "{json}"),
        // The padding moves a mistake in the syntax.
        _ if short.contains(" column ") => assert_holds(reply.text(), "not valid JSON"),
        _ => assert!(
            short.ends_with(&reply.json()["errors"].to_string()),
            "{json}"
        ),
    }
}

#[test]
fn its_keys_leave_in_the_schemas_order() {
    let service = Contract::with_type(ROWS).and(TYPES).serve();
    service.writes(
        &long(r#"{"row": [{"pet": {"$type": "Dog", "age": 3, "good": true}, "tag": "a\"b", "name": "é & <", "id": -7}]}"#),
        r#"<row id="-7" tag="a&quot;b"><name>é &amp; &lt;</name><pet xsi:type="t:Dog" good="true"><age>3</age></pet></row>"#,
    );
    for row in [
        r#"{"id":1,"name":"a","due":"2024-02-29","ids":[1.50,-0,1e2,"7"],"code":"ab"}"#,
        "{ \"name\" : \"\\u00e9\\r\" ,\r\n\t\"due\" : null , \"ids\" : [ ] , \"pet\" : { } }",
        r#"{"next":{"next":{"name":"c"},"name":"b"},"n\u0061me":"a","either":{"b":2}}"#,
        r#"{"name":"a","pet":{"good":false,"$type":"Dog"}},{"name":"b","pet":{"$type":"Pet"}}"#,
    ] {
        assert_alike(&service, &format!(r#"{{"row":[{row}]}}"#), 200);
    }
}

#[test]
fn its_mistakes_get_the_same_errors() {
    let service = Contract::with_type(ROWS).and(TYPES).serve();
    let deep = r#"{"name":"a","next":"#.repeat(99) + r#"{"name":"a"}"# + &"}".repeat(99);
    for row in [
        r#"{}"#,
        r#"{"name":"a","name":"b"}"#,
        r#"{"id":1,"name":"a","id":2}"#,
        r#"{"name":"a","pet":{"$type":"Dog","good":true,"$type":"Dog"}}"#,
        r#"{"name":"a","nmae":1}"#,
        r#"{"name":7,"id":128,"due":"2023-02-29","code":"abc"}"#,
        r#"{"name":"a","id":"1"}"#,
        r#"{"name":"a","id":01}"#,
        r#"{"name":"\u0000"}"#,
        "{\"name\":\"\u{ffff}\"}",
        "{\"name\":\"\t\"}",
        r#"{"name":null}"#,
        r#"{"name":"a",}"#,
        r#"{,"name":"a"}"#,
        r#"{"name":"a" "id":1}"#,
        r#"{"name":"a","ids":[1,]}"#,
        r#"{"name":"a","ids":[1}}"#,
        r#"{"name":"a","pet":{"$type":"Dog"}}"#,
        r#"{"name":"a","pet":{"$type":"Row"}}"#,
        r#"{"name":"a","either":{"a":1,"b":2}}"#,
        r#"{"name":"a"},{"name":"a"},{"name":"a"},{"name":"a"}"#,
        r#"{"name":"a"}]} {"row":["#,
        &deep,
    ] {
        assert_alike(&service, &format!(r#"{{"row":[{row}]}}"#), 400);
    }
    assert_alike(&service, r#"{"$headers":{"ActAs":"ceo"}}"#, 400);
    assert!(service.backend.requests().is_empty());
}

#[test]
fn wrappers_mappings_and_parameters_still_apply() {
    let wrapper = r#"<sequence><element name="inner" type="t:Row"/></sequence>"#;
    let contract = Contract::with_type(wrapper).and(TYPES);
    let unwrapped = contract.serve_with("unwrap: true", "");
    unwrapped.writes(
        &long(r#"{"name":"a","id":1}"#),
        r#"<inner id="1"><name>a</name></inner>"#,
    );
    let reply = (unwrapped.gateway).request(
        "POST /api/call?id=2",
        &[super::JSON],
        long(r#"{"name":"a"}"#).as_bytes(),
    );
    assert_eq!(reply.text(), r#"{"id":2,"name":"a"}"#);

    let mapped = contract.serve_with("", "request: { body: { inner: { id: 5 } } }");
    mapped.writes(
        &long(r#"{"inner":{"name":"a"}}"#),
        r#"<inner id="5"><name>a</name></inner>"#,
    );

    let with_header = contract.serve_with(
        "",
        "request: { headers: { X-Name: request.body.inner.name } }",
    );
    with_header.writes(
        &long(r#"{"inner":{"name":"a"}}"#),
        "<inner><name>a</name></inner>",
    );
    assert_eq!(
        with_header.backend.requests()[0].header("x-name"),
        Some("a")
    );
    assert_alike(
        &with_header,
        r#"{"inner":{"name":"a"},"$headers":{"ActAs":"ceo"}}"#,
        400,
    );
}

#[test]
fn an_encoded_one_keeps_its_types() {
    let mut contract = Contract::with_type("").and(TYPES);
    contract.parts = r#"<part name="row" type="t:Row"/>"#;
    contract.binding =
        r#"<soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>"#;
    contract.bound = r#"<soap:body use="encoded" namespace="urn:t"/>"#;
    let service = contract.serve();
    assert_alike(&service, r#"{"row":{"id":1,"name":"a","ids":[2]}}"#, 200);
    assert_holds(
        &service.last_envelope(),
        r#"<name xsi:type="xsd:string">a</name>"#,
    );
}
