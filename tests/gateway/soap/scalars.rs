//! Simple types and their facets.

use super::{Contract, Service};

fn optional(types: &[&str]) -> Contract {
    let element = |name: &&str| format!(r#"<element name="{name}" type="{name}" minOccurs="0"/>"#);
    Contract::of(&String::from_iter(types.iter().map(element)))
}

fn restricted(base: &str, facets: &str) -> Service {
    Service::of(&format!(
        r#"<element name="v"><simpleType><restriction base="{base}">{facets}</restriction></simpleType></element>"#
    ))
}

#[test]
fn a_type_comes_from_the_schema_and_never_from_how_the_text_looks() {
    let service = optional(&["string", "int", "decimal", "boolean"]).serve();
    service.reads(
        "<string>007</string><int>+007</int><decimal>.5</decimal><boolean> 1 </boolean>",
        r#"{"string":"007","int":7,"decimal":0.5,"boolean":true}"#,
    );
    service.reads(
        "<string>true</string><boolean>0</boolean>",
        r#"{"string":"true","boolean":false}"#,
    );
    service.refuses(r#"{"string":7}"#, "/string", "expected a string");
    service.refuses(r#"{"int":"7"}"#, "/int", "expected a whole number");
    service.refuses(r#"{"int":1.5}"#, "/int", "expected a whole number");
    service.refuses(r#"{"int":2147483648}"#, "/int", "2147483647");
    service.refuses(r#"{"boolean":1}"#, "/boolean", "expected true or false");
}

#[test]
fn numbers_keep_every_digit() {
    let service = optional(&["long", "unsignedLong", "integer", "decimal", "double"]).serve();
    for (name, digits) in [
        ("long", "9007199254740993"),
        ("long", "-9223372036854775808"),
        ("unsignedLong", "18446744073709551615"),
        ("integer", "123456789012345678901234567890123456789012345"),
        ("decimal", "0.10000000000000000000000000000000000001"),
        ("decimal", "1.50"),
        ("double", "1.7976931348623157E308"),
    ] {
        service.maps(
            &format!(r#"{{"{name}":{digits}}}"#),
            &format!("<{name}>{digits}</{name}>"),
        );
    }
    service.writes(r#"{"decimal":1e-7}"#, "<decimal>0.0000001</decimal>");
    service.writes(r#"{"long":1.0e3}"#, "<long>1000</long>");
    service.writes(
        r#"{"long":"9007199254740993","decimal":"0.1"}"#,
        "<long>9007199254740993</long><decimal>0.1</decimal>",
    );
}

#[test]
fn a_policy_can_quote_the_numbers_that_javascript_would_round() {
    let service =
        optional(&["int", "long", "decimal", "double"]).serve_with("numbers: strings", "");
    service.maps(
        r#"{"int":1,"long":"2","decimal":"3.0","double":4.5}"#,
        "<int>1</int><long>2</long><decimal>3.0</decimal><double>4.5</double>",
    );
}

#[test]
fn special_floats_are_strings() {
    let service = optional(&["float", "decimal"]).serve();
    for special in ["INF", "-INF", "NaN"] {
        service.maps(
            &format!(r#"{{"float":"{special}"}}"#),
            &format!("<float>{special}</float>"),
        );
    }
    service.reads("<float>-Infinity</float>", r#"{"float":"-INF"}"#);
    service.refuses(r#"{"float":"1.5"}"#, "/float", "expected a number");
    service.refuses(r#"{"decimal":"NaN"}"#, "/decimal", "expected a number");
}

#[test]
fn dates_stay_as_they_were_sent() {
    let service = optional(&["dateTime", "date", "time", "duration"]).serve();
    for (name, text) in [
        ("dateTime", "2024-03-01T10:00:00"),
        ("dateTime", "2024-03-01T10:00:00.1234567-03:30"),
        ("date", "2024-02-29Z"),
        ("time", "24:00:00"),
        ("duration", "-P1Y2M3DT4H5M6.7S"),
    ] {
        service.maps(
            &format!(r#"{{"{name}":"{text}"}}"#),
            &format!("<{name}>{text}</{name}>"),
        );
    }
    service.refuses(r#"{"date":"2023-02-29"}"#, "/date", "2023-02-29");
    assert!(
        !service
            .gateway
            .get("/openapi.json")
            .text()
            .contains("date-time")
    );
}

#[test]
fn text_is_escaped_and_what_xml_cannot_carry_is_refused() {
    let service = optional(&["string", "token"]).serve();
    service.maps(
        r#"{"string":" a & b <c> ]]> é😀\r\n"}"#,
        "<string> a &amp; b &lt;c&gt; ]]&gt; é😀&#13;\n</string>",
    );
    service.reads(
        "<string>a<![CDATA[<&]]><!-- no -->&#x41;</string><token> a \n b </token>",
        r#"{"string":"a<&A","token":"a b"}"#,
    );
    service.refuses(r#"{"string":"a\u0000"}"#, "/string", "U+0000");
    service.refuses(r#"{"string":"\uffff"}"#, "/string", "U+FFFF");
}

#[test]
fn nil_absent_and_empty_are_three_things() {
    let service = Service::of(
        r#"<element name="a" type="string" nillable="true" minOccurs="0"/><element name="b" type="string" minOccurs="0"/>"#,
    );
    service.maps(r#"{"a":null}"#, r#"<a xsi:nil="true"/>"#);
    service.maps("{}", "");
    service.maps(r#"{"a":""}"#, "<a></a>");
    service.refuses(r#"{"b":null}"#, "/b", "may not be null");
}

#[test]
fn an_empty_number_is_absent_and_a_wrong_one_is_named() {
    let service = optional(&["int", "boolean", "date"]).serve();
    service.reads("<int/><boolean> </boolean><date></date>", "{}");
    service.cannot_read("<int>seven</int>", "at /int: `seven` is not a valid int");
    service.cannot_read("<boolean>yes</boolean>", "at /boolean");
    service.cannot_read("<date>soon</date>", "at /date");
}

#[test]
fn binary_is_base64() {
    let service = optional(&["base64Binary", "hexBinary"]).serve();
    service.maps(
        r#"{"base64Binary":"AAH/","hexBinary":"AAH/"}"#,
        "<base64Binary>AAH/</base64Binary><hexBinary>0001FF</hexBinary>",
    );
    service.reads(
        "<base64Binary>AA\r\nH/</base64Binary>",
        r#"{"base64Binary":"AAH/"}"#,
    );
    service.refuses(
        r#"{"base64Binary":"*"}"#,
        "/base64Binary",
        "expected base64",
    );
}

#[test]
fn a_qname_carries_its_namespace() {
    let service = optional(&["QName"]).serve();
    service.maps(
        r#"{"QName":"{urn:a}b"}"#,
        r#"<QName xmlns:q1="urn:a">q1:b</QName>"#,
    );
    service.reads("<QName>t:b</QName>", r#"{"QName":"{urn:t}b"}"#);
    service.refuses(r#"{"QName":"t:b"}"#, "/QName", "t:b");
}

#[test]
fn a_list_is_an_array_and_a_union_has_the_kind_that_its_members_share() {
    let service = Service::of(
        r#"<element name="list" minOccurs="0"><simpleType><list itemType="token"/></simpleType></element>
           <element name="number" minOccurs="0"><simpleType><union memberTypes="int decimal"/></simpleType></element>
           <element name="either" minOccurs="0"><simpleType><union memberTypes="int date"/></simpleType></element>"#,
    );
    service.maps(
        r#"{"list":["a","b"],"number":1.5,"either":"7"}"#,
        "<list>a b</list><number>1.5</number><either>7</either>",
    );
    service.maps(r#"{"list":[]}"#, "<list></list>");
    service.refuses(r#"{"list":["a b"]}"#, "/list/0", "white space");
    service.refuses(r#"{"either":"soon"}"#, "/either", "soon");
}

#[test]
fn a_request_keeps_to_each_facet() {
    for (base, facets, good, bad) in [
        (
            "string",
            r#"<minLength value="2"/><maxLength value="3"/>"#,
            r#""é😀""#,
            [r#""a""#, r#""abcd""#],
        ),
        (
            "string",
            r#"<pattern value="[a-z-[c]]+\d|\$"/>"#,
            r#""ab1""#,
            [r#""c1""#, r#""ab1x""#],
        ),
        (
            "string",
            r#"<enumeration value="S"/>"#,
            r#""S""#,
            [r#""s""#, r#""""#],
        ),
        (
            "int",
            r#"<minExclusive value="0"/><maxInclusive value="9"/>"#,
            "9",
            ["0", "10"],
        ),
        (
            "decimal",
            r#"<totalDigits value="4"/><fractionDigits value="2"/>"#,
            "12.340",
            ["1.234", "12345"],
        ),
        (
            "date",
            r#"<minInclusive value="2000-01-01"/>"#,
            r#""2000-01-01""#,
            [r#""1999-12-31""#, r#""-2000-01-01""#],
        ),
        (
            "base64Binary",
            r#"<length value="2"/>"#,
            r#""AAA=""#,
            [r#""AA==""#, r#""AAAA""#],
        ),
    ] {
        let service = restricted(base, facets);
        let request = |value| format!(r#"{{"v":{value}}}"#);
        assert_eq!(service.post(&request(good)).text(), request(good));
        bad.into_iter()
            .for_each(|value| service.refuses(&request(value), "/v", ""));
    }
}

#[test]
fn a_number_is_spelled_as_its_pattern_wants() {
    restricted("int", r#"<pattern value="\d{5}"/>"#).maps(r#"{"v":7}"#, "<v>00007</v>");
}

#[test]
fn a_reply_may_have_new_values_and_they_are_counted() {
    let service = restricted(
        "string",
        r#"<enumeration value="S"/><maxLength value="1"/>"#,
    );
    service.reads("<v>XL</v>", r#"{"v":"XL"}"#);
    assert_eq!(service.drift("unknown_value"), Some(1.0));
}

#[test]
fn a_fixed_value_is_filled_in_and_a_default_is_left_to_the_backend() {
    let service = Contract::with_type(
        r#"<sequence><element name="version" type="decimal" fixed="1.0"/><element name="size" type="int" default="5" minOccurs="0"/></sequence>"#,
    )
    .serve();
    service.writes("{}", "<version>1.0</version>");
    service.refuses(r#"{"version":2}"#, "/version", "must be `1.0`");
    service.reads(
        "<version>1.0</version><size/>",
        r#"{"version":1.0,"size":5}"#,
    );
}
