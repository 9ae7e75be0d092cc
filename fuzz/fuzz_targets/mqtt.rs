//! Every stage above TCP, on MQTT.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    amqp_pcap::internals::trace(amqp_pcap_fuzz::capture_on(1883, input), &[], input.len() as u8);
});
