//! Replies that real services have sent, to JSON and back.

use criterion::{Criterion, Throughput};
use foregate::internals::{Received, Shortcuts, Sources};

use crate::codec::{compile, read, write};

/// A folder of the corpus, its WSDL, an operation whose reply is recorded there, and whether that
/// keeps to its schema, so that it can be written again.
const RECORDED: [(&str, &str, &str, bool); 4] = [
    ("taxcloud", "taxcloud.wsdl", "GetTICs", true),
    (
        "salesforce-metadata",
        "metadata.xml",
        "describeMetadata",
        false,
    ),
    ("e-conomic", "economic.wsdl", "Account_CreateFromData", true),
    (
        "microsoft-terraservice",
        "TerraService.wsdl",
        "GetPlaceList",
        true,
    ),
];

pub fn messages(criterion: &mut Criterion) {
    let Ok(corpus) = std::env::var("FOREGATE_CORPUS") else {
        return eprintln!("Skipping the messages of public services: FOREGATE_CORPUS is not set");
    };
    let mut group = criterion.benchmark_group("corpus");
    for (service, wsdl, name, is_valid) in RECORDED {
        let operation = compile(
            Sources::default(),
            &format!("{corpus}/{service}/{wsdl}"),
            name,
        );
        let message = operation.output.as_ref().unwrap();
        let xml =
            std::fs::read(format!("{corpus}/{service}/messages/{name}.response.xml")).unwrap();
        let json = read(&operation, message, &xml);
        let general = operation.read_with(
            Some(message),
            "text/xml",
            &xml,
            usize::MAX,
            Shortcuts::Never,
        );
        assert!(
            matches!(general, Ok(Received::Json { bytes, .. }) if bytes == json),
            "{service}"
        );
        group.throughput(Throughput::Bytes(xml.len() as u64));
        group.bench_function(format!("{service} to JSON"), |bencher| {
            bencher.iter(|| read(&operation, message, &xml))
        });
        if is_valid {
            let translate = || write(&operation, message, &json);
            assert_eq!(read(&operation, message, &translate()), json, "{service}");
            group.throughput(Throughput::Bytes(json.len() as u64));
            group.bench_function(format!("{service} to XML"), |bencher| {
                bencher.iter(translate)
            });
        }
    }
}
