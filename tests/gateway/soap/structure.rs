//! Complex types: attributes, arrays, groups, derivation, and schemas in several documents.

use super::{Contract, Service};

const A_B: &str = r#"<element name="a" type="int"/><element name="b" type="int"/>"#;

#[test]
fn keys_come_in_any_order_and_leave_in_the_schemas() {
    let service = Service::of(A_B);
    service.writes(r#"{"b":2,"a":1}"#, "<a>1</a><b>2</b>");
    service.refuses(r#"{"a":1}"#, "/b", "is required");
    service.refuses(r#"{"a":1,"B":2}"#, "/B", "did you mean `b`");
    service.refuses(r#"{"a":1,"a":1}"#, "", "given twice");
    service.refuses("[]", "", "expected an object");
    service.refuses(r#"{"a":1,"#, "", "line 1");
    let all_at_once = service
        .post(r#"{"a":"1","b":true,"c":3}"#)
        .problem(400, "invalid_request");
    assert_eq!(all_at_once["errors"].as_array().unwrap().len(), 3);
}

#[test]
fn a_reply_may_be_out_of_order_or_have_more_and_nothing_is_lost() {
    let service = Service::of(
        r#"<element name="a" type="int" maxOccurs="9"/><element name="b" type="int"/>"#,
    );
    service.reads("<a>1</a><b>2</b><a>3</a>", r#"{"a":[1,3],"b":2}"#);
    assert_eq!(service.drift("out_of_order"), Some(1.0));
    service.reads(r#"<b>2</b><b>3</b><t:new k="v"><c>x</c></t:new>"#,
        r#"{"b":2,"$any":[{"name":"b","value":"3"},{"name":"new","namespace":"urn:t","attributes":{"k":"v"},"children":[{"name":"c","value":"x"}]}]}"#);
    assert_eq!(service.drift("unknown_element"), Some(2.0));
    service.reads("<t:b>2</t:b>", r#"{"b":2}"#);
}

#[test]
fn one_part_is_not_unwrapped_further() {
    let service = Service::of(&format!(
        r#"<element name="result"><complexType><sequence>{A_B}</sequence></complexType></element>"#
    ));
    service.maps(
        r#"{"result":{"a":1,"b":2}}"#,
        "<result><a>1</a><b>2</b></result>",
    );
}

#[test]
fn a_repeating_element_is_always_an_array() {
    let service = Contract::with_type(
        r#"<sequence><element name="tag" type="string" minOccurs="0" maxOccurs="2"/></sequence>"#,
    )
    .serve();
    service.maps(r#"{"tag":["a"]}"#, "<tag>a</tag>");
    service.maps(r#"{"tag":[]}"#, "");
    service.refuses(r#"{"tag":"a"}"#, "/tag", "expected an array");
    service.refuses(r#"{"tag":["a","b","c"]}"#, "/tag", "at most 2");
    service.refuses(r#"{"tag":["a",1]}"#, "/tag/1", "expected a string");
    Service::of(r#"<element name="tag" type="string" maxOccurs="2"/>"#).maps("{}", "");
}

#[test]
fn a_type_that_is_one_repeating_element_is_a_plain_array() {
    let service = Contract::of(r#"<element name="ids" type="t:ArrayOfInt" nillable="true"/>"#)
        .and(r#"<complexType name="ArrayOfInt"><sequence><element name="int" type="int" minOccurs="0" maxOccurs="unbounded"/></sequence></complexType>"#)
        .serve();
    service.maps(r#"{"ids":[1,2]}"#, "<ids><int>1</int><int>2</int></ids>");
    service.maps(r#"{"ids":[]}"#, "<ids></ids>");
    service.maps(r#"{"ids":null}"#, r#"<ids xsi:nil="true"/>"#);
    service.cannot_read("<ids><int>1</int><int>x</int></ids>", "at /ids/1");
    service.reads(
        "<ids><int>1</int><more>x</more></ids>",
        r#"{"ids":[1],"$any":[{"name":"ids","children":[{"name":"more","value":"x"}]}]}"#,
    );
}

#[test]
fn attributes_are_keys_and_text_beside_them_is_value() {
    let service = Service::of(
        r#"<element name="price" nillable="true" minOccurs="0"><complexType><simpleContent><extension base="decimal">
             <attribute name="unit" type="string" use="required"/><attribute name="value" type="boolean"/>
           </extension></simpleContent></complexType></element>
           <element name="item" minOccurs="0"><complexType><sequence><element name="id" type="int"/></sequence><attribute name="id" type="string"/></complexType></element>"#,
    );
    service.maps(
        r#"{"price":{"unit":"\"\t<","@value":true,"value":1.50}}"#,
        r#"<price unit="&quot;&#9;&lt;" value="true">1.50</price>"#,
    );
    service.maps(
        r#"{"item":{"@id":"a","id":1}}"#,
        r#"<item id="a"><id>1</id></item>"#,
    );
    service.maps(
        r#"{"price":{"unit":"kg","$nil":true}}"#,
        r#"<price unit="kg" xsi:nil="true"></price>"#,
    );
    service.refuses(r#"{"price":{"value":1}}"#, "/price/unit", "is required");
    service.refuses(r#"{"price":null}"#, "/price", "needs `unit`");
    service.reads(
        r#"<item new="x"><id>1</id></item>"#,
        r#"{"item":{"$attributes":{"new":"x"},"id":1}}"#,
    );
}

#[test]
fn a_second_element_of_one_name_is_numbered() {
    let service = Service::of(&format!(r#"{A_B}<element name="a" type="int"/>"#));
    service.maps(r#"{"a":1,"b":2,"a_2":3}"#, "<a>1</a><b>2</b><a>3</a>");
}

#[test]
fn a_choice_is_the_key_that_is_present() {
    let service = Contract::with_type(&format!(
        r#"<choice><element name="c" type="int"/><sequence>{A_B}</sequence></choice>"#
    ))
    .serve();
    service.maps(r#"{"c":3}"#, "<c>3</c>");
    service.maps(r#"{"a":1,"b":2}"#, "<a>1</a><b>2</b>");
    service.refuses(r#"{"a":1,"c":3}"#, "", "cannot be given together");
    service.refuses("{}", "", "needs one of `c` or `a`");
    service.refuses(r#"{"b":2}"#, "/a", "is required");
}

#[test]
fn a_substitute_is_the_key_that_is_present() {
    let service = Contract::of(r#"<element ref="t:pet"/>"#)
        .and(r#"<element name="pet" type="decimal" abstract="true"/><element name="cat" substitutionGroup="t:pet"/><element name="kitten" type="int" substitutionGroup="t:cat"/>"#)
        .serve();
    service.maps(r#"{"cat":1.5}"#, "<t:cat>1.5</t:cat>");
    service.maps(r#"{"kitten":1}"#, "<t:kitten>1</t:kitten>");
    service.refuses(r#"{"pet":1}"#, "/pet", "is not a known key");
}

#[test]
fn a_repeating_group_keeps_its_order() {
    let service = Service::of(&format!(
        r#"<choice minOccurs="0" maxOccurs="unbounded">{A_B}</choice>
           <element name="pairs" minOccurs="0"><complexType><sequence maxOccurs="unbounded">{A_B}</sequence></complexType></element>"#
    ));
    service.maps(
        r#"{"$items":[{"b":1},{"a":2},{"a":3}]}"#,
        "<b>1</b><a>2</a><a>3</a>",
    );
    service.maps(
        r#"{"pairs":[{"a":1,"b":2},{"a":3,"b":4}]}"#,
        "<pairs><a>1</a><b>2</b><a>3</a><b>4</b></pairs>",
    );
    service.refuses(r#"{"pairs":[{"a":1}]}"#, "/pairs/0/b", "is required");
}

#[test]
fn named_groups_and_all_are_flattened() {
    let service = Contract::with_type(r#"<group ref="t:G"/><attributeGroup ref="t:A"/>"#)
        .and(&format!(r#"<group name="G"><all>{A_B}</all></group><attributeGroup name="A"><attribute name="c" type="int"/></attributeGroup>"#))
        .serve();
    service.maps(r#"{"c":3,"a":1,"b":2}"#, "<a>1</a><b>2</b>");
    service.will_answer(200, &[], super::envelope("", "<t:m><b>2</b><a>1</a></t:m>"));
    assert_eq!(service.post(r#"{"a":0,"b":0}"#).text(), r#"{"b":2,"a":1}"#);
    assert_eq!(service.drift("out_of_order").unwrap_or(0.0), 0.0);
}

#[test]
fn a_derived_type_is_named_and_its_base_comes_first() {
    let service = Contract::of(r#"<element name="base" type="t:Base" minOccurs="0"/><element name="top" type="t:Top" minOccurs="0"/>"#)
        .and(r#"<complexType name="Top" abstract="true"/>
            <complexType name="Base"><complexContent><extension base="t:Top"><sequence><element name="a" type="int" minOccurs="0"/></sequence></extension></complexContent></complexType>
            <complexType name="More"><complexContent><extension base="t:Base"><sequence><element name="b" type="int"/></sequence></extension></complexContent></complexType>
            <complexType name="Less"><complexContent><restriction base="t:Base"><sequence/></restriction></complexContent></complexType>"#)
        .serve();
    service.writes(
        r#"{"base":{"b":2,"a":1,"$type":"More"}}"#,
        r#"<base xsi:type="t:More"><a>1</a><b>2</b></base>"#,
    );
    service.maps(
        r#"{"top":{"$type":"Base","a":1}}"#,
        r#"<top xsi:type="t:Base"><a>1</a></top>"#,
    );
    assert_eq!(
        service
            .writes(r#"{"base":{"a":1}}"#, "<base><a>1</a></base>")
            .text(),
        r#"{"base":{"$type":"Base","a":1}}"#
    );
    service.refuses(r#"{"top":{}}"#, "/top/$type", "is required");
    service.refuses(
        r#"{"base":{"$type":"Top"}}"#,
        "/base/$type",
        "not a concrete type",
    );
    service.refuses(
        r#"{"base":{"$type":"Less","a":1}}"#,
        "/base/a",
        "is not a known key",
    );
    let new_type = service
        .given_body(
            200,
            r#"<t:m><base i:type="t:New"><a>1</a><c>2</c></base></t:m>"#,
        )
        .json();
    assert_eq!(
        (
            &new_type["base"]["a"],
            &new_type["base"]["$any"][0]["value"]
        ),
        (&1.into(), &"2".into())
    );
}

#[test]
fn a_type_may_hold_itself() {
    Service::of(r#"<element ref="t:m" minOccurs="0"/>"#)
        .maps(r#"{"m":{"m":{}}}"#, "<t:m><t:m></t:m></t:m>");
}

fn schema(attributes: &str, content: &str) -> String {
    format!(
        r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" xmlns:o="urn:o" {attributes}>{content}</schema>"#
    )
}

#[test]
fn schemas_may_import_each_other_and_inherited_elements_keep_their_namespace() {
    let folder = Contract::with_type(r#"<complexContent><extension base="o:Base"><sequence><element name="own" type="int"/></sequence></extension></complexContent>"#)
        .and(r#"<import namespace="urn:o" schemaLocation="types/o.xsd"/>"#)
        .folder()
        .file("types/o.xsd", schema(r#"targetNamespace="urn:o" elementFormDefault="qualified""#,
            r#"<import namespace="urn:t" schemaLocation="../t.xsd"/><complexType name="Base"><sequence><element name="inherited" type="t:Code"/></sequence></complexType>"#))
        .file("t.xsd", schema(r#"targetNamespace="urn:t""#,
            r#"<import namespace="urn:o" schemaLocation="types/o.xsd"/><simpleType name="Code"><restriction base="int"/></simpleType>"#));
    let service = Service::start(folder, "", "");
    service.maps(
        r#"{"inherited":1,"own":2}"#,
        "<o:inherited>1</o:inherited><own>2</own>",
    );
}

#[test]
fn a_chameleon_takes_the_including_namespace_and_a_redefinition_wins() {
    let folder = Contract::of(r#"<element ref="t:c"/><element name="r" type="t:R"/>"#)
        .and(r#"<include schemaLocation="chameleon.xsd"/><redefine schemaLocation="old.xsd">
            <complexType name="R"><complexContent><extension base="t:R"><sequence><element name="new" type="int"/></sequence></extension></complexContent></complexType></redefine>"#)
        .folder()
        .file("chameleon.xsd", r#"<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema"><x:element name="c" type="C"/><x:simpleType name="C"><x:restriction base="x:int"/></x:simpleType></x:schema>"#)
        .file("old.xsd", schema(r#"targetNamespace="urn:t""#, r#"<complexType name="R"><sequence><element name="old" type="int"/></sequence></complexType>"#));
    Service::start(folder, "", "").maps(
        r#"{"c":1,"r":{"old":2,"new":3}}"#,
        "<t:c>1</t:c><r><old>2</old><new>3</new></r>",
    );
}

#[test]
fn standard_namespaces_are_known_without_a_fetch() {
    let service = Contract::of(r#"<element xmlns:a="http://www.w3.org/2005/08/addressing" name="to" type="a:EndpointReferenceType" minOccurs="0"/>
            <element name="text" minOccurs="0"><complexType><attribute ref="xml:lang"/></complexType></element>"#)
        .and(r#"<import namespace="http://www.w3.org/XML/1998/namespace" schemaLocation="http://schemas.invalid/xml.xsd"/><import namespace="http://www.w3.org/2005/08/addressing"/>"#)
        .serve();
    service.maps(
        r#"{"text":{"lang":"en"}}"#,
        r#"<text xml:lang="en"></text>"#,
    );
    let reference = r#"{"to":{"Address":{"value":"urn:a"}}}"#;
    assert_eq!(service.post(reference).text(), reference);
}

#[test]
fn a_policy_maps_an_import_to_a_local_file() {
    let folder = Contract::of(r#"<element ref="o:v"/>"#)
        .and(r#"<import namespace="urn:o" schemaLocation="http://schemas.invalid/o?xsd=1"/>"#)
        .folder()
        .file(
            "o.xsd",
            schema(
                r#"targetNamespace="urn:o""#,
                r#"<element name="v" type="int"/>"#,
            ),
        );
    let service = Service::start(
        folder,
        "locations: { 'http://schemas.invalid/o?xsd=1': o.xsd }",
        "",
    );
    assert_eq!(service.post(r#"{"v":1}"#).text(), r#"{"v":1}"#);
}
