//! A watch's line is the event that `serde_json` finds, or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pod_syncer::fuzzing::watch_event(input));
