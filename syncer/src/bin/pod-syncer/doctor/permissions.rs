//! Asks each API server whether the syncer has every permission that `run` needs with these flags.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Api, Client};
use patch_rules::Side;
use pod_syncer::{Permission, Planner};

use super::server::with_timeout;
use crate::report::Finding;

pub async fn check(side: Side, client: &Client, planner: &Planner) -> Finding {
    let check = format!("{side}-permissions");
    let fix = match side {
        Side::Host => {
            "Install the chart with the values that match these flags, or grant these by hand."
        }
        Side::Virtual => {
            "Apply the chart's virtual-rbac.yaml in the virtual cluster, and use its service account."
        }
    };
    let mut needs = planner.permissions();
    needs.retain(|need| need.side() == side);
    let reviews = Api::all(client.clone());
    let denials = stream::iter(&needs)
        .map(|need| denied_verbs(&reviews, need))
        .buffered(8);
    match denials.try_collect::<Vec<_>>().await {
        Err(why) => {
            let fix = format!("Check the credentials in --{side}-kubeconfig.");
            Finding::fail(&check, format!("cannot ask the server: {why}"), fix)
        }
        Ok(missing) => match Vec::from_iter(missing.into_iter().flatten()).join("\n") {
            missing if missing.is_empty() => Finding::ok(&check, "all that is needed is granted"),
            missing => Finding::fail(&check, missing, fix),
        },
    }
}

/// Returns a line that names the denied verbs, if there are any.
async fn denied_verbs(
    reviews: &Api<SelfSubjectAccessReview>,
    need: &Permission,
) -> Result<Option<String>, String> {
    let mut denied = Vec::new();
    for &verb in need.verbs() {
        let reply = with_timeout(reviews.create(&Default::default(), &review(need, verb))).await?;
        if !reply.status.is_some_and(|status| status.allowed) {
            denied.push(verb);
        }
    }
    Ok((!denied.is_empty()).then(|| format!("cannot {} {}", denied.join(", "), need.target())))
}

fn review(need: &Permission, verb: &str) -> SelfSubjectAccessReview {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(need.api_group().into()),
        resource: Some(need.resource().into()),
        subresource: need.subresource().map(String::from),
        namespace: need.namespace().map(String::from),
        name: need.name().map(String::from),
        ..ResourceAttributes::default()
    });
    review
}
