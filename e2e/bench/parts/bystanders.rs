//! This part measures the cost of objects that the syncer does not sync.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::Sizes;
use crate::client::{Collection, for_each};
use crate::driver::{NAMESPACE, names};
use crate::figure::Part;
use crate::figure::Target::AtMost;
use crate::node::PROBE;
use crate::progress::log;
use crate::testbed::Testbed;
use crate::workload::Workload;

pub async fn bystanders(sizes: &Sizes) -> Result<Part> {
    let mut part = Part::new("Bystanders");
    for _ in 0..sizes.runs {
        run(sizes, &mut part).await?;
    }
    Ok(part)
}

async fn run(sizes: &Sizes, part: &mut Part) -> Result<()> {
    let testbed = Testbed::start().await?;
    let driver = testbed.driver().await?;
    // Some pods run first, so that whatever the syncer starts on demand is not counted.
    driver.burst(&names(PROBE, sizes.probes)).await?;

    let secrets = Collection::namespaced(&driver.tenant.pods.api, NAMESPACE, "secrets");
    let data = BASE64_STANDARD.encode([0; 2048]);
    let secret = async |name: &str| {
        secrets
            .create(&json!({"metadata": {"name": name}, "data": {"key": data}}))
            .await
    };
    measure(&testbed, sizes, "unused Secrets", secret, part).await?;

    let neighbour = async |name: &str| {
        let mut pod = Workload::Bare.pod(&format!("{name}-x-{NAMESPACE}-x-other"));
        pod["metadata"]["labels"]["vcluster.loft.sh/managed-by"] = "other".into();
        driver.host.pods.create(&pod).await
    };
    measure(&testbed, sizes, "pods of other tenants", neighbour, part).await
}

async fn measure(
    testbed: &Testbed,
    sizes: &Sizes,
    what: &str,
    create: impl AsyncFn(&str) -> Result<()>,
    part: &mut Part,
) -> Result<()> {
    let (count, what) = (
        sizes.bystanders as f64,
        format!("{} {what}", sizes.bystanders),
    );
    log(&format!("bystanders: {what}"));
    testbed.restart().await?;
    let usage = testbed.usage();
    let (memory, cpu) = (usage.resident_mib()?, usage.cpu_ms()?);
    let kib_each = || anyhow::Ok((testbed.usage().resident_mib()? - memory) * 1024.0 / count);
    testbed.forget_requests();

    for_each("creating", &names("bystander", sizes.bystanders), create).await?;
    usage.settle().await?;

    let cpu = (usage.cpu_ms()? - cpu) / count;
    part.add(&format!("{what}: CPU for each"), "ms", AtMost(0.4), cpu);
    part.add(
        &format!("{what}: memory for each"),
        "KiB",
        AtMost(1.0),
        kib_each()?,
    );
    testbed.restart().await?;
    let name = format!("{what}: memory for each, after a restart");
    part.add(&name, "KiB", AtMost(1.0), kib_each()?);
    let writes = testbed
        .requests()
        .iter()
        .filter(|(_, request)| request.breaks_quiet())
        .count();
    part.add(&format!("{what}: writes"), "", AtMost(0.0), writes as f64);
    Ok(())
}
