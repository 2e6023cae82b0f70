//! This module checks the guarantees for the kinds that `--sync` copies. What concerns a Service's
//! addresses is in [`super::addresses`].

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Verdict, Write, ensure, has_warning,
    ledger::{Ledger, source_uid},
    one_owner::keyed,
};
use crate::{
    actors::{HOST_PREFIX, LISTED_IP, LISTED_RANGE, MANAGED_BY, SERVICE_NAME, TENANT_KEY},
    object::Object,
    schedule::Policy,
    server::Resource,
    world::{CLUSTER, HOST_NAMESPACE, Side, World, host_name},
};

const NAMESPACE: &str = "vcluster.loft.sh/namespace";

/// Returns the namespace and the name that a copy's marks give for its source.
fn source_key(copy: &Value) -> (&str, &str) {
    let marks = copy.meta("annotations");
    (
        marks["vcluster.loft.sh/object-namespace"].text(),
        marks["vcluster.loft.sh/object-name"].text(),
    )
}

pub(super) fn source_of(world: &World, kind: Resource, copy: &Value) -> Option<Arc<Value>> {
    let (namespace, name) = source_key(copy);
    world.get(Side::Virtual, kind, namespace, name)
}

/// Returns the host object that has the name of this source's copy, whoever it is for.
pub(super) fn namesake(world: &World, kind: Resource, source: &Value) -> Option<Arc<Value>> {
    world.get(
        Side::Host,
        kind,
        HOST_NAMESPACE,
        &host_name(source.namespace(), source.name()),
    )
}

pub(super) fn copy_of(world: &World, kind: Resource, source: &Value) -> Option<Arc<Value>> {
    namesake(world, kind, source).filter(|it| source_key(it) == (source.namespace(), source.name()))
}

pub(super) fn is_api_service(service: &Value) -> bool {
    (service.namespace(), service.name()) == ("default", "kubernetes")
}

/// No watch shows the syncer a copy that has lost its label.
fn is_hidden(copy: &Value) -> bool {
    copy.meta("labels")[MANAGED_BY].is_null()
}

pub(super) fn check_write(write: &Write) -> Verdict {
    let (world, kind, copy) = (write.world, write.change.resource, &*write.change.after);
    if write.side != Side::Host || !world.setting.copied_kinds().contains(&kind) {
        return Ok(());
    }
    let what = format!("the host's {} {}", kind.kind(), copy.name());
    let before = write.change.before.as_deref();
    if write.change.removed
        || copy.is_terminating() && before.is_some_and(|it| !it.is_terminating())
    {
        let source = source_of(world, kind, copy);
        // A slice's copy also goes with its Service's, and a Service's has checks of its own.
        ensure!(
            OnlyOurs,
            matches!(kind, Resource::Service | Resource::EndpointSlice)
                || source.is_none_or(|source| source.uid() != source_uid(copy)),
            "{what} was deleted, although its source is there"
        );
        return Ok(());
    }
    let (namespace, name) = source_key(copy);
    ensure!(
        OnlyOurs,
        copy.name() == host_name(namespace, name)
            && copy.meta("labels")[MANAGED_BY] == CLUSTER
            && before.is_none_or(|before| source_key(before) == (namespace, name)),
        "{what} has wrong marks"
    );
    ensure!(
        OnlyOurs,
        is_confined(write, kind, copy),
        "{what} reaches outside the tenant's cluster: {copy}"
    );
    ensure!(
        OneOwner,
        before.is_none_or(|before| {
            keyed(before, HOST_PREFIX) == keyed(copy, HOST_PREFIX)
                && before.meta("finalizers") == copy.meta("finalizers")
        }),
        "the syncer changed the host's annotation or finalizer on {what}"
    );
    Ok(())
}

fn requires(selector: &Value, key: &str, value: &str) -> bool {
    let requirement = json!({"key": key, "operator": "In", "values": [value]});
    selector["matchExpressions"].items().contains(&requirement)
}

fn addresses(slice: &Value) -> impl Iterator<Item = &str> {
    let endpoints = slice["endpoints"].items().iter();
    endpoints
        .flat_map(|it| it["addresses"].items())
        .map(Object::text)
}

