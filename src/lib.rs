//! Foregate puts a typed, secured, documented REST API in front of legacy backends.
