//! A new binary takes over from a running one.
