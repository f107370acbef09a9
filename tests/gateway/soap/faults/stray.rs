//! Faults that are not written or placed as SOAP prescribes.

use serde_json::json;

use crate::soap::{Contract, Service, XML, assert_holds, assert_unreadable, envelope};

const PARTS: &str = "<faultcode>5001</faultcode><faultstring>No such account</faultstring>";
const BALANCE: &str = r#"<element name="balance" type="int"/>"#;

/// The same fault, as different servers write it.
fn spellings() -> Vec<String> {
    let soap12 = "<Code><Value>5001</Value></Code><Reason><Text>No such account</Text></Reason>";
    vec![
        format!("<s:Fault>{PARTS}</s:Fault>"),
        format!("<s:fault>{PARTS}</s:fault>"),
        format!("<ServiceFault>{PARTS}</ServiceFault>"),
        format!(r#"<t:status id="a">{PARTS}</t:status>"#),
        format!("<t:a><b><c>{PARTS}</c></b></t:a>"),
        format!(r#"<Fault xmlns="urn:other">{soap12}</Fault>"#),
        format!("<problem>{soap12}</problem>"),
        "<Fault><faultCode>5001</faultCode><faultString>No such account</faultString></Fault>"
            .into(),
        "<s:Fault><FaultCode>5001</FaultCode><FaultString>No such account</FaultString></s:Fault>"
            .into(),
        "<E><FAULT_CODE>5001</FAULT_CODE><FAULT_STRING>No such account</FAULT_STRING></E>".into(),
        "<AppFault><code>5001</code><message>No such account</message></AppFault>".into(),
        PARTS.into(),
    ]
}

fn rpc(bound: &'static str) -> Contract {
    Contract {
        parts: r#"<part name="balance" type="x:int"/>"#,
        binding: r#"<soap:binding style="rpc"/>"#,
        bound,
        ..Contract::of("")
    }
}

#[track_caller]
fn assert_fault(service: &Service, request: &str, body: &str) {
    service.will_answer(200, &[XML], envelope("", body));
    let reply = service.post(request);
    assert_eq!(reply.status(), 502, "{body} gave {}", reply.text());
    let fault = &reply.problem(502, "soap_fault")["fault"];
    assert_eq!(
        (&fault["code"], &fault["message"]),
        (&"5001".into(), &"No such account".into()),
        "{body}"
    );
}

#[test]
fn a_fault_is_never_a_result_wherever_it_stands() {
    let open = format!(r#"{BALANCE}<any minOccurs="0" maxOccurs="unbounded"/>"#);
    let one = r#"{"balance": 1}"#;
    for (service, request, wrapper) in [
        (Service::of(BALANCE), "{}", "t:m"),
        (Service::of(&open), "{}", "t:m"),
        (
            Contract::of(&open).serve_with("any: fields", ""),
            "{}",
            "t:m",
        ),
        (
            rpc(r#"<soap:body use="literal" namespace="urn:t"/>"#).serve(),
            one,
            "t:callResponse",
        ),
        (
            rpc(r#"<soap:body use="encoded" namespace="urn:t"/>"#).serve(),
            one,
            "t:callResponse",
        ),
    ] {
        let wrap = |content: &str| format!("<{wrapper}>{content}</{wrapper}>");
        let result = wrap("<balance>7</balance>");
        for fault in spellings() {
            for body in [
                fault.clone(),
                format!("{result}{fault}"),
                format!("{fault}{result}"),
                wrap(&fault),
                wrap(&format!("<balance>7</balance>{fault}")),
                wrap(&format!("<balance>{fault}</balance>")).replace("AppFault", "s:Fault"),
            ] {
                assert_fault(&service, request, &body);
            }
        }
        service.will_answer(200, &[XML], envelope("", &result));
        assert_eq!(service.post(request).text(), r#"{"balance":7}"#);
    }
}

#[test]
fn a_fault_is_never_the_204_of_a_one_way_operation() {
    let service = Contract {
        messages: r#"<input message="t:m"/>"#,
        ..Contract::of(BALANCE)
    }
    .serve();
    for fault in spellings() {
        assert_fault(&service, "{}", &fault);
        assert_fault(&service, "{}", &format!("<t:ack/>{fault}"));
    }
    assert_eq!(service.given_body(200, "<t:ack/>").status(), 204);
}

#[test]
fn a_fault_beside_the_body_is_a_fault() {
    let service = Service::of(BALANCE);
    let whole = envelope("", "<t:m><balance>7</balance></t:m>");
    let fault = format!("<s:Fault>{PARTS}</s:Fault>");
    for place in ["<s:Body>", "</s:Envelope>"] {
        let reply = service.given(
            200,
            &[XML],
            whole.replace(place, &format!("{fault}{place}")),
        );
        assert_eq!(
            reply.problem(502, "soap_fault")["detail"],
            "No such account"
        );
    }
}

#[test]
fn a_stray_fault_keeps_its_content_and_its_declared_type() {
    let service = Contract {
        more: r#"<message name="Missing"><part name="detail" element="t:missing"/></message>"#.into(),
        messages: r#"<input message="t:m"/><output message="t:m"/><fault name="NotFound" message="t:Missing"/>"#,
        ..Contract::of(BALANCE)
    }
    .and(r#"<element name="missing"><complexType><sequence><element name="id" type="int"/></sequence></complexType></element>"#)
    .serve();
    let fault = |body: &str, status| {
        service.given_body(200, body).problem(status, "soap_fault")["fault"].take()
    };
    let missing = "<t:missing><id>4</id></t:missing>";
    for body in [
        missing.to_owned(),
        format!("<Fault><Detail>{missing}</Detail></Fault>"),
    ] {
        assert_eq!(fault(&body, 422)["detail"], json!({"id": 4}));
    }
    let in_attributes = r#"<t:m><Fault code="7" message="Closed"/></t:m>"#;
    assert_eq!(
        fault(in_attributes, 502),
        json!({"code": "7", "message": "Closed"})
    );
    assert_eq!(fault("<Fault>Closed</Fault>", 502)["message"], "Closed");
    assert_eq!(
        fault("<AppError><retry>5</retry></AppError>", 502)["detail"],
        json!({"$any": [{"name": "retry", "value": "5"}]})
    );
    // A mapping may hide the result's fields from callers.
    assert_eq!(
        fault(&format!("<t:m><balance>7</balance>{PARTS}</t:m>"), 502),
        json!({"code": "5001", "message": "No such account"})
    );
}

const ALARM: &str = r#"<complexType name="Alarm"><sequence><element name="faultcode" type="int"/><element name="faultstring" type="string"/></sequence></complexType>"#;

#[test]
fn a_declared_type_with_the_fields_of_a_fault_is_data() {
    let service = Contract::of(r#"<element name="Fault" type="t:Alarm"/><element name="other" type="anyType" minOccurs="0"/>"#)
        .and(ALARM)
        .serve();
    let alarm = json!({"faultcode": 5001, "faultstring": "No such account"});
    let content =
        format!(r#"<Fault>{PARTS}</Fault><other i:type="t:Alarm">{PARTS}</other><new>1</new>"#);
    let reply = service
        .given_body(200, &format!("<t:m>{content}</t:m>"))
        .json();
    assert_eq!(
        (&reply["Fault"], &reply["other"]["faultcode"]),
        (&alarm, &5001.into())
    );
    assert_fault(
        &service,
        "{}",
        &format!("<t:m><s:Fault>{PARTS}</s:Fault></t:m>"),
    );

    let encoded = Contract {
        parts: r#"<part name="alarm" type="t:Alarm"/>"#,
        ..rpc(r#"<soap:body use="encoded" namespace="urn:t"/>"#)
    }
    .and(ALARM)
    .serve();
    for body in [
        format!("<t:callResponse><return>{PARTS}</return></t:callResponse>"),
        format!(
            r##"<t:callResponse><alarm href="#a"/></t:callResponse><multiRef id="a">{PARTS}</multiRef>"##
        ),
        format!(
            r##"<Fault id="a" e:root="0">{PARTS}</Fault><t:callResponse><alarm href="#a"/></t:callResponse>"##
        ),
    ] {
        encoded.will_answer(200, &[XML], envelope("", &body));
        let whole = json!({"alarm": alarm});
        assert_eq!(encoded.post(&whole.to_string()).json(), whole, "{body}");
    }
}

#[test]
fn a_new_field_that_only_resembles_a_fault_is_data() {
    let service = Service::of(BALANCE);
    for new in [
        "<isDefault><a>1</a></isDefault>",
        "<faultCode>17</faultCode>",
        "<lastFault><when>2020</when></lastFault>",
        "<errorMargin>5</errorMargin>",
        "<faultcode>0</faultcode><faultstring/>",
        r#"<Fault i:nil="true"/>"#,
        "<fault>false</fault>",
        "<refund><code>4</code><reason>Damaged</reason></refund>",
        "<note>&lt;Fault>&lt;faultcode>1&lt;/faultcode>&lt;/Fault></note>",
    ] {
        let reply = service.given_body(200, &format!("<t:m><balance>7</balance>{new}</t:m>"));
        assert_holds(reply.text(), r#"{"balance":7,"$any":"#);
    }
    let body = "<t:m><balance>7</balance></t:m><hasError>false</hasError>";
    assert_eq!(service.given_body(200, body).status(), 200);
}

#[test]
fn an_error_in_place_of_the_result_is_not_an_empty_result() {
    let service = Service::of(r#"<element name="row" type="int" minOccurs="0" maxOccurs="9"/>"#);
    for content in [
        "<Error><Code>5001</Code><Message>No such account</Message></Error>",
        r#"<new i:type="s:Fault"><code>5001</code><message>No such account</message></new>"#,
    ] {
        assert_fault(&service, "{}", &format!("<t:m>{content}</t:m>"));
    }
    for content in [
        "<Exception>No such account</Exception>",
        "<errCode>1</errCode><errMsg>No such account</errMsg>",
    ] {
        let reply = service.given_body(200, &format!("<t:m>{content}</t:m>"));
        assert_holds(
            &reply.problem(502, "soap_fault").to_string(),
            "No such account",
        );
    }
    let reply = service.given_body(200, "<t:m><errorCode>0</errorCode></t:m>");
    assert_holds(reply.text(), r#""$any":[{"name":"errorCode""#);
}

#[test]
fn a_record_in_open_content_may_have_the_fields_of_a_fault() {
    let service = Service::of(r#"<any maxOccurs="9"/>"#);
    for content in [
        "<set><Table><Vin>1</Vin><FAULT_CODE>P0300</FAULT_CODE><FAULT_REASON>Misfire</FAULT_REASON></Table></set>",
        "<GroundFault><amps>3</amps></GroundFault>",
    ] {
        let reply = service.given_body(200, &format!("<t:m>{content}</t:m>"));
        assert_holds(reply.text(), r#"{"$any":[{"name":"#);
    }
}

#[test]
fn mappings_and_soap_clients_see_a_stray_fault() {
    let service = Contract::of(BALANCE).serve_with(
        "",
        "operations: { call: { faults: { '5001': 404 }, response: { set: { /seen: 'true' } } } }",
    );
    let stray = envelope(
        "",
        &format!("<t:m><balance>7</balance></t:m><E>{PARTS}</E>"),
    );
    service
        .given(200, &[XML], &stray)
        .problem(404, "soap_fault");

    let service = Contract::of(BALANCE).serve_with("", "publish: { soap: {} }");
    service.will_answer(200, &[XML], &stray);
    let request = envelope("", "<t:m/>");
    let reply = service
        .gateway
        .request("POST /api/soap", &[XML], request.as_bytes());
    assert_eq!(reply.status(), 500, "{}", reply.text());
    assert_holds(reply.text(), "<faultstring>No such account</faultstring>");
}

#[test]
fn an_envelope_in_a_wrong_namespace_is_named() {
    let service = Service::of(BALANCE);
    let whole = envelope("", "<t:m/>").replace("soap/envelope/", "soap/envelope");
    for status in [200, 500] {
        assert_unreadable(
            &service.given(status, &[XML], &whole),
            "found one in the namespace `http://schemas.xmlsoap.org/soap/envelope`",
        );
    }
    assert_unreadable(
        &service.given(200, &[XML], "<Envelope><Body/></Envelope>"),
        "found one in no namespace",
    );
}
