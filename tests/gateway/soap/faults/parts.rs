//! No part of a fault is lost because it is unknown, repeated or invalid.

use serde_json::{Value, json};

use super::{MISSING, service};
use crate::soap::Service;

const PARTS: &str = "<faultcode>5</faultcode><faultstring>No</faultstring>";

fn fault(service: &Service, content: &str) -> Value {
    let body = format!(r#"<s:Fault>{content}</s:Fault><text id="id1">No</text>"#);
    service.given_body(500, &body).json()["fault"].take()
}

fn with_nodes(nodes: Value) -> Value {
    json!({"code": "5", "message": "No", "detail": {"$any": nodes}})
}

#[test]
fn unknown_and_repeated_parts_join_the_detail() {
    let service = service("");
    for (content, name, value) in [
        (
            "<faultcode>5</faultcode><faulttext>No</faulttext>".into(),
            "faulttext",
            "No",
        ),
        (
            "<errorCode>5</errorCode><description>No</description>".into(),
            "description",
            "No",
        ),
        (format!("{PARTS}<errorId>7</errorId>"), "errorId", "7"),
        (
            format!("{PARTS}<message>Locked</message>"),
            "message",
            "Locked",
        ),
        (
            format!("<message>Locked</message>{PARTS}"),
            "message",
            "Locked",
        ),
        (
            format!("{PARTS}<faultstring>Locked</faultstring>"),
            "faultstring",
            "Locked",
        ),
        (format!(r#"{PARTS}<detail code="E7"/>"#), "code", "E7"),
    ] {
        let nodes = json!([{"name": name, "value": value}]);
        assert_eq!(fault(&service, &content), with_nodes(nodes), "{content}");
    }
    assert_eq!(
        fault(&service, &format!("{PARTS}{MISSING}"))["name"],
        "NotFound"
    );
}

#[test]
fn the_message_is_found_where_it_stands() {
    let service = service("");
    for content in [
        &format!("<s:Fault>{PARTS}</s:Fault>"),
        r##"<faultcode>5</faultcode><faultstring href="#id1"/>"##,
    ] {
        assert_eq!(
            fault(&service, content),
            json!({"code": "5", "message": "No"}),
            "{content}"
        );
    }
    for body in [
        r#"<Error id="17" text="No"/>"#,
        "<Fault><Message><Id>17</Id><Text>No</Text></Message></Fault>",
    ] {
        let fault = service.given_body(500, body).json()["fault"].take();
        assert_eq!(fault["message"], "No", "{body}");
        assert!(fault["detail"].to_string().contains("17"), "{fault}");
    }
}

#[test]
fn an_error_in_the_detail_does_not_hide_the_fault() {
    let service = service("");
    let link = json!({"name": "x", "attributes": {"href": "#ref9"}, "value": ""});
    for (detail, node) in [
        ("<q:x>1</q:x>", json!({"name": "x", "value": "1"})),
        (r##"<x href="#ref9"/>"##, link.clone()),
        (
            r##"<a><x href="#ref9"/><b>1</b></a>"##,
            json!({"name": "a", "children": [link, {"name": "b", "value": "1"}]}),
        ),
    ] {
        let content = format!("{PARTS}<detail>{detail}</detail>");
        assert_eq!(fault(&service, &content), with_nodes(json!([node])));
    }
    let axis =
        r##"<x href="#ref9"/><hostname xmlns="http://xml.apache.org/axis/">erp01</hostname>"##;
    let fault = fault(&service, &format!("{PARTS}<detail>{axis}</detail>"));
    assert_eq!(fault["detail"]["$any"][1]["value"], "[backend]");
}
