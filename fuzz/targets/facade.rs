//! Any envelope from a SOAP client, and any reply for one, is either refused or translated into valid text.
#![no_main]

use foregate_fuzz::face;

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    face::generated_request(message);
    face::generated_reply(message);
    face::original_message(message);
});
