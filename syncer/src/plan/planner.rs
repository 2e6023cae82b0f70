//! Holds the settings that every decision reads.

use std::{fmt, sync::Arc};

use patch_rules::{Kind, Rules, Side, Target, Version};
use serde_json::Value;

use crate::{Cidr, Error, Options, TESTED_VERSIONS, object::Names};

pub(crate) type Filter = Arc<dyn Fn(&Value) -> bool + Send + Sync>;
pub(crate) type Hook = Arc<dyn Fn(&Value, &mut Value) -> Result<(), String> + Send + Sync>;

/// Decides what to write for a pod. It does no I/O and reads no clock.
///
/// ```
/// use pod_syncer::{Options, Planner, Purpose};
///
/// let planner = Planner::new("shop", "tenants", Options::default())?;
/// let pod = serde_json::json!({
///     "metadata": {"name": "web", "namespace": "default", "uid": "1"},
///     "spec": {"containers": [{"name": "web", "image": "nginx"}]},
/// });
/// let actions = planner.plan(Some(&pod), None, std::time::SystemTime::now());
/// assert_eq!(actions[0].purpose(), Purpose::Create);
/// assert_eq!(actions[0].name(), "web-x-default-x-shop");
/// # Ok::<(), pod_syncer::Error>(())
/// ```
#[derive(Clone)]
pub struct Planner {
    pub(crate) names: Names,
    pub(crate) options: Options,
    pub(crate) rules: Rules,
    pub(crate) host_version: Version,
    pub(crate) virtual_version: Version,
    /// This PEM text verifies the certificate of the TLS port. It is `None` until there is a certificate.
    pub(crate) serving_authority: Option<Arc<str>>,
    /// The host allocates cluster IPs from these ranges. This is `None` until the virtual server's are seen to fit.
    pub(crate) host_service_ranges: Option<Vec<Cidr>>,
    pub(crate) filter: Option<Filter>,
    pub(crate) hook: Option<Hook>,
}

impl Planner {
    /// Returns a planner with the built-in rules, for two servers of the newest tested version.
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work.
    pub fn new(name: &str, host_namespace: &str, options: Options) -> Result<Self, Error> {
        options.check(name, host_namespace)?;
        let newest = TESTED_VERSIONS.newest();
        Ok(Self {
            names: Names::new(name, host_namespace),
            options,
            rules: crate::builtin_rules(),
            host_version: newest,
            virtual_version: newest,
            serving_authority: None,
            host_service_ranges: None,
            filter: None,
            hook: None,
        })
    }

    /// Replaces the rules. Start from [`builtin_rules`](crate::builtin_rules).
    #[must_use]
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Sets the servers' versions, which select rules.
    #[must_use]
    pub fn versions(self, host_version: Version, virtual_version: Version) -> Self {
        Self {
            host_version,
            virtual_version,
            ..self
        }
    }

    /// Returns the name of the Lease in the host namespace.
    pub fn lease_name(&self) -> String {
        self.names.record_name()
    }

    /// Returns the name of the host Service that is the pods' DNS server unless `dns_address` is set.
    pub fn dns_service(&self) -> String {
        self.names.dns_service()
    }

    pub(crate) fn target(&self, kind: Kind, side: Side) -> Target {
        let version = match side {
            Side::Host => self.host_version,
            Side::Virtual => self.virtual_version,
        };
        Target::new(kind, side)
            .server(version)
            .pod_security(Some(self.options.pod_security_standard()))
            .pod_security_warn(self.options.pod_security_warn)
    }

    /// Returns the host service account that pods run as.
    pub fn workload_service_account(&self) -> String {
        let chosen = self.options.workload_service_account.clone();
        chosen.unwrap_or_else(|| format!("vc-workload-{}", self.names.cluster))
    }
}

impl fmt::Debug for Planner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Planner")
            .field("name", &self.names.cluster)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
