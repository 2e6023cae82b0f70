//! The Dockerfile's contents, run from the chart. Every other scenario goes through this pod too.

use e2e::object::text;
use e2e::real_node::RealNode;

use crate::app;

#[tokio::test]
async fn the_image_has_no_shell_and_runs_as_the_chart_confines_it() {
    let tenant = RealNode::tenant().await;
    let syncer = RealNode::shared().await.syncer().await;

    tenant.running_pod("web").await;

    let version = syncer.exec(&["pod-syncer", "--version"]).await.unwrap();
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");
    let no_shell = syncer.exec(&["/bin/sh", "-c", "true"]).await.unwrap_err();
    assert!(no_shell.to_string().contains("no such file"), "{no_shell}");
    let pod = syncer.pod().await;
    assert!(text(&app(&pod)["image"]).contains("pod-syncer:"), "{pod}");
    assert_eq!(app(&pod)["restartCount"], 0);
}
