//! Checks the keys under `soap` that say how messages are spelt.

use encoding_rs::Encoding;

use crate::codec::Prefixes;
use crate::policy::{Place, SoapPolicy, suggest};
use crate::soap;
use crate::xml::{is_ncname, ns, write};

/// `at` is the API's `soap`, here and below.
pub(super) fn charset(policy: &SoapPolicy, at: &Place<'_>) -> Option<String> {
    let label = policy.charset.as_ref()?;
    if Encoding::for_label_no_replacement(label.as_bytes()).is_none() {
        at.key("charset").report_with_help(
            format!("the character set `{label}` is not known"),
            "expected a label of the WHATWG Encoding Standard, such as utf-8, windows-1252 or shift_jis",
        );
    }
    Some(label.clone())
}

pub(super) fn prefixes(policy: &SoapPolicy, at: &Place<'_>) -> Prefixes {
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

/// Warns of each prefix whose namespace is likely to be misspelt.
pub(super) fn warn_of_unused_prefixes(service: &soap::Service, at: &Place<'_>) {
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
        if known().all(|known| known != namespace) {
            at.key("prefixes").key(prefix).warn(format!(
                "no message has the namespace `{namespace}`, so `{prefix}` is only declared; {}",
                suggest(namespace, known())
            ));
        }
    }
}
