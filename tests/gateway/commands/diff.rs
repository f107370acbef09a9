//! `diff`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::run;
use crate::harness::{Folder, SECRET};
use crate::soap::{Contract, ENCODED, LITERAL, assert_holds};

const NO_CHANGE: &str = "0 breaking, 0 compatible\n";

/// Whether the request breaks, and whether the reply does.
type Broken = (bool, bool);

/// Whether the request and the reply break, when both change alike. There must be some change.
#[track_caller]
fn breaks(old: &Contract, new: &Contract) -> Broken {
    let folder = Folder::new()
        .file("old.wsdl", old.wsdl())
        .file("new.wsdl", new.wsdl());
    let ended = folder.run(&["diff", "old.wsdl", "new.wsdl", "--json"]);
    let report: Value = serde_json::from_slice(&ended.stdout).unwrap();
    let changes = report["changes"].as_array().unwrap();
    assert!(
        !changes.is_empty(),
        "no change from {} to {}",
        old.schema,
        new.schema
    );
    assert_eq!(ended.status.code(), Some((report["breaking"] != 0).into()));
    let breaks = |side| {
        changes.iter().any(|change| {
            change["breaking"] == true && change["place"].as_str().unwrap().starts_with(side)
        })
    };
    (breaks("request"), breaks("reply"))
}

const NEITHER: Broken = (false, false);
const REQUEST: Broken = (true, false);
const REPLY: Broken = (false, true);
const BOTH: Broken = (true, true);

/// Each row has two contents of a message, what breaks on going from the first to the second, and on going back.
#[track_caller]
fn assert_changes(contract: impl Fn(&str) -> Contract, rows: &[(&str, &str, [Broken; 2])]) {
    for (first, second, expected) in rows {
        let (old, new) = (contract(first), contract(second));
        assert_eq!(
            [breaks(&old, &new), breaks(&new, &old)],
            *expected,
            "{first} and {second}"
        );
    }
}

fn sequence(content: &str) -> Contract {
    Contract::with_type(&format!("<sequence>{content}</sequence>"))
}

