//! What a port asks for through WS-Policy and `UsingAddressing`.

use std::collections::HashSet;

use super::definitions::{Definitions, Item};
use crate::xml::{Node, ns};

#[derive(Default)]
pub(super) struct Demands {
    pub addressing: Option<&'static str>,
    pub mtom: bool,
}

pub(super) fn demands<'d>(
    definitions: &Definitions<'d>,
    subjects: impl Iterator<Item = Item<'d>>,
) -> Demands {
    let (mut demands, mut followed) = (Demands::default(), HashSet::new());
    let mut pending: Vec<&Node> = subjects.map(|subject| subject.node).collect();
    while let Some(node) = pending.pop() {
        let is_optional = matches!(node.any_attribute("Optional"), Some("true" | "1"));
        match node.local() {
            "operation" => continue,
            "UsingAddressing" if node.name.namespace.starts_with(ns::ADDRESSING_2004) => {
                demands.addressing = Some(ns::ADDRESSING_2004)
            }
            // A server that offers WS-Addressing takes its headers, so they are sent even where optional.
            "UsingAddressing" | "Addressing" => demands.addressing = Some(ns::ADDRESSING),
            "OptimizedMimeSerialization" | "MTOM" => demands.mtom |= !is_optional,
            _ => {}
        }
        let references = node
            .attribute("URI")
            .filter(|_| node.local() == "PolicyReference")
            .or(node.any_attribute("PolicyURIs"));
        for uri in references
            .unwrap_or_default()
            .split_ascii_whitespace()
            .filter(|uri| followed.insert(*uri))
        {
            let is_it = |policy: &&Node| {
                policy.local() == "Policy"
                    && (policy.any_attribute("Id") == uri.rsplit('#').next()
                        || policy.attribute("Name") == Some(uri))
            };
            pending.extend(
                definitions
                    .roots()
                    .flat_map(|root| &root.node.children)
                    .find(is_it),
            );
        }
        pending.extend(&node.children);
    }
    demands
}
