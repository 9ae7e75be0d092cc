//! AMQP 0-9-1 frames and SASL responses.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| amqp_pcap::internals::parse_091(bytes));
