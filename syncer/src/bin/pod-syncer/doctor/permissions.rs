//! Each permission that `run` needs with these flags, asked of the server's own authorizer.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Api, Client};
use patch_rules::Side;
use pod_syncer::{Permission, Planner};

use super::server::ask;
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
    let lacks = stream::iter(&needs)
        .map(|need| lack(&reviews, need))
        .buffered(8);
    match lacks.try_collect::<Vec<_>>().await {
        Err(why) => {
            let fix = format!("Check the credentials in --{side}-kubeconfig.");
            Finding::fail(&check, format!("cannot ask the server: {why}"), fix)
        }
        Ok(lacks) => {
            let mut lacking = needs.iter().zip(&lacks).filter(|(_, lack)| lack.is_some());
            let can_do_without = lacking.all(|(need, _)| need.is_optional());
            match lacks.into_iter().flatten().collect::<Vec<_>>().join("\n") {
                lacks if lacks.is_empty() => Finding::ok(&check, "all that is needed is granted"),
                lacks if can_do_without => Finding::warn(&check, lacks, fix),
                lacks => Finding::fail(&check, lacks, fix),
            }
        }
    }
}

async fn lack(
    reviews: &Api<SelfSubjectAccessReview>,
    need: &Permission,
) -> Result<Option<String>, String> {
    let mut denied = Vec::new();
    for &verb in need.verbs() {
        let reply = ask(reviews.create(&Default::default(), &review(need, verb))).await?;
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
