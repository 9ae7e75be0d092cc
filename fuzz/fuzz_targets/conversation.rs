//! Every stage above TCP, on AMQP 0-9-1 and 1.0.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    amqp_pcap::internals::trace(amqp_pcap_fuzz::capture(input), &[], input.len() as u8);
});
