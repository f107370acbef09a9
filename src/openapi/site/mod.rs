//! The documentation site: Swagger UI and the documents that it reads, all from the binary.

mod digest;

use std::sync::Arc;

use serde_json::json;

use super::{Selection, document};
use crate::catalog::{Api, Catalog};

const JSON: &str = "application/json";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

/// The files that come from Swagger UI's own distribution.
const VENDORED: [(&str, &str); 4] = [
    ("swagger-ui.css", "text/css; charset=utf-8"),
    ("swagger-ui-bundle.js", JAVASCRIPT),
    ("swagger-ui-standalone-preset.js", JAVASCRIPT),
    ("favicon-32x32.png", "image/png"),
];

/// Swagger UI slows down with the size of its document, so a large API is shown in parts.
const OPERATIONS_PER_PART: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Page {
    /// Its links are relative, so that they hold behind a proxy that adds a prefix.
    Index {
        ends_in_slash: bool,
    },
    Script,
    Vendored(usize),
    /// The list of parts that the page offers.
    Menu,
    Part {
        api: usize,
        part: usize,
    },
    AllApis,
    Api(usize),
}

impl Page {
    pub fn at(catalog: &Catalog, path: &str) -> Option<Self> {
        let api_named = |name: &str| {
            catalog
                .apis
                .iter()
                .position(|api| api.docs && api.name == name)
        };
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        match segments[..] {
            ["openapi.json"] => Some(Self::AllApis),
            ["openapi", file] => api_named(file.strip_suffix(".json")?).map(Self::Api),
            ["docs"] => Some(Self::Index {
                ends_in_slash: false,
            }),
            ["docs", "" | "index.html"] => Some(Self::Index {
                ends_in_slash: true,
            }),
            ["docs", "foregate.js"] => Some(Self::Script),
            ["docs", "menu.json"] => Some(Self::Menu),
            ["docs", file] => VENDORED
                .iter()
                .position(|(name, _)| *name == file)
                .map(Self::Vendored),
            ["docs", name, file] => {
                let (api, number) = (
                    api_named(name)?,
                    file.strip_suffix(".json")?.parse::<usize>().ok()?,
                );
                (1..=part_count(&catalog.apis[api]))
                    .contains(&number)
                    .then(|| Self::Part {
                        api,
                        part: number - 1,
                    })
            }
            _ => None,
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Index { .. } => "text/html; charset=utf-8",
            Self::Script => JAVASCRIPT,
            Self::Vendored(index) => VENDORED[index].1,
            Self::Menu | Self::Part { .. } | Self::AllApis | Self::Api(_) => JSON,
        }
    }
}

pub fn render(catalog: &Catalog, page: Page) -> Vec<u8> {
    let json = |selection: Selection| {
        serde_json::to_vec(&document(catalog, &selection)).expect("a document serialises")
    };
    match page {
        Page::Index { ends_in_slash } => include_str!("index.html")
            .replace("{docs}", if ends_in_slash { "" } else { "docs/" })
            .into(),
        Page::Script => include_bytes!("foregate.js").into(),
        Page::Vendored(index) => {
            let file = utoipa_swagger_ui::serve(VENDORED[index].0, Arc::new("".into()));
            file.ok()
                .flatten()
                .expect("the file is in the binary")
                .bytes
                .into_owned()
        }
        Page::Menu => menu(catalog),
        Page::Part { api, part } => {
            let operations = parts(&catalog.apis[api]).nth(part).unwrap_or_default();
            digest::for_browser(
                &document(catalog, &Selection::Operations(api, operations)),
                &catalog.apis[api].name,
            )
        }
        Page::AllApis => json(Selection::All),
        Page::Api(api) => json(Selection::Api(api)),
    }
}

fn part_count(api: &Api) -> usize {
    api.operations.len().div_ceil(OPERATIONS_PER_PART).max(1)
}

/// The indexes of each part's operations. With several parts they go by name, so that one can be found.
fn parts(api: &Api) -> impl Iterator<Item = Vec<usize>> {
    let mut indexes: Vec<usize> = (0..api.operations.len()).collect();
    if part_count(api) > 1 {
        indexes.sort_by_key(|index| api.operations[*index].name.to_lowercase());
    }
    let size = indexes.len().div_ceil(part_count(api)).max(1);
    indexes
        .chunks(size)
        .map(<[usize]>::to_vec)
        .collect::<Vec<_>>()
        .into_iter()
}

fn menu(catalog: &Catalog) -> Vec<u8> {
    let mut entries = Vec::new();
    for api in catalog.apis.iter().filter(|api| api.docs) {
        for (index, part) in parts(api).enumerate() {
            let name = match &part[..] {
                [first, .., last] if part_count(api) > 1 => format!(
                    "{}: {} to {}",
                    api.name, api.operations[*first].name, api.operations[*last].name
                ),
                _ => api.name.clone(),
            };
            entries.push(json!({"name": name, "url": format!("{}/{}.json", api.name, index + 1)}));
        }
    }
    json!(entries).to_string().into()
}
