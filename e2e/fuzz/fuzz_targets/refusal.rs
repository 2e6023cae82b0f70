//! No refusal of a server's costs a pod its phase, or another pod its exit code.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pod_syncer::fuzzing::refusal(input));
