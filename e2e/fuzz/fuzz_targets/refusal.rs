//! This target checks that no error from a server makes the syncer drop a pod's phase, or another
//! pod's exit code.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pod_syncer::fuzzing::refusal(input));
