//! References in literal messages, as PHP, SOAP 1.2 and WCF write an object that is used twice.

use super::{Contract, Service};

const Z: &str = r#"xmlns:z="http://schemas.microsoft.com/2003/10/Serialization/""#;
const ENC: &str = r#"xmlns:c="http://www.w3.org/2003/05/soap-encoding""#;
const TWICE: &str = r#"{"billTo":{"name":"Ann"},"shipTo":{"name":"Ann"}}"#;

fn parties(attributes: &str) -> Contract {
    Contract::of(
        r#"<element name="billTo" type="t:Party"/><element name="shipTo" type="t:Party"/>"#,
    )
    .and(&format!(
        r#"<complexType name="Party"><sequence><element name="name" type="string"/>
        <element name="parent" type="t:Party" minOccurs="0"/></sequence>{attributes}</complexType>"#
    ))
}

#[test]
fn a_reference_in_a_literal_reply_gives_a_copy() {
    let service = parties("").serve();
    for (id, reference) in [
        (r#"id="r1""#.to_owned(), r##"href="#r1""##.to_owned()),
        (r#"id="r1""#.to_owned(), r#"ref="r1""#.to_owned()),
        (
            format!(r#"{ENC} c:id="r1""#),
            format!(r#"{ENC} c:ref="r1""#),
        ),
        (
            format!(r#"{Z} z:Id="1""#),
            format!(r#"{Z} z:Ref="1" i:nil="true""#),
        ),
    ] {
        let ann = "<name>Ann</name>";
        service.reads(
            &format!("<billTo {id}>{ann}</billTo><shipTo {reference}/>"),
            TWICE,
        );
        service.reads(
            &format!("<billTo {reference}> </billTo><shipTo {id}>{ann}</shipTo>"),
            TWICE,
        );
    }
    let apart =
        r##"<t:m><billTo href="#a"/><shipTo href="#a"/></t:m><v id="a"><name>Ann</name></v>"##;
    assert_eq!(service.given_body(200, apart).text(), TWICE);
    assert_eq!(service.drift("unknown_element"), None);
}

#[test]
fn a_literal_reference_that_dangles_loops_or_is_ambiguous_is_refused() {
    let service = parties("").serve();
    service.cannot_read(r##"<shipTo href="#a"/>"##, "no element has that id");
    service.cannot_read(
        &format!(r#"<shipTo {Z} z:Ref="1" i:nil="true"/>"#),
        "no element has that id",
    );
    service.cannot_read(
        r##"<billTo id="a"><parent href="#a"/></billTo>"##,
        "leads back to itself",
    );
    service.cannot_read(
        r##"<billTo id="a"><parent id="a"/></billTo><shipTo href="#a"/>"##,
        "more than one element has that id",
    );
}

#[test]
fn links_and_ids_that_are_data_stay_data() {
    parties(r#"<attribute name="id"/><attribute name="href"/>"#)
        .serve()
        .reads(
            r##"<billTo id="a"><name>Ann</name></billTo><shipTo href="#a"/>"##,
            r##"{"billTo":{"id":"a","name":"Ann"},"shipTo":{"href":"#a"}}"##,
        );
    Service::of(r#"<any maxOccurs="9"/>"#).reads(
        r##"<p id="top">x</p><a href="#top"/>"##,
        r##"{"$any":[{"name":"p","attributes":{"id":"top"},"value":"x"},{"name":"a","attributes":{"href":"#top"},"value":""}]}"##,
    );
}

#[test]
fn where_wcf_declares_its_references_only_a_cycle_stays_one() {
    let wsdl = parties(r#"<attribute ref="z:Id"/><attribute ref="z:Ref"/>"#).wsdl();
    let wsdl = wsdl.replace("<types>", &format!(
        r#"<types {Z}><x:schema targetNamespace="http://schemas.microsoft.com/2003/10/Serialization/">
        <x:attribute name="Id" type="x:ID"/><x:attribute name="Ref" type="x:IDREF"/></x:schema>"#
    ));
    let ann = r#"{"Id":"i1","name":"Ann","parent":{"Ref":"i1"}}"#;
    Service::with_wsdl(&wsdl, "").reads(
        &format!(r#"<billTo {Z} z:Id="i1"><name>Ann</name><parent z:Ref="i1"/></billTo><shipTo {Z} z:Ref="i1"/>"#),
        &format!(r#"{{"billTo":{ann},"shipTo":{ann}}}"#),
    );
}
