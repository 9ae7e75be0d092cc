//! The management API's lists.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| amqp_pcap::internals::parse_dump(bytes));
