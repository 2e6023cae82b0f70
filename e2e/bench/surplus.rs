//! The requests for pods that a real cluster would not have had.

use std::collections::BTreeMap;

/// A request's side, verb and resource.
pub type Kind<'a> = (&'a str, &'a str, &'a str);

/// These are there with or without pods.
const UPKEEP: [&str; 5] = ["csinodes", "leases", "namespaces", "nodes", "nodes/status"];

/// Pods that have lived, and what the host's kubelet and scheduler wrote for each.
pub struct Lives {
    pub pods: usize,
    pub statuses: usize,
    pub events: usize,
}

impl Lives {
    /// How many requests are neither a kubelet's or a scheduler's, nor for a host pod or its token's Secret.
    pub fn surplus<'a>(&self, requests: impl Iterator<Item = Kind<'a>>) -> usize {
        let mut counts = BTreeMap::<_, usize>::new();
        for kind @ (_, verb, resource) in requests {
            if verb != "watch" && !UPKEEP.contains(&resource) {
                *counts.entry(kind).or_default() += 1;
            }
        }
        (counts.into_iter())
            .map(|(kind, count)| count.saturating_sub(self.pods * self.allowed_for_each(kind)))
            .sum()
    }

    fn allowed_for_each(&self, kind: Kind) -> usize {
        match kind {
            ("virtual", "patch", "pods/status") => self.statuses,
            ("virtual", "create", "events") => self.events,
            ("virtual", "create", "pods/binding" | "serviceaccounts/token")
            | ("host", "create", "pods" | "secrets")
            | (_, "delete", "pods") => 1,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_kind_of_request_or_one_too_many_is_surplus() {
        let lives = Lives {
            pods: 2,
            statuses: 3,
            events: 0,
        };
        for (kind, count, surplus) in [
            (("virtual", "patch", "pods/status"), 6, 0),
            (("virtual", "patch", "pods/status"), 7, 1),
            (("host", "create", "pods"), 2, 0),
            (("host", "create", "pods"), 3, 1),
            (("host", "get", "pods"), 2, 2),
            (("virtual", "create", "events"), 1, 1),
            (("host", "watch", "pods"), 9, 0),
            (("virtual", "patch", "leases"), 9, 0),
        ] {
            let requests = std::iter::repeat_n(kind, count);
            assert_eq!(lives.surplus(requests), surplus, "{count} of {kind:?}");
        }
    }
}
