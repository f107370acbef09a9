//! What a WSDL says around its schemas: styles, parts, headers, versions and ports.

use super::{Contract, JSON, Service, assert_holds, envelope};
use crate::harness::{Folder, Mock};

fn plain() -> Contract {
    Contract::of(r#"<element name="a" type="int"/>"#)
}

#[test]
fn soap_11_has_a_quoted_action_header_and_nothing_of_the_callers() {
    let service = plain().serve();
    let headers = [
        JSON,
        "SOAPAction: \"urn:other\"",
        "Authorization: Basic YTpi",
        "Cookie: a=b",
    ];
    let reply = service.gateway.request("POST /api/call", &headers, b"{}");
    assert_eq!(reply.header("content-type"), Some("application/json"));
    let request = service.last_request();
    assert_eq!(request.call(), "POST /soap");
    assert_eq!(
        ["soapaction", "content-type", "authorization", "cookie"].map(|name| request.header(name)),
        [
            Some("\"urn:call\""),
            Some("text/xml; charset=utf-8"),
            None,
            None
        ]
    );
}

#[test]
fn soap_12_has_the_action_in_its_content_type() {
    let service = Service::with_wsdl(&plain().wsdl().replace("wsdl/soap/", "wsdl/soap12/"), "");
    service.maps(r#"{"a":1}"#, "<a>1</a>");
    let request = service.last_request();
    assert_eq!(
        request.header("content-type"),
        Some(r#"application/soap+xml; charset=utf-8; action="urn:call""#)
    );
    assert_eq!(request.header("soapaction"), None);
    assert_holds(request.text(), "http://www.w3.org/2003/05/soap-envelope");
}

#[test]
fn rpc_style_several_parts_and_a_simple_part_have_a_key_for_each_part() {
    let rpc = Contract {
        parts: r#"<part name="a" type="x:int"/><part name="b" type="x:string"/>"#,
        binding: r#"<soap:binding style="rpc"/>"#,
        bound: r#"<soap:body use="literal" namespace="urn:rpc"/>"#,
        ..plain()
    };
    let several = Contract {
        parts: r#"<part name="first" element="t:m"/><part name="second" element="t:n"/>"#,
        ..plain()
    };
    let simple = Contract {
        parts: r#"<part name="only" element="t:n"/>"#,
        ..plain()
    };
    let none = Contract {
        parts: "",
        ..plain()
    };
    for (contract, json, body) in [
        (
            rpc,
            r#"{"a":1,"b":"x"}"#,
            r#"<soap:Body><rpc:call><a>1</a><b>x</b></rpc:call></soap:Body>"#,
        ),
        (
            several,
            r#"{"first":{"a":1},"second":2}"#,
            "<soap:Body><t:m><a>1</a></t:m><t:n>2</t:n></soap:Body>",
        ),
        (
            simple,
            r#"{"only":2}"#,
            "<soap:Body><t:n>2</t:n></soap:Body>",
        ),
        (none, "{}", "<soap:Body></soap:Body>"),
    ] {
        let service = contract.and(r#"<element name="n" type="int"/>"#).serve();
        assert_eq!(service.post(json).text(), json);
        assert_holds(&service.last_envelope(), body);
    }
}

#[test]
fn a_one_way_operation_gives_204_or_its_fault() {
    let service = Contract {
        messages: r#"<input message="t:m"/>"#,
        ..plain()
    }
    .serve();
    for reply in [service.given(202, &[], ""), service.given_body(200, "")] {
        assert_eq!((reply.status(), reply.text()), (204, ""));
    }
    service
        .given_body(500, "<s:Fault><faultcode>s:Client</faultcode></s:Fault>")
        .problem(400, "soap_fault");
    service
        .given(404, &[], "")
        .problem(502, "backend_invalid_reply");
}

fn with_headers() -> Contract {
    Contract {
        more: r#"<message name="h"><part name="locale" element="t:Locale"/><part name="user" element="t:User"/></message>"#.to_owned(),
        bound: r#"<soap:body/><soap:header message="t:h" part="locale"/><soap:header message="t:h" part="user"/>"#,
        ..plain()
    }
    .and(r#"<element name="Locale" type="string"/><element name="User" type="int"/>"#)
}

#[test]
fn callers_send_and_see_only_the_headers_that_the_policy_lists() {
    let answer = envelope(
        "<t:User>1</t:User><t:Locale>en</t:Locale><t:Other/>",
        "<t:m/>",
    );
    let closed = with_headers().serve();
    closed.refuses(
        r#"{"$headers":{"locale":"en"}}"#,
        "/$headers",
        "is not a known key",
    );
    assert_eq!(closed.given(200, &[], &answer).text(), "{}");
    assert!(
        !closed
            .gateway
            .get("/openapi.json")
            .text()
            .contains("locale")
    );

    let listed = with_headers().serve_with("headers: [locale]", "");
    listed.maps(r#"{"a":1,"$headers":{"locale":"en"}}"#, "<a>1</a>");
    assert_holds(
        &listed.last_envelope(),
        "<soap:Header><t:Locale>en</t:Locale></soap:Header>",
    );
    listed.refuses(
        r#"{"$headers":{"user":1}}"#,
        "/$headers/user",
        "is not a known key",
    );
    assert_eq!(
        listed.given(200, &[], &answer).text(),
        r#"{"$headers":{"locale":"en"}}"#
    );
}

#[test]
fn a_header_that_breaks_its_type_does_not_hide_a_fault() {
    let service = with_headers().serve_with("headers: [user]", "");
    let answer = |body| service.given(200, &[], envelope("<t:User>nobody</t:User>", body));
    answer("<s:Fault><faultcode>s:Client</faultcode></s:Fault>").problem(400, "soap_fault");
    super::assert_unreadable(&answer("<t:m/>"), "at /$headers/user");
}

#[test]
fn a_wsdl_by_itself_is_served_with_all_its_headers() {
    let backend = Mock::echo();
    let gateway =
        with_headers()
            .folder()
            .serve_with(&["--wsdl", "api.wsdl", "--backend", &backend.url()]);
    assert_holds(&gateway.banner, "POST    /api/call");
    let request = r#"{"a":1,"$headers":{"locale":"en","user":2}}"#;
    assert_eq!(
        gateway
            .request("POST /api/call", &[JSON], request.as_bytes())
            .text(),
        request
    );
}

#[test]
fn addressing_headers_are_sent_where_the_binding_asks() {
    let service = Contract {
        more: r#"<p:Policy xmlns:p="http://www.w3.org/ns/ws-policy" Id="P"><m:Addressing xmlns:m="http://www.w3.org/2007/05/addressing/metadata"/></p:Policy>"#.to_owned(),
        binding: r##"<p:PolicyReference xmlns:p="http://www.w3.org/ns/ws-policy" URI="#P"/><soap:binding/>"##,
        ..plain()
    }
    .serve();
    let message_id = || {
        service.maps("{}", "");
        let request = service.last_request();
        assert_holds(
            request.text(),
            r#"<wsa:Action xmlns:wsa="http://www.w3.org/2005/08/addressing">urn:call</wsa:Action>"#,
        );
        assert_holds(
            request.text(),
            &format!(">{}/soap</wsa:To>", service.backend.url()),
        );
        request.text().split_once("urn:uuid:").unwrap().1[..36].to_owned()
    };
    assert_ne!(message_id(), message_id());
}

/// Adds a port `Admin`, of a port type of its own, with an operation that is also named `call`.
pub fn with_second_port(address: &str) -> Contract {
    let more = format!(
        r#"<portType name="Admin"><operation name="call"><input message="t:m"/><output message="t:m"/></operation></portType>
        <binding name="Admin" type="t:Admin"><soap:binding/><operation name="call"><soap:operation soapAction="urn:admin"/></operation></binding>
        <service name="First"><port name="Soap" binding="t:Soap"><soap:address location="http://backend.invalid/soap"/></port>
        <port name="Admin" binding="t:Admin"><soap:address location="{address}"/></port></service>"#
    );
    Contract { more, ..plain() }
}

#[test]
fn each_port_is_called_at_its_own_address_unless_one_is_chosen() {
    let backend = Mock::echo();
    let contract = with_second_port("http://backend.invalid/admin");
    let gateway = Folder::new()
        .file(
            "api.wsdl",
            contract
                .wsdl()
                .replace("http://backend.invalid", &backend.url()),
        )
        .file("api.yaml", "auth: none\nsoap: { wsdl: api.wsdl }")
        .serve();
    for call in ["POST /api/call", "POST /api/call_Admin"] {
        assert_eq!(gateway.request(call, &[JSON], b"{}").status(), 200);
    }
    assert_eq!(backend.calls(), ["POST /soap", "POST /admin"]);

    let chosen = contract.serve_with("port: Admin", "");
    chosen.maps("{}", "");
    assert_eq!(
        chosen.last_request().header("soapaction"),
        Some("\"urn:admin\"")
    );
}

#[test]
fn a_wsdl_may_import_another_have_no_service_and_overload_a_name() {
    let interface = r#"<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:o="urn:o" targetNamespace="urn:o">
        <message name="Int"><part name="v" type="x:int"/></message><message name="Text"><part name="v" type="x:string"/></message>
        <portType name="Calls">
          <operation name="call"><input name="int" message="o:Int"/><output message="o:Int"/></operation>
          <operation name="call"><input name="text" message="o:Text"/><output message="o:Text"/></operation>
        </portType></definitions>"#;
    let binding = r#"<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:o="urn:o" targetNamespace="urn:t">
        <import namespace="urn:o" location="interface.wsdl"/>
        <binding name="Soap" type="o:Calls"><soap:binding style="rpc"/>
          <operation name="call"><input name="text"/></operation><operation name="call"><input name="int"/></operation>
        </binding></definitions>"#;
    let service = Service::start(
        Folder::new()
            .file("api.wsdl", binding)
            .file("interface.wsdl", interface),
        "",
        "",
    );
    service.maps(r#"{"v":"a"}"#, "<v>a</v>");
    assert_eq!(
        service
            .gateway
            .request("POST /api/call_2", &[JSON], br#"{"v":1}"#)
            .text(),
        r#"{"v":1}"#
    );
}
