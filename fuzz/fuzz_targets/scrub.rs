//! The scrubbers of `extract`, on what the peers write.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    amqp_pcap::internals::scrub(&amqp_pcap_fuzz::capture(input)).unwrap();
});
