//! Translation both ways, of the orders that `make bench` sends.

use std::sync::Arc;

use criterion::{Criterion, Throughput};
use foregate::internals::{Message, Operation, Received, Service, Settings, Sources, json, ns};
use serde_json::{Value, json};

use crate::FIXTURES;

const MANY: usize = 400;

pub fn replies(criterion: &mut Criterion) {
    let (literal, encoded) = (
        operation("literal", "EchoOrders"),
        operation("encoded", "EchoOrders"),
    );
    let listed = |orders: &[Value], prefix: &str, layout: &str| {
        let content = String::from_iter(
            orders
                .iter()
                .map(|order| element("order", order, prefix, layout)),
        );
        let default = if prefix.is_empty() {
            r#" xmlns="urn:example:orders""#
        } else {
            ""
        };
        envelope(&format!(
            "<{prefix}Orders{default}>{content}</{prefix}Orders>"
        ))
    };
    let (few, many) = (orders(3), orders(MANY));
    // No two neighbours have the same fields, so little is gained by comparing them.
    let mut uneven = many.clone();
    for (number, order) in uneven.iter_mut().enumerate() {
        let mut kept = (0..).map(|bit| number >> bit & 1 == 0);
        order
            .as_object_mut()
            .unwrap()
            .retain(|_, _| kept.next() == Some(true));
    }
    let typed = String::from_utf8(write(
        &encoded,
        &encoded.input,
        json!({"orders": many}).to_string().as_bytes(),
    ))
    .unwrap();
    let mut group = criterion.benchmark_group("reply");
    for (name, operation, xml, expected) in [
        (
            "3 orders",
            &literal,
            listed(&few, "", ""),
            json!({"order": few}),
        ),
        (
            "400 orders",
            &literal,
            listed(&many, "", ""),
            json!({"order": many}),
        ),
        (
            "prefixed and indented",
            &literal,
            listed(&many, "o:", "\r\n        "),
            json!({"order": many}),
        ),
        (
            "uneven orders",
            &literal,
            listed(&uneven, "", ""),
            json!({"order": uneven}),
        ),
        (
            "encoded, xsi:type",
            &encoded,
            typed,
            json!({"orders": many}),
        ),
        (
            "encoded, multiRef",
            &encoded,
            multi_ref(&many),
            json!({"orders": many}),
        ),
    ] {
        let translate = || {
            read(
                operation,
                operation.output.as_ref().unwrap(),
                xml.as_bytes(),
            )
        };
        assert_eq!(
            serde_json::from_slice::<Value>(&translate()).unwrap(),
            expected,
            "{name}"
        );
        group.throughput(Throughput::Bytes(xml.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(translate));
    }
}

pub fn requests(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("request");
    for (name, operation, value) in [
        (
            "one field",
            operation("literal", "GetOrders"),
            json!({"customer": 42}),
        ),
        (
            "400 orders",
            operation("literal", "EchoOrders"),
            json!({"order": orders(MANY)}),
        ),
        (
            "encoded",
            operation("encoded", "EchoOrders"),
            json!({"orders": orders(MANY)}),
        ),
    ] {
        let text = value.to_string().into_bytes();
        let translate = || write(&operation, &operation.input, &text);
        assert_eq!(
            read(&operation, &operation.input, &translate()),
            text,
            "{name}"
        );
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(translate));
    }
}

pub fn read(operation: &Operation, message: &Message, xml: &[u8]) -> Vec<u8> {
    match operation.read(Some(message), "text/xml; charset=utf-8", xml, 1 << 24) {
        Ok(Received::Json { bytes, .. }) => bytes,
        other => panic!("expected JSON, found {other:?}"),
    }
}

/// Parses, validates and writes.
pub fn write(operation: &Operation, message: &Message, text: &[u8]) -> Vec<u8> {
    operation
        .write(message, json::parse(text).unwrap(), None)
        .unwrap()
        .body
}

pub fn compile(sources: Sources<'_>, wsdl: &str, name: &str) -> Arc<Operation> {
    let service = Service::compile(&sources.load(wsdl).unwrap(), &Settings::default()).unwrap();
    service.operation(name).unwrap().operation.clone().unwrap()
}

fn operation(fixture: &str, name: &str) -> Arc<Operation> {
    compile(
        Sources::default(),
        &format!("{FIXTURES}/{fixture}.wsdl"),
        name,
    )
}

fn orders(count: usize) -> Vec<Value> {
    let order = |number: usize| {
        let (price, quantity) = (100.25 + (number % 200) as f64, 1 + 2 * (number % 2));
        let status = ["OPEN", "SHIPPED", "CLOSED"][number % 3];
        json!({
            "id": 10_000_000 + number,
            "customer": format!("Customer {number:03} Ltd"),
            "placed": format!("2024-03-{:02}T10:{:02}:00Z", 1 + number % 28, number % 60),
            "status": status,
            "total": price * quantity as f64,
            "paid": number.is_multiple_of(2),
            "line": {"sku": format!("SKU-{number:04}"), "quantity": quantity, "price": price},
        })
    };
    (0..count).map(order).collect()
}

/// Writes an element. `layout` is the whitespace before each start tag.
fn element(name: &str, value: &Value, prefix: &str, layout: &str) -> String {
    format!(
        "{layout}<{prefix}{name}>{}</{prefix}{name}>",
        content(value, prefix, layout)
    )
}

fn content(value: &Value, prefix: &str, layout: &str) -> String {
    match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| element(name, value, prefix, layout))
            .collect(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// As Apache Axis writes them: the array holds references, and each order follows it.
fn multi_ref(orders: &[Value]) -> String {
    let (mut items, mut targets) = (String::new(), String::new());
    for (number, order) in orders.iter().enumerate() {
        items += &format!(r##"<item href="#id{number}"/>"##);
        targets += &format!(
            r#"<multiRef id="id{number}" enc:root="0" xsi:type="o:Order">{}</multiRef>"#,
            content(order, "", "")
        );
    }
    envelope(&format!(
        r#"<o:EchoOrdersResponse><orders enc:arrayType="o:Order[{}]">{items}</orders></o:EchoOrdersResponse>{targets}"#,
        orders.len()
    ))
}

fn envelope(body: &str) -> String {
    format!(
        r#"<soap:Envelope xmlns:soap="{}" xmlns:enc="{}" xmlns:xsi="{}"><soap:Body xmlns:o="urn:example:orders">{body}</soap:Body></soap:Envelope>"#,
        ns::SOAP11,
        ns::SOAP11_ENCODING,
        ns::XSI
    )
}
