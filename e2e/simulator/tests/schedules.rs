//! These tests run a few hundred schedules, which a debug build can afford. `cargo simulate` runs
//! many more.

#[test]
fn the_guarantees_hold_under_faults() {
    if let Some(failure) = simulator::search(0..200, 1).first() {
        panic!("{failure}");
    }
}

#[test]
fn a_seed_always_gives_the_same_transcript() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| simulator::record(seed).transcript);
        for (first, second) in first.lines().zip(second.lines()) {
            assert_eq!(first, second, "seed {seed}");
        }
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}
