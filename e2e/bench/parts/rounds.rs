//! This part measures whether memory keeps growing as pods come and go.

use anyhow::Result;

use crate::Sizes;
use crate::driver::names;
use crate::figure::Part;
use crate::figure::Target::AtMost;
use crate::progress::log;
use crate::testbed::Testbed;

pub async fn rounds(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Rounds");
    let testbed = Testbed::start().await?;
    let driver = testbed.driver().await?;
    let Sizes { rounds, pods, .. } = *sizes;
    for run in 0..sizes.long_runs() {
        if run > 0 {
            testbed.restart().await?;
        }
        let usage = testbed.usage();
        let mut memory = Vec::new();
        for round in 1..=rounds {
            let pods = names("burst", pods);
            driver.burst(&pods).await?;
            driver.clear(&pods).await?;
            usage.settle().await?;
            let mib = usage.resident_mib()?;
            log(&format!(
                "rounds: {round} of {rounds}, {mib:.1} MiB, pid {}",
                usage.pid
            ));
            memory.push(mib);
        }
        // The second round is the base, since the first opens connections and grows tables that
        // then stay.
        let (second, last) = (memory[1], memory[rounds - 1]);
        let name = format!("Resident memory after {rounds} rounds of {pods} pod lives");
        part.add(&name, "MiB", None, last);
        part.add(
            "Against that after the second round",
            "×",
            AtMost(1.1),
            last / second,
        );
    }
    Ok(part)
}
