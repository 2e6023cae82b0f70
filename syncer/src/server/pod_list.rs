//! Answers `/pods` with the virtual pods that are bound to the nodes.

use std::{collections::HashSet, io, sync::Arc};

use futures::{StreamExt, stream};

use super::reply::{self, Reply};
use crate::{
    api::{Key, Resource, Side},
    cluster::pods::{StoredPod, virtual_address},
    object::Object,
    runtime::Runtime,
};

/// Each pod is looked up only when the client is ready for it, so that a slow client holds none but one.
pub(super) fn of(runtime: Arc<Runtime>, nodes: &[Key]) -> Reply {
    let nodes = HashSet::<_>::from_iter(nodes);
    let pods: Vec<Key> = runtime.inspect(|context| {
        let all = context.stores.all(Side::Virtual, Resource::POD);
        let bound = all.filter(|pod| pod.node_name().is_some_and(|node| nodes.contains(node)));
        bound.map(|pod| pod.key.clone()).collect()
    });
    let found = stream::iter(pods).filter_map(move |pod| {
        let runtime = runtime.clone();
        async move { whole_pod(&runtime, &pod).await.transpose() }
    });
    let items = found.enumerate().map(|(index, pod)| {
        let separator = if index == 0 { "" } else { "," };
        Ok(format!("{separator}{}", pod?.value()))
    });
    let text = |text: &str| stream::iter([Ok(text.to_owned())]);
    let head = text(r#"{"kind":"PodList","apiVersion":"v1","metadata":{},"items":["#);
    reply::streamed(reply::JSON, head.chain(items).chain(text("]}\n")))
}

/// Returns the virtual pod from its store, or from its server if the store has only a part of it.
pub(super) async fn whole_pod(runtime: &Runtime, pod: &Key) -> io::Result<Option<Arc<Object>>> {
    // Parsing many pods in one go would hold up the status writes.
    tokio::task::yield_now().await;
    match runtime.inspect(|context| context.in_virtual(Resource::POD, pod).cloned()) {
        Some(stored) if stored.is_abridged => {
            let live = runtime.get(&virtual_address(pod)).await;
            Ok(live
                .map_err(|error| io::Error::other(error.to_string()))?
                .map(Arc::new))
        }
        stored => Ok(stored),
    }
}
