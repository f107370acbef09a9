//! Routes as OpenAPI paths, which are fussier: no `ANY`, and one set of parameter names to a path.

use std::collections::{HashMap, HashSet};

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use utoipa::openapi::Paths;
use utoipa::openapi::path::{Operation, PathItem};

use crate::config::catalog::Api;
use crate::rest::route::{Route, Segment};
use crate::soap::codec::unique;

/// The methods that stand for `ANY`.
const ANY: [Method; 5] = [
    Method::GET,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
];
const NOT_IN_SEGMENT: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'/')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'{')
    .add(b'}');

#[derive(Default)]
pub(super) struct PathTable {
    paths: Paths,
    /// For each path with its parameters blanked out, the names that the first such route gave them.
    parameter_names: HashMap<String, Vec<String>>,
    operation_ids: HashSet<String>,
}

impl PathTable {
    /// `describe` is given each method, and the names that the route's parameters have in the document.
    pub fn add(
        &mut self,
        api: &Api,
        route: &Route,
        id: &str,
        mut describe: impl FnMut(&Method, &[String]) -> Operation,
    ) {
        let shape = path(api, route, std::iter::repeat(""));
        let names = self
            .parameter_names
            .entry(shape)
            .or_insert_with(|| route.param_names().map(str::to_owned).collect());
        let item = self
            .paths
            .paths
            .entry(path(api, route, names.iter().map(String::as_str)))
            .or_default();
        for method in route.method.as_ref().map_or(&ANY[..], std::slice::from_ref) {
            // A route for one method wins over `ANY`, here as in the router.
            let Some(slot) =
                slot(item, method).filter(|slot| slot.is_none() || route.method.is_some())
            else {
                continue;
            };
            let id = if route.method.is_some() {
                id.to_owned()
            } else {
                format!("{id}_{}", method.as_str().to_lowercase())
            };
            let id = unique(&id, |id| self.operation_ids.contains(id));
            self.operation_ids.insert(id.clone());
            slot.insert(describe(method, names)).operation_id = Some(id);
        }
    }
}

impl From<PathTable> for Paths {
    fn from(table: PathTable) -> Self {
        table.paths
    }
}

fn path<'n>(api: &Api, route: &Route, mut names: impl Iterator<Item = &'n str>) -> String {
    let segments = route.segments.iter().map(|segment| match segment {
        Segment::Literal(text) => format!("/{}", utf8_percent_encode(text, NOT_IN_SEGMENT)),
        Segment::Param(_) | Segment::Rest(_) => {
            format!("/{{{}}}", names.next().unwrap_or_default())
        }
    });
    let path = api.path.clone() + &segments.collect::<String>();
    if path.is_empty() {
        "/".to_owned()
    } else {
        path
    }
}

fn slot<'i>(item: &'i mut PathItem, method: &Method) -> Option<&'i mut Option<Operation>> {
    Some(match *method {
        Method::GET => &mut item.get,
        Method::HEAD => &mut item.head,
        Method::POST => &mut item.post,
        Method::PUT => &mut item.put,
        Method::PATCH => &mut item.patch,
        Method::DELETE => &mut item.delete,
        Method::OPTIONS => &mut item.options,
        _ => return None,
    })
}
