//! Each request's budget of memory and time. `make faults` measures the resident memory and the latency.

mod jobs;
mod replies;
mod requests;

use crate::harness::{Folder, Gateway, Message};
use crate::soap::{Contract, JSON};

const BUFFERED: &str = "foregate_buffered_bytes";

/// The operation `call`, whose messages both have a list of rows.
fn rows_contract() -> Contract {
    Contract::of(
        r#"<element name="row" minOccurs="0" maxOccurs="unbounded"><complexType><sequence>
        <element name="id" type="long"/><element name="name" type="string" minOccurs="0"/>
        </sequence></complexType></element>"#,
    )
}

/// `count` items, each of which `item` writes from its number.
fn joined(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(between)
}

fn json_rows(count: usize) -> String {
    let rows = joined(count, ",", |n| format!(r#"{{"id":{n},"name":"é{n}"}}"#));
    format!(r#"{{"row":[{rows}]}}"#)
}

fn xml_rows(count: usize) -> String {
    joined(count, "", |n| {
        format!("<row><id>{n}</id><name>é{n}</name></row>")
    })
}

/// [`json_rows`] after [`RENAME`].
fn renamed_rows(count: usize) -> String {
    let rows = joined(count, ",", |n| format!(r#"{{"id":{n},"label":"é{n}"}}"#));
    format!(r#"{{"row":[{rows}]}}"#)
}

const RENAME: &str = "{ body: { row: { '*': { label: item.name, name: null } } } }";

/// The gateway has one worker, so a call that held it would hold up every other.
fn serve(folder: Folder, limits: &str) -> Gateway {
    folder.setting(&format!("limits: {{ {limits} }}")).serve()
}

fn post(gateway: &Gateway, target: &str, json: &str) -> Message {
    gateway.request(&format!("POST {target}"), &[JSON], json.as_bytes())
}

#[track_caller]
fn assert_too_costly(gateway: &Gateway, reply: &Message, words: &str) {
    let problem = reply.problem(413, "payload_too_large");
    crate::soap::assert_holds(problem["detail"].as_str().unwrap(), words);
    assert_eq!(gateway.reason(reply), "request_too_costly");
    gateway.await_metric(BUFFERED, 0.0);
}

/// Compares long texts without printing them.
#[track_caller]
fn assert_body(reply: &Message, expected: &str) {
    assert_eq!(reply.status(), 200, "{:.500}", reply.text());
    assert!(reply.text() == expected, "{:.500}", reply.text());
}
