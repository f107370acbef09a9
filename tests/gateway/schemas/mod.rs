//! `input`, `output` and `openapi`.

mod documents;
mod forward_modes;
mod imported;
mod keywords;
mod parameters;
mod uploads;

use serde_json::Value;

use crate::harness::{Folder, Message};

const JSON: &str = "Content-Type: application/json";

/// The pointers of a refusal.
#[track_caller]
fn pointers(reply: &Message) -> Vec<String> {
    let problem = reply.problem(400, "invalid_request");
    let errors = problem["errors"].as_array().unwrap().iter();
    errors
        .map(|error| error["pointer"].as_str().unwrap().to_owned())
        .collect()
}

/// What `foregate check` says of a folder that must fail.
#[track_caller]
fn mistakes(folder: &Folder) -> String {
    let output = folder.run(&["check", "."]);
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success(), "{said}");
    said
}

#[track_caller]
fn document(folder: &Folder) -> Value {
    let output = folder.run(&["openapi", "."]);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}
