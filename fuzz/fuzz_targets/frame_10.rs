//! AMQP 1.0 frames, values and addresses.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    amqp_pcap::internals::parse_10(bytes);
});
