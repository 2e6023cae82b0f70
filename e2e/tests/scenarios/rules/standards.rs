//! The built-in Pod Security rules give the verdicts of the host's own PodSecurity admission.
//!
//! A server can enforce each earlier version of the standards too, so one run covers them all.

use std::collections::BTreeSet;

use e2e::object::{items, merged, text};
use e2e::{Api, Refusal, Stage, Version};
use fastrand::Rng;
use patch_rules::{Inputs, Kind, PodSecurity, Side, Target};
use serde_json::{Value, json};

const RANDOM_PODS: u64 = 200;
const HOST_NAMESPACES: &str = "pod-security-host-namespaces";
/// Where a merge patch can go in [`compliant`].
const CONTAINERS: [&str; 3] = [
    "/spec/containers/0",
    "/spec/containers/1",
    "/spec/initContainers/0",
];
/// The rules that an older server's pods cannot break, each with the first minor version that can.
const BREAKABLE_SINCE: [(&str, u32); 2] = [
    ("pod-security-proc-mount", 33),
    ("pod-security-host-probes", 34),
];

fn container(name: &str) -> Value {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({"name": name, "image": "a", "securityContext": context})
}

fn compliant() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "trial"},
        "spec": {
            "schedulerName": "nobody",
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "initContainers": [container("init")],
            "containers": [container("app"), container("log")],
        },
    })
}

/// The merge patches of a container, and those of a pod.
fn changes() -> [Vec<Value>; 2] {
    let table = patch_rules::read_object("standards.yaml", include_str!("standards.yaml")).unwrap();
    let each = |key: &str, patch: fn(&Value) -> Value| -> Vec<Value> {
        items(&table[key]).iter().map(patch).collect()
    };
    let of_container = [
        each("containers", Value::clone),
        each("contexts", |context| json!({"securityContext": context})),
        each(
            "capabilities",
            |name| json!({"securityContext": {"capabilities": {"add": ["NET_BIND_SERVICE", name]}}}),
        ),
    ];
    let of_pod = [
        each("pods", Value::clone),
        each(
            "contexts",
            |context| json!({"spec": {"securityContext": context}}),
        ),
        each(
            "sysctls",
            |name| json!({"spec": {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}}),
        ),
        each(
            "volumes",
            |volume| json!({"spec": {"volumes": [merged(json!({"name": "data"}), volume)]}}),
        ),
        each("appArmor", |profile| {
            let key = "container.apparmor.security.beta.kubernetes.io/app";
            json!({"metadata": {"annotations": {key: profile}}})
        }),
    ];
    [of_container.concat(), of_pod.concat()]
}

fn changed(mut pod: Value, (place, patch): (&str, &Value)) -> Value {
    if let Some(part) = pod.pointer_mut(place) {
        json_patch::merge(part, patch);
    }
    pod
}

/// A namespace that enforces one version of one standard.
struct Policy {
    namespace: String,
    standard: PodSecurity,
    minor: u32,
}

impl Policy {
    async fn create(host: &Api, prefix: &str, standard: PodSecurity, minor: u32) -> Self {
        let namespace = format!("{prefix}-{standard}-{minor}");
        let labels = json!({
            "pod-security.kubernetes.io/enforce": standard.as_str(),
            "pod-security.kubernetes.io/enforce-version": format!("v1.{minor}"),
        });
        let metadata = json!({"name": namespace, "labels": labels});
        host.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        host.until(&account, "exists", |_| true).await;
        Self {
            namespace,
            standard,
            minor,
        }
    }

    /// The rule that denies the write, once that is found to agree with the server's `reply`.
    fn compare(
        &self,
        reply: &Result<Value, Refusal>,
        current: Option<&Value>,
        pod: &Value,
    ) -> Option<String> {
        let theirs = reply.as_ref().err().map(|refusal| &refusal.message);
        assert!(
            theirs.is_none_or(|why| why.contains("violates PodSecurity")),
            "{theirs:?}"
        );
        let target = Target::new(Kind::Pod, Side::Host)
            .server(patch_rules::Version::new(1, self.minor, 0))
            .pod_security(Some(self.standard));
        let inputs = Inputs::default().source(pod);
        let ours = pod_syncer::builtin_rules().judge(&target, inputs, current, pod);
        assert!(
            ours.is_some() == theirs.is_some() && ours.iter().all(|ours| ours.is_denial()),
            "{}\nthe rules: {ours:?}\nthe server: {theirs:?}\n{pod}",
            self.namespace
        );
        // A host process needs the host's network, whose rule would hide a fault in this one.
        let ours = match ours {
            Some(first)
                if first.rule() == HOST_NAMESPACES
                    && theirs.is_some_and(|why| why.contains("hostProcess")) =>
            {
                let relaxed = format!("{{version: 1, disable: [{HOST_NAMESPACES}]}}");
                let relaxed = pod_syncer::builtin_rules()
                    .with("relaxed", &relaxed)
                    .unwrap();
                let next = relaxed.judge(&target, inputs, current, pod);
                assert!(next.is_some(), "{theirs:?}\n{pod}");
                next
            }
            ours => ours,
        };
        ours.map(|ours| ours.rule().into())
    }
}

