//! The log says where a reply departed from its schema.

use super::{Contract, Service};

const FIELDS: &str =
    r#"<element name="v" type="int" maxOccurs="unbounded"/><element name="flag" type="boolean"/>"#;

/// Each logged location as `kind path`, once the lines of the calls so far have been written.
fn locations(service: &Service) -> Vec<String> {
    service.gateway.get("/last");
    service.gateway.logged("path", "/last");
    let log = service.gateway.log();
    let lines = log.iter().filter(|line| line["event"] == "schema_drift");
    lines
        .inspect(|line| assert!(line["api"] == "api" && line["operation"] == "call"))
        .map(|line| format!("{} {}", line["kind"], line["path"]).replace('"', ""))
        .collect()
}

#[test]
fn each_location_is_logged_once_with_no_values_however_the_call_is_made() {
    for policy in [
        "",
        "operations: { call: { job: {} } }",
        "operations: { call: { response: { status: 200 } } }",
        "operations: { call: { idempotent: true, cache: { ttl: 1h, shared: true } } }",
    ] {
        let service = Contract::of(FIELDS).serve_with("", policy);
        let body = r#"<t:m key="secret"><v>1</v><v/><v/><flag>True</flag><new>secret</new></t:m>"#;
        for _ in 0..2 {
            let reply = service.given_body(200, body).json();
            assert_eq!(reply["v"], serde_json::json!([1, null, null]), "{policy}");
        }
        let expected = [
            "unknown_element /Body/m/@key",
            "unknown_value /Body/m/v",
            "unknown_value /Body/m/flag",
            "unknown_element /Body/m/new",
        ];
        assert_eq!(locations(&service), expected, "{policy}");
        let log = service.gateway.log();
        assert!(log.iter().all(|line| !line.to_string().contains("secret")));
    }
}

#[test]
fn a_required_element_that_is_missing_is_drift() {
    let service = Contract::of(r#"<element name="a"><complexType><sequence><element name="b" type="int"/></sequence></complexType></element>"#).serve();
    service.reads("<a/>", r#"{"a":{}}"#);
    assert_eq!(locations(&service), ["missing_element /Body/m/a/b"]);
}

#[test]
fn a_backend_that_makes_up_names_cannot_fill_the_log() {
    let service = Service::of(FIELDS);
    for call in 0..8 {
        let names = String::from_iter((0..100).map(|index| format!("<n{call}_{index}/>")));
        service.given_body(200, &format!("<t:m>{names}</t:m>"));
    }
    assert_eq!(locations(&service).len(), 256);
    assert_eq!(service.drift("unknown_element"), Some(800.0));
}
