//! Defines the names, labels and annotations that tie objects in the two clusters together.
//!
//! All of them are stored in users' clusters, and vcluster's proxy, Services and network policies
//! find host pods by them. None may change.

use serde_json::Value;

use crate::api::{
    Key, Resource,
    json::{Json, digest},
};

pub(crate) const VCLUSTER_PREFIX: &str = "vcluster.loft.sh/";
pub(crate) const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
/// This key is a label, and also an annotation for the downward API.
pub(crate) const NAMESPACE: &str = "vcluster.loft.sh/namespace";
/// vcluster's own syncers ignore an object that has this label.
pub(crate) const CONTROLLED_BY: &str = "vcluster.loft.sh/controlled-by";
pub(crate) const CONTROLLER: &str = "pod-syncer";

pub(crate) const OBJECT_PREFIX: &str = "vcluster.loft.sh/object-";
pub(crate) const OBJECT_NAME: &str = "vcluster.loft.sh/object-name";
pub(crate) const OBJECT_NAMESPACE: &str = "vcluster.loft.sh/object-namespace";
pub(crate) const OBJECT_UID: &str = "vcluster.loft.sh/object-uid";
pub(crate) const OBJECT_KIND: &str = "vcluster.loft.sh/object-kind";
pub(crate) const OBJECT_HOST_NAME: &str = "vcluster.loft.sh/object-host-name";
pub(crate) const OBJECT_HOST_NAMESPACE: &str = "vcluster.loft.sh/object-host-namespace";
pub(crate) const MANAGED_ANNOTATIONS: &str = "vcluster.loft.sh/managed-annotations";
pub(crate) const MANAGED_LABELS: &str = "vcluster.loft.sh/managed-labels";
pub(crate) const OWNER_REFERENCES: &str = "vcluster.loft.sh/owner-references";
pub(crate) const OWNER_SET_KIND: &str = "vcluster.loft.sh/owner-set-kind";
// These labels go on the host Service by which the kubelet proxy reaches a node.
pub(crate) const BELONGS_TO: &str = "vcluster.loft.sh/belongs-to";
pub(crate) const NODE: &str = "vcluster.loft.sh/node";

// The downward API reads these annotations instead of the host pod's own fields.
pub(crate) const NAME: &str = "vcluster.loft.sh/name";
pub(crate) const UID: &str = "vcluster.loft.sh/uid";
pub(crate) const SERVICE_ACCOUNT: &str = "vcluster.loft.sh/service-account-name";
pub(crate) const LABELS: &str = "vcluster.loft.sh/labels";
pub(crate) const ANNOTATIONS: &str = "pod-syncer/annotations";

pub(crate) const PREFIX: &str = "pod-syncer/";
/// Records on a host pod, a copy or a mirrored node what was last sent to it.
pub(crate) const SENT: &str = "pod-syncer/sent";
/// Records `<virtual pod's UID>/<host pod's UID>` on a virtual pod.
pub(crate) const MIRRORED: &str = "pod-syncer/mirrored";
/// Replaces [`MIRRORED`] while an unscheduled host pod is being replaced, and holds that host pod's UID.
pub(crate) const REPLACING: &str = "pod-syncer/replacing";
/// Records a digest of a host pod's placement, if the tenant's changes to nodes affected the placement.
pub(crate) const STEERING: &str = "pod-syncer/steering";
/// Records on a host pod a digest of the UIDs of its resource claims, and of the node that it must get.
pub(crate) const RESOURCE_CLAIMS: &str = "pod-syncer/resource-claims";
/// Annotates the host's pairing record with what `pod-syncer status` shows, and labels it so that it is found.
pub(crate) const SUMMARY: &str = "pod-syncer/summary";
/// Labels all the stand-ins of one host pod with one digest.
pub(crate) const STAND_IN: &str = "pod-syncer/stand-in";
/// Names, on a stand-in, the host pod for which it asks an autoscaler for a node.
pub(crate) const STAND_IN_FOR: &str = "pod-syncer/stand-in-for";
/// Lists on a virtual pod the custom conditions that came from the host.
pub(crate) const HOST_CONDITIONS: &str = "pod-syncer/host-conditions";
/// Records, for one minute, when a node was adopted from vcluster.
pub(crate) const ADOPTED_AT: &str = "pod-syncer/adopted-at";
/// Labels copies, links, token Secrets, events and slices. vcluster would delete them if they had its label.
pub(crate) const OWNER: &str = "pod-syncer/owner";
/// Names the virtual object or pod, as `namespace/name`, that a copy or a token Secret is for.
pub(crate) const SOURCE: &str = "pod-syncer/source";
/// Names the virtual namespace that a ConfigMap of service links is for.
pub(crate) const LINKS: &str = "pod-syncer/links";
/// Records a digest of the content of a copy or of a ConfigMap of service links.
pub(crate) const CONTENT: &str = "pod-syncer/content";
/// Records on a Service's copy when the webhook wrote it, and which version of the Service the request edits.
pub(crate) const RESERVED: &str = "pod-syncer/reserved";
/// Records on a virtual claim, with its own UID, that it has had a host claim.
pub(crate) const ON_HOST: &str = "pod-syncer/on-host";
/// This finalizer keeps a deleted virtual claim until its host claim has been deleted.
pub(crate) const HOST_CLAIM: &str = "pod-syncer/host-claim";
/// Labels a host claim whose virtual claim has gone without the syncer seeing the tenant delete it.
pub(crate) const LEFT_OVER: &str = "pod-syncer/left-over";
/// Records on a token Secret when the first of its tokens is due for renewal.
pub(crate) const RENEW_AT: &str = "pod-syncer/renew-at";

