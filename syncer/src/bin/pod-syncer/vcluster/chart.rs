//! The versions of vcluster's chart, and what each cannot do.

use std::ops::Range;

use pod_syncer::Version;

use crate::helm::Values;

/// The settings and defaults of these versions are known. Older charts have values of another form.
pub const KNOWN: Range<Version> = version(20)..version(38);
/// This version added `sidecarContainers`, and the syncing of EndpointSlices.
pub const FIRST_WITH_SIDECARS: Version = version(30);
/// These charts choose the virtual cluster's Kubernetes version by the host's, anew at each upgrade.
const FOLLOW_THE_HOST: Range<Version> = version(21)..version(25);

pub const fn version(minor: u32) -> Version {
    Version::new(0, minor, 0)
}

/// Returns each reason why the switch cannot be made with this chart, together with its fix.
pub fn obstacles(chart: Version, config: &Values, is_sidecar: bool) -> Vec<[String; 2]> {
    const PIN: &str = "controlPlane.distro.k8s.version";
    if chart < KNOWN.start {
        return vec![[
            format!(
                "vcluster's chart {chart} has values of another form than those of 0.20 and later"
            ),
            "Upgrade vcluster first, as a step of its own.".into(),
        ]];
    }
    let mut obstacles = Vec::new();
    if is_sidecar && chart < FIRST_WITH_SIDECARS {
        obstacles.push([
            format!("vcluster's chart {chart} cannot add a sidecar, which came with 0.30"),
            "Give `migrate` the flag --mode standalone.".into(),
        ]);
    }
    let has_other_distro = ["k3s", "k0s", "eks"]
        .iter()
        .any(|distro| config.is_set(&format!("controlPlane.distro.{distro}.enabled")));
    if FOLLOW_THE_HOST.contains(&chart) && !config.is_set(PIN) && !has_other_distro {
        obstacles.push([
            format!("vcluster's chart {chart} would move the virtual cluster to the host's version of Kubernetes"),
            format!("Set {PIN} in vcluster's values to the version that the virtual cluster runs, such as v1.31.4."),
        ]);
    }
    obstacles
}
