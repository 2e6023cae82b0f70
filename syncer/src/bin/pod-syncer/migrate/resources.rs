//! Sizes the syncer's container so that it passes wherever vcluster's does, and takes a sidecar's share out
//! of vcluster's, so that the pod asks a quota for no more than before.
//!
//! `migrate` sees no cluster, but the host admits vcluster's containers. So no LimitRange has a minimum above
//! their smallest request, a maximum below vcluster's limit, or a ratio below that of its limit to its request.

use serde_json::{Value, json};

use super::{Problems, record::Derived};
use crate::{
    helm::{
        self, Values,
        quantity::{self, Amount, MI, ONE},
    },
    vcluster::{POD_ANNOTATIONS, RESOURCES},
};

/// This annotation of vcluster's pod holds each quantity that gave up a share, as it was and as it is.
const SHARED: &str = "pod-syncer/shared-resources";

struct Resource {
    name: &'static str,
    /// The syncer's amounts are rounded to this.
    step: Amount,
    /// The syncer's limit is vcluster's divided by this, within the range `limits`.
    divisor: Amount,
    limits: [Amount; 2],
    /// If vcluster has no limit, the syncer gets half of its request, up to this.
    request: Amount,
    /// vcluster keeps at least this many quarters of its limit, and at least `keeps`, or else all of it.
    keeps_quarters: Amount,
    keeps: Amount,
}

#[rustfmt::skip]
const TABLE: [Resource; 3] = [
    Resource { name: "cpu", step: 1, divisor: 4, limits: [100, ONE], request: 100, keeps_quarters: 2, keeps: 250 },
    // An API server that runs out of memory is killed, so it gives up only what the syncer needs.
    Resource { name: "memory", step: MI, divisor: 1, limits: [256 * MI; 2], request: 128 * MI, keeps_quarters: 3, keeps: 768 * MI },
    // Volumes count against the sum of a pod's limits, which stays. Only logs count against a container's.
    Resource { name: "ephemeral-storage", step: MI, divisor: 2, limits: [512 * MI, 5120 * MI], request: 512 * MI, keeps_quarters: 2, keeps: 512 * MI },
];

#[derive(Clone, Copy)]
struct Bounds {
    request: Option<Amount>,
    limit: Option<Amount>,
}

impl Resource {
    /// Reads a container's `resources`. As in Kubernetes, a missing request equals the limit.
    fn bounds(&self, resources: &Value) -> Bounds {
        let [request, limit] =
            ["requests", "limits"].map(|bound| quantity::amount(&resources[bound][self.name]));
        Bounds {
            request: request.or(limit),
            limit,
        }
    }

    /// Returns what vcluster's container has on the host, and a request that is known to pass any minimum.
    fn of_vcluster(&self, config: &Values) -> (Bounds, Amount) {
        const RANGE: &str = "policies.limitRange";
        let has_range = !config.is_off(&format!("{RANGE}.enabled"))
            && (config.is_set(&format!("{RANGE}.enabled"))
                || config.is_set("policies.resourceQuota.enabled"));
        let range =
            |key| quantity::amount(&config.get(RANGE)[key][self.name]).filter(|_| has_range);
        let own = self.bounds(config.get(RESOURCES));
        let bounds = Bounds {
            request: own.request.or(range("defaultRequest")),
            limit: own.limit.or(range("default")),
        };
        let init = self.bounds(config.get("controlPlane.distro.k8s.resources"));
        let floor = init.request.max(range("min")).unwrap_or_default();
        (bounds, floor.min(bounds.request.unwrap_or(floor)))
    }

    fn of_syncer(&self, vcluster: Bounds, floor: Amount) -> Bounds {
        let (request, limit) = match (vcluster.request, vcluster.limit) {
            (Some(their_request @ 1..), Some(their_limit @ 1..)) => {
                let mut limit = (their_limit / self.divisor).clamp(self.limits[0], self.limits[1]);
                if self.name == "cpu" {
                    // This keeps both containers at vcluster's ratio when the floor raises the request.
                    limit = limit.max((floor * their_limit / their_request).min(their_limit / 2));
                }
                let limit = (limit - limit % self.step).min(their_limit);
                let steps = (limit * their_request - 1) / (their_limit * self.step) + 1;
                let request = (steps * self.step).min(limit).max(floor).min(their_request);
                (request, Some(limit.max(request)))
            }
            (request, limit) => {
                let half = request.unwrap_or_default() / 2;
                let limit = limit.or((self.name == "memory").then_some(self.limits[1]));
                let request = half.min(self.request).max(floor);
                (request, limit.map(|it| it.min(self.limits[1]).max(request)))
            }
        };
        Bounds {
            request: (request > 0 || vcluster.request.is_some()).then_some(request),
            limit,
        }
    }

