//! What a control plane is made of, and each server's flags. Files are in the plane's folder.

use std::net::{IpAddr, Ipv4Addr};

use super::Version;

/// How to start a [`ControlPlane`](super::ControlPlane).
#[derive(Clone, Debug)]
pub struct PlaneOptions {
    /// The Kubernetes version.
    pub version: Version,
    /// What kube-controller-manager runs, if it runs.
    pub controllers: Option<Controllers>,
    /// Whether kube-scheduler runs.
    pub scheduler: bool,
    /// Where the API server listens. etcd is always on loopback.
    pub address: IpAddr,
    /// Further names and addresses for the API server's certificate.
    pub server_names: Vec<String>,
    /// These come last: they replace a single value, and add to a list.
    pub api_server_flags: Vec<String>,
    /// Likewise, for kube-controller-manager.
    pub controller_flags: Vec<String>,
    /// Every server's `GOGC`. Collecting garbage less often than at Go's 100 trades memory for CPU.
    pub gogc: u32,
}

/// A choice of kube-controller-manager's controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controllers {
    /// Those of a vcluster, in which none looks after the health of nodes.
    Vcluster,
    /// Those, and the ones for volumes, which `--sync claims` needs.
    WithVolumes,
    /// Kubernetes' default.
    Default,
    /// Those that pods, their owners and their Services depend on: for a host whose kubelet is
    /// scripted, and sends no heartbeats.
    ForPods,
}

impl Controllers {
    /// The variable that chooses the virtual cluster's: `vcluster`, or `default`.
    pub const VARIABLE: &str = "POD_SYNCER_E2E_CONTROLLERS";

    /// The virtual cluster's in this run.
    pub fn of_this_run() -> Self {
        match std::env::var(Self::VARIABLE).as_deref() {
            Err(_) | Ok("vcluster") => Self::Vcluster,
            Ok("default") => Self::Default,
            Ok(other) => panic!("{} is {other}, not vcluster or default", Self::VARIABLE),
        }
    }

    fn list(self) -> &'static str {
        match self {
            Self::Vcluster => {
                "*,-nodeipam,-nodelifecycle,-persistentvolume-binder,-attachdetach,\
                -persistentvolume-expander,-cloud-node-lifecycle,-ttl"
            }
            Self::WithVolumes => "*,-nodeipam,-nodelifecycle,-cloud-node-lifecycle,-ttl",
            Self::Default => "*",
            Self::ForPods => {
                "job,daemonset,statefulset,replicaset,deployment,garbagecollector,podgc,\
                namespace,serviceaccount,root-ca-cert-publisher,resourcequota,endpointslice"
            }
        }
    }
}

impl PlaneOptions {
    /// Only etcd and the API server.
    pub fn bare(version: Version) -> Self {
        Self {
            version,
            controllers: None,
            scheduler: false,
            address: Ipv4Addr::LOCALHOST.into(),
            server_names: Vec::new(),
            api_server_flags: Vec::new(),
            controller_flags: Vec::new(),
            gogc: 300,
        }
    }

    /// The variable that says whose scheduler places pods: `host`, or `virtual`.
    pub const SCHEDULER_VARIABLE: &str = "POD_SYNCER_E2E_SCHEDULER";

    /// Whether in this run it is the virtual cluster's.
    pub fn schedules_virtually() -> bool {
        match std::env::var(Self::SCHEDULER_VARIABLE).as_deref() {
            Err(_) | Ok("host") => false,
            Ok("virtual") => true,
            Ok(other) => panic!(
                "{} is {other}, not host or virtual",
                Self::SCHEDULER_VARIABLE
            ),
        }
    }

    /// A virtual cluster: controllers, and no scheduler unless this run asks for one.
    pub fn tenant(version: Version) -> Self {
        Self {
            controllers: Some(Controllers::of_this_run()),
            scheduler: Self::schedules_virtually(),
            ..Self::bare(version)
        }
    }

    /// A host: controllers, the scheduler, and from 1.34 `MutatingAdmissionPolicy`.
    pub fn host(version: Version) -> Self {
        let mut options = Self {
            controllers: Some(Controllers::ForPods),
            scheduler: true,
            ..Self::bare(version)
        };
        if version.minor() >= 34 {
            options.api_server_flags = words(
                "--feature-gates=MutatingAdmissionPolicy=true
                 --runtime-config=admissionregistration.k8s.io/v1beta1=true",
            );
        }
        options
    }

    pub(super) fn certificate_names(&self) -> Vec<String> {
        let usual =
            "localhost 127.0.0.1 10.96.0.1 kubernetes kubernetes.default kubernetes.default.svc
            kubernetes.default.svc.cluster.local";
        [
            words(usual),
            vec![self.address.to_string()],
            self.server_names.clone(),
        ]
        .concat()
    }

    pub(super) fn controller_manager(&self, controllers: Controllers) -> Vec<String> {
        let flags = format!(
            "{CLIENT} --root-ca-file=ca.crt --service-account-private-key-file=accounts.key
             --flex-volume-plugin-dir=volume-plugins --controllers={}",
            controllers.list()
        );
        [words(&flags), self.controller_flags.clone()].concat()
    }

    pub(super) fn api_server(&self, port: u16, etcd: &str) -> Vec<String> {
        let address = self.address;
        // An Endpoints object cannot hold a loopback address.
        let reconciler = if address.is_loopback() {
            "none"
        } else {
            "lease"
        };
        // The pinned etcd cannot serve streaming lists.
        let flags = format!(
            "--etcd-servers={etcd} --bind-address={address} --advertise-address={address}
             --secure-port={port} --endpoint-reconciler-type={reconciler}
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
             --kubelet-client-certificate=kubelet-client.crt --kubelet-client-key=kubelet-client.key
             --token-auth-file=tokens.csv --authorization-mode=Node,RBAC
             --service-account-issuer=https://kubernetes.default.svc.cluster.local
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
             --audit-policy-file=audit-policy.json --audit-log-path=audit.log --audit-log-maxsize=100000
             --feature-gates=WatchList=false --enable-priority-and-fairness=false --profiling=false
             --runtime-config=autoscaling/v1=false,autoscaling/v2=false"
        );
        [words(&flags), self.api_server_flags.clone()].concat()
    }
}

const CLIENT: &str = "--kubeconfig=admin.kubeconfig --secure-port=0 --leader-elect=false
    --kube-api-qps=1000 --kube-api-burst=2000";

pub(super) fn scheduler() -> Vec<String> {
    words(CLIENT)
}

pub(super) fn etcd(client: &str, peer: &str) -> Vec<String> {
    // A lone member still waits out most of an election timeout before it serves.
    words(&format!(
        "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=warn --election-timeout=500
         --listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer}
         --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}
         --experimental-watch-progress-notify-interval=1s"
    ))
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}
