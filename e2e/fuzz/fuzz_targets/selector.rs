//! This target checks that two selectors joined by a comma match what both match.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| pod_syncer::fuzzing::selector(input));
