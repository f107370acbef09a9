//! The id that a gateway shares with the processes that replace it in upgrades, and with no other.

use std::sync::LazyLock;

/// The environment variable that passes the id to a successor.
pub const VARIABLE: &str = "FOREGATE_LINEAGE";

static INHERITED: LazyLock<Option<u128>> =
    LazyLock::new(|| u128::from_str_radix(&std::env::var(VARIABLE).ok()?, 16).ok());

/// The id in hexadecimal, chosen at random by the first process.
pub fn id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| format!("{:032x}", INHERITED.unwrap_or_else(rand::random)));
    &ID
}

/// Whether a running gateway started this process to take its place.
pub fn is_successor() -> bool {
    INHERITED.is_some()
}
