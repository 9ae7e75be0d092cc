//! Every stage, from a capture file to each format and view. `testdata/` seeds it.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let lines = amqp_pcap::internals::trace(file.into(), &[], file.len() as u8);
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        serde_json::from_slice::<serde_json::Value>(line).unwrap();
    }
});
