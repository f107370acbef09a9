//! Contracts as real toolkits write them, and as real servers publish them.

use serde_json::Value;

use super::{assert_fails, run};
use crate::harness::{Folder, Gateway, Mock};
use crate::soap::{Contract, JSON, assert_holds};

const SCHEMA: &str =
    r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="v" type="int"/></schema>"#;

fn patterned(pattern: &str) -> Contract {
    Contract::of(&format!(
        r#"<element name="v"><simpleType><restriction base="string"><pattern value="{pattern}"/></restriction></simpleType></element>"#
    ))
}

fn including(location: &str) -> Contract {
    Contract::of(r#"<element ref="t:v"/>"#)
        .and(&format!(r#"<include schemaLocation="{location}"/>"#))
}

#[test]
fn a_pattern_written_for_dotnet_has_anchors() {
    for (pattern, good, bad) in [
        ("^[0-9]{5}$", "12345", "^12345$"),
        ("^a$|^b+$", "bb", "ab"),
        ("(^a$)|(^$)", "a", "a$"),
        ("^[0-9]+", "12", "a"),
        ("[0-9]+$", "12$", "$12"),
        ("$[0-9]+^2", "$3^2", "32"),
    ] {
        let service = patterned(pattern).serve();
        service.maps(&format!(r#"{{"v":"{good}"}}"#), &format!("<v>{good}</v>"));
        service.refuses(&format!(r#"{{"v":"{bad}"}}"#), "/v", "must match");
    }
    let document = run(&patterned("^[0-9]{5}$").folder(), "openapi api.wsdl", 0).output;
    assert_holds(&document, r#""pattern": "^[0-9]{5}$""#);
}

#[test]
fn a_long_repetition_of_a_class_is_enforced() {
    let service = patterned(r"[\p{L}\p{N} ]{1,4000}").serve();
    let longest = "é".repeat(4000);
    service.maps(
        &format!(r#"{{"v":"{longest}"}}"#),
        &format!("<v>{longest}</v>"),
    );
    for bad in ["", "a!", &format!("{longest}a")] {
        service.refuses(&format!(r#"{{"v":"{bad}"}}"#), "/v", "must match");
    }
}

#[test]
fn a_pattern_that_cannot_be_compiled_is_not_enforced_and_check_says_so() {
    for pattern in ["(?!0)[0-9]+", "(a", "((a{1000}){1000}){1000}"] {
        let contract = patterned(pattern);
        assert_holds(
            &run(&contract.folder(), "check api.wsdl", 0).output,
            &format!("api.wsdl:4: the pattern `{pattern}` is not enforced"),
        );
        contract.serve().maps(r#"{"v":"12"}"#, "<v>12</v>");
    }
}

#[test]
fn an_extension_of_any_type_takes_open_content() {
    let extending = |content: &str| {
        Contract::of(&format!(r#"<element name="v"><complexType><complexContent><extension base="anyType">{content}</extension></complexContent></complexType></element>"#)).serve()
    };
    extending("<sequence/>").maps(
        r#"{"v":{"$any":[{"name":"x","value":"1"}]}}"#,
        "<v><x>1</x></v>",
    );
    let service = extending(r#"<sequence><element name="a" type="int"/></sequence>"#);
    service.maps(r#"{"v":{"a":2}}"#, "<v><a>2</a></v>");
    let json = r#"{"v":{"a":2,"$any":[{"name":"x","value":"1"}]}}"#;
    assert_eq!(
        serde_json::from_str::<Value>(service.writes(json, "<v><x>1</x><a>2</a></v>").text())
            .unwrap(),
        serde_json::from_str::<Value>(json).unwrap()
    );
    extending(r#"<sequence><element name="a" type="int" maxOccurs="9"/></sequence>"#)
        .maps(r#"{"v":[1,2]}"#, "<v><a>1</a><a>2</a></v>");
}

#[test]
fn a_keyword_is_read_in_any_case_and_an_unknown_one_is_a_mistake() {
    let wsdl = Contract {
        parts: r#"<part name="p" type="t:P"/>"#,
        binding: r#"<soap:binding style="rpc"/>"#,
        bound: r#"<soap:body use="encoded"/>"#,
        ..Contract::of("")
    }
    .and(r#"<complexType name="P"><sequence><element name="a" type="int" form="qualified" nillable="true" maxOccurs="unbounded"/></sequence><attribute name="b" use="required"/></complexType>"#)
    .wsdl();
    let folder = |wsdl: &str| {
        Folder::new()
            .file("api.wsdl", wsdl)
            .file("in.json", r#"{"p":{"a":[1,null],"b":"x"}}"#)
    };
    let meaning = |wsdl: &str| {
        ["translate api.wsdl call in.json", "openapi api.wsdl"]
            .map(|line| run(&folder(wsdl), line, 0).output)
    };
    let words = [
        "rpc",
        "encoded",
        "qualified",
        "required",
        "true",
        "unbounded",
    ];
    let spelt = |wsdl: &str, word: &str, new: &str| {
        wsdl.replace(&format!("\"{word}\""), &format!("\"{new}\""))
    };
    let upper = words.iter().fold(wsdl.clone(), |wsdl, word| {
        spelt(&wsdl, word, &word.to_uppercase())
    });
    assert_eq!(meaning(&upper), meaning(&wsdl));
    for word in &words[..4] {
        assert_holds(
            &run(&folder(&spelt(&wsdl, word, "other")), "check api.wsdl", 1).output,
            "found `other`",
        );
    }
}

#[test]
fn an_import_that_answers_with_a_web_page_is_named() {
    for (page, cause) in [
        ("<html><body>Log in</body></html>", "HTML"),
        ("<!doctype html>\n<meta charset=utf-8><p>Log in<br>", "HTML"),
        ("<error>denied</error>", "`error`"),
    ] {
        let server = Mock::start(move |request, connection| match request.call() {
            "GET /api" => connection.reply(200, &[], including("v.xsd").wsdl()),
            _ => connection.reply(200, &[], page),
        });
        let said = run(&Folder::new(), &format!("check {}/api", server.url()), 1).output;
        assert_holds(&said, "cannot import `v.xsd`");
        assert_holds(&said, cause);
        assert_fails(
            &Folder::new(),
            &format!("import {}/api --name a", server.url()),
            "cannot import `v.xsd`",
        );
    }
}

#[test]
fn a_redirect_is_named_with_its_target() {
    let server =
        Mock::start(|_, connection| connection.reply(302, &["Location: /v2/api?wsdl"], ""));
    let url = server.url();
    assert_fails(
        &Folder::new(),
        &format!("check {url}/api"),
        &format!("{url}/v2/api?wsdl"),
    );
    assert_eq!(server.calls(), ["GET /api"]);
}

#[test]
fn a_character_set_in_the_http_header_holds_for_copies_and_refreshes() {
    let declared = Contract::of(r#"<element name="größe" type="int"/>"#).wsdl();
    let undeclared = declared.replace(r#" encoding="UTF-8""#, "");
    let latin = |text: &str| Vec::from_iter(text.chars().map(|c| c as u8));
    for bytes in [latin(&undeclared), latin(&declared), declared.into_bytes()] {
        let server = Mock::start(move |_, connection| {
            connection.reply(
                200,
                &["Content-Type: text/xml; charset=\"ISO-8859-1\""],
                &bytes,
            )
        });
        let folder = Folder::new();
        run(&folder, &format!("import {} --name a", server.url()), 0);
        assert_holds(&run(&folder, "openapi policies", 0).output, "größe");

        let policy = format!("soap: {{ wsdl: '{}', refresh: 10ms }}", server.url());
        let backend = Mock::echo();
        let gateway = Gateway::before(&backend, &policy);
        server.request(3);
        let json = r#"{"größe":1}"#;
        assert_eq!(
            gateway
                .request("POST /api/call", &[JSON], json.as_bytes())
                .text(),
            json
        );
    }
}

#[test]
fn a_character_set_is_read_when_a_space_follows_it() {
    let wsdl = Contract::of(r#"<element name="größe" type="int"/>"#).wsdl();
    let latin = Vec::from_iter(wsdl.chars().map(|c| c as u8));
    let server = Mock::start(move |_, connection| {
        let content_type = "Content-Type: text/xml; charset=ISO-8859-1 ; a=b";
        connection.reply(200, &[content_type], &latin)
    });
    let folder = Folder::new();
    run(&folder, &format!("import {} --name a", server.url()), 0);
    assert_holds(&run(&folder, "openapi policies", 0).output, "größe");
}

#[test]
fn a_url_prefix_maps_to_a_folder() {
    let policy = "auth: none\nsoap:\n  wsdl: api.wsdl\n  locations: { 'http://internal.invalid/': other, 'http://internal.invalid/xsd/': copies }";
    let folder = |location: &str| {
        including(location)
            .folder()
            .file("copies/a b/v.xsd", SCHEMA)
            .file("v.xsd", SCHEMA)
            .file("api.yaml", policy)
    };
    let good = folder("http://INTERNAL.invalid:80/xsd/a%20b/v.xsd");
    run(&good, "check .", 0);
    run(
        &good,
        "check api.wsdl --location http://internal.invalid/xsd=copies",
        0,
    );
    assert_holds(
        &run(
            &folder("http://internal.invalid/xsd/..%2Fv.xsd"),
            "check .",
            1,
        )
        .output,
        "leads out",
    );
}

#[test]
fn a_url_prefix_maps_to_another_which_gets_no_credentials() {
    let schemas = Mock::start(|_, connection| connection.reply(200, &[], SCHEMA));
    let server = Mock::start(|_, connection| {
        connection.reply(
            200,
            &[],
            including("https://internal.invalid:8443/Api.svc?xsd=1").wsdl(),
        )
    });
    let line = format!(
        "check {} --user u:p --location https://internal.invalid:8443/={}/public/",
        server.url(),
        schemas.url()
    );
    run(&Folder::new(), &line, 0);
    assert_eq!(schemas.calls(), ["GET /public/Api.svc?xsd=1"]);
    assert!(server.request(0).header("authorization").is_some());
    assert_eq!(schemas.request(0).header("authorization"), None);
}

#[test]
fn a_policy_may_spell_booleans_and_null_as_yaml_does() {
    let document = |[yes, no, null]: [&str; 3]| {
        let policy = format!(
            "auth: none\nsoap: {{ wsdl: api.wsdl, mtom: {no} }}\noperations: {{ call: {null}, again: {{ operation: call, idempotent: {yes} }} }}"
        );
        run(
            &Contract::of("").folder().file("api.yaml", policy),
            "openapi .",
            0,
        )
        .output
    };
    for words in [["TRUE", "FALSE", "NULL"], ["True", "False", "Null"]] {
        assert_eq!(document(words), document(["true", "false", "null"]));
    }
}
