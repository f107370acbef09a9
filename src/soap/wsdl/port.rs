//! Lists a WSDL's SOAP ports and chooses among them.

use std::collections::{HashMap, HashSet};

use super::definitions::{Definitions, Item};
use super::operation::OperationReader;
use super::policy::PolicyReader;
use super::{Capabilities, Port, Version};
use crate::formats::xml::Node;
use crate::soap::xsd::{Diagnostic, Resolver};

const SOAP11_BINDING: &str = "http://schemas.xmlsoap.org/wsdl/soap/";
const SOAP12_BINDING: &str = "http://schemas.xmlsoap.org/wsdl/soap12/";

/// A SOAP binding over HTTP, with the port that offers it if there is one.
pub(super) struct Candidate<'d> {
    pub service: Option<Item<'d>>,
    pub port: Option<Item<'d>>,
    pub binding: Item<'d>,
    pub soap_binding: &'d Node,
    pub port_type: Item<'d>,
    version: Version,
}

impl<'d> Candidate<'d> {
    pub fn name(&self) -> &'d str {
        self.port.unwrap_or(self.binding).name()
    }

    pub fn address(&self) -> Option<&'d str> {
        self.port?.extension("address")?.attribute("location")
    }

    /// The scheme, host and port of its address, if that is an HTTP URL.
    fn origin(&self) -> Option<(&'d str, &'d str)> {
        let (scheme, rest) = self.address()?.split_once("://")?;
        matches!(scheme, "http" | "https").then_some((scheme, rest.split('/').next()?))
    }

    fn has_tls(&self) -> bool {
        self.origin().is_some_and(|(scheme, _)| scheme == "https")
    }

    /// The operations and headers that an API's policy can refer to.
    fn names(&self) -> HashSet<(&'d str, &'d str)> {
        let name = |node: &'d Node| match node.local() {
            "operation" => Some(("operation", node.attribute("name")?)),
            "header" => Some(("header", node.attribute("part")?)),
            _ => None,
        };
        self.binding.node.descendants().filter_map(name).collect()
    }

    /// How many of its operations have a demand that is unsupported, and how many one that is unmet.
    fn failing_operations(&self, mut policies: PolicyReader<'_, 'd>) -> (usize, usize) {
        let declared: HashMap<_, _> = (self.port_type.children("operation"))
            .map(|operation| (operation.name(), operation))
            .collect();
        self.binding
            .children("operation")
            .fold((0, 0), |(unsupported, unmet), bound| {
                let policy = policies.operation(bound, declared.get(bound.name()).copied());
                let distance = policies.distance(&policy);
                (
                    unsupported + distance.unsupported.min(1),
                    unmet + distance.unmet.min(1),
                )
            })
    }

    pub fn read(
        &self,
        definitions: &Definitions<'d>,
        resolver: &mut Resolver<'d>,
        capabilities: &Capabilities,
    ) -> Port {
        Port {
            name: self.name().to_owned(),
            address: self.address().map(str::to_owned),
            version: self.version,
            operations: OperationReader {
                definitions,
                resolver,
                candidate: self,
                is_undescribed: false,
            }
            .operations(PolicyReader::new(definitions, self, capabilities)),
        }
    }
}

pub(super) fn candidates<'d>(
    definitions: &Definitions<'d>,
) -> Result<Vec<Candidate<'d>>, Diagnostic> {
    let ports = definitions
        .all("service")
        .flat_map(|service| service.children("port").map(move |port| (service, port)));
    let mut offers: Vec<_> = ports
        .map(|(service, port)| {
            (
                Some(service),
                Some(port),
                definitions.find("binding", port, "binding"),
            )
        })
        .collect();
    for binding in definitions.all("binding") {
        if !offers.iter().any(|(.., offered)| {
            offered
                .as_ref()
                .is_ok_and(|offered| std::ptr::eq(offered.node, binding.node))
        }) {
            offers.push((None, None, Ok(binding)));
        }
    }
    let (mut candidates, mut obstacles) = (Vec::new(), Vec::new());
    for (service, port, binding) in offers {
        let candidate = binding.and_then(|binding| {
            let (soap_binding, version) = soap_over_http(binding)?;
            Ok(Candidate {
                service,
                port,
                binding,
                soap_binding,
                version,
                port_type: definitions.find("portType", binding, "type")?,
            })
        });
        match candidate {
            Ok(candidate) => candidates.push(candidate),
            Err(diagnostic) => obstacles.push(diagnostic),
        }
    }
    if !candidates.is_empty() {
        return Ok(candidates);
    }
    let unread = definitions
        .documents
        .unread
        .iter()
        .map(|(_, diagnostic)| diagnostic.clone());
    Err(obstacles.into_iter().chain(unread).next().unwrap_or_else(|| {
        definitions.root().diagnostic("the WSDL has no binding, so it does not say how to call its operations; use the document that imports this one")
    }))
}