fn pods_in(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

/// What the server would store with no standard enforced, unless that is invalid.
fn if_valid(reply: Result<Value, Refusal>) -> Option<Value> {
    reply
        .inspect_err(|refusal| assert_eq!(refusal.code, 422, "{refusal}"))
        .ok()
}

#[tokio::test]
async fn each_change_alone_and_random_mixes_get_the_servers_verdict() {
    const OPEN: &str = "create-open";
    let stage = Stage::shared().await;
    let host = stage.host();
    let newest = host.version().minor();
    host.create_namespace(OPEN).await;
    let mut policies = Vec::new();
    for minor in Version::oldest().minor()..=newest {
        for standard in [PodSecurity::Baseline, PodSecurity::Restricted] {
            policies.push(Policy::create(host, "create", standard, minor).await);
        }
    }
    let [of_container, of_pod] = changes();
    let places = CONTAINERS
        .iter()
        .flat_map(|place| of_container.iter().map(move |patch| (*place, patch)));
    let all: Vec<_> = places
        .chain(of_pod.iter().map(|patch| ("", patch)))
        .collect();
    let alone = (all.iter().filter(|(place, _)| *place != CONTAINERS[0]))
        .map(|change| changed(compliant(), *change));
    let mixed = (0..RANDOM_PODS).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        (0..rng.u8(2..5)).fold(compliant(), |pod, _| {
            changed(pod, all[rng.usize(..all.len())])
        })
    });
    let (mut denying, mut admitted) = (BTreeSet::new(), 0);

    for pod in alone.chain(mixed) {
        let try_in = async |namespace: &str| {
            host.try_post(&format!("{}?dryRun=All", pods_in(namespace)), &pod)
                .await
        };
        let Some(stored) = if_valid(try_in(OPEN).await) else {
            continue;
        };
        // Each difference between two versions shows between the oldest and the newest.
        let (oldest, rest) = policies.split_at(2);
        let (between, latest) = rest.split_at(rest.len().saturating_sub(2));
        let mut verdicts = Vec::new();
        for policy in oldest.iter().chain(latest) {
            verdicts.push(policy.compare(&try_in(&policy.namespace).await, None, &stored));
        }
        if !verdicts.ends_with(&verdicts[..2]) {
            for policy in between {
                policy.compare(&try_in(&policy.namespace).await, None, &stored);
            }
        }
        admitted += usize::from(verdicts.iter().all(Option::is_none));
        denying.extend(verdicts.into_iter().flatten());
    }

    assert!(admitted > 50, "only {admitted} pods met both standards");
    let documents = patch_rules::read_objects("built-in", pod_syncer::BUILTIN_RULES).unwrap();
    let untried: Vec<_> = (documents.iter().flat_map(|file| items(&file["rules"])))
        .map(|rule| text(&rule["name"]))
        .filter(|name| name.starts_with("pod-security-"))
        .filter(|name| !denying.contains(*name))
        .filter(|name| {
            !(BREAKABLE_SINCE.iter()).any(|(rule, since)| rule == name && newest < *since)
        })
        .collect();
    assert!(untried.is_empty(), "no pod was denied by {untried:?}");
}

#[tokio::test]
async fn debug_containers_and_edits_get_the_servers_verdict() {
    const OPEN: &str = "edit-open";
    let stage = Stage::shared().await;
    let host = stage.host();
    let patch_in = async |namespace: &str, pod: &str, patch: &Value| {
        let path = format!("{}/{pod}?dryRun=All", pods_in(namespace));
        host.try_patch(&path, patch).await
    };
    let pods = [
        compliant(),
        merged(
            compliant(),
            &json!({"metadata": {"name": "older"}, "spec": {"hostPID": true}}),
        ),
    ];
    let create_in = async |namespace: &str| {
        let [good, older] = &pods;
        let create = async |pod| host.try_post(&pods_in(namespace), pod).await.unwrap();
        [create(good).await, create(older).await]
    };
    host.create_namespace(OPEN).await;
    let [good, older] = create_in(OPEN).await;
    let [of_container, _] = changes();
    let debug = of_container.iter().map(|patch| {
        let spec = json!({"ephemeralContainers": [merged(container("debug"), patch)]});
        ("trial/ephemeralcontainers", &good, json!({"spec": spec}))
    });
    let mut new_image = older["spec"]["containers"].clone();
    new_image[1]["image"] = "b".into();
    let edits = [
        ("older", json!({"metadata": {"labels": {"a": "b"}}})),
        ("older", json!({"spec": {"activeDeadlineSeconds": 60}})),
        ("older", json!({"spec": {"containers": new_image}})),
        (
            "older/ephemeralcontainers",
            json!({"spec": {"ephemeralContainers": [container("debug")]}}),
        ),
    ];
    let edits = edits.map(|(path, patch)| (path, &older, patch));
    let trials: Vec<_> = debug.chain(edits).collect();

    for standard in [PodSecurity::Baseline, PodSecurity::Restricted] {
        let policy = Policy::create(host, "edit", standard, host.version().minor()).await;
        let enforce = async |level: &str| {
            let labels = json!({"pod-security.kubernetes.io/enforce": level});
            let namespace = format!("/api/v1/namespaces/{}", policy.namespace);
            host.patch(&namespace, &json!({"metadata": {"labels": labels}}))
                .await;
            // Admission reads the namespace from a cache.
            let probe = merged(pods[1].clone(), &json!({"metadata": {"name": "probe"}}));
            let path = format!("{}?dryRun=All", pods_in(&policy.namespace));
            e2e::eventually(&format!("{level} is enforced"), async || {
                (host.try_post(&path, &probe).await.is_ok() == (level == "privileged"))
                    .then_some(())
            })
            .await;
        };
        enforce("privileged").await;
        create_in(&policy.namespace).await;
        enforce(standard.as_str()).await;
        let mut verdicts = BTreeSet::new();

        for (path, current, patch) in &trials {
            if let Some(stored) = if_valid(patch_in(OPEN, path, patch).await) {
                let reply = patch_in(&policy.namespace, path, patch).await;
                verdicts.insert(policy.compare(&reply, Some(current), &stored));
            }
        }

        assert!(
            verdicts.len() > 5 && verdicts.contains(&None),
            "{verdicts:?}"
        );
    }
}
