//! Copies a WSDL and its imports into one folder, with the imports rewritten to point at the
//! copies.

use std::collections::{HashMap, HashSet};

use regex::{Captures, Regex};

use crate::formats::xml;
use crate::soap::codec::unique;
use crate::soap::xsd::{Document, Documents};

const MAX_STEM: usize = 60;

/// Each file's name and content. The entry document is `{name}.wsdl`.
pub(super) fn files(
    documents: &Documents,
    mut originals: HashMap<String, Vec<u8>>,
    name: &str,
) -> Vec<(String, Vec<u8>)> {
    // Names are compared in lower case, since some file systems ignore case.
    let mut taken = HashSet::new();
    let mut names = Vec::new();
    for document in &documents.all {
        let extension = if document.root.local() == "schema" {
            "xsd"
        } else {
            "wsdl"
        };
        let file = |stem: &str| format!("{stem}.{extension}");
        let stem = if names.is_empty() {
            name.to_owned()
        } else {
            stem(&document.location)
        };
        let name = file(&unique(&stem, |stem| {
            taken.contains(&file(stem).to_lowercase())
        }));
        taken.insert(name.to_lowercase());
        names.push(name);
    }
    let copy = |(document, name): (&Document, &String)| {
        let original = originals.remove(&document.location).unwrap_or_default();
        (
            name.clone(),
            relinked(document, &original, &names).unwrap_or(original),
        )
    };
    documents.all.iter().zip(&names).map(copy).collect()
}

/// `types/common.xsd` gives `common`, and `Service.svc?xsd=xsd0` gives `Service.svc-xsd-xsd0`.
fn stem(location: &str) -> String {
    let last = location
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_end_matches(".xsd")
        .trim_end_matches(".wsdl");
    let plain: String = last
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || "._".contains(c) {
                c
            } else {
                '-'
            }
        })
        .take(MAX_STEM)
        .collect();
    Some(plain.trim_matches(['.', '-']))
        .filter(|stem| !stem.is_empty())
        .unwrap_or("schema")
        .to_owned()
}

/// Rewrites a document's import locations. `None` if it can stay as it is, byte for byte.
fn relinked(document: &Document, original: &[u8], names: &[String]) -> Option<Vec<u8>> {
    if document
        .links
        .iter()
        .all(|(reference, index)| *reference == names[*index])
    {
        return None;
    }
    let text = xml::decode(original, None).ok()?;
    let text = xml::expand_entities(&text).ok()?;
    let link = Regex::new(r#"(<(?:[^\s<>:]+:)?(?:import|include|redefine|override)\s(?:[^<>"']|"[^"]*"|'[^']*')*?\b(?:schemaL|l)ocation\s*=\s*)("[^"]*"|'[^']*')"#).expect("a valid pattern");
    let relinked = link.replace_all(&text, |found: &Captures| {
        let reference =
            quick_xml::escape::unescape(&found[2][1..found[2].len() - 1]).unwrap_or_default();
        document
            .links
            .get(xml::trim(&reference))
            .map_or(found[0].to_owned(), |index| {
                format!("{}\"{}\"", &found[1], names[*index])
            })
    });
    // The copy is UTF-8, whatever the original declared.
    let declaration = Regex::new(r"^\s*<\?xml\s[^>]*\?>").expect("a valid pattern");
    Some(
        declaration
            .replace(&relinked, r#"<?xml version="1.0" encoding="UTF-8"?>"#)
            .into_owned()
            .into(),
    )
}
