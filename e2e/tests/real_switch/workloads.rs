//! A tenant's workloads, and all that must go on working for it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use e2e::object::{holds, items, name, text, uid};
use e2e::real_node::RealNode;
use e2e::{PATIENCE, eventually_within};
use serde_json::{Value, json};

use crate::site::Site;

/// What each client prints: text, a byte that is not UTF-8, and a tab.
const LOG: &[u8] = b"caf\xc3\xa9 \xff\tend\n";
const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Workloads<'a> {
    site: &'a Site,
    /// The UID of the node, and of each pod on both sides with its containers' IDs.
    identities: RefCell<BTreeMap<String, String>>,
}

impl<'a> Workloads<'a> {
    /// A web server, an agent, the client `first`, and a label of the tenant's on its node.
    pub async fn start(site: &'a Site) -> Self {
        let workloads = Self {
            site,
            identities: RefCell::default(),
        };
        site.tenant(&["apply", "-f-"], include_bytes!("workloads.yaml"))
            .await;
        site.tenant(&["-nshop", "rollout", "status", "deployment/web"], b"")
            .await;
        site.tenant(
            &[
                "-nshop",
                "wait",
                "daemonset/agent",
                "--for=jsonpath={.status.numberReady}=1",
            ],
            b"",
        )
        .await;
        site.tenant(
            &["-nkube-system", "rollout", "status", "deployment/coredns"],
            b"",
        )
        .await;
        site.tenant(&["label", "node", RealNode::NAME, "rack=own"], b"")
            .await;
        workloads.add_client("first").await;
        workloads
    }

    pub async fn add_client(&self, name: &str) {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "shop"},
            "spec": {
                "hostname": name,
                "subdomain": "clients",
                "terminationGracePeriodSeconds": 1,
                "volumes": [{"name": "page", "configMap": {"name": "page"}}],
                "containers": [{
                    "name": "app",
                    "image": "app:1",
                    "args": [r"printf 'caf\303\251 \377\tend\n'; exec sleep inf"],
                    "volumeMounts": [{"name": "page", "mountPath": "/page"}],
                }],
            },
        });
        self.site
            .tenant(&["apply", "-f-"], pod.to_string().as_bytes())
            .await;
        let is_ready =
            async || holds(&self.get(&format!("pod/{name}")).await, "Ready").then_some(());
        eventually_within(2 * PATIENCE, &format!("{name} is ready"), is_ready).await;
        for (what, identity) in self.look().await {
            self.identities.borrow_mut().entry(what).or_insert(identity);
        }
    }

    async fn get(&self, what: &str) -> Value {
        serde_json::from_slice(
            &self
                .site
                .tenant(&["-nshop", "get", what, "-ojson"], b"")
                .await,
        )
        .unwrap()
    }

    async fn run(&self, client: &str, script: &str, input: &[u8]) -> Vec<u8> {
        self.site
            .tenant(
                &["-nshop", "exec", "-i", client, "--", "sh", "-c", script],
                input,
            )
            .await
    }

    /// Its logs, exec, mounts, DNS, a Service, and the API with its token.
    pub async fn work(&self, client: &str) {
        assert_eq!(
            self.site.tenant(&["-nshop", "logs", client], b"").await,
            LOG
        );
        let bytes = Vec::from_iter(0..=u8::MAX);
        assert_eq!(self.run(client, "cat", &bytes).await, bytes);
        for (script, expected) in [
            ("cat /page/index.html", "open for business"),
            (
                "timeout 5 wget -qO- http://web.shop.svc.cluster.local",
                "open for business",
            ),
            (
                "kubectl auth whoami -ojsonpath={.status.userInfo.username}",
                "system:serviceaccount:shop:default",
            ),
        ] {
            assert_eq!(
                String::from_utf8_lossy(&self.run(client, script, b"").await),
                expected
            );
        }
    }

    /// For the syncer's pods only: vcluster's own script needs the `sed` of a real Alpine.
    pub async fn knows_its_name(&self, client: &str) {
        let full_name = format!("{client}.clients.shop.svc.cluster.local\n");
        assert_eq!(
            self.run(client, "hostname -f", b"").await,
            full_name.as_bytes()
        );
    }

    /// As a metrics-server would: by the node's address, with a token, and checking the certificate.
    pub async fn scrape_the_kubelet(&self, client: &str) {
        let node = self.get(&format!("node/{}", RealNode::NAME)).await;
        let address = items(&node["status"]["addresses"])
            .iter()
            .find(|it| it["type"] == "InternalIP")
            .unwrap();
        let scrape = format!(
            "kubectl --server=https://{}:10250 --certificate-authority={TOKEN}/ca.crt --token=$(cat {TOKEN}/token) \
             get --raw /metrics/resource | grep 'namespace=\"shop\",pod=\"{client}\"'",
            text(&address["address"])
        );
        let lines = String::from_utf8(self.run(client, &scrape, b"").await).unwrap();
        assert!(lines.contains("memory_working_set_bytes"), "{lines}");
    }

    async fn look(&self) -> BTreeMap<String, String> {
        let node = self.get(&format!("node/{}", RealNode::NAME)).await;
        assert_eq!(node["metadata"]["labels"]["rack"], "own");
        let mut pods = self.site.host_pods("vcluster.loft.sh/managed-by=vc").await;
        pods.extend_from_slice(items(&self.get("pods").await["items"]));
        let identity = |it: &Value| {
            let container = &it["status"]["containerStatuses"][0]["containerID"];
            (
                name(it).to_owned(),
                format!(
                    "{} {container} {}",
                    uid(it),
                    it["metadata"]["deletionTimestamp"]
                ),
            )
        };
        pods.iter().chain([&node]).map(identity).collect()
    }

    /// No node or pod has been replaced or added, and no container restarted.
    pub async fn are_undisturbed(&self) {
        let now = self.look().await;
        assert_eq!(now, *self.identities.borrow());
    }
}
