//! Syncers that come and go on a registry that they share.

use pod_syncer::{Error, Syncer, prometheus::Registry};

/// Its clients reach no server.
fn build(name: &str, registry: &Registry) -> Result<Syncer, Error> {
    let client = || {
        let refuse = async |_| Err::<http::Response<kube::client::Body>, _>("no server");
        kube::Client::new(tower::service_fn(refuse), "default")
    };
    let builder = Syncer::builder(client(), client(), name, "host");
    builder.registry(registry).build()
}

/// The `tenant` label of each series of a metric that every syncer has once.
fn tenants(registry: &Registry) -> Vec<String> {
    let mut families = registry.gather();
    families.retain(|family| family.name() == "pod_syncer_leader");
    let series = families.iter().flat_map(|family| family.get_metric());
    Vec::from_iter(series.map(|series| series.get_label()[0].value().into()))
}

#[tokio::test]
async fn a_syncer_can_be_built_again_once_the_first_has_stopped() {
    let registry = Registry::new();
    let [first, _other] = ["a", "b"].map(|name| build(name, &registry).unwrap());
    assert!(matches!(build("a", &registry), Err(Error::Metrics(_))));
    assert_eq!(tenants(&registry), ["host/a", "host/b"]);

    let old_handle = first.handle();
    first.run(async {}).await;
    assert_eq!(tenants(&registry), ["host/a", "host/b"]);
    let second = build("a", &registry).unwrap();
    assert_eq!(tenants(&registry), ["host/a", "host/b"]);
    drop(old_handle);
    assert_eq!(tenants(&registry), ["host/a", "host/b"]);

    drop(second);
    assert_eq!(tenants(&registry), ["host/b"]);
    build("a", &registry).unwrap();
}
