//! Adds up quantities of CPU, memory and devices, such as a pod's requests.

use std::collections::BTreeMap;

use crate::api::*;

/// Maps each resource's name to an amount in thousandths.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Amounts(BTreeMap<String, i128>);

const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Amounts {
    pub fn of(quantities: &Map<Any>) -> Self {
        let read = |(name, text): (&str, &Any)| Some((name.into(), parse(text.json().as_str()?)?));
        Self(quantities.iter().filter_map(read).collect())
    }

    /// Returns what a scheduler counts for a pod, which is the most that its containers request at once.
    pub fn of_pod(pod: &Pod) -> Self {
        let (spec, status) = (pod.spec(), pod.status());
        let pending = status
            .conditions()
            .find(PodCondition::TYPE, "PodResizePending");
        let is_infeasible = pending.is_some_and(|it| it.reason() == "Infeasible");
        // During a resize the largest of three amounts counts, but not a request that can never be granted.
        let resizing = |wanted: &ResourceRequirements, actual: &ResourceRequirements, allocated| {
            let mut most = Self::default();
            if actual.is_absent() || !is_infeasible {
                most = Self::of(wanted.requests());
            }
            if !actual.is_absent() {
                most.raise_to(&Self::of(actual.requests()));
                most.raise_to(&Self::of(allocated));
            }
            most
        };
        let requests = |container: &Container| {
            let lists = [
                status.container_statuses(),
                status.init_container_statuses(),
            ];
            let shown = lists
                .into_iter()
                .find_map(|it| it.find(ContainerStatus::NAME, container.name()));
            let shown = shown.unwrap_or(ContainerStatus::absent());
            resizing(
                container.resources(),
                shown.resources(),
                shown.allocated_resources(),
            )
        };
        let (mut running, mut peak) = (Self::default(), Self::default());
        for container in spec.init_containers().iter() {
            let mut during = running.clone();
            if container.restart_policy() == "Always" {
                during.add(&requests(container), 1);
                running.clone_from(&during);
            } else {
                during.add(&Self::of(container.resources().requests()), 1);
            }
            peak.raise_to(&during);
        }
        for container in spec.containers().iter() {
            running.add(&requests(container), 1);
        }
        peak.raise_to(&running);
        let mut of_pod = resizing(
            spec.resources(),
            status.resources(),
            status.allocated_resources(),
        );
        (of_pod.0).retain(|name, _| spec.resources().requests().get(name).is_some());
        peak.0.extend(of_pod.0);
        peak.add(&Self::of(Map::of(spec[PodSpec::OVERHEAD].json())), 1);
        peak.0.insert("pods".into(), 1000);
        peak
    }

    /// Adds `other` if `times` is 1, and subtracts it if `times` is -1.
    pub fn add(&mut self, other: &Self, times: i128) {
        for (name, amount) in &other.0 {
            *self.0.entry(name.clone()).or_default() += amount * times;
        }
        self.0.retain(|_, amount| *amount != 0);
    }

    fn raise_to(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = (*own).max(*amount);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Subtracts these amounts from a node's `allocatable`, and stops at zero.
    pub fn deduct_from(&self, allocatable: &mut Map<Any>) {
        for (name, taken) in &self.0 {
            if let Some(text) = allocatable.get(name).and_then(|all| all.json().as_str())
                && let Some(all) = parse(text)
            {
                let left = canonical((all - taken).max(0), text.ends_with('i'));
                allocatable.insert(name, left);
            }
        }
    }
}

/// Reads a quantity in thousandths, rounded up as a scheduler does. It is capped, so that no sum
/// of amounts can overflow.
fn parse(text: &str) -> Option<i128> {
    let billionths = patch_rules::parse_quantity(text)?.clamp(0, 10i128.pow(30));
    Some((billionths + 999_999) / 1_000_000)
}

/// Formats a quantity as a server stores it. Any other spelling would be written again and again.
fn canonical(thousandths: i128, is_binary: bool) -> Any {
    let (mut number, base, suffixes) = match is_binary && thousandths % 1_024_000 == 0 {
        true => (thousandths / 1000, 1024, &BINARY[..]),
        false => (thousandths, 1000, &DECIMAL[..]),
    };
    let mut step = 0;
    while number != 0 && number % base == 0 && step + 1 < suffixes.len() {
        (number, step) = (number / base, step + 1);
    }
    let suffix = if number == 0 { "" } else { suffixes[step] };
    Any::from_json(format!("{number}{suffix}").into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_left_is_spelt_as_a_server_spells_it() {
        for (all, taken, left) in [
            ("4", "500m", "3500m"),
            ("3500m", "1.5", "2"),
            ("2", "3", "0"),
            ("16Gi", "1Gi", "15Gi"),
            ("16Gi", "1Mi", "16383Mi"),
            ("8388608Ki", "100M", "8489934592"),
            ("2G", "1e6", "1999M"),
            ("1Ki", "24", "1k"),
            ("1Gi", "1Gi", "0"),
            ("1Ei", "1", "1152921504606846975"),
            ("1", "nonsense", "1"),
        ] {
            let mut allocatable = Map::from_json(json!({"a": all}));
            Amounts::of(Map::of(&json!({"a": taken, "b": "1"}))).deduct_from(&mut allocatable);
            assert_eq!(
                *allocatable.json(),
                json!({"a": left}),
                "{all} less {taken}"
            );
        }
    }

    #[test]
    fn a_pod_takes_the_most_that_it_needs_at_once() {
        let asks = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
        for (spec, cpu) in [
            (json!({"containers": [asks("1"), asks("2")]}), "3"),
            (
                json!({"initContainers": [asks("5")], "containers": [asks("2")]}),
                "5",
            ),
            (
                json!({"initContainers": [sidecar, asks("5")], "containers": [asks("2")]}),
                "6",
            ),
            (
                json!({"initContainers": [asks("2"), sidecar], "containers": [asks("2")]}),
                "3",
            ),
            (
                json!({"containers": [asks("1")], "resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1m"}}),
                "4001m",
            ),
        ] {
            let expected = Amounts::of(Map::of(&json!({"cpu": cpu, "pods": "1"})));
            let pod = Pod::from_json(json!({"spec": spec}));
            assert_eq!(Amounts::of_pod(&pod), expected, "{spec}");
        }
    }

    #[test]
    fn a_resize_counts_as_a_scheduler_counts_it() {
        for (wanted, allocated, actual, pending, cpu) in [
            ("3", "1", "1", "Deferred", "3"),
            ("99", "1", "1", "Infeasible", "1"),
            ("1", "1", "3", "", "3"),
            ("1", "3", "2", "", "3"),
        ] {
            let spec = json!({"name": "a", "restartPolicy": "Always", "resources": {"requests": {"cpu": wanted}}});
            let status = json!({"name": "a", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}});
            for mut pod in [
                json!({"spec": {"containers": [spec]}, "status": {"containerStatuses": [status]}}),
                json!({"spec": {"initContainers": [spec]}, "status": {"initContainerStatuses": [status]}}),
                json!({"spec": spec, "status": status}),
            ] {
                pod["status"]["conditions"] =
                    json!([{"type": "PodResizePending", "reason": pending}]);
                let expected = Amounts::of(Map::of(&json!({"cpu": cpu, "pods": "1"})));
                assert_eq!(Amounts::of_pod(Pod::of(&pod)), expected, "{pod}");
            }
        }
    }
}
