//! The gateway's modules that do no I/O, compiled by themselves so that nothing else is instrumented.

#[path = "../../src/formats"]
pub mod formats {
    pub mod json;
    pub mod media_type;
    pub mod meter;
    pub mod xml;
    // All that the facade needs of YAML.
    #[path = "yaml/diagnostic.rs"]
    pub mod yaml;
}
#[path = "../../src/soap/mod.rs"]
pub mod soap;

pub mod contracts;
pub mod facade;
pub mod json_schema;
pub mod oracles;
