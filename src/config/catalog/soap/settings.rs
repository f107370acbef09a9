//! Reads the keys under `soap` that suit messages to one server: its character set, prefixes and extra headers.

use encoding_rs::Encoding;

use crate::config::policy::{ApiPolicy, SoapPolicy};
use crate::formats::xml::{is_ncname, ns, write};
use crate::formats::yaml::{KeyRef, suggest};
use crate::soap::codec::Prefixes;
use crate::soap::{self, Block, ExtraHeader, Owner};

/// Checks `soap.charset`. `at` is the API's `soap`, here and below.
pub fn charset(policy: &SoapPolicy, at: &KeyRef<'_>) -> Option<String> {
    let label = policy.charset.as_ref()?;
    if Encoding::for_label_no_replacement(label.as_bytes()).is_none() {
        at.key("charset").report_with_help(
            format!("the character set `{label}` is not known"),
            "expected a label of the WHATWG Encoding Standard, such as utf-8, windows-1252 or shift_jis",
        );
    }
    Some(label.clone())
}

/// The valid entries of `soap.prefixes`. The others are reported.
pub fn prefixes(policy: &SoapPolicy, at: &KeyRef<'_>) -> Prefixes {
    let mut valid = Vec::<(String, String)>::new();
    for (prefix, namespace) in &policy.prefixes {
        let is_same =
            |other: &str| other == namespace || [other, namespace].into_iter().all(ns::is_envelope);
        let mistake = if !is_ncname(prefix) {
            format!(
                "`{prefix}` cannot be a prefix; expected `prefix: namespace`, such as `ord: urn:orders`"
            )
        } else if matches!(&**prefix, "xml" | "xmlns")
            || matches!(&**namespace, ns::XML | ns::XMLNS)
        {
            "the prefixes `xml` and `xmlns`, and their namespaces, are reserved by XML".to_owned()
        } else if namespace.is_empty() || write::forbidden_char(namespace).is_some() {
            format!("expected a namespace for `{prefix}`")
        } else if prefix == "soap" && !ns::is_envelope(namespace) {
            format!("`soap` can stand only for the envelope, `{}`", ns::SOAP11)
        } else if let Some((other, _)) = valid.iter().find(|(_, other)| is_same(other)) {
            format!("the namespace of `{prefix}` has the prefix `{other}` already")
        } else {
            valid.push((prefix.clone(), namespace.clone()));
            continue;
        };
        at.key("prefixes").key(prefix).report(mistake);
    }
    Prefixes(valid)
}

/// The `extra_headers` of the API and then of each operation, with the key of each. `top` is the top of the file.
pub fn extra_headers<'a>(
    api: &ApiPolicy,
    policy: &SoapPolicy,
    top: &KeyRef<'a>,
) -> (Vec<ExtraHeader>, Vec<KeyRef<'a>>) {
    let of_operations = api.operations.iter().flatten().filter_map(|(name, own)| {
        let owner = Owner {
            name: name.clone(),
            calls: own.operation.as_ref().unwrap_or(name).clone(),
        };
        let at = top.key("operations").key(name);
        Some((&own.soap.as_ref()?.extra_headers, Some(owner), at))
    });
    let of_api = (&policy.extra_headers, None, top.clone());
    let mut found = (Vec::new(), Vec::new());
    for (headers, owner, at) in [of_api].into_iter().chain(of_operations) {
        for (name, header) in headers {
            let at = at.key("soap").key("extra_headers").key(name);
            let xml_at = at.key("xml");
            let (block, at) = match (&header.element, &header.xml) {
                (Some(element), None) => (Block::Element(element.clone()), at.key("element")),
                // The whole XML may come from a file.
                (None, Some(_))
                    if xml_at.has_reference() && !xml_at.written().starts_with("${") =>
                {
                    xml_at.report_with_help(
                        "`${...}` inside the XML would be neither escaped nor masked",
                        "put it in `vars`, and set a hole from there",
                    );
                    continue;
                }
                (None, Some(xml)) => (Block::Xml(xml.clone()), xml_at),
                _ if at.has_left_out_parts() => continue,
                _ => {
                    at.report("expected one of `element` and `xml`");
                    continue;
                }
            };
            let (name, owner) = (name.clone(), owner.clone());
            found.extend([(ExtraHeader { name, block, owner }, at)]);
        }
    }
    found
}

/// Warns of each prefix whose namespace is likely to be misspelt.
pub fn warn_of_unused_prefixes(service: &soap::Service, headers: &[ExtraHeader], at: &KeyRef<'_>) {
    let of_soap = [
        ns::SOAP11,
        ns::SOAP12,
        ns::ADDRESSING,
        ns::ADDRESSING_2004,
        ns::SECURITY,
        ns::SECURITY_UTILITY,
    ];
    let known = || service.plans.namespaces().chain(of_soap);
    for (prefix, namespace) in &service.plans.prefixes.0 {
        let is_in_xml = |header: &ExtraHeader| matches!(&header.block, Block::Xml(xml) if xml.contains(&format!("{prefix}:")));
        if known().all(|known| known != namespace) && !headers.iter().any(is_in_xml) {
            at.key("prefixes").key(prefix).warn(format!(
                "no message has the namespace `{namespace}`, so `{prefix}` is only declared; {}",
                suggest(namespace, known())
            ));
        }
    }
}
