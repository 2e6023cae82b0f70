//! This module counts the requests for pods that a real cluster would not have needed.

use std::collections::BTreeMap;

/// A kind of request is its side, verb and resource.
pub type Kind<'a> = (&'a str, &'a str, &'a str);

/// Requests for these resources are not counted, since they happen with or without pods.
const BACKGROUND: [&str; 5] = ["csinodes", "leases", "namespaces", "nodes", "nodes/status"];

/// This says how many pods have lived, and how many statuses and events the host wrote for each.
pub struct Lives {
    pub pods: usize,
    pub statuses: usize,
    pub events: usize,
}

impl Lives {
    /// Counts the requests beyond those that a kubelet and a scheduler would make, and the writes
    /// of each host pod and its token's Secret.
    pub fn surplus<'a>(&self, requests: impl Iterator<Item = Kind<'a>>) -> usize {
        let mut counts = BTreeMap::<_, usize>::new();
        for kind @ (_, verb, resource) in requests {
            if verb != "watch" && !BACKGROUND.contains(&resource) {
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
