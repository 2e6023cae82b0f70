//! This target checks that a line of a watch is read as the event that `serde_json` finds, or as an
//! error.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pod_syncer::fuzzing::watch_event(input));