fn is_confined(write: &Write, kind: Resource, copy: &Value) -> bool {
    let ((namespace, name), spec) = (source_key(copy), &copy["spec"]);
    let is_local =
        |it: &Value| requires(it, MANAGED_BY, CLUSTER) && requires(it, NAMESPACE, namespace);
    match kind {
        Resource::Budget => is_local(&spec["selector"]),
        Resource::NetworkPolicy => {
            let is_permitted = |peer: &Value| {
                requires(&peer["podSelector"], MANAGED_BY, CLUSTER)
                    && peer["namespaceSelector"].is_null()
                    || peer["ipBlock"]["cidr"] == LISTED_RANGE
            };
            let mut peers = spec["ingress"]
                .items()
                .iter()
                .map(|rule| rule["from"].items());
            is_local(&spec["podSelector"])
                && peers.all(|all| !all.is_empty() && all.iter().all(is_permitted))
        }
        Resource::EndpointSlice => {
            // The syncer's cache may be behind, so an address counts here if it ever was the tenant's.
            let hosts = || write.ledger.lives.values().flat_map(|life| &life.hosts);
            let was_own = |ip| hosts().any(|host| host.pod["status"]["podIP"] == ip);
            copy.meta("labels")[SERVICE_NAME] == host_name(namespace, name)
                && addresses(copy).all(|ip| ip == LISTED_IP || was_own(ip))
        }
        // A copy selects nothing while it only reserves an address.
        _ => {
            let selector = &spec["selector"];
            selector.is_null()
                || selector[MANAGED_BY] == CLUSTER && selector[NAMESPACE] == namespace
        }
    }
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for kind in world.setting.copied_kinds() {
        for copy in world
            .all(Side::Host, kind)
            .iter()
            .filter(|it| ledger.is_ours(it))
        {
            let source = source_of(world, kind, copy);
            ensure!(
                CrashOnly,
                is_hidden(copy) || source.is_some_and(|source| needs_copy(world, kind, &source)),
                "the host's {} {} is left behind",
                kind.kind(),
                copy.name()
            );
        }
        for source in world
            .all(Side::Virtual, kind)
            .iter()
            .filter(|it| needs_copy(world, kind, it))
        {
            check_source(world, ledger, kind, source)?;
        }
    }
    Ok(())
}

fn needs_copy(world: &World, kind: Resource, source: &Value) -> bool {
    match kind {
        Resource::Service => source["spec"]["clusterIP"] != "None" && !is_api_service(source),
        // Each simulated slice has the name of its Service.
        Resource::EndpointSlice => {
            copy_of(world, Resource::Service, source).is_some_and(|it| !is_hidden(&it))
        }
        _ => true,
    }
}

fn check_source(world: &World, ledger: &Ledger, kind: Resource, source: &Value) -> Verdict {
    let what = format!(
        "the {} {}/{}",
        kind.kind(),
        source.namespace(),
        source.name()
    );
    let copy = copy_of(world, kind, source);
    if copy
        .as_ref()
        .is_some_and(|copy| is_current(ledger, kind, source, copy))
    {
        let is_narrowed = source["spec"]["ingress"]
            .items()
            .iter()
            .any(|rule| rule["from"].is_null() || !rule["from"][0]["ipBlock"].is_null());
        ensure!(
            StatusFlows,
            !is_narrowed || has_warning(world, source, "PolicyNarrowed"),
            "{what} allows less on the host, and no event says so"
        );
        return Ok(());
    }
    let causes = [
        (
            copy.is_none() && namesake(world, kind, source).is_some(),
            "HostNameTaken",
        ),
        (
            world.policies.contains(&Policy::RefuseCopies),
            "HostRefused",
        ),
        (
            kind == Resource::Service && super::addresses::is_anothers(world, source),
            "already allocated",
        ),
    ];
    let mut causes = causes.iter().filter(|(holds, _)| *holds).peekable();
    ensure!(
        OneOwner,
        causes.peek().is_some(),
        "{what} is {source}, but its copy is {copy:?}"
    );
    ensure!(
        StatusFlows,
        causes.any(|(_, words)| has_warning(world, source, words)),
        "{what} has no current copy, and no event says why"
    );
    Ok(())
}

fn is_current(ledger: &Ledger, kind: Resource, source: &Value, copy: &Value) -> bool {
    let (here, there) = (&source["spec"], &copy["spec"]);
    let selects_alike = |field: &str| {
        requires(
            &there[field],
            TENANT_KEY,
            here[field]["matchLabels"][TENANT_KEY].text(),
        )
    };
    let has_content = match kind {
        Resource::Budget => {
            here["minAvailable"] == there["minAvailable"] && selects_alike("selector")
        }
        Resource::NetworkPolicy => {
            let [asked, given] = [here, there].map(|spec| &spec["ingress"][0]);
            // The only block that a simulated policy names is outside the listed range.
            let is_left_out = !asked["from"][0]["ipBlock"].is_null();
            here["policyTypes"] == there["policyTypes"]
                && selects_alike("podSelector")
                && if is_left_out {
                    given.is_null()
                } else {
                    asked["ports"] == given["ports"]
                }
        }
        Resource::EndpointSlice => {
            let hosts = || ledger.lives.values().flat_map(|life| &life.hosts);
            let is_own = |ip: &str| {
                hosts()
                    .any(|it| !it.gone && !it.pod.is_terminal() && it.pod["status"]["podIP"] == ip)
            };
            let permitted = addresses(source).filter(|ip| *ip == LISTED_IP || is_own(ip));
            source["ports"] == copy["ports"] && permitted.eq(addresses(copy))
        }
        _ => {
            ["type", "clusterIP", "ports"]
                .iter()
                .all(|field| here[field] == there[field])
                && here["selector"][TENANT_KEY] == there["selector"][TENANT_KEY]
        }
    };
    has_content && !is_hidden(copy) && source_uid(copy) == source.uid()
}
