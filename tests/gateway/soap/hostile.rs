//! Contracts made to exhaust whoever loads them.

use std::process::Command;

use super::{Contract, assert_holds};
use crate::harness::Folder;

/// Runs `foregate openapi` with 512MiB of memory, and a cap on processor time that only a runaway meets.
/// Gives its exit code, which a signal would leave it without, and its errors.
fn load(folder: &Folder) -> (Option<i32>, String) {
    let output = Command::new("sh")
        .args([
            "-c",
            r#"ulimit -v 524288 && ulimit -t 60 && exec "$0" openapi api.wsdl"#,
            env!("CARGO_BIN_EXE_foregate"),
        ])
        .current_dir(folder.path())
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[track_caller]
fn assert_refused(folder: &Folder, cause: &str) {
    let (code, errors) = load(folder);
    assert_eq!(code, Some(1), "{errors:.2000}");
    assert_holds(&errors, cause);
}

#[track_caller]
fn assert_loads(folder: &Folder) {
    assert_eq!(load(folder), (Some(0), String::new()));
}

/// A declaration for each number below `count`, made from it and the next.
fn chain(count: usize, link: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|index| link(index, index + 1)).collect()
}

fn of_type(name: &str) -> Contract {
    Contract::of(&format!(r#"<element name="v" type="t:{name}"/>"#))
}

#[test]
fn deep_nesting_is_refused() {
    let nested = "<sequence>".repeat(100_000) + &"</sequence>".repeat(100_000);
    assert_refused(&Contract::of(&nested).folder(), "api.wsdl:4");
}

#[test]
fn entities_may_be_small_and_internal_only() {
    let with = |entities: &str| {
        let wsdl = Contract::of(r#"<element name="v" type="&e0;"/>"#).wsdl();
        Folder::new()
            .file(
                "api.wsdl",
                wsdl.replace(
                    "<definitions",
                    &format!("<!DOCTYPE definitions [{entities}]><definitions"),
                ),
            )
            .file("type.txt", "int")
    };
    assert_loads(&with(r#"<!ENTITY e0 "int">"#));
    let laughs = chain(40, |this, next| {
        format!(r#"<!ENTITY e{this} "&e{next};&e{next};">"#)
    }) + r#"<!ENTITY e40 "ha">"#;
    for entities in [
        &laughs,
        r#"<!ENTITY e0 "&e0;">"#,
        r#"<!ENTITY e0 SYSTEM "type.txt">"#,
    ] {
        assert_refused(&with(entities), "entit");
    }
}

#[test]
fn groups_that_multiply_or_hold_themselves_are_refused() {
    let group = |this, next| {
        format!(
            r#"<group name="g{this}"><sequence><group ref="t:g{next}"/><group ref="t:g{next}"/></sequence></group>"#
        )
    };
    let last = r#"<group name="g28"><sequence><element name="a" type="int"/></sequence></group>"#;
    let user = || Contract::of(r#"<group ref="t:g0"/>"#);
    assert_refused(
        &user().and(&chain(28, group)).and(last).folder(),
        "`call` is left out",
    );
    assert_refused(&user().and(&group(0, 0)).folder(), "`call` is left out");
}

#[test]
fn attribute_groups_unions_and_substitutes_that_multiply_do_not_run_away() {
    let groups = chain(28, |this, next| {
        format!(
            r#"<attributeGroup name="a{this}"><attributeGroup ref="t:a{next}"/><attributeGroup ref="t:a{next}"/></attributeGroup>"#
        )
    });
    let unions = chain(28, |this, next| {
        format!(
            r#"<simpleType name="u{this}"><union memberTypes="t:u{next} t:u{next}"/></simpleType>"#
        )
    });
    let substitutes = chain(3000, |this, next| {
        format!(r#"<element name="e{next}" substitutionGroup="t:e{this}"/>"#)
    });
    for contract in [
        Contract::with_type(r#"<attributeGroup ref="t:a0"/>"#)
            .and(&groups)
            .and(r#"<attributeGroup name="a28"><attribute name="a"/></attributeGroup>"#),
        of_type("u0")
            .and(&unions)
            .and(r#"<simpleType name="u28"><restriction base="int"/></simpleType>"#),
        Contract::of(&r#"<element ref="t:e0"/>"#.repeat(3000))
            .and(&substitutes)
            .and(r#"<element name="e0" type="int"/>"#),
    ] {
        let (code, errors) = load(&contract.folder());
        assert!(matches!(code, Some(0 | 1)), "{code:?} {errors:.2000}");
    }
}

#[test]
fn derivations_that_loop_or_never_end_are_refused() {
    let simple = |this, next| {
        format!(r#"<simpleType name="t{this}"><restriction base="t:t{next}"/></simpleType>"#)
    };
    let complex = |this, next| {
        format!(
            r#"<complexType name="t{this}"><complexContent><extension base="t:t{next}"/></complexContent></complexType>"#
        )
    };
    for types in [
        simple(0, 0),
        complex(0, 1) + &complex(1, 0),
        chain(10_000, simple),
        chain(10_000, complex),
    ] {
        assert_refused(&of_type("t0").and(&types).folder(), "`call` is left out");
    }
}

#[test]
fn a_long_chain_of_types_and_huge_counts_load() {
    let holder = |this, next| {
        format!(
            r#"<complexType name="t{this}"><sequence><element name="v" type="t:t{next}" minOccurs="4000000000" maxOccurs="99999999999999999999999"/></sequence></complexType>"#
        )
    };
    assert_loads(
        &of_type("t0")
            .and(&chain(10_000, holder))
            .and(r#"<complexType name="t10000"/>"#)
            .folder(),
    );
}

#[test]
fn huge_facets_do_not_run_away() {
    let nested = "(".repeat(50_000) + &")".repeat(50_000);
    for facet in [
        r#"pattern value="((\w{1000}){1000}){1000}""#.to_owned(),
        format!(r#"pattern value="{nested}""#),
        format!(r#"pattern value="{}""#, r"\w".repeat(200_000)),
        format!(
            r#"pattern value="{}{}""#,
            "[a-".repeat(50_000),
            "]".repeat(50_000)
        ),
        r#"minLength value="4000000000""#.to_owned(),
    ] {
        let simple = format!(
            r#"<simpleType name="T"><restriction base="string"><{facet}/></restriction></simpleType>"#
        );
        let (code, errors) = load(&of_type("T").and(&simple).folder());
        assert!(
            matches!(code, Some(0 | 1)),
            "{facet:.40}: {code:?} {errors:.2000}"
        );
    }
}

#[test]
fn imports_may_loop_and_are_limited_in_number() {
    let including = |next: usize| {
        format!(
            r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><include schemaLocation="./{next}.xsd"/></schema>"#
        )
    };
    let first = || {
        Contract::of("")
            .and(r#"<include schemaLocation="0.xsd"/>"#)
            .folder()
    };
    assert_loads(
        &first()
            .file("0.xsd", including(1))
            .file("1.xsd", including(0)),
    );
    let endless = (0..1001).fold(first(), |folder, index| {
        folder.file(&format!("{index}.xsd"), including(index + 1))
    });
    assert_refused(&endless, "more than 1000 documents");
}
