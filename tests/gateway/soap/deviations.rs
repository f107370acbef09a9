//! Replies that deviate from their schema give what their writer meant, or an error that names the
//! cause.

use super::{Contract, ENCODED, Service, XML, assert_holds, assert_unreadable, envelope};

const ROWS: &str = r#"<element name="row" type="int" form="qualified" minOccurs="0" maxOccurs="unbounded"/>
    <element name="id" type="int" form="qualified" minOccurs="0"/>"#;
const VALUES: &str = r#"<element name="v" type="int" minOccurs="0" maxOccurs="unbounded"/>
    <element name="list" minOccurs="0"><complexType><sequence><element name="v" type="date" maxOccurs="9"/></sequence></complexType></element>
    <element name="flag" type="boolean" minOccurs="0"/><element name="text" type="string" minOccurs="0"/>"#;

#[test]
fn rows_in_another_namespace_are_the_rows_or_an_error_that_names_it() {
    let service = Service::of(ROWS);
    let moved = r#"<m xmlns="urn:t/v2"><row>1</row><row>2</row></m>"#;
    assert_eq!(service.given_body(200, moved).text(), r#"{"row":[1,2]}"#);
    assert_eq!(service.drift("other_namespace"), Some(3.0));
    service.cannot_read(r#"<row xmlns="urn:v2">1</row>"#, "urn:v2");
    service.cannot_read(r#"<t:row>1</t:row><row xmlns="urn:v2">2</row>"#, "urn:v2");
    service.cannot_read(r#"<id xmlns="urn:v2">1</id>"#, "urn:v2");
    Service::of(VALUES).cannot_read(r#"<list><v xmlns="urn:v2"/></list>"#, "urn:v2");

    let open = Service::of(&format!(
        r###"{ROWS}<any namespace="##other" minOccurs="0"/>"###
    ));
    assert_eq!(open.given_body(200, moved).text(), r#"{"row":[1,2]}"#);
}

#[test]
fn a_namesake_in_another_namespace_never_displaces_the_declared_element() {
    let service = Service::of(ROWS);
    service.reads(
        r#"<id xmlns="urn:x">9</id><t:id>1</t:id>"#,
        r#"{"id":1,"$any":[{"name":"id","namespace":"urn:x","value":"9"}]}"#,
    );
    service.cannot_read("<id>9</id><t:id>1</t:id>", "twice, in different namespaces");
}

#[test]
fn rows_under_another_name_are_not_an_empty_array() {
    let service = Service::of(VALUES);
    service.cannot_read("<V>1</V>", "found `V`, in another case");
    service.cannot_read("<list><item>2024-03-01</item></list>", "found only `item`");
}

#[test]
fn an_error_is_no_item_of_an_encoded_array() {
    let service = Contract {
        parts: r#"<part name="list" type="e:Array" xmlns:e="http://schemas.xmlsoap.org/soap/encoding/"/>"#,
        binding: r#"<soap:binding style="rpc"/>"#,
        bound: r#"<soap:body use="encoded" namespace="urn:t"/>"#,
        ..Contract::of("")
    }
    .serve();
    let given = |items: &str| {
        let body = format!("<t:callResponse><list>{items}</list></t:callResponse>");
        service.will_answer(200, &[XML], envelope("", &body));
        service.post(r#"{"list":[]}"#)
    };
    assert_eq!(
        given("<a>x</a><default>y</default>").text(),
        r#"{"list":["x","y"]}"#
    );
    assert_unreadable(
        &given("<a>x</a><error>No</error>"),
        "at /list/1: expected an item, found `error`",
    );
}

#[test]
fn a_wildcard_does_not_hide_a_required_element_in_another_namespace() {
    let id = r#"<element name="id" type="int" form="qualified"/>"#;
    let any = r###"<any namespace="##other" minOccurs="0"/>"###;
    let (foreign, node) = (
        r#"<id xmlns="urn:x">9</id>"#,
        r#""$any":[{"name":"id","namespace":"urn:x","value":"9"}]"#,
    );
    for content in [
        format!("{id}{any}"),
        format!(r#"<sequence minOccurs="0">{id}{any}</sequence>"#),
    ] {
        let service = Service::of(&content);
        service.cannot_read(foreign, "urn:x");
        service.reads(
            &format!("<t:id>1</t:id>{foreign}"),
            &format!(r#"{{"id":1,{node}}}"#),
        );
    }
    for content in [
        format!("<choice>{id}{any}</choice>"),
        format!(r#"<sequence minOccurs="0">{id}</sequence>{any}"#),
    ] {
        Service::of(&content).reads(foreign, &format!("{{{node}}}"));
    }
}

#[test]
fn namesakes_that_have_lost_their_namespaces_are_not_swapped() {
    let service = Service::of(
        r#"<element name="v" type="int" form="qualified" minOccurs="0"/><element name="v" type="string"/>"#,
    );
    service.reads("<t:v>1</t:v><v>a</v>", r#"{"v":1,"v_2":"a"}"#);
    service.cannot_read("<v>1</v><v>a</v>", "in another namespace");

    let rows = r#"<element name="v" type="int" form="qualified" maxOccurs="2"/>"#;
    Service::of(&format!(r#"{rows}<element name="gap" type="int"/>{rows}"#)).reads(
        "<v>1</v><v>2</v><gap>0</gap><v>3</v>",
        r#"{"v":[1,2],"gap":0,"v_2":[3]}"#,
    );
}

#[test]
fn an_attribute_of_the_wrong_form_is_read() {
    let service = Contract::with_type(r#"<attribute name="id" type="int"/>"#).serve();
    assert_eq!(
        service.given_body(200, r#"<t:m t:id="1"/>"#).text(),
        r#"{"id":1}"#
    );
}

#[test]
fn an_empty_item_keeps_its_place_and_openapi_allows_that() {
    let service = Service::of(VALUES);
    service.reads("<v>1</v><v/><v>3</v>", r#"{"v":[1,null,3]}"#);
    service.reads(
        "<v></v><flag>1</flag><v> </v>",
        r#"{"v":[null,null],"flag":true}"#,
    );
    service.reads(
        "<list><v/><v>2024-03-01</v></list>",
        r#"{"list":[null,"2024-03-01"]}"#,
    );
    service.cannot_read(
        "<v>1</v><v><a>x</a></v>",
        "at /v/1: expected a simple value",
    );
    let document = service.gateway.get("/openapi.json").json();
    let kind = |schema: &str| {
        &document["components"]["schemas"][schema]["properties"]["v"]["items"]["type"]
    };
    assert_eq!(*kind("m"), serde_json::json!(["integer", "null"]));
    assert_eq!(*kind("mInput"), "integer");
}

#[test]
fn text_in_place_of_elements_is_not_an_empty_result() {
    let service = Service::of(VALUES);
    service.cannot_read("The database is down", "found only text");
    service.cannot_read(
        "<list>The database is down</list>",
        "at /list: expected elements",
    );
}

fn rpc() -> Service {
    Contract {
        parts: r#"<part name="return" type="x:string"/>"#,
        binding: r#"<soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>"#,
        ..Contract::of("")
    }
    .serve()
}

#[test]
fn in_rpc_a_name_outranks_a_position() {
    let service = rpc();
    let given = |body: &str| {
        service.will_answer(200, &[XML], envelope("", body));
        service.post(r#"{"return":""}"#)
    };
    let wrapped = |parts: &str| format!("<t:callResponse>{parts}</t:callResponse>");
    for body in [
        wrapped("<warning>slow</warning><return>real</return>"),
        wrapped("<note>slow</note><callResult>real</callResult>"),
        wrapped("<anything>real</anything>"),
        wrapped("<result>OK</result><Return>real</Return>"),
        wrapped(
            r#"<r:result xmlns:r="http://www.w3.org/2003/05/soap-rpc">b</r:result><a>slow</a><b>real</b>"#,
        ),
        "<debug><return>slow</return></debug>".to_owned() + &wrapped("<return>real</return>"),
        "<t:answer><return>real</return></t:answer>".to_owned(),
        r##"<t:callResponse href="#a"/><v id="a"><return>real</return></v>"##.to_owned(),
    ] {
        assert_eq!(given(&body).json()["return"], "real", "{body}");
    }
    for (body, cause) in [
        (wrapped("<a>slow</a><b>real</b>"), "expected `return`"),
        (wrapped("<warning>slow</warning>"), "found `warning`"),
        (wrapped("<errCode>5001</errCode>"), "found `errCode`"),
        (wrapped("<errno>2</errno>"), "found `errno`"),
        (wrapped("<STATUS_MSG>No</STATUS_MSG>"), "found `STATUS_MSG`"),
        (
            wrapped("<errorResult>No</errorResult>"),
            "found `errorResult`",
        ),
        (
            "<t:callFailed><result>No</result></t:callFailed>".to_owned(),
            "found `callFailed`",
        ),
        (
            "<t:callErrorResponse><a>5</a></t:callErrorResponse>".to_owned(),
            "found `callErrorResponse`",
        ),
        (
            "<t:call><account>7</account></t:call>".to_owned(),
            "found `account`",
        ),
        ("<status><code>5</code></status>".to_owned(), "found `code`"),
        ("<status/>".to_owned(), "not this operation's reply"),
        (
            r##"<t:callResponse href="#a"/>"##.to_owned(),
            "no element has that id",
        ),
        (
            "<a><return>1</return></a><b><return>2</return></b>".to_owned(),
            "expected `callResponse`",
        ),
    ] {
        assert_unreadable(&given(&body), cause);
    }
}

#[test]
fn an_encoded_reply_may_put_its_values_first_and_may_not_leave_them_elsewhere() {
    let service = Service::with_wsdl(ENCODED, "");
    let given = |body: &str| {
        service.will_answer(200, &[XML], envelope("", body));
        service.post(r#"{"node":null,"count":1}"#)
    };
    let late =
        r##"<multiRef id="a">7</multiRef><t:callResponse><count href="#a"/></t:callResponse>"##;
    assert_eq!(given(late).text(), r#"{"count":7}"#);
    let node = |content| {
        given(&format!(
            "<t:callResponse><node>{content}</node></t:callResponse>"
        ))
    };
    assert_unreadable(
        &node(r#"<name href="urn:elsewhere"/>"#),
        "outside the envelope",
    );
    assert_unreadable(
        &node(r#"<numbers><n>1</n><n e:position="[5]">2</n></numbers>"#),
        "have a position",
    );
}

fn payments() -> Contract {
    Contract::of(r#"<element name="pay" type="t:Payment" minOccurs="0"/><element name="any" minOccurs="0"/>"#).and(
        r#"<complexType name="Payment"/><complexType name="Other"/>
        <complexType name="Card"><complexContent><extension base="t:Payment">
        <sequence><element name="last" type="int"/></sequence></extension></complexContent></complexType>"#,
    )
}

#[test]
fn a_type_with_an_undeclared_prefix_is_the_only_one_of_its_name() {
    let service = payments().serve();
    let card = r#"{"pay":{"$type":"Card","last":1}}"#;
    service.reads(r#"<pay i:type="q:Card"><last>1</last></pay>"#, card);
    service.reads(r#"<pay i:type="Card"><last>1</last></pay>"#, card);
    service.reads(r#"<any i:type="xsd:int">7</any>"#, r#"{"any":7}"#);
    service.cannot_read(
        r#"<pay i:type="q:Cash"/>"#,
        "`q:Cash` has no declared namespace",
    );
    service.cannot_read(
        r#"<any i:type="q:Cash"/>"#,
        "`q:Cash` has no declared namespace",
    );
    service.cannot_read(r#"<pay i:type="t:Other"/>"#, "cannot stand for `Payment`");
    service.cannot_read(r#"<pay xmlns:q="urn:v2" i:type="q:Card"/>"#, "urn:v2");

    let second =
        r#"<types><x:schema targetNamespace="urn:o"><x:complexType name="Card"/></x:schema>"#;
    Service::with_wsdl(&payments().wsdl().replace("<types>", second), "")
        .cannot_read(r#"<pay i:type="q:Card"/>"#, "just one type");
}

#[test]
fn an_include_in_an_any_type_gives_its_bytes() {
    let service = payments().serve();
    let given = |attributes: &str, after: &str| {
        let include =
            r#"<o:Include xmlns:o="http://www.w3.org/2004/08/xop/include" href="cid:a"/>"#;
        let root = envelope(
            "",
            &format!("<t:m><any{attributes}>{include}{after}</any></t:m>"),
        );
        let body = format!("--b\r\n\r\n{root}\r\n--b\r\nContent-ID: <a>\r\n\r\nhi\r\n--b--");
        service.given(200, &["Content-Type: multipart/related; boundary=b"], body)
    };
    assert_eq!(given("", " ").text(), r#"{"any":"aGk="}"#);
    assert_eq!(
        given(r#" k="v""#, "").text(),
        r#"{"any":{"$attributes":{"k":"v"},"$any":[{"value":"aGk="}]}}"#
    );
    assert_unreadable(&given("", "more"), "other content too");
}

#[test]
fn an_include_is_base64_in_a_string_and_an_error_in_a_number() {
    let service = Service::of(VALUES);
    let given = |name: &str| {
        let include =
            r#"<o:Include xmlns:o="http://www.w3.org/2004/08/xop/include" href="cid:a"/>"#;
        let root = envelope("", &format!("<t:m><{name}>{include}</{name}></t:m>"));
        let body = format!("--b\r\n\r\n{root}\r\n--b\r\nContent-ID: <a>\r\n\r\nhi\r\n--b--");
        service.given(200, &["Content-Type: multipart/related; boundary=b"], body)
    };
    assert_eq!(given("text").json()["text"], "aGk=");
    assert_unreadable(&given("flag"), "is not a valid boolean");
}

#[test]
fn references_that_xml_forbids_give_their_characters() {
    let service = Service::of(VALUES);
    service.reads(
        "<text>a&#x0;b&#0;&#x1F;&#xD83D;&#xDE00;</text>",
        r#"{"text":"a\u0000b\u0000\u001f😀"}"#,
    );
    let reply = service.given_body(200, "<t:m k='a&#0;\n&#10;'/>");
    assert_eq!(reply.json()["$attributes"]["k"], "a\0 \n");
    service.cannot_read("<text>&#xD83D;</text>", "no known entity");
    Service::of(r#"<element name="v" type="token"/>"#).reads(
        "<v> &#xFFFF;&#xFFFE;&#xC; </v>",
        "{\"v\":\"\u{FFFF}\u{FFFE}\\f\"}",
    );
}

#[test]
fn padding_after_the_envelope_is_ignored_and_text_is_not() {
    let service = Service::of(VALUES);
    let given = |after| service.given(200, &[XML], envelope("", "<t:m><v>1</v></t:m>") + after);
    assert_eq!(given("\0").text(), r#"{"v":[1]}"#);
    assert_eq!(given("\r\n\0\0\n").text(), r#"{"v":[1]}"#);
    assert_unreadable(&given("\0Fatal error"), "outside the root element");
}

#[test]
fn an_undeclared_prefix_or_another_namespace_counts_only_in_what_is_read() {
    let service = Contract {
        more: r#"<message name="h"><part name="h" element="t:h"/></message>"#.to_owned(),
        bound: r#"<soap:body use="literal"/><soap:header message="t:h" part="h" use="literal"/>"#,
        ..Contract::of(VALUES).and(r#"<element name="h" type="string"/>"#)
    }
    .serve_with("headers: [h]", "");
    let body = r##"<t:m><v id="a">1</v><v href="#a"/></t:m>"##;
    let given = |header| service.given(200, &[XML], envelope(header, body));
    assert_eq!(
        given(r#"<wsa:To q:a="1"><q:b/></wsa:To><t:h>x</t:h>"#).text(),
        r#"{"v":[1,1],"$headers":{"h":"x"}}"#
    );
    assert_unreadable(&given(r#"<t:h xsi:nil="true"/>"#), "`xsi:nil` has no xmlns");
    assert_unreadable(&given(r#"<h xmlns="urn:v2">x</h>"#), "urn:v2");
    service.cannot_read("<q:v>1</q:v>", "`q:v` has no xmlns");
}

#[test]
fn a_boolean_in_any_case_is_read_and_counted_as_drift() {
    let service = Service::of(VALUES);
    service.reads("<flag>True</flag>", r#"{"flag":true}"#);
    service.reads(
        r#"<flag>FALSE</flag><text i:nil="True"/>"#,
        r#"{"flag":false,"text":null}"#,
    );
    assert_eq!(service.drift("unknown_value"), Some(2.0));
}

#[test]
fn a_soap_clients_request_gets_none_of_this_tolerance() {
    for (contract, content, cause) in [
        (Contract::of(VALUES), "<v>1</v><v/>", "the item is empty"),
        (
            Contract::of(VALUES),
            "<flag>True</flag>",
            "not a valid boolean",
        ),
        (Contract::of(VALUES), "<text>&#0;</text>", "no known entity"),
        (
            Contract::of(ROWS),
            r#"<row xmlns="urn:v2">1</row>"#,
            "urn:v2",
        ),
        (payments(), r#"<pay i:type="q:Card"/>"#, "q:Card"),
    ] {
        let service = contract.serve_with("", "publish: { soap: {} }");
        let request = envelope("", &format!("<t:m>{content}</t:m>"));
        let reply = service
            .gateway
            .request("POST /api/soap", &[XML], request.as_bytes());
        assert_holds(reply.text(), "Client</faultcode>");
        assert_holds(reply.text(), cause);
        assert!(service.backend.requests().is_empty());
    }
}

#[test]
fn a_soap_client_gets_a_reply_that_strayed_with_its_items_in_their_places() {
    let service = Contract::of(VALUES).serve_with("", "publish: { soap: {} }");
    let reply = "<t:m><v>1</v><v/><v>3</v><flag>True</flag></t:m>";
    service.will_answer(200, &[XML], envelope("", reply));
    let request = envelope("", "<t:m/>");
    let reply = service
        .gateway
        .request("POST /api/soap", &[XML], request.as_bytes());
    assert_holds(
        reply.text(),
        r#"<v>1</v><v xsi:nil="true"/><v>3</v><flag>true</flag>"#,
    );
}
