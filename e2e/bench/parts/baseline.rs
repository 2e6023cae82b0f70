//! This part compares the CPU and memory of two pod-syncer binaries.

use std::path::Path;

use anyhow::Result;
use tokio::try_join;

use crate::Sizes;
use crate::driver::names;
use crate::figure::Target::AtMost;
use crate::figure::{Part, ratio};
use crate::progress::log;
use crate::testbed::Testbed;
use crate::workload::Workload;

/// The binary under test may use this many times the baseline's CPU and memory.
const TOLERANCE: f64 = 1.05;

pub async fn baseline(binary: &Path, sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Against a baseline");
    let rows = [
        (
            format!("CPU per pod life, in a burst of {}", sizes.pods),
            "ms",
        ),
        ("Resident memory, idle".into(), "MiB"),
        (format!("Resident memory at {} pods", sizes.pods), "MiB"),
        ("Peak resident memory".into(), "MiB"),
    ];
    for run in 1..=sizes.runs {
        log(&format!("baseline: run {run} of {}", sizes.runs));
        let baseline_testbed = Testbed::adjusted(|mut launch| {
            launch.binary = Some(binary.into());
            launch
        });
        let testbeds = try_join!(Testbed::start(), baseline_testbed)?;
        // A shared machine's speed drifts by far more than the tolerance, so both binaries work at
        // the same time.
        let (ours, theirs) = try_join!(measure(&testbeds.0, sizes), measure(&testbeds.1, sizes))?;
        for (((name, unit), ours), theirs) in rows.iter().zip(ours).zip(theirs) {
            part.add(name, unit, None, ours);
            part.add(&format!("{name}: the baseline"), unit, None, theirs);
            let row = part.row(
                &format!("{name}: against the baseline"),
                "×",
                AtMost(TOLERANCE),
            );
            row.pod_syncer.extend(ratio(ours, theirs));
        }
    }
    Ok(part)
}

/// Returns the CPU for a pod's life, and the memory when idle, when loaded and at its peak.
async fn measure(testbed: &Testbed, sizes: &Sizes) -> Result<[f64; 4]> {
    let usage = testbed.usage();
    let idle = usage.resident_mib()?;
    let driver = testbed.driver_for(Workload::ChartLike).await?;
    usage.settle().await?;

    let pods = names("burst", sizes.pods);
    let cpu_before = usage.cpu_ms()?;
    driver.burst(&pods).await?;
    usage.settle().await?;
    let loaded = usage.resident_mib()?;
    driver.clear(&pods).await?;
    usage.settle().await?;
    let cpu = (usage.cpu_ms()? - cpu_before) / pods.len() as f64;
    Ok([cpu, idle, loaded, usage.peak_mib()?])
}