/// Names the virtual cluster on the Secret that holds the authority of its TLS port.
pub(crate) const AUTHORITY: &str = "pod-syncer/authority";

/// These labels select pods on the host. vcluster's Service finds its API server by `release`.
const RESERVED_LABELS: [&str; 4] = ["release", NAMESPACE, MANAGED_BY, CONTROLLED_BY];

/// The names of the syncer's own host objects end in this many hex digits.
const UNIQUE_DIGITS: usize = 24;

/// Identifies the virtual pod that a host pod was made for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub pod: Key,
    pub uid: Box<str>,
}

/// Derives the host names and label keys of one virtual cluster.
#[derive(Clone, Debug)]
pub(crate) struct Names {
    pub cluster: String,
    pub host_namespace: String,
    reserved_labels: [String; 4],
    namespace_label_prefix: String,
}

impl Names {
    pub fn new(cluster: &str, host_namespace: &str) -> Self {
        let namespace_label_prefix = format!("vcluster.loft.sh/ns-label-{cluster}-x-");
        Self {
            cluster: cluster.into(),
            host_namespace: host_namespace.into(),
            reserved_labels: RESERVED_LABELS.map(|key| {
                shorten(format!(
                    "vcluster.loft.sh/label-{cluster}-x-{}",
                    digest(key, 10)
                ))
            }),
            namespace_label_prefix,
        }
    }

    /// Returns vcluster's host name for a virtual object. Two objects can get the same name.
    pub fn host_name(&self, key: &Key) -> String {
        shorten([key.name(), key.namespace(), &self.cluster].join("-x-"))
    }

    /// Returns the name of vcluster's copy of an object, which may be namespaced or cluster-scoped.
    pub fn vclusters_copy(&self, resource: Resource, key: &Key) -> String {
        if resource.is_namespaced() {
            return self.host_name(key);
        }
        shorten(format!(
            "vcluster-{key}-x-{}-x-{}",
            self.host_namespace, self.cluster
        ))
    }

    /// Says whether the marks of `host`, which has the name of vcluster's copy, confirm that it is the copy.
    pub fn is_vclusters_copy(&self, resource: Resource, key: &Key, host: &Value) -> bool {
        if resource.is_namespaced() {
            return self.stands_for(host).as_ref() == Some(key);
        }
        host.label(MANAGED_BY) == Some(&self.cluster_wide_mark())
            && host.annotation(OBJECT_NAME) == Some(key.as_str())
    }

    /// Returns the value of [`MANAGED_BY`] on a cluster-scoped host object.
    pub fn cluster_wide_mark(&self) -> String {
        shorten(format!("{}-x-{}", self.host_namespace, self.cluster))
    }

    /// Returns vcluster's name for the Service by which its kubelet proxy reaches a node.
    pub fn node_service(&self, node: &str) -> String {
        shorten(format!("{}-node-{}", self.cluster, node.replace('.', "-")))
    }