    /// Returns what vcluster keeps beside this sidecar, or `None` if it can spare nothing.
    fn remainder(&self, vcluster: Bounds, floor: Amount, sidecar: Bounds) -> Option<Bounds> {
        let whole = vcluster.request.filter(|request| *request > 0)?;
        let request = (whole - sidecar.request?).max(floor).max(whole / 2);
        let mut limit = None;
        if let Some(whole_limit) = vcluster.limit {
            let left = whole_limit - sidecar.limit?;
            let least = (whole_limit * self.keeps_quarters / 4).max(self.keeps);
            if left < least.max(request) {
                return None;
            }
            // Rounding or the floor may have raised the ratio of the limit to the request. vcluster gives up
            // a little more to restore it, but not much for a policy that few hosts have.
            let at_ratio = request * whole_limit / whole;
            let can_restore = (least.max(left - left / 8)..left).contains(&at_ratio);
            let rounded = (at_ratio - at_ratio % self.step).max(request);
            limit = Some(if can_restore { rounded } else { left });
        }
        Some(Bounds {
            request: Some(request),
            limit,
        })
    }

    /// Returns the path below `resources`, and the quantity, of each bound that is set.
    fn entries(&self, bounds: Bounds) -> impl Iterator<Item = (String, Value)> {
        let both = [("requests", bounds.request), ("limits", bounds.limit)];
        both.into_iter().filter_map(|(bound, amount)| {
            Some((
                format!("{bound}.{}", self.name),
                quantity::text(amount?).into(),
            ))
        })
    }
}

pub fn derive(config: &Values, derived: &mut Derived) {
    for resource in &TABLE {
        let (vcluster, floor) = resource.of_vcluster(config);
        let entries = resource.entries(resource.of_syncer(vcluster, floor));
        derived.extend(entries.map(|(path, quantity)| (format!("resources.{path}"), quantity)));
    }
}

/// An operator who sets only one of the two bounds may cross the other, and the host would refuse that.
pub fn check(ours: &Values, problems: &mut Problems) {
    let all = helm::with_defaults(ours);
    for resource in &TABLE {
        let Bounds { request, limit } = resource.bounds(all.get("resources"));
        if let Some((request, limit)) = request.zip(limit).filter(|(low, high)| low > high) {
            let [request, limit] = [request, limit].map(quantity::text);
            problems.push(format!(
                "resources: the syncer's request for {} is {request}, which is above its limit of {limit}\n  Set both in pod-syncer's values.",
                resource.name
            ));
        }
    }
}

/// Lowers the resources in `theirs` by the sidecar's. `config` is `theirs` with the chart's defaults.
pub fn take_share(theirs: &mut Values, config: &Values, ours: &Values) {
    let (ours, mut shared) = (helm::with_defaults(ours), json!({}));
    for resource in &TABLE {
        let (vcluster, floor) = resource.of_vcluster(config);
        let left = resource.remainder(vcluster, floor, resource.bounds(ours.get("resources")));
        let entries = Vec::from_iter(left.into_iter().flat_map(|left| resource.entries(left)));
        // A value below a null would bring back the chart's defaults, which that null removes.
        let is_below_null = |(key, _): &(String, Value)| {
            let path = format!("{RESOURCES}.{key}");
            let mut parents = path
                .match_indices('.')
                .map(|(end, _)| theirs.find(&path[..end]));
            parents.any(|parent| parent.is_some_and(Value::is_null))
        };
        if entries.iter().any(is_below_null) {
            continue;
        }
        for (key, quantity) in entries {
            let path = format!("{RESOURCES}.{key}");
            shared[&key]["is"] = quantity.clone();
            if let Some(was) = theirs.find(&path) {
                shared[&key]["was"] = was.clone();
            }
            theirs.set(&path, quantity);
        }
    }
    theirs.set(&format!("{POD_ANNOTATIONS}.{SHARED}"), shared.to_string());
}

/// Undoes [`take_share`], and returns whether it had been done. A quantity that the operator has edited
/// since then stays, and so is the pod's new total.
pub fn give_back(theirs: &mut Values) -> bool {
    let annotation = format!("{POD_ANNOTATIONS}.{SHARED}");
    let Some(shared) = theirs.text(&annotation) else {
        return false;
    };
    let shared: Value = serde_json::from_str(shared).unwrap_or_default();
    for (key, change) in shared.as_object().into_iter().flatten() {
        let path = format!("{RESOURCES}.{key}");
        match change.get("was") {
            _ if quantity::amount(theirs.get(&path)) != quantity::amount(&change["is"]) => {}
            Some(was) => theirs.set(&path, was.clone()),
            None => theirs.remove(&path),
        }
    }
    theirs.remove(&annotation);
    true
}
