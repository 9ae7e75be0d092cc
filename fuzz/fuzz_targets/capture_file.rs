//! pcap and pcapng, plain or packed.

#![no_main]

use amqp_pcap::internals::{Stage, run_until};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    run_until(Stage::Read, file.into(), &[]);
});