    /// Says whether [`Self::host_name`] could have made this name.
    pub fn may_be_host_name(&self, name: &str) -> bool {
        name.len() >= 62
            || name
                .strip_suffix(&self.cluster)
                .is_some_and(|rest| rest.ends_with("-x-"))
    }

    /// Returns the name of a ConfigMap's or Secret's copy. Unlike a host name, it is unique.
    pub fn copy_name(&self, key: &Key) -> String {
        unique(key.name(), &format!("{}/{key}", self.cluster))
    }

    /// Says whether [`Self::copy_name`] could have made this name.
    pub fn may_be_copy_name(&self, name: &str) -> bool {
        name.rsplit('-').next().map(str::len) == Some(UNIQUE_DIGITS)
    }

    pub fn token_secret_name(&self, virtual_uid: &str) -> String {
        unique("token", &format!("{}:{virtual_uid}", self.cluster))
    }

    /// Returns the name of the ConfigMap that holds a virtual namespace's service links.
    pub fn links_name(&self, namespace: &str) -> String {
        unique("links", &format!("{}:{namespace}", self.cluster))
    }

    /// Returns the name of both the pairing record and the Lease in the host namespace.
    pub fn record_name(&self) -> String {
        format!("pod-syncer-{}", self.cluster)
    }

    pub fn dns_service(&self) -> String {
        self.host_name(&Key::new("kube-system", "kube-dns"))
    }

    /// Returns the key under which a tenant's label appears on the host.
    pub fn host_label<'a>(&'a self, key: &'a str) -> &'a str {
        let reserved = RESERVED_LABELS.iter().position(|reserved| *reserved == key);
        reserved.map_or(key, |index| &self.reserved_labels[index])
    }

    /// Returns the key under which a virtual namespace's label appears on its host pods.
    pub fn namespace_label(&self, key: &str) -> String {
        shorten(format!(
            "{}{}",
            self.namespace_label_prefix,
            digest(key, 10)
        ))
    }

    /// Says whether a tenant's label could be mistaken for a label that the syncer sets.
    pub fn is_forged_label(&self, key: &str) -> bool {
        key.starts_with(PREFIX)
            || key.starts_with(truncate(&self.namespace_label_prefix, 52))
            || self.reserved_labels.iter().any(|reserved| reserved == key)
    }

    /// Gives a host object the name and the marks that vcluster would give its copy of `source`.
    pub fn mark_as_copy(&self, resource: Resource, source: &Value, copy: &mut Value) {
        let host_name = self.host_name(&Key::of(source));
        let (group, version) = resource
            .api_version()
            .split_once('/')
            .unwrap_or(("", resource.api_version()));
        let metadata = copy.at("metadata");
        metadata.put("name", host_name.as_str());
        metadata.put("namespace", self.host_namespace.as_str());
        metadata.at("labels").put(MANAGED_BY, self.cluster.as_str());
        metadata.at("labels").put(NAMESPACE, source.namespace());
        for (key, value) in [
            (OBJECT_NAME, source.name()),
            (OBJECT_NAMESPACE, source.namespace()),
            (OBJECT_UID, source.uid()),
            (
                OBJECT_KIND,
                &format!("{group}/{version}, Kind={}", resource.kind()),
            ),
            (OBJECT_HOST_NAME, &host_name),
            (OBJECT_HOST_NAMESPACE, &self.host_namespace),
        ] {
            metadata.at("annotations").put(key, value);
        }
    }

    /// Returns the virtual object that this host object was made for, if its marks and its name agree.
    pub fn stands_for(&self, host: &Value) -> Option<Key> {
        self.named_by(host)
            .filter(|_| host.label(MANAGED_BY) == Some(&self.cluster))
    }

    /// Works like [`Self::stands_for`], but the object may have lost [`MANAGED_BY`]. If that label names
    /// another cluster, the object counts as this cluster's only if it has [`SENT`].
    pub fn was_made_for(&self, host: &Value) -> Option<Key> {
        let is_anothers = (host.label(MANAGED_BY)).is_some_and(|cluster| cluster != self.cluster);
        self.named_by(host)
            .filter(|_| !is_anothers || host.annotation(SENT).is_some())
    }

