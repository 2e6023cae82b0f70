//! This part measures whether a running pod's status, or a deletion, waits behind a burst of
//! creates.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;

use crate::Sizes;
use crate::client::for_each;
use crate::driver::{DIRECT, direct_deletion, names};
use crate::figure::Target::TimesDirect;
use crate::figure::{Part, quantile};
use crate::node::PROBE;
use crate::progress::log;
use crate::testbed::Testbed;

/// The samples are this far apart, so that they add little to the load.
const GAP: Duration = Duration::from_millis(100);

pub async fn priority(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("During a burst of creates");
    let testbed = Testbed::start().await?;
    let (usage, driver) = (testbed.usage(), testbed.driver().await?);
    for number in 1..=sizes.runs {
        log(&format!(
            "priority: run {number} of {}, pid {}",
            sizes.runs, usage.pid
        ));
        let [running, to_delete] = [(); 2].map(|()| names(PROBE, sizes.probes));
        driver.burst(&[&running[..], &to_delete].concat()).await?;
        let direct = names(DIRECT, sizes.probes);
        let create = async |name: &str| driver.direct_creation(name).await.map(drop);
        for_each("creating", &direct, create).await?;
        driver.create_direct_virtual_pod(&direct[0]).await?;
        usage.settle().await?;

        let is_over = Cell::new(false);
        let burst = async {
            let outcome = driver.burst(&names("burst", sizes.pods)).await;
            is_over.set(true);
            outcome
        };
        let statuses = sample(&is_over, usize::MAX, async |n| {
            let ours = driver.status(&running[n % running.len()]).await?;
            Ok((ours, driver.direct_status(&direct[0]).await?))
        });
        let deletions = sample(&is_over, to_delete.len(), async |n| {
            let ours = driver.deletion(&to_delete[n]).await?;
            Ok((ours, direct_deletion(&driver.host, &direct[n]).await?))
        });
        let (_, statuses, deletions) = tokio::try_join!(burst, statuses, deletions)?;
        driver.until_gone(&to_delete[..deletions.0.len()]).await?;

        for (what, (ours, direct)) in [
            ("A status reaches the virtual pod", statuses),
            ("A deletion reaches the host pod", deletions),
        ] {
            let name = format!("{what} while {} pods start, 99th percentile", sizes.pods);
            let row = part.row(&name, "ms", TimesDirect(3.0));
            row.pod_syncer.extend(quantile(&ours, 0.99));
            row.direct.extend(quantile(&direct, 0.99));
            part.check(&format!("{what}: samples"), "", None, ours.len() as f64);
        }
    }
    Ok(part)
}

/// Takes pairs of samples, at least one and at most `most`, until the burst is over.
async fn sample(
    is_over: &Cell<bool>,
    most: usize,
    take: impl AsyncFn(usize) -> Result<(f64, f64)>,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let mut pairs = Vec::new();
    while pairs.is_empty() || (!is_over.get() && pairs.len() < most) {
        tokio::time::sleep(GAP).await;
        pairs.push(take(pairs.len()).await?);
    }
    Ok(pairs.into_iter().unzip())
}
