//! Any envelope from a SOAP client, and any reply for one, is either refused or translated into valid text.
#![no_main]

use foregate_fuzz::facade;

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    facade::generated_request(message);
    facade::generated_reply(message);
    facade::original_message(message);
});
