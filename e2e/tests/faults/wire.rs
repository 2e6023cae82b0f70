//! A proxy on each of a syncer's two connections.

use e2e::proxy::{Call, Fault, Proxy};
use e2e::{Launch, Stage};

pub struct Wire {
    pub host: Proxy,
    pub tenant: Proxy,
}

impl Wire {
    /// The proxies, and a syncer that will go through them.
    pub async fn tap(stage: &Stage) -> (Self, Launch) {
        let wire = Self {
            host: Proxy::before(stage.host()).await.unwrap(),
            tenant: Proxy::before(stage.virtual_cluster()).await.unwrap(),
        };
        let mut launch = stage.launch();
        launch.host.server = wire.host.url();
        launch.tenant.server = wire.tenant.url();
        (wire, launch)
    }

    pub fn both(&self) -> [&Proxy; 2] {
        [&self.host, &self.tenant]
    }

    /// Ends every watch, and lets `fault` befall every request from now on.
    pub fn break_with(&self, fault: Fault) {
        for proxy in self.both() {
            let fault = fault.clone();
            proxy.inject(move |_| Some(fault.clone()));
            proxy.cut_connections();
        }
    }

    pub fn heal(&self) {
        self.both().into_iter().for_each(Proxy::heal);
    }

    /// The writes to both servers, oldest first, but for those of the Lease and the summary.
    pub fn writes(&self) -> Vec<Call> {
        let is_upkeep = |call: &Call| {
            call.path.contains("/leases") || call.query.ends_with("pod-syncer-summary")
        };
        let wanted = |call: &Call| call.is_write() && !is_upkeep(call);
        let mut writes = self.both().map(|proxy| proxy.calls(wanted)).concat();
        writes.sort_by_key(|write| write.at);
        writes
    }
}
