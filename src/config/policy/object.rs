//! `objects`: a short way to write the operations of a REST resource.

use schemars::JsonSchema;
use serde::Deserialize;

use super::OperationPolicy;
use crate::formats::yaml::Either;
use crate::formats::yaml::tree::{Entry, Node, Value};

/// Each verb, with its method and its path below the object's.
const VERBS: [(&str, &str, &str); 6] = [
    ("getSchema", "GET", "/schema"),
    ("load", "GET", ""),
    ("get", "GET", "/{id}"),
    ("insert", "POST", ""),
    ("update", "PUT", "/{id}"),
    ("delete", "DELETE", "/{id}"),
];

/// The backend's call, or a whole operation.
type Verb = Option<Either<String, OperationPolicy>>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectPolicy {
    /// Its path below the API's, which may have parameters. Default: /{its name}.
    pub path: Option<String>,
    /// GET {path}/schema
    pub get_schema: Verb,
    /// GET {path}
    pub load: Verb,
    /// GET {path}/{id}
    pub get: Verb,
    /// POST {path}
    pub insert: Verb,
    /// PUT {path}/{id}
    pub update: Verb,
    /// DELETE {path}/{id}
    pub delete: Verb,
}

/// Expands `objects`: moves each verb to `operations`, as `NAME.VERB`. It keeps its line numbers,
/// so errors point at what was written.
pub(super) fn expand(root: &mut Node) {
    let callee = if root.child("soap").is_some() {
        "operation"
    } else {
        "to"
    };
    let Value::Map(top) = &mut root.value else {
        return;
    };
    let Some(Entry {
        node: Node {
            value: Value::Map(objects),
            ..
        },
        line,
        ..
    }) = top.iter_mut().find(|entry| entry.key == "objects")
    else {
        return;
    };
    let (line, expanded) = (
        *line,
        Vec::from_iter(
            objects
                .iter_mut()
                .flat_map(|object| operations(object, callee)),
        ),
    );
    match top.iter_mut().find(|entry| entry.key == "operations") {
        Some(Entry {
            node: Node {
                value: Value::Map(listed),
                ..
            },
            ..
        }) => listed.extend(expanded),
        Some(_) => {}
        None => top.push(entry("operations", line, Value::Map(expanded))),
    }
}

fn operations(object: &mut Entry, callee: &str) -> Vec<Entry> {
    let path = match object.node.child("path") {
        Some((
            _,
            Node {
                value: Value::Text(path),
                ..
            },
        )) => path.trim_end_matches('/').to_owned(),
        _ => format!("/{}", object.key),
    };
    let Value::Map(keys) = &mut object.node.value else {
        return Vec::new();
    };
    let expanded = VERBS.iter().filter_map(|(verb, method, below)| {
        let Entry { line, node, .. } =
            keys.remove(keys.iter().position(|entry| entry.key == *verb)?);
        let mut keys = match node.value {
            Value::Map(keys) => keys,
            call => vec![entry(callee, line, call)],
        };
        if keys.iter().all(|entry| entry.key != "route") {
            let path = Some(format!("{path}{below}")).filter(|path| !path.is_empty());
            keys.push(entry(
                "route",
                line,
                Value::Text(format!("{method} {}", path.as_deref().unwrap_or("/"))),
            ));
        }
        Some(entry(
            &format!("{}.{verb}", object.key),
            line,
            Value::Map(keys),
        ))
    });
    expanded.collect()
}

fn entry(key: &str, line: usize, value: Value) -> Entry {
    Entry {
        key: key.to_owned(),
        line,
        node: Node {
            line,
            value,
            ..Node::default()
        },
    }
}
