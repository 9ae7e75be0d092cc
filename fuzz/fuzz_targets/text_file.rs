//! Key logs and rules.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| amqp_pcap::internals::parse_text(bytes));