#[test]
fn changes_to_an_element() {
    let element = |attributes: &str| sequence(&format!(r#"<element name="a" {attributes}/>"#));
    let int = r#"type="int""#;
    assert_changes(
        element,
        &[
            (int, r#"type="long""#, [REPLY, REQUEST]),
            (int, r#"type="decimal""#, [REPLY, REQUEST]),
            (int, r#"type="short""#, [REQUEST, NEITHER]),
            (int, r#"type="string""#, [BOTH, BOTH]),
            (r#"type="date""#, r#"type="dateTime""#, [BOTH, BOTH]),
            (r#"type="date""#, r#"type="string""#, [REPLY, REQUEST]),
            (r#"type="decimal""#, r#"type="double""#, [REPLY, REQUEST]),
            (int, r#"type="int" nillable="true""#, [REPLY, REQUEST]),
            (int, r#"type="int" maxOccurs="2""#, [BOTH, BOTH]),
            (
                r#"type="int" maxOccurs="2""#,
                r#"type="int" maxOccurs="3""#,
                [NEITHER, REQUEST],
            ),
            (
                r#"type="string""#,
                r#"type="string" minOccurs="0""#,
                [REPLY, REQUEST],
            ),
            (
                r#"type="int" fixed="1""#,
                r#"type="int" fixed="2""#,
                [REQUEST, REQUEST],
            ),
        ],
    );
}

#[test]
fn changes_to_facets() {
    let restricted = |text: &str| {
        let (base, facets) = text.split_once(' ').unwrap_or((text, ""));
        sequence(&format!(
            r#"<element name="a"><simpleType><restriction base="{base}">{facets}</restriction></simpleType></element>"#
        ))
    };
    let tighter = [REQUEST, NEITHER];
    assert_changes(
        restricted,
        &[
            ("string", r#"string <maxLength value="9"/>"#, tighter),
            (
                r#"string <minLength value="1"/>"#,
                r#"string <minLength value="2"/>"#,
                tighter,
            ),
            ("string", r#"string <pattern value="a+"/>"#, tighter),
            ("string", r#"string <enumeration value="a"/>"#, tighter),
            (
                r#"string <enumeration value="a"/><enumeration value="b"/>"#,
                r#"string <enumeration value="a"/>"#,
                tighter,
            ),
            (
                r#"int <minInclusive value="-2"/>"#,
                r#"int <minInclusive value="-1"/>"#,
                tighter,
            ),
            (
                r#"decimal <maxInclusive value="9"/>"#,
                r#"decimal <maxExclusive value="9"/>"#,
                tighter,
            ),
            (
                r#"decimal <fractionDigits value="3"/>"#,
                r#"decimal <fractionDigits value="2"/>"#,
                tighter,
            ),
            (
                r#"date <minInclusive value="2000-01-01"/>"#,
                r#"date <minInclusive value="2001-01-01"/>"#,
                tighter,
            ),
            (
                r#"string <enumeration value="ab"/>"#,
                r#"string <maxLength value="1"/>"#,
                [REQUEST, REQUEST],
            ),
        ],
    );
}

#[test]
fn changes_to_content() {
    let [a, b, c] =
        ["a", "b", "c"].map(|name| format!(r#"<element name="{name}" type="string"/>"#));
    let (both, optional) = (
        a.clone() + &b,
        a.clone() + &b.replace("/>", r#" minOccurs="0"/>"#),
    );
    let (two, three) = (
        format!("<choice>{a}{b}</choice>"),
        format!("<choice>{a}{b}{c}</choice>"),
    );
    let longer = format!("<choice>{a}<sequence>{b}{c}</sequence></choice>");
    assert_changes(
        sequence,
        &[
            (&a, &both, [REQUEST, BOTH]),
            (&a, &optional, [NEITHER, BOTH]),
            (&a, &b, [BOTH, BOTH]),
            (&a, &two, [REPLY, BOTH]),
            (&two, &three, [NEITHER, BOTH]),
            (&two, &longer, [REQUEST, BOTH]),
            (
                &longer,
                &longer.replace("</choice>", r#"<element name="d" type="int"/></choice>"#),
                [NEITHER, BOTH],
            ),
            (
                &a,
                &(a.clone() + r#"<any minOccurs="0"/>"#),
                [NEITHER, BOTH],
            ),
        ],
    );
}

#[test]
fn changes_to_derived_types() {
    let with = |derived: &str| {
        let extension = |name| {
            format!(
                r#"<complexType name="{name}"><complexContent><extension base="t:Base"/></complexContent></complexType>"#
            )
        };
        sequence(r#"<element name="a" type="t:Base"/>"#)
            .and(r#"<complexType name="Base"><attribute name="id" type="int"/></complexType>"#)
            .and(&String::from_iter(
                derived.split_whitespace().map(extension),
            ))
    };
    assert_changes(
        with,
        &[("A", "A B", [NEITHER, REQUEST]), ("", "A", [NEITHER, BOTH])],
    );
}

#[test]
fn a_change_in_a_long_cycle_of_types_is_found_once_at_its_nearest_place() {
    let cycle = |last: &str| {
        let link = |index: usize| {
            format!(
                r#"<complexType name="t{index}"><sequence><element name="next" type="t:t{}" minOccurs="0"/></sequence></complexType>"#,
                index + 1
            )
        };
        sequence(r#"<element name="far" type="t:t0"/><element name="near" type="t:t190"/>"#)
            .and(&String::from_iter((0..210).map(link)))
            .and(&format!(r#"<complexType name="t210"><sequence><element ref="t:m" minOccurs="0"/><element name="v" type="{last}"/></sequence></complexType>"#))
            .wsdl()
    };
    let folder = Folder::new()
        .file("old.wsdl", cycle("string"))
        .file("new.wsdl", cycle("boolean"));
    let line = |side| {
        format!(
            "breaking    POST /api/call: {side} /near{}/v: was string, and is now boolean\n",
            "/next".repeat(20)
        )
    };
    assert_eq!(
        run(&folder, "diff old.wsdl new.wsdl", 1).output,
        line("request") + &line("reply") + "2 breaking, 0 compatible\n"
    );
}

#[test]
fn what_callers_cannot_see_is_no_change() {
    for wsdl in [LITERAL, ENCODED] {
        let new = wsdl
            .replace("urn:t", "urn:v2")
            .replace("Numbers", "Longs")
            .replace("Open", "Ajar")
            .replace("backend.invalid", "new.invalid");
        let folder = Folder::new().file("old.wsdl", wsdl).file("new.wsdl", new);
        assert_eq!(run(&folder, "diff old.wsdl new.wsdl", 0).output, NO_CHANGE);
    }
}

#[test]
fn changes_to_a_policy() {
    let diff = |old: &str, new: &str, code| {
        let gateway = format!("issuers: {{ corp: {{ issuer: corp, secret: '{SECRET}' }} }}");
        let mut folder = Folder::new().file("api.wsdl", LITERAL);
        for (name, policy) in [("old", old), ("new", new)] {
            let mut api = json!({"auth": "none", "soap": {"wsdl": "../api.wsdl"}, "docs": false});
            let changes: Value = serde_json::from_str(&format!("{{{policy}}}")).unwrap();
            api.as_object_mut()
                .unwrap()
                .extend(changes.as_object().unwrap().clone());
            folder = folder
                .file(&format!("{name}/api.yaml"), api.to_string())
                .file(&format!("{name}/gateway.yaml"), &gateway);
        }
        run(&folder, "diff old new", code).output
    };
    let token = r#""auth": {"issuer": "corp", "audience": "a"}"#;
    for (old, new, change, code_going_back) in [
        ("", token, "auth: now needed", 0),
        (
            token,
            r#""auth": {"issuer": "corp", "audience": "b"}"#,
            "auth: now needed",
            1,
        ),
        (
            token,
            r#""auth": {"issuer": "corp", "audience": "a", "scopes": ["s"]}"#,
            "the scope \"s\" is now needed",
            0,
        ),
        (
            "",
            r#""limits": {"request_body": "1KB"}"#,
            "went from 10485760 to 1000",
            0,
        ),
        (
            "",
            r#""limits": {"rate": "5/s"}"#,
            "went from unlimited to 5",
            0,
        ),
        (
            r#""operations": {"call": {"route": ["POST /call", "GET /{zip}"]}}"#,
            "",
            "GET /api/{zip}: the operation is gone",
            0,
        ),
        (
            "",
            r#""operations": {"call": {"faults": {"Refusal": 404}}}"#,
            "the status 422 is no longer given",
            1,
        ),
        (
            "",
            r#""soap": {"wsdl": "../api.wsdl", "numbers": "strings"}"#,
            "reply /height: was integer, and is now string",
            1,
        ),
        (
            r#""soap": {"wsdl": "../api.wsdl", "headers": ["session"]}"#,
            "",
            "request /$headers: is gone",
            0,
        ),
    ] {
        assert_holds(&diff(old, new, 1), change);
        diff(new, old, code_going_back);
    }
}

#[test]
fn a_header_that_is_newly_required_breaks_callers() {
    let policy = |name: &str, required: &str| {
        let headers =
            format!("{{ properties: {{ {name}: {{ type: string }} }}, required: [{required}] }}");
        format!(
            "auth: none\nbackend: {{ url: 'http://127.0.0.1:9' }}\n\
             operations: {{ read: {{ route: GET /, input: {{ headers: {headers} }} }} }}"
        )
    };
    let folder = Folder::new()
        .file("optional/api.yaml", policy("X-Tenant", ""))
        .file("required/api.yaml", policy("X-Tenant", "X-Tenant"))
        .file("respelt/api.yaml", policy("x-tenant", "x-tenant"));
    let diff = |old, new| String::from_utf8(folder.run(&["diff", old, new]).stdout).unwrap();
    let report = diff("optional", "required");
    assert!(report.contains("X-Tenant: is now required"), "{report}");
    assert!(report.ends_with("1 breaking, 0 compatible\n"), "{report}");
    assert_eq!(diff("required", "respelt"), NO_CHANGE);
}

#[test]
fn a_contract_that_cannot_be_read_exits_2() {
    assert_holds(
        &run(&sequence("").folder(), "diff api.wsdl none.wsdl", 2).errors,
        "none.wsdl",
    );
}

#[test]
fn no_corpus_wsdl_differs_from_itself() {
    let Some(corpus) = std::env::var_os("FOREGATE_CORPUS") else {
        // Written past the test runner's capture, so that it shows.
        return std::io::Write::write_all(
            &mut std::io::stderr(),
            b"skipped the corpus diff: FOREGATE_CORPUS is not set\n",
        )
        .unwrap();
    };
    let corpus = PathBuf::from(corpus);
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(corpus.join("manifest.json")).unwrap()).unwrap();
    let mut unreadable = Vec::new();
    for service in manifest.as_array().unwrap() {
        let path = |file: &Value| corpus.join(file.as_str().unwrap()).display().to_string();
        let mut args = vec![
            "diff".to_owned(),
            path(&service["entry"]),
            path(&service["entry"]),
        ];
        args.extend(
            service["url_map"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(url, file)| format!("--location={url}={}", path(file))),
        );
        let ended = Folder::new().run(&Vec::from_iter(args.iter().map(String::as_str)));
        match ended.status.code() {
            Some(2) => unreadable.push(service["name"].as_str().unwrap()),
            _ => assert_eq!(
                String::from_utf8_lossy(&ended.stdout),
                NO_CHANGE,
                "{}",
                args[1]
            ),
        }
    }
    // That WSDL has only HTTP bindings.
    assert_eq!(unreadable, ["amazon-sqs"]);
}
