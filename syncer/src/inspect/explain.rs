//! Gathers what an [`Explanation`] needs.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Error, Explanation, Planner, Preview,
    api::*,
    client::{Collection, RequestError},
    cluster::pods::{host_address, virtual_address},
    controllers::{event::mirror, pod::PodPlans},
    object::{Object as Stored, Raw},
    plan::Notice,
    runtime::{Context, Runtime, Selector},
};

/// Plans a pod as its controllers would, and changes nothing.
#[derive(Clone)]
pub(crate) struct Explainer {
    pub plans: PodPlans,
}

impl Explainer {
    /// Finds the virtual pod that has this host name. A host name may be shortened, so it cannot be parsed.
    pub fn virtual_key(runtime: &Runtime, host_name: &str) -> Option<Key> {
        runtime.inspect(|context| {
            let (stores, names) = (context.stores, &context.planner.names);
            let on_host = stores.get(Side::Host, Resource::POD, host_name);
            on_host.and_then(|pod| pod.source.clone()).or_else(|| {
                (stores.all(Side::Virtual, Resource::POD))
                    .find(|pod| names.host_name(&pod.key) == host_name)
                    .map(|pod| pod.key.clone())
            })
        })
    }

    pub async fn explain(&self, runtime: &Runtime, key: &Key) -> Result<Explanation, Error> {
        let on = |side| {
            move |error: RequestError| Error::Unavailable {
                side,
                problem: error.to_string(),
            }
        };
        let on_host = runtime.inspect(|context| host_address(key, context.planner));
        let host = runtime
            .get(&on_host)
            .await
            .map_err(on(Side::Host))?
            .map(Arc::new);
        let virtual_pod = runtime
            .get(&virtual_address(key))
            .await
            .map_err(on(Side::Virtual))?
            .map(Arc::new);
        let last_warning = match &virtual_pod {
            Some(pod) => last_warning(runtime, pod)
                .await
                .map_err(on(Side::Virtual))?,
            None => None,
        };
        let (virtual_pod, host) = (virtual_pod.as_ref(), host.as_ref());
        Ok(runtime.inspect(|context| {
            let mut plans = self.plans.of(key, [virtual_pod, host], context);
            let [virtual_pod, host] = [virtual_pod, host].map(|pod| pod.map(|pod| pod.value()));
            // A pod that runs has no create left to plan, so the rules are asked about its replacement.
            if let Some(pod) = virtual_pod.as_ref().filter(|_| host.is_some())
                && let Ok(next) = replacement(Pod::of(pod), context.planner, context)
            {
                plans[0].note_would_deny("", next.trace.warnings());
            }
            Explanation::new(
                context.planner,
                key,
                virtual_pod.as_ref(),
                host.as_ref(),
                &plans,
                last_warning.as_ref(),
            )
        }))
    }
}

/// Returns what `planner` would make of the pod that replaces this one.
pub(super) fn replacement(
    pod: &Pod,
    planner: &Planner,
    context: &Context,
) -> Result<Preview, Error> {
    let namespace = (context.stores).value(Side::Virtual, Resource::NAMESPACE, pod.namespace());
    planner.preview(unscheduled(pod).json(), namespace.as_ref())
}

/// Returns the pod as its controller would create it again.
pub(super) fn unscheduled(pod: &Pod) -> Pod {
    let mut next = pod.clone();
    next.spec_mut().take(PodSpec::NODE_NAME);
    next.take(Pod::STATUS);
    next
}

/// Returns the syncer's newest event about the pod. Another process may have met the refusal.
async fn last_warning(runtime: &Runtime, pod: &Stored) -> Result<Option<Value>, RequestError> {
    let events = Collection {
        resource: Resource::EVENT,
        namespace: pod.key.namespace(),
        selector: Some(Selector::Field("involvedObject.uid", pod.uid.to_string()).as_parameter()),
        metadata_only: false,
    };
    let all = list(runtime, Side::Virtual, &events).await?.into_iter();
    Ok(all
        .filter(|event| mirror::is_own(Event::of(event)))
        .filter(|event| Event::of(event).reason() != Notice::WOULD_BE_DENIED)
        .max_by_key(|event| Event::of(event).last_timestamp()))
}

pub(super) async fn list(
    runtime: &Runtime,
    side: Side,
    collection: &Collection<'_>,
) -> Result<Vec<Value>, RequestError> {
    // A limit of 0 asks for every object in one page.
    let mut page = runtime.clients.of(side).list(collection, 0, "").await?;
    let mut all = Vec::new();
    while let Some(object) = page.next(|raw: Raw| raw.value()).await? {
        all.push(object);
    }
    Ok(all)
}
