//! Equality as JSON Schema has it: numbers by value, and objects in any order.

use crate::formats::json::{Decimal, Value, write};

/// Bytes that two values share if and only if they are equal.
pub(super) fn canonical(value: &Value<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    append(value, &mut out);
    out
}

fn append(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Number(text) => out.extend_from_slice(number(text).as_bytes()),
        Value::Array(items) => {
            out.push(b'[');
            for item in items.each() {
                append(&item, out);
                out.push(b',');
            }
            out.push(b']');
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| key);
            out.push(b'{');
            for (key, member) in members {
                write::key(out, key);
                append(member, out);
                out.push(b',');
            }
            out.push(b'}');
        }
        other => out.extend(other.to_vec()),
    }
}

/// Significant digits and an exponent, so that `1e999` stays short.
fn number(text: &str) -> String {
    let Ok(number) = Decimal::parse(text) else {
        return text.to_owned();
    };
    let plain = number.to_string();
    let sign = if plain.starts_with('-') { "-" } else { "" };
    let point = plain.find('.').unwrap_or(plain.len());
    let is_significant = |c: char| matches!(c, '1'..='9');
    match plain.find(is_significant).zip(plain.rfind(is_significant)) {
        Some((first, last)) => {
            let exponent = point as isize - first as isize;
            format!("{sign}{}e{exponent}", &plain[first..=last])
        }
        None => "0".to_owned(),
    }
}
