//! Any documents either fail with a diagnostic, or compile to operations that can be described and called.
#![no_main]

use foregate_fuzz::soap::{Headers, Settings};
use foregate_fuzz::{contracts, json_schema};

libfuzzer_sys::fuzz_target!(|documents: &[u8]| {
    let settings = Settings {
        headers: Headers::All,
        ..Settings::default()
    };
    let results = contracts::compile(documents, &settings)
        .into_iter()
        .flat_map(|service| service.operations);
    for operation in results.filter_map(|result| result.operation.ok()) {
        json_schema::check(&operation);
    }
});
