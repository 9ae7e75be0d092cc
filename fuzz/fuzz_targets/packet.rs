//! Link headers, tunnels and IP.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u16, u32, &[u8])| amqp_pcap::internals::unwrap_packet(input.0, input.2, input.1));
