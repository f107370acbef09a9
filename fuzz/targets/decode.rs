//! Any reply is either refused, or becomes valid JSON.
#![no_main]

use foregate_fuzz::contracts::OPERATIONS;
use foregate_fuzz::oracles;

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    for operation in OPERATIONS.iter() {
        if let Ok(received) = operation.read_reply("text/xml", reply, oracles::LIMIT) {
            oracles::valid_json(&received);
        }
    }
});
