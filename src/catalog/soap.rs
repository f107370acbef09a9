//! The operations of an API that has `soap`.

use super::api::Service;
use crate::policy::{ApiPolicy, Place, SoapPolicy};

/// `at` is the top of the API's file. `None` follows a mistake that has been reported.
pub(super) fn service(_api: &ApiPolicy, _soap: &SoapPolicy, at: &Place<'_>) -> Option<Service> {
    at.key("soap")
        .report("this build cannot serve SOAP backends");
    None
}
