//! Every stage above TCP, on STOMP.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    amqp_pcap::internals::trace(amqp_pcap_fuzz::capture_on(61613, input), &[], input.len() as u8);
});
