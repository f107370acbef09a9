//! Any JSON is either refused, or becomes well-formed XML that can be read back. Without a tree, it means the same.
#![no_main]

use foregate_fuzz::contracts::OPERATIONS;
use foregate_fuzz::formats::json;
use foregate_fuzz::oracles;

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    // Short messages are never streamed.
    let padded = [request, &[b' '; 2048]].concat();
    for operation in OPERATIONS.iter() {
        let Some(streamed) = operation.stream_request(&padded, "urn:to") else {
            continue;
        };
        let built = operation.write_request(json::parse(request).unwrap(), "urn:to");
        let [streamed, built] = [streamed, built.unwrap()].map(|outgoing| {
            oracles::well_formed(&outgoing);
            let input = Some(&operation.input);
            (operation.read(input, &outgoing.content_type, &outgoing.body, 64 << 20)).ok()
        });
        assert_eq!(streamed, built);
    }
    let Ok(value) = json::parse(request) else {
        return;
    };
    if (1..=8).contains(&request.iter().filter(|byte| **byte == b'[').count()) {
        compare_long_arrays(request);
    }
    for operation in OPERATIONS.iter() {
        let Ok(outgoing) = operation.write_request(value.clone(), "urn:to") else {
            continue;
        };
        oracles::well_formed(&outgoing);
        // Nodes go unchecked, and under `any: fields` they are read by the `xsi:type` that they claim.
        let has_typed_nodes = operation.plans.options.any_as_fields
            && String::from_utf8_lossy(&value.to_vec()).contains("XMLSchema-instance}");
        match operation.read(
            Some(&operation.input),
            &outgoing.content_type,
            &outgoing.body,
            64 << 20,
        ) {
            Ok(received) => oracles::valid_json(&received),
            // The envelope adds levels to those of the JSON.
            Err(error) if has_typed_nodes || error.cause.contains("nested deeper") => {}
            Err(error) => panic!("{error} in {}", String::from_utf8_lossy(&outgoing.body)),
        }
    }
});

/// With enough padding, each array is kept as text, and is streamed from within the tree.
fn compare_long_arrays(request: &[u8]) {
    let pieces = Vec::from_iter(request.split(|byte| *byte == b'['));
    let mut padded = pieces.join(&[&b"["[..], &[b' '; 4200]].concat()[..]);
    padded.resize(padded.len() + 128 * 1024, b' ');
    let (Ok(long), Ok(built)) = (json::parse_message(&padded), json::parse(&padded)) else {
        return;
    };
    for operation in OPERATIONS.iter() {
        let [long, built] = [&long, &built].map(|value| {
            let outgoing = operation.write_request(value.clone(), "urn:to")?;
            oracles::well_formed(&outgoing);
            let input = Some(&operation.input);
            Ok::<_, Vec<_>>(
                (operation.read(input, &outgoing.content_type, &outgoing.body, 64 << 20)).ok(),
            )
        });
        assert_eq!(long, built);
    }
}
