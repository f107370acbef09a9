//! The gateway's modules that do no I/O, compiled by themselves so that nothing else is instrumented.

// All that `openapi` needs of the catalog.
#[path = "../../src/catalog/prose.rs"]
pub mod catalog;
#[path = "../../src/codec/mod.rs"]
pub mod codec;
#[path = "../../src/json/mod.rs"]
pub mod json;
#[path = "../../src/meter.rs"]
pub mod meter;
// All that `face` needs of policies.
#[path = "../../src/policy/mistake.rs"]
pub mod policy;
#[path = "../../src/soap/mod.rs"]
pub mod soap;
#[path = "../../src/wsdl/mod.rs"]
pub mod wsdl;
#[path = "../../src/xml/mod.rs"]
pub mod xml;
#[path = "../../src/xsd/mod.rs"]
pub mod xsd;

pub mod contracts;
pub mod face;
pub mod openapi;
pub mod oracles;
