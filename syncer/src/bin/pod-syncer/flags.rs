//! The flags that `run`, `explain` and `doctor` share.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use pod_syncer::{
    Builder, Cidr, HostPriorityClasses, HostServiceAccounts, NodeMode, NodeSelector, Options,
    PodSecurity, Scheduler, ServiceType, SyncedKind, Syncer,
};

use crate::connection::Connection;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Flags {
    /// The virtual cluster's name; beside vcluster, the name of its release
    #[arg(long, env = "POD_SYNCER_NAME")]
    pub name: String,
    /// The host namespace where its pods run
    #[arg(long, env = "POD_SYNCER_HOST_NAMESPACE", value_name = "NAMESPACE")]
    pub host_namespace: String,
    /// The host's kubeconfig (default: the pod's own service account)
    #[arg(long, env = "POD_SYNCER_HOST_KUBECONFIG", value_name = "FILE")]
    pub host_kubeconfig: Option<PathBuf>,
    /// The virtual cluster's kubeconfig; it may appear late, and be replaced
    #[arg(long, env = "POD_SYNCER_VIRTUAL_KUBECONFIG", value_name = "FILE")]
    pub virtual_kubeconfig: PathBuf,
    /// The virtual API server's URL, in place of the one in that kubeconfig
    #[arg(long, env = "POD_SYNCER_VIRTUAL_SERVER", value_name = "URL")]
    pub virtual_server: Option<String>,
    /// A rule file, or a directory of them, added to the built-in rules (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_RULES",
        value_name = "FILE|DIR",
        value_delimiter = ','
    )]
    pub rules: Vec<PathBuf>,
    #[command(flatten)]
    options: OptionFlags,
}

macro_rules! options {
    ($(
        $(#[doc = $doc:literal])+ $(#[arg $arg:tt])+
        $name:ident: $type:ty $(= $default:expr)?,
    )*) => {
        #[derive(clap::Args)]
        pub struct OptionFlags {
            $(
                $(#[doc = $doc])+ $(#[arg $arg])+
                $(#[arg(default_value = &*FlagValue::text($default).leak())])?
                $name: $type,
            )*
        }

        impl OptionFlags {
            pub fn options(&self) -> Options {
                let mut options = Options::default();
                $(options.$name.clone_from(&self.$name);)*
                options
            }
        }
    };
}

include!("../../options/flags.rs");

impl Flags {
    pub fn options(&self) -> Options {
        self.options.options()
    }

    /// Opens the connections to the host and to the virtual cluster, in that order.
    pub fn connect(&self) -> [Connection; 2] {
        [
            Connection::open(self.host_kubeconfig.clone(), None),
            Connection::open(
                Some(self.virtual_kubeconfig.clone()),
                self.virtual_server.clone(),
            ),
        ]
    }

    /// Opens both connections and waits for their exec plugins, which may ask the user to log in.
    pub async fn log_in(&self) -> [Connection; 2] {
        let connections = self.connect();
        tokio::join!(
            connections[0].first_attempt(),
            connections[1].first_attempt()
        );
        connections
    }

    pub fn builder(&self, [host, tenant]: &[Connection; 2], dry_run: bool) -> Builder {
        let mut options = self.options();
        options.dry_run = dry_run;
        Syncer::builder(
            host.client(),
            tenant.client(),
            &self.name,
            &self.host_namespace,
        )
        .pinging_host_client(host.pinging_client())
        .streaming_host_client(host.streaming_client())
        .options(options)
    }
}

/// Writes a default value as a user would type it, for `--help`.
trait FlagValue {
    fn text(self) -> String;
}

impl FlagValue for String {
    fn text(self) -> String {
        self
    }
}

impl FlagValue for Option<PodSecurity> {
    fn text(self) -> String {
        self.map_or("", PodSecurity::as_str).into()
    }
}

impl FlagValue for Duration {
    fn text(self) -> String {
        format!("{}s", self.as_secs_f64())
    }
}

impl FlagValue for u64 {
    fn text(self) -> String {
        format!("{}Mi", self >> 20)
    }
}

/// A flag names a variant of one of these enums in lower case.
trait Choice: std::fmt::Debug + Copy + Send + Sync + 'static {}

impl Choice for NodeMode {}
impl Choice for Scheduler {}
impl Choice for HostServiceAccounts {}
impl Choice for HostPriorityClasses {}

impl<T: Choice> FlagValue for T {
    fn text(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

fn choice<T: Choice, const N: usize>(modes: [T; N]) -> impl TypedValueParser<Value = T> {
    one_of(modes.map(|mode| (&*mode.text().leak(), mode)))
}

fn synced_kind() -> impl TypedValueParser<Value = SyncedKind> {
    one_of([
        ("disruption-budgets", SyncedKind::DisruptionBudgets),
        ("services", SyncedKind::Services),
        ("claims", SyncedKind::Claims),
        ("network-policies", SyncedKind::NetworkPolicies),
        ("resource-claims", SyncedKind::ResourceClaims),
    ])
}

fn service_type() -> impl TypedValueParser<Value = ServiceType> {
    one_of([
        ("NodePort", ServiceType::NodePort),
        ("LoadBalancer", ServiceType::LoadBalancer),
    ])
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    named: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(named.map(|(name, _)| name))
        .map(move |name| named[named.iter().position(|it| it.0 == name).unwrap_or_default()].1)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let span: jiff::SignedDuration = text
        .parse()
        .map_err(|_| "expected a number with a unit, such as 90s, 5m or 1h30m")?;
    span.try_into().map_err(|_| "it must not be negative")
}

/// Parses a Kubernetes quantity, such as a container's memory limit.
fn bytes(text: &str) -> Result<u64, &'static str> {
    let bytes = patch_rules::parse_quantity(text).map(|billionths| billionths / 1_000_000_000);
    let bytes = bytes.and_then(|bytes| u64::try_from(bytes).ok());
    (bytes.filter(|bytes| *bytes >= 1 << 20))
        .ok_or("expected a quantity of 1Mi or more, such as 256Mi or 1Gi")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let with_default_port = text.parse().map(|ip| SocketAddr::new(ip, 443));
    with_default_port
        .or_else(|_| text.parse())
        .map_err(|_| "expected an IP address, with or without a port")
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    #[test]
    fn a_memory_limit_is_read_as_kubernetes_reads_it() {
        for (text, expected) in [
            ("256Mi", Some(256 << 20)),
            ("1.5Gi", Some(3 << 29)),
            ("500M", Some(500_000_000)),
            ("2.68435456e+08", Some(256 << 20)),
            ("256", None),
            ("256MB", None),
            ("-1Gi", None),
            ("Mi", None),
        ] {
            assert_eq!(bytes(text).ok(), expected, "{text}");
        }
    }

    /// Each default is printed for clap and parsed again, so this fails if that changes one.
    #[test]
    fn with_no_flag_the_options_are_the_librarys_defaults() {
        let command = Flags::augment_args(clap::Command::new("run"));
        let required = "run --name=a --host-namespace=b --virtual-kubeconfig=c".split(' ');
        let matches = command
            .mut_args(|flag| flag.env(None))
            .get_matches_from(required);

        let options = Flags::from_arg_matches(&matches).unwrap().options();

        assert_eq!(format!("{options:?}"), format!("{:?}", Options::default()));
    }
}
