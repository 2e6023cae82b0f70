//! This target checks that a list is split into the items that `serde_json` finds.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pod_syncer::fuzzing::list(input));
