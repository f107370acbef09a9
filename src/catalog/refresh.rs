//! `soap.refresh`: where an API's WSDL is read again, and how often.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::backend::Trust;
use crate::policy::{ApiPolicy, Place, SoapPolicy};
use crate::sources::{Sources, is_url};
use crate::xsd::{Documents, Mistake};

/// Where a WSDL and its imports come from.
#[derive(Clone)]
pub struct WsdlSource {
    entry: String,
    locations: HashMap<String, PathBuf>,
    trust: Trust,
}

impl WsdlSource {
    /// `at` is the top of the API's file.
    pub(super) fn of(api: &ApiPolicy, policy: &SoapPolicy, at: &Place<'_>) -> Self {
        let locations = policy.locations.iter();
        Self {
            entry: match is_url(&policy.wsdl) {
                true => policy.wsdl.clone(),
                false => at.source.resolve(&policy.wsdl).display().to_string(),
            },
            locations: locations
                .map(|(url, file)| (url.clone(), at.source.resolve(file)))
                .collect(),
            trust: super::backend::trust(
                &api.backend.clone().unwrap_or_default(),
                &at.key("backend"),
            ),
        }
    }

    /// Blocks.
    pub fn load(&self) -> Result<Documents, Mistake> {
        let mut sources = Sources::default();
        (sources.locations, sources.trust) = (self.locations.clone(), self.trust.clone());
        sources.load(&self.entry)
    }
}

/// Its URL may hold a password.
impl fmt::Debug for WsdlSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WsdlSource").finish_non_exhaustive()
    }
}

#[derive(Debug, Clone)]
pub struct Refresh {
    pub every: Duration,
    pub source: WsdlSource,
}
