//! Checks that the virtual API server accepts every cluster IP that the host can allocate.
//!
//! Only newer servers publish their ranges, and only to a cluster-wide permission. But every server names its
//! range when it refuses an address outside it, so the check asks for such an address in a dry run.

use std::{convert::Infallible, time::Duration};

use tokio::time::sleep;

use super::api_service_key;
use crate::{
    Action, Cidr, SyncedKind,
    api::*,
    client::{Collection, ErrorClass, RequestError, serialized},
    runtime::Runtime,
};

pub(super) const SERVICE_CIDR: Resource = Resource(&ApiResource::cluster_wide(
    "networking.k8s.io/v1",
    "ServiceCIDR",
    "servicecidrs",
));

const CHECK: &str = "service-range";
/// These addresses are reserved for documentation, so no cluster's range holds them.
const PROBES: [(&str, &str); 2] = [
    ("IPv4", "198.51.100.77"),
    ("IPv6", "2001:db8:ffff:ffff::77"),
];
/// A range changes only when a server is restarted with another, so a check that has passed is seldom repeated.
const AFTER_SUCCESS: Duration = Duration::from_secs(600);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Runs beside the runtime, and keeps the readiness check `service-range`. It holds no write.
pub(crate) async fn check_ranges(runtime: &Runtime) -> Infallible {
    if !runtime.inspect(|it| it.planner.options.sync.contains(&SyncedKind::Services)) {
        return std::future::pending().await;
    }
    (runtime.health).unchecked(CHECK, "the servers' Service ranges are not known yet");
    loop {
        // The future is boxed, since it is large and rarely needed.
        let both = Box::pin(async {
            let (host, mut tenant) =
                tokio::try_join!(ranges(runtime, Side::Host), ranges(runtime, Side::Virtual))?;
            // A server that has several ranges of one family names just one of them, at random.
            if misfit(&host, &tenant).is_some() {
                tenant.extend(published_ranges(runtime).await?);
                tenant.sort();
                tenant.dedup();
            }
            Ok::<_, RequestError>((host, tenant))
        });
        let pause = match both
            .await
            .map(|(host, tenant)| (misfit(&host, &tenant), host))
        {
            Ok((None, host)) => {
                runtime.set_host_service_ranges(Some(host));
                runtime.health.pass(CHECK, "");
                AFTER_SUCCESS
            }
            Ok((Some(why), _)) => {
                runtime.set_host_service_ranges(None);
                runtime.health.fail(CHECK, "", why, false);
                AFTER_FAILURE
            }
            Err(error) if error.missing_permission().is_some() => {
                runtime.health.fail(CHECK, "", error.to_string(), false);
                AFTER_FAILURE
            }
            // The server's own check says what is wrong with it.
            Err(_) => AFTER_FAILURE / 5,
        };
        sleep(pause).await;
    }
}

/// Returns the server's range for each IP family that it has. The list is empty if its admission refuses the
/// question.
async fn ranges(runtime: &Runtime, side: Side) -> Result<Vec<Cidr>, RequestError> {
    let mut ranges = Vec::new();
    for (family, ip) in PROBES {
        // The webhook lets a Service of this name pass. A server checks the address before the name.
        let key = api_service_key();
        let mut service = Service::from_json(Resource::SERVICE.named(key.name()));
        let ports = [build!(ServicePort { port: 443 })];
        service.set_spec(build!(ServiceSpec {
            cluster_ip: ip,
            ip_families: [family],
            ports: ports
        }));
        let create = Action::create(
            Address {
                side,
                resource: Resource::SERVICE,
                key,
            },
            service.into_json(),
        );
        match runtime
            .clients
            .of(side)
            .dry_run(&create, serialized(&create.body))
            .await
        {
            Err(error)
                if error.class() != ErrorClass::Refused || error.missing_permission().is_some() =>
            {
                return Err(error);
            }
            reply => ranges.extend(reply.err().and_then(|error| range_in(&error.message))),
        }
    }
    Ok(ranges)
}

/// Returns the ranges of the virtual cluster's ServiceCIDRs, which servers have from 1.33.
async fn published_ranges(runtime: &Runtime) -> Result<Vec<Cidr>, RequestError> {
    let collection = Collection {
        resource: SERVICE_CIDR,
        namespace: "",
        selector: None,
        metadata_only: false,
    };
    let (client, mut ranges) = (runtime.clients.of(Side::Virtual), Vec::new());
    let mut page = match client.list(&collection, 100, "").await {
        Err(error) if error.code == 404 => return Ok(ranges),
        page => page?,
    };
    while let Some(object) = page.next(|raw| raw.value()).await? {
        let cidrs = ServiceCidr::of(&object).spec().cidrs().iter();
        ranges.extend(cidrs.filter_map(|it| it.read().parse::<Cidr>().ok()));
    }
    Ok(ranges)
}

fn range_in(refusal: &str) -> Option<Cidr> {
    let (_, rest) = refusal.split_once("range of valid IPs is ")?;
    let range = rest.split([' ', ',', ']']).next()?;
    range
        .parse::<ipnet::IpNet>()
        .ok()
        .map(|it| Cidr(it.trunc()))
}

fn misfit(host: &[Cidr], tenant: &[Cidr]) -> Option<String> {
    let is_held = |range: &Cidr| tenant.iter().any(|it| it.0.contains(&range.0));
    let [on_host, in_virtual] =
        [host, tenant].map(|all| Vec::from_iter(all.iter().map(Cidr::to_string)).join(","));
    (!tenant.is_empty() && !host.iter().all(is_held)).then(|| {
        format!(
            "the host gives Services addresses from {on_host}, but the virtual API server accepts only {in_virtual}; start it with --service-cluster-ip-range={on_host}"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tenants_ranges_must_hold_the_hosts() {
        let ranges =
            |text: &str| Vec::from_iter(text.split_whitespace().map(|it| it.parse().unwrap()));
        for (host, tenant, fits) in [
            ("10.96.0.0/16", "10.96.0.0/16", true),
            ("10.96.0.0/16", "10.96.0.0/12", true),
            ("10.96.0.0/12", "10.96.0.0/16", false),
            ("10.96.0.0/16", "10.43.0.0/16", false),
            ("10.96.0.0/16 fd00::/112", "10.96.0.0/16", false),
            ("10.96.0.0/16", "10.96.0.0/16 fd00::/112", true),
            ("", "10.96.0.0/16", true),
            ("10.96.0.0/16", "", true),
        ] {
            assert_eq!(
                misfit(&ranges(host), &ranges(tenant)).is_none(),
                fits,
                "{host} and {tenant}"
            );
        }
    }
}
