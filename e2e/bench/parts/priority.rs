//! Whether a running pod's status, and a deletion, wait behind a burst of creates.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;

use crate::Sizes;
use crate::client::for_each;
use crate::figure::Target::TimesDirect;
use crate::figure::{Part, quantile};
use crate::node::PROBE;
use crate::progress::say;
use crate::rig::{DIRECT, direct_deletion, names};
use crate::site::Site;

/// Between samples, so that they add little to the load.
const GAP: Duration = Duration::from_millis(100);

pub async fn priority(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("During a burst of creates");
    let site = Site::start().await?;
    let (usage, rig) = (site.usage(), site.rig().await?);
    for number in 1..=sizes.runs {
        say(&format!(
            "priority: run {number} of {}, pid {}",
            sizes.runs, usage.pid
        ));
        let [running, victims] = [(); 2].map(|()| names(PROBE, sizes.probes));
        rig.burst(&[&running[..], &victims].concat()).await?;
        let direct = names(DIRECT, sizes.probes);
        let create = async |name: &str| rig.direct_creation(&rig.host, name).await.map(drop);
        for_each("creating", &direct, create).await?;
        rig.direct_creation(&rig.tenant, &direct[0]).await?;
        usage.settle().await?;

        let is_over = Cell::new(false);
        let burst = async {
            let outcome = rig.burst(&names("burst", sizes.pods)).await;
            is_over.set(true);
            outcome
        };
        let statuses = sample(&is_over, usize::MAX, async |n| {
            let ours = rig.status(&running[n % running.len()]).await?;
            Ok((ours, rig.direct_status(&direct[0]).await?))
        });
        let deletions = sample(&is_over, victims.len(), async |n| {
            let ours = rig.deletion(&victims[n]).await?;
            Ok((ours, direct_deletion(&rig.host, &direct[n]).await?))
        });
        let (_, statuses, deletions) = tokio::try_join!(burst, statuses, deletions)?;
        rig.until_gone(&victims[..deletions.0.len()]).await?;

        for (what, (ours, direct)) in [("Status", statuses), ("Deletion", deletions)] {
            let name = format!("{what} behind {} creates, 99th percentile", sizes.pods);
            let row = part.row(&name, "ms", TimesDirect(3.0));
            row.pod_syncer.extend(quantile(&ours, 0.99));
            row.direct.extend(quantile(&direct, 0.99));
            part.add(&format!("{what} samples"), "", None, ours.len() as f64);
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
