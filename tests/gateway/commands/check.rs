//! `check`, `openapi` and `serve --wsdl`.

use serde_json::{Value, json};

use super::{as_saved, assert_fails, run};
use crate::harness::Folder;
use crate::soap::{Contract, LITERAL, assert_holds};

const POLICY: &str = "auth: none\nsoap:\n  wsdl: api.wsdl\n";

/// Beside `call`, an operation `broken` whose type is not defined.
pub fn partly_broken() -> Contract {
    Contract {
        more: r#"<message name="b"><part name="v" type="t:Missing"/></message><portType name="B"><operation name="broken"><input message="t:b"/></operation></portType>
            <binding name="B" type="t:B"><soap:binding/><operation name="broken"/></binding>"#.to_owned(),
        ..Contract::of("")
    }
}

#[test]
fn each_operation_gets_a_verdict() {
    let good = Contract::of("").folder();
    assert_eq!(
        run(&good, "check api.wsdl", 0).output,
        "supported    api: call\nno mistakes\n"
    );

    let report: Value =
        serde_json::from_str(&run(&partly_broken().folder(), "check api.wsdl --json", 1).output)
            .unwrap();
    assert_eq!(
        report["operations"][0],
        json!({"api": "api", "name": "call", "supported": true, "reason": null})
    );
    assert_eq!(report["operations"][1]["supported"], false);
    let reason = report["operations"][1]["reason"].as_str().unwrap();
    assert!(
        reason.starts_with("api.wsdl:6:") && reason.contains("Missing"),
        "{reason}"
    );
}

#[test]
fn an_operation_that_cannot_be_served_fails_a_policy_unless_it_is_left_out() {
    let folder = partly_broken().folder().file("api.yaml", POLICY);
    assert_fails(&folder, "openapi .", "Missing");
    run(
        &folder.file("api.yaml", format!("{POLICY}operations: {{ call: {{}} }}")),
        "check .",
        0,
    );
}

#[test]
fn a_broken_document_gets_its_file_line_and_cause() {
    let importing =
        Contract::of(r#"<element ref="t:v"/>"#).and(r#"<include schemaLocation="sub/v.xsd"/>"#);
    let schema = |content: &str| {
        format!("<schema xmlns=\"http://www.w3.org/2001/XMLSchema\">\r\n\r\n{content}\r\n</schema>")
    };
    for (content, cause) in [
        (r#"<element name="v"></elements>"#, "elements"),
        (r#"<element name="v" name="w"/>"#, "repeated"),
        (r#"<element name="v" type="q:int"/>"#, "prefix"),
        (r#"<element name="v" type="integr"/>"#, "integr"),
        ("<element name='v' xmlns:q='urn:\u{1}'/>", "U+0001"),
        ("<element name='v' fixed='\u{1}'/>", "U+0001"),
        ("<element name=\"v\">&nbsp;</element>", "no known entity"),
    ] {
        let printed = run(
            &importing.folder().file("sub/v.xsd", schema(content)),
            "check api.wsdl",
            1,
        );
        let said = printed.output + &printed.errors;
        assert_holds(&said, "sub/v.xsd:3");
        assert_holds(&said, cause);
    }
    assert_holds(
        &run(&importing.folder(), "check api.wsdl", 1).output,
        "api.wsdl:4: cannot import `sub/v.xsd`",
    );
    assert_fails(
        &Folder::new(),
        "check none.wsdl",
        "none.wsdl: the file cannot be read",
    );
    assert_fails(
        &Folder::new().file("a.wsdl", "<html><body>Log in</body></html>"),
        "check a.wsdl",
        "this is a web page",
    );
    assert_fails(
        &Folder::new().file("a.wsdl", ""),
        "check a.wsdl",
        "a.wsdl:1",
    );
}

#[test]
fn a_policy_that_does_not_fit_its_wsdl_gets_a_suggestion() {
    for (more, cause) in [
        ("  port: Sop", "expected one of `Soap`"),
        ("  headers: [sesion]", "did you mean `session`"),
        ("operations: { cal: {} }", "did you mean `call`"),
        (
            "operations: { call: { route: 'GET /{txt}' } }",
            "did you mean `text`",
        ),
    ] {
        let folder = Folder::new()
            .file("api.wsdl", LITERAL)
            .file("api.yaml", format!("{POLICY}{more}"));
        assert_fails(&folder, "check .", "api.yaml:4");
        assert_fails(&folder, "check .", cause);
    }
}

#[test]
fn files_as_people_save_them_give_the_same_document() {
    let wsdl = Contract::of(r#"<element ref="t:größe"/>"#)
        .and(r#"<include schemaLocation="more%20types\size é.xsd"/>"#)
        .wsdl();
    let schema = "<schema xmlns=\"http://www.w3.org/2001/XMLSchema\">\n<element name=\"größe\" type=\"int\"><annotation><documentation>In\ncm</documentation></annotation></element></schema>";
    let policy =
        "auth: none\ndescription: |\n  Größen\n  in cm\nsoap:\n  wsdl: my files/an api.wsdl\n";
    let document = |[wsdl, schema, policy]: [Vec<u8>; 3]| {
        let folder = Folder::new()
            .file("my files/an api.wsdl", wsdl)
            .file("my files/more types/size é.xsd", schema)
            .file("api.yaml", policy);
        run(&folder, "openapi .", 0).output
    };
    let texts = [&wsdl, schema, policy];
    let clean = document(texts.map(Vec::from));
    assert_holds(&clean, r#""größe""#);
    for form in 0..4 {
        assert_eq!(
            document(texts.map(|text| as_saved(text)[form].clone())),
            clean
        );
    }
}

#[test]
fn a_no_break_space_in_a_policy_is_named() {
    let folder = Folder::new().file("api.yaml", format!("title:\u{a0}Orders\n{POLICY}"));
    assert_fails(
        &folder,
        "check .",
        "api.yaml:1: this line has a no-break space",
    );
}

#[test]
fn a_wsdl_has_an_openapi_document_and_its_example_is_a_valid_request() {
    let folder = Folder::new().file("api.wsdl", LITERAL);
    let document: Value =
        serde_json::from_str(&run(&folder, "openapi api.wsdl", 0).output).unwrap();
    let operation = &document["paths"]["/api/call"]["post"];
    assert_holds(&operation.to_string(), "Gives the record back");
    let example = operation["requestBody"]["content"]["application/json"]["example"].to_string();
    run(
        &folder.file("example.json", example),
        "translate api.wsdl call example.json",
        0,
    );
}

#[test]
fn a_wsdl_by_itself_is_served_on_loopback_only_and_needs_an_address() {
    assert_fails(
        &Contract::of("").folder(),
        "serve --wsdl api.wsdl --listen 0.0.0.0:0",
        "must be a loopback address",
    );
    let unaddressed = Contract::of("")
        .wsdl()
        .replace("http://backend.invalid/soap", "REPLACE_ME");
    assert_fails(
        &Folder::new().file("api.wsdl", unaddressed),
        "serve --wsdl api.wsdl",
        "give --backend",
    );
}
