//! PROXY headers, the pairing of legs, and TLS with the keys of the recordings that seed it.

#![no_main]

use amqp_pcap::internals::{Stage, run_until};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run_until(Stage::Frame, amqp_pcap_fuzz::capture(input), include_bytes!("../../testdata/tls/keys.log"));
});
