//! `tokenFile`.

use e2e::Stage;
use e2e::object::text;
use serde_json::{Value, json};

use super::{replace, writes_to_the_host_as};

#[tokio::test]
async fn a_token_file_may_end_in_a_newline_and_be_rotated() {
    let stage = Stage::exclusive().await;
    let (host, namespace) = (stage.host(), stage.host_namespace());
    let line = |user: &Value| format!("{}\n", text(&user["token"]));
    let mut launch = stage.launch();
    let path = launch.file("token");
    replace(&path, line(&launch.host.user));
    launch.host.user = json!({"tokenFile": "token"});
    launch.start().await;
    let pod = stage.tenant().await.running_pod("web").await;

    // The audit log shows a write that is forbidden too.
    replace(
        &path,
        line(&host.service_account(namespace, "next").await.user),
    );

    writes_to_the_host_as(
        &pod,
        &stage,
        &format!("system:serviceaccount:{namespace}:next"),
    )
    .await;
}
