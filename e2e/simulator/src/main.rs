//! This is the command behind `cargo simulate`.

use std::{process::ExitCode, time::Instant};

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A long run reports its progress after each batch of this many schedules.
const BATCH: usize = 10_000;

/// Runs the syncer through random schedules of actions and faults, and checks its guarantees.
#[derive(Parser)]
#[command(bin_name = "cargo simulate")]
struct Arguments {
    /// Run this many schedules, each with the next seed.
    #[arg(default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    schedules: u32,
    /// Give the first schedule this seed.
    #[arg(long, default_value_t = 0)]
    first_seed: u32,
    /// Go on after a failure, and list each seed that fails.
    #[arg(long)]
    keep_going: bool,
    /// Print each schedule's transcript, whether or not it passes.
    #[arg(long)]
    transcript: bool,
}

fn main() -> ExitCode {
    let Arguments {
        schedules,
        first_seed,
        keep_going,
        transcript,
    } = Arguments::parse();
    let seeds = u64::from(first_seed)..u64::from(first_seed) + u64::from(schedules);
    if transcript {
        for seed in seeds.clone() {
            println!("Seed {seed}. {}", simulator::record(seed).transcript);
        }
    }
    let began = Instant::now();
    let mut failures = Vec::new();
    for start in seeds.clone().step_by(BATCH) {
        let end = seeds.end.min(start + BATCH as u64);
        let found = simulator::search(start..end, if keep_going { usize::MAX } else { 1 });
        let stops = end == seeds.end || !(keep_going || found.is_empty());
        if !stops {
            found.iter().for_each(|it| eprintln!("{}", it.summary()));
        }
        failures.extend(found);
        if stops {
            break;
        }
        let (done, failed) = (end - seeds.start, failures.len());
        eprintln!("{done} schedules, {failed} failed, {:.0?}", began.elapsed());
    }
    let Some(first) = failures.first() else {
        println!("{schedules} schedules passed in {:.1?}", began.elapsed());
        return ExitCode::SUCCESS;
    };
    println!("{first}");
    if keep_going {
        println!(
            "\n{} of {schedules} schedules failed in {:.1?}:",
            failures.len(),
            began.elapsed()
        );
        failures
            .iter()
            .for_each(|failure| println!("{}", failure.summary()));
    }
    ExitCode::FAILURE
}
