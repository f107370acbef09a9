//! An API's `vars` and `helpers`.

use crate::config::policy::ApiPolicy;
use crate::formats::expr::{Declaration, Library};
use crate::formats::json::Value;
use crate::formats::yaml::KeyRef;
use crate::rest::mapping::{ANY_JOB, CALLER, PAGE, REQUEST, RESPONSE};

/// Every variable that a helper may read. Each expression that uses one checks it again, against its own.
const ANYWHERE: [Declaration; 8] = [
    REQUEST,
    RESPONSE,
    CALLER,
    ANY_JOB,
    PAGE,
    ("item", &[]),
    ("id", &[]),
    ("token", &[]),
];

/// Compiles the library that an API's expressions share. `at` is the top of the API's file.
pub fn compile(api: &ApiPolicy, at: &KeyRef<'_>) -> Library {
    let vars = api.vars.as_ref().and_then(|_| at.key("vars").json());
    let helpers = api.helpers.clone().unwrap_or_default();
    let library = Library::new(vars.unwrap_or(Value::Object(Vec::new())), helpers.clone());
    for name in helpers.keys() {
        at.key("helpers")
            .key(name)
            .check(library.check_helper(name, &ANYWHERE));
    }
    library
}