fn soap_over_http(binding: Item<'_>) -> Result<(&Node, Version), Diagnostic> {
    let unusable = |what: &str| {
        binding.diagnostic(format!(
            "the WSDL has no SOAP binding over HTTP: `{}` {what}",
            binding.name()
        ))
    };
    let extension = binding
        .extension("binding")
        .ok_or_else(|| unusable("names no protocol"))?;
    let version = match &*extension.name.namespace {
        SOAP11_BINDING => Version::Soap11,
        SOAP12_BINDING => Version::Soap12,
        _ if extension.attribute("verb").is_some() => {
            return Err(unusable(
                "is a plain HTTP binding, which an API without `soap` can pass through",
            ));
        }
        other => return Err(unusable(&format!("uses `{other}`"))),
    };
    let is_http = |transport: &&str| {
        ["/http", "/https"].iter().any(|end| {
            transport
                .to_ascii_lowercase()
                .trim_end_matches('/')
                .ends_with(end)
        })
    };
    match extension
        .attribute("transport")
        .filter(|transport| !transport.is_empty() && !is_http(transport))
    {
        Some(transport) => Err(unusable(&format!("travels over `{transport}`"))),
        None => Ok((extension, version)),
    }
}

/// The positions of the ports that replace their port type's default, since more of their
/// WS-Policy is met.
pub(super) fn preferred<'d>(
    definitions: &Definitions<'d>,
    candidates: &[Candidate<'d>],
    capabilities: &Capabilities,
) -> Vec<usize> {
    let (defaults, url) = (
        one_for_each_port_type(candidates, &[]),
        capabilities.url.as_deref(),
    );
    let policies =
        |candidate: &Candidate<'d>| PolicyReader::new(definitions, candidate, capabilities);
    let is_at_url = |candidate: &Candidate| url.is_some() && candidate.address() == url;
    let replacement = |default: &Candidate<'d>| {
        if !policies(default).port_has_demands()
            && default.failing_operations(policies(default)) == (0, 0)
        {
            return None;
        }
        // A policy that loads with the default port must load with its replacement.
        let names = default.names();
        let can_replace = |rival: &Candidate<'d>| {
            let is_reachable = match (url, defaults.len()) {
                (Some(_), _) => is_at_url(rival) || !is_at_url(default),
                // A call that had TLS must not lose it, since it may carry a password.
                (None, 1) => rival.origin().is_some() && (rival.has_tls() || !default.has_tls()),
                (None, _) => rival.origin() == default.origin(),
            };
            std::ptr::eq(rival.port_type.node, default.port_type.node)
                && is_reachable
                && rival.names().is_superset(&names)
        };
        let rivals = (candidates.iter().enumerate())
            .filter(|(_, rival)| std::ptr::eq(*rival, default) || can_replace(rival));
        let (position, best) = rivals.min_by_key(|(_, rival)| {
            (
                rival.port.is_none(),
                rival.failing_operations(policies(rival)),
                !is_at_url(rival),
                rival.version == Version::Soap12,
            )
        })?;
        (!std::ptr::eq(best, default)).then_some(position)
    };
    defaults.iter().copied().filter_map(replacement).collect()
}

pub(super) fn choose<'c, 'd>(
    definitions: &Definitions<'d>,
    candidates: &'c [Candidate<'d>],
    wanted: Option<&str>,
    preferred: &[usize],
) -> Result<Vec<&'c Candidate<'d>>, Diagnostic> {
    if let Some(wanted) = wanted {
        let full_name = |candidate: &Candidate| {
            candidate
                .service
                .map(|service| format!("{}/{}", service.name(), candidate.name()))
        };
        let found = candidates.iter().find(|candidate| {
            candidate.name() == wanted || full_name(candidate).as_deref() == Some(wanted)
        });
        return found.map(|candidate| vec![candidate]).ok_or_else(|| {
            let names: Vec<String> = candidates
                .iter()
                .map(|candidate| format!("`{}`", candidate.name()))
                .collect();
            Diagnostic {
                line: None,
                ..definitions.root().diagnostic(format!(
                    "there is no SOAP port `{wanted}`; expected one of {}",
                    names.join(", ")
                ))
            }
        });
    }
    Ok(one_for_each_port_type(candidates, preferred))
}

/// The default port of each port type. SOAP 1.1 wins, since the 1.2 port is often the one that demands WS-Security.
fn one_for_each_port_type<'c, 'd>(
    candidates: &'c [Candidate<'d>],
    preferred: &[usize],
) -> Vec<&'c Candidate<'d>> {
    let mut chosen: Vec<&Candidate> = Vec::new();
    let preferred = || {
        preferred
            .iter()
            .filter_map(|position| candidates.get(*position))
    };
    let rank = |candidate: &Candidate<'d>| {
        (
            !preferred().any(|other| std::ptr::eq(other, candidate)),
            candidate.port.is_none(),
            candidate.version == Version::Soap12,
        )
    };
    for candidate in candidates {
        match chosen
            .iter_mut()
            .find(|rival| std::ptr::eq(rival.port_type.node, candidate.port_type.node))
        {
            Some(rival) if rank(candidate) < rank(rival) => *rival = candidate,
            Some(_) => {}
            None => chosen.push(candidate),
        }
    }
    chosen
}
