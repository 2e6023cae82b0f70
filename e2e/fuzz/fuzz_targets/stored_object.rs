//! This target checks that a store returns an object as `serde_json` reads it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pod_syncer::fuzzing::stored_object(input));
