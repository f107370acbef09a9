//! Lists a WSDL's SOAP ports and chooses among them.

use super::definitions::{Definitions, Item};
use super::operation::OperationReader;
use super::{Port, Version, policy};
use crate::xml::Node;
use crate::xsd::{Mistake, Resolver};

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

    pub fn read(&self, definitions: &Definitions<'d>, resolver: &mut Resolver<'d>) -> Port {
        let demands = policy::demands(definitions, self.port.into_iter().chain([self.binding]));
        let address = self
            .port
            .and_then(|port| port.extension("address")?.attribute("location"));
        Port {
            name: self.name().to_owned(),
            address: address.map(str::to_owned),
            version: self.version,
            addressing: demands.addressing,
            mtom: demands.mtom,
            operations: OperationReader {
                definitions,
                resolver,
                candidate: self,
                is_undescribed: false,
            }
            .operations(),
        }
    }
}

pub(super) fn candidates<'d>(definitions: &Definitions<'d>) -> Result<Vec<Candidate<'d>>, Mistake> {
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
            Err(mistake) => obstacles.push(mistake),
        }
    }
    if !candidates.is_empty() {
        return Ok(candidates);
    }
    let unread = definitions
        .documents
        .unread
        .iter()
        .map(|(_, mistake)| mistake.clone());
    Err(obstacles.into_iter().chain(unread).next().unwrap_or_else(|| {
        definitions.root().mistake("the WSDL has no binding, so it does not say how to call its operations; use the document that imports this one")
    }))
}

fn soap_over_http(binding: Item<'_>) -> Result<(&Node, Version), Mistake> {
    let unusable = |what: &str| {
        binding.mistake(format!(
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

/// By default SOAP 1.1 wins, since a port type's 1.2 port is often the one that demands WS-Security.
pub(super) fn choose<'c, 'd>(
    definitions: &Definitions<'d>,
    candidates: &'c [Candidate<'d>],
    wanted: Option<&str>,
) -> Result<Vec<&'c Candidate<'d>>, Mistake> {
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
            Mistake {
                line: None,
                ..definitions.root().mistake(format!(
                    "there is no SOAP port `{wanted}`; expected one of {}",
                    names.join(", ")
                ))
            }
        });
    }
    let mut chosen: Vec<&Candidate> = Vec::new();
    let rank = |candidate: &Candidate| {
        (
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
    Ok(chosen)
}
