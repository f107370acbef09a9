//! A large message, whose long arrays are kept as text, is mapped just as a small one is.

use super::{echoing, post};

#[test]
fn a_large_message_gives_what_a_small_one_does() {
    let row = |id| {
        format!(r#" {{ "id": {id}, "name": "\u00e9\"", "price": 1.10, "parts": [{{"n": -0}}] }} "#)
    };
    let rows = Vec::from_iter((0..300).map(row)).join(",");
    let padding = " ".repeat(200_000);
    for (mapping, expected) in [
        (
            r#"body: { rows: { "*": { key: item.id, id: null } } }"#,
            r#""price":1.10,"parts":[{"n":-0}],"key":299}"#,
        ),
        ("set: { /rows/*/parts/*/n: null }", r#""parts":[{}]}]}"#),
        (
            "set: { /rows/299/id: 7, /rows/-: 8 }",
            r#"{"id":7,"name":"é\"","price":1.10,"parts":[{"n":-0}]},8]}"#,
        ),
        (
            "body: 'SIDE.body.rows.filter(row, row.id > 297).map(row, row.price)'",
            "[1.10,1.10]",
        ),
        ("body: 'SIDE.body.rows[299].name'", r#""é\"""#),
    ] {
        for (side, way) in [("request", ""), ("response", ""), ("response", "job: {}")] {
            let mapping = mapping.replace("SIDE", side);
            let (gateway, _backend) = echoing(&format!("{way}\n{side}: {{ {mapping} }}"));
            let [small, large] = ["", &padding].map(|padding| {
                post(
                    &gateway,
                    "/api",
                    &format!(r#"{{"rows": [{rows}]{padding}}}"#),
                )
            });
            assert!(
                small.text().contains(expected),
                "{mapping}: {:.200}",
                small.text()
            );
            assert!(small.body == large.body, "{way} {side} {mapping}");
        }
    }
}
