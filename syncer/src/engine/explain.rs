//! Gathers what an [`Explanation`] needs.

use patch_rules::Side;
use serde_json::Value;

use super::{
    Engine,
    failure::Failure,
    queue::Job,
    server::{JSON, escaped, parse},
};
use crate::{
    Error, Explanation,
    object::{
        address::{Address, Key, Resource},
        json::Json,
        marks,
    },
};

impl Engine {
    pub async fn explain(&self, key: &Key) -> Result<Explanation, Error> {
        let on = |side| {
            move |failure: Failure| Error::Unavailable {
                side,
                problem: failure.to_string(),
            }
        };
        let host = Address::on_host(Resource::POD, &self.names.host_name(key));
        let host = self.host.get(&host).await.map_err(on(Side::Host))?;
        let tenant = Address::in_virtual(Resource::POD, key.clone());
        let tenant = self.tenant.get(&tenant).await.map_err(on(Side::Virtual))?;
        // The process that was refused may be another, so its events are the record.
        let ours = format!("{}={}", marks::OWNER, self.names.cluster);
        let path = format!(
            "{}?labelSelector={}",
            self.tenant.collection(Resource::EVENT, key.namespace()),
            escaped(&ours)
        );
        let events: Value = (self.tenant.read("list", &path, JSON).await)
            .and_then(|reply| parse(&reply))
            .map_err(on(Side::Virtual))?;
        let warnings = events["items"].items().iter().filter(|event| {
            tenant
                .as_ref()
                .is_some_and(|pod| event["involvedObject"]["uid"] == pod.uid())
                && event["source"]["component"] == marks::CONTROLLER
        });
        let last_refusal = warnings.max_by_key(|event| event["lastTimestamp"].time());

        let state = self.state();
        let pods = [tenant, host];
        let plans = [Job::Life, Job::Edits].map(|job| {
            self.plan_pod(&state, &job(key.clone()), key, &pods, true)
                .plan
        });
        Ok(Explanation::new(
            &state.planner,
            key,
            pods[0].as_ref(),
            pods[1].as_ref(),
            &plans,
            last_refusal,
        ))
    }
}
