//! Takes out of a fault what a caller must not see: stack traces and the backend's address.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::json::Value;
use crate::meter;

const HIDDEN: &str = "[backend]";

/// Where a trace starts: a frame of Java, .NET in any language, or JavaScript; or PHP's heading.
static TRACE: LazyLock<Regex> = LazyLock::new(|| {
    let frame = r"(?:\sat|\n[ \t]+\S{1,5}) [A-Za-z_$][A-Za-z0-9_$`<>+/@\[\],]*(?:\.+[A-Za-z0-9_$`<>+/@\[\],]+)+ ?\(";
    let others = r"\n[ \t]+at \S|(?: in /\S+:[0-9]+\s*)?Stack trace:|(?:^|\n)#0 [/\[{]|Server stack trace:|Traceback \(most recent call last\):";
    Regex::new(&format!("{frame}|{others}")).expect("a valid pattern")
});
/// A URL, or a word that could be a host with or without its port. The scheme's length is bounded, or
/// a long `a+a+a` that the backend echoes would be searched to its end from each word.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"(\[[0-9A-Fa-f:.]+\]|[0-9A-Za-z_](?:[0-9A-Za-z_.-]*[0-9A-Za-z_])?)";
    Regex::new(&format!(
        r#"[A-Za-z]{{2,16}}://(?:[^\s/@]*@)?{host}[^\s'"<>)]*|{host}(:[0-9]+)?"#
    ))
    .expect("a valid pattern")
});

/// The text without stack traces, and without `host`.
pub fn text(text: &str, host: &str) -> String {
    meter::reserve(2 * text.len());
    let kept = match TRACE.find(text) {
        // Python says what went wrong after its trace.
        Some(trace) if trace.as_str().starts_with("Traceback") => [
            &text[..trace.start()],
            text.lines()
                .skip(1)
                .filter(|line| !line.starts_with(' '))
                .last()
                .unwrap_or_default(),
        ]
        .concat(),
        Some(trace) => text[..trace.start()].trim_end().to_owned(),
        None => text.to_owned(),
    };
    let hide = |found: &Captures| {
        let is_host = |group: usize| {
            found
                .get(group)
                .is_some_and(|word| word.as_str().eq_ignore_ascii_case(host))
        };
        // A host called `orders` is also an ordinary word, unless a port follows.
        let is_address =
            is_host(1) || (is_host(2) && (found.get(3).is_some() || host.contains(['.', ':'])));
        if is_address {
            HIDDEN.to_owned()
        } else {
            found[0].to_owned()
        }
    };
    ADDRESS.replace_all(&kept, hide).into_owned()
}

pub(super) fn value(value: &mut Value, host: &str) {
    meter::check();
    match value {
        Value::String(string) => *string = text(string, host).into(),
        Value::Array(items) => {
            items.retain(|item| !is_internal_node(item));
            items.iter_mut().for_each(|item| self::value(item, host));
        }
        Value::Object(members) => {
            for (key, member) in members {
                match member {
                    // Emptied and not removed, since the schema may promise the key.
                    Value::Array(frames) if names_a_trace(key) => frames.clear(),
                    Value::String(trace) if names_a_trace(key) => *trace = "".into(),
                    Value::Object(trace) if names_a_trace(key) => trace.clear(),
                    // A namespace is a name, though it may look like an address.
                    _ if key == "namespace" || key.starts_with("xmlns:") => {}
                    _ => self::value(member, host),
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn is_internal_node(node: &Value) -> bool {
    let is_node = node.get("value").or(node.get("children")).is_some();
    is_node
        && node
            .get("name")
            .and_then(Value::as_str)
            .is_some_and(|name| names_a_trace(name) || name.eq_ignore_ascii_case("hostname"))
}

fn names_a_trace(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    ["stacktrace", "traceback", "backtrace", "callstack"]
        .iter()
        .any(|word| name.contains(word))
        || matches!(&*name, "stack" | "trace")
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn traces_are_cut_and_the_message_is_kept() {
        for (fault, kept) in [
            (
                "java.lang.IllegalStateException: closed\n\tat com.acme.Db.open(Db.java:12)\n\tat com.acme.Main.run(Main.java:3)",
                "java.lang.IllegalStateException: closed",
            ),
            (
                "No such order. at Acme.Orders.Get(Int32 id) in C:\\src\\Orders.cs:line 4",
                "No such order.",
            ),
            ("Fehler\r\n   bei Acme.Orders..ctor(Int32 id)", "Fehler"),
            ("Error: no\n    at /srv/app.js:1:2", "Error: no"),
            (
                "Exception: no in /srv/x.php:3\nStack trace:\n#0 {main}",
                "Exception: no",
            ),
            (
                "Traceback (most recent call last):\n  File \"/srv/x.py\", line 1\nKeyError: 'a'",
                "KeyError: 'a'",
            ),
            (
                "Closed at 17.00 (CET). Write to us at example.com",
                "Closed at 17.00 (CET). Write to us at example.com",
            ),
        ] {
            assert_eq!(text(fault, "erp"), kept);
        }
    }

    #[test]
    fn the_backend_is_not_named() {
        assert_eq!(
            text(
                "No service at http://ERP.internal:8080/a?b, or on erp.internal.",
                "erp.internal"
            ),
            "No service at [backend] or on [backend]."
        );
        assert_eq!(
            text(
                "No orders on orders:8080; see https://docs.example/a",
                "orders"
            ),
            "No orders on [backend]; see https://docs.example/a"
        );
    }
}
