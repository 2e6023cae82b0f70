//! Rule files are read again while the syncer runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use e2e::object::text;
use e2e::{Launch, Pod, Stage};

const LOAD_FAILED: &str = "pod_syncer_rules_load_failed";

/// A folder that changes as a kubelet changes a mounted ConfigMap.
struct Mount {
    dir: PathBuf,
    revision: u32,
}

impl Mount {
    fn new(launch: Launch, rules: &str) -> (Self, Launch) {
        let mut mount = Self {
            dir: launch.file("rules"),
            revision: 0,
        };
        mount.swap(rules);
        symlink("..data/site.yaml", mount.dir.join("site.yaml")).unwrap();
        let launch = launch.flags(&["--rules", mount.dir.to_str().unwrap()]);
        (mount, launch)
    }

    fn swap(&mut self, rules: &str) {
        let (old, new) = (
            format!("..{}", self.revision),
            format!("..{}", self.revision + 1),
        );
        fs::create_dir_all(self.dir.join(&new)).unwrap();
        fs::write(self.dir.join(&new).join("site.yaml"), rules).unwrap();
        symlink(&new, self.dir.join("..data_tmp")).unwrap();
        fs::rename(self.dir.join("..data_tmp"), self.dir.join("..data")).unwrap();
        if self.revision > 0 {
            fs::remove_dir_all(self.dir.join(old)).unwrap();
        }
        self.revision += 1;
    }
}

fn tier(tier: &str) -> String {
    format!(
        "version: 1
rules:
  - {{name: pod-tier, kind: Pod, to: host, set: {{path: metadata.labels.tier, value: {tier}}}}}
  - {{name: node-tier, kind: Node, to: virtual, set: {{path: metadata.labels.tier, value: {tier}}}}}
"
    )
}

const MIRROR: &str = "  - name: mirror
    kind: Pod
    to: host
    rewrite: {path: 'spec.containers[*].image', prefix: {from: app, to: mirror.example.com/app}}
";

const PINNED: &str = "  - name: pinned
    kind: Pod
    to: host
    set: {path: 'spec.containers[*].image', value: 'pinned:1'}
  - {name: pool, kind: Pod, to: host, set: {path: 'spec.nodeSelector[\"kubernetes.io/os\"]', value: linux}}
";

/// Its fault is on line 3.
const BROKEN: &str =
    "version: 1\nrules:\n  - {name: typo, kind: Pod, to: host, remvoe: [metadata.labels.a]}\n";

async fn has_tier(pod: &Pod, tier: &str) -> serde_json::Value {
    pod.host_until(&format!("has the tier {tier}"), |pod| {
        pod["metadata"]["labels"]["tier"] == tier
    })
    .await
}

#[tokio::test]
async fn new_rules_reach_what_exists_but_restart_no_container() {
    let stage = Stage::exclusive().await;
    let (mut mount, launch) = Mount::new(stage.launch(), &tier("bronze"));
    launch.start().await;
    let tenant = stage.tenant().await;
    let old = tenant.running_pod("old").await;
    let before = has_tier(&old, "bronze").await;
    let node = format!("/api/v1/nodes/{}", text(&before["spec"]["nodeName"]));

    for (name, more, image) in [
        ("silver", MIRROR, "mirror.example.com/app:1"),
        ("gold", PINNED, "pinned:1"),
    ] {
        mount.swap(&(tier(name) + more));

        has_tier(&old, name).await;
        tenant
            .api()
            .until(&node, "has the new tier", |node| {
                node["metadata"]["labels"]["tier"] == name
            })
            .await;
        let new = tenant.running_pod(name).await;
        assert_eq!(
            has_tier(&new, name).await["spec"]["containers"][0]["image"],
            image
        );
    }

    tenant.comes_to_rest().await;
    let after = old.on_host().await;
    assert_eq!(
        (&after["spec"], &after["status"]),
        (&before["spec"], &before["status"])
    );
}

#[tokio::test]
async fn a_bad_file_at_the_start_holds_everything_and_a_later_one_holds_nothing() {
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant().await;
    let early = tenant.pod("early").await;
    let (mut mount, launch) = Mount::new(stage.launch(), BROKEN);

    let syncer = launch.spawn();

    assert!(syncer.unready("site.yaml:3").await.starts_with("rules: "));
    syncer.logs("remvoe").await;
    syncer.shows(LOAD_FAILED, true).await;
    tenant.is_quiet().await;
    let writes = stage.writes_but_hold_events();
    assert!(writes.is_empty(), "{writes:#?}");

    mount.swap(&tier("bronze"));
    early.runs().await;
    assert_eq!(
        early.host_states()[0]["metadata"]["labels"]["tier"],
        "bronze"
    );
    syncer.shows(LOAD_FAILED, false).await;

    mount.swap(&BROKEN.replace("remvoe", "kepe"));
    syncer.shows(LOAD_FAILED, true).await;
    syncer.logs("kepe").await;
    has_tier(&tenant.running_pod("late").await, "bronze").await;
    assert_eq!(syncer.get("/readyz").await.0, 200);

    mount.swap(&tier("silver"));
    has_tier(&early, "silver").await;
    syncer.shows(LOAD_FAILED, false).await;
    tenant.comes_to_rest().await;
}