    fn named_by(&self, host: &Value) -> Option<Key> {
        let key = Key::new(
            host.annotation(OBJECT_NAMESPACE)?,
            host.annotation(OBJECT_NAME)?,
        );
        (self.host_name(&key) == host.name()).then_some(key)
    }

    /// Returns `None` for a host pod that does not belong to this virtual cluster.
    pub fn source(&self, host: &Value) -> Option<Source> {
        Some(Source {
            pod: self.stands_for(host)?,
            uid: host.annotation(OBJECT_UID)?.into(),
        })
    }
}

/// Truncates the text to at most `length` bytes, at a character boundary.
pub(crate) fn truncate(text: &str, length: usize) -> &str {
    &text[..text.floor_char_boundary(length)]
}

/// Returns the other keys that get the same host name. They exist because a name can contain `-x-`.
pub(crate) fn keys_with_same_host_name(key: &Key) -> Vec<Key> {
    let joined = [key.name(), key.namespace()].join("-x-");
    let cuts = (0..joined.len()).filter(|at| *at != key.name().len());
    cuts.filter_map(|at| {
        let (name, rest) = joined.split_at_checked(at)?;
        Some(Key::new(rest.strip_prefix("-x-")?, name))
    })
    .collect()
}

fn shorten(name: String) -> String {
    if name.len() <= 63 {
        return name;
    }
    format!("{}-{}", truncate(&name, 52), digest(&name, 10)).replace(".-", "-")
}

/// Returns a valid name whatever `hint` holds, since a pod may refer to a Secret by any text.
fn unique(hint: &str, identity: &str) -> String {
    let plain = |letter: char| {
        if matches!(letter, 'a'..='z' | '0'..='9') {
            letter
        } else {
            '-'
        }
    };
    let hint: String = hint.chars().take(38).map(plain).collect();
    format!(
        "{}-{}",
        hint.trim_end_matches('-'),
        digest(identity, UNIQUE_DIGITS)
    )
    .trim_start_matches('-')
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namesakes_are_the_other_ways_to_cut_a_host_name() {
        for (namespace, name, expected) in [
            ("shop", "web", vec![]),
            ("c", "a-x-b", vec![Key::new("b-x-c", "a")]),
            ("b-x-c", "a", vec![Key::new("c", "a-x-b")]),
            ("b", "a-x", vec![Key::new("x-b", "a")]),
        ] {
            assert_eq!(
                keys_with_same_host_name(&Key::new(namespace, name)),
                expected
            );
        }
    }

    #[test]
    fn host_names_are_vclusters() {
        let long = "a".repeat(49);
        for (name, namespace, cluster, expected) in [
            ("web", "shop", "vc", "web-x-shop-x-vc"),
            (&long, "default", "vc", &format!("{long}-x--986990a879")),
            (
                "coredns-5d78c9869d-abcde",
                "kube-system",
                "my-production-vcluster-01",
                "coredns-5d78c9869d-abcde-x-kube-system-x-my-producti-2477e7e3d6",
            ),
        ] {
            let names = Names::new(cluster, "host");
            assert_eq!(names.host_name(&Key::new(namespace, name)), expected);
            assert!(names.may_be_host_name(expected));
        }
    }

    #[test]
    fn a_name_cut_after_a_dot_stays_valid() {
        let names = Names::new("vc", "host");
        let name = names.host_name(&Key::new("default", &format!("{}.tail", "a".repeat(51))));
        assert!(
            !name.contains('.') && names.may_be_host_name(&name),
            "{name}"
        );
    }

    #[test]
    fn copies_do_not_collide_where_host_names_do() {
        let names = Names::new("vc", "host");
        let (first, second) = (Key::new("c", "a-x-b"), Key::new("b-x-c", "a"));
        assert_eq!(names.host_name(&first), names.host_name(&second));
        assert_ne!(names.copy_name(&first), names.copy_name(&second));
    }

    #[test]
    fn a_copy_has_a_valid_name_whatever_the_pod_calls_it() {
        let names = Names::new("vc", "host");
        for name in ["", "../x?y", "Ünï", &"n".repeat(253)] {
            let copy = names.copy_name(&Key::new("default", name));
            assert!(names.may_be_copy_name(&copy), "{copy}");
            assert!(crate::api::is_dns_label(&copy), "{copy}");
        }
    }
}
