//! Turns the host's samples into the counters that a kubelet reports.

use std::sync::Arc;

use jiff::Timestamp;

use super::sources::Sample;
use crate::api::Key;

/// metrics-server drops a whole pod or node if a counter is 0, so each starts at a microsecond.
const FIRST_COUNT: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Usage {
    pub at: Timestamp,
    pub started: Option<Timestamp>,
    pub nano_cores: u64,
    /// This counts all CPU time so far. It is 0 in a sample from a source that gives only rates.
    pub cpu_nanoseconds: u64,
    pub working_set: u64,
}

impl Usage {
    /// Continues the last counter, so that a reader who divides its growth by the time gets the host's own rate.
    fn counted_from(self, last: Option<&Self>) -> Self {
        let cpu_nanoseconds = match last {
            _ if self.cpu_nanoseconds > 0 => self.cpu_nanoseconds,
            Some(last) if self.at <= last.at => return *last,
            Some(last) => {
                let seconds = self.at.duration_since(last.at).as_secs_f64();
                (last.cpu_nanoseconds).saturating_add((self.nano_cores as f64 * seconds) as u64)
            }
            None => FIRST_COUNT,
        };
        Self {
            cpu_nanoseconds,
            ..self
        }
    }

    /// Adds up rates and not counters, since a sum of counters would fall whenever a pod ends.
    pub fn total(pods: &[Arc<PodUsage>], last: Option<&Self>, at: Timestamp) -> Self {
        let all = || {
            pods.iter()
                .flat_map(|pod| pod.containers())
                .map(|(_, usage)| usage)
        };
        let sum = |figure: fn(&Self) -> u64| all().map(figure).fold(0, u64::saturating_add);
        let total = Self {
            at,
            nano_cores: sum(|usage| usage.nano_cores),
            // metrics-server drops a node that uses no memory at all.
            working_set: sum(|usage| usage.working_set).max(1),
            ..Self::default()
        };
        total.counted_from(last)
    }
}

#[derive(Clone)]
pub(super) struct PodUsage {
    pub key: Key,
    pub uid: Box<str>,
    pub node: Key,
    /// This has each of the tenant's own containers, so one that the host injected has no place here.
    own: Vec<(Box<str>, Option<Usage>)>,
}

impl PodUsage {
    pub fn new<'a>(
        key: Key,
        uid: Box<str>,
        node: Key,
        containers: impl Iterator<Item = &'a str>,
    ) -> Self {
        let own = containers.map(|name| (name.into(), None)).collect();
        Self {
            key,
            uid,
            node,
            own,
        }
    }

    pub fn after(&self, sample: &Sample) -> Self {
        let mut next = self.clone();
        for (name, usage) in &mut next.own {
            *usage = (sample.containers.get(&**name)).map(|new| new.counted_from(usage.as_ref()));
        }
        next
    }

    /// Yields the containers that run.
    pub fn containers(&self) -> impl Iterator<Item = (&str, &Usage)> {
        self.own
            .iter()
            .filter_map(|(name, usage)| Some((&**name, usage.as_ref()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CORE: u64 = 1_000_000_000;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn sample(second: i64, nano_cores: u64, cpu_nanoseconds: u64) -> Sample {
        let usage = Usage {
            at: at(second),
            nano_cores,
            cpu_nanoseconds,
            working_set: 10,
            started: None,
        };
        let containers = ["app", "injected"]
            .map(|name| (name.to_owned(), usage))
            .into();
        Sample {
            host_name: String::new(),
            host_uid: None,
            containers,
        }
    }

    fn pod() -> PodUsage {
        PodUsage::new(
            Key::new("shop", "web"),
            "1".into(),
            Key::named("n"),
            ["init", "app"].into_iter(),
        )
    }

    #[test]
    fn a_counter_grows_at_the_hosts_rate_unless_the_host_has_its_own() {
        let mut pod = pod();
        for (sample, expected) in [
            (sample(100, 0, 0), FIRST_COUNT),
            (sample(110, CORE / 2, 0), FIRST_COUNT + 5 * CORE),
            (sample(110, CORE / 2, 0), FIRST_COUNT + 5 * CORE),
            (sample(105, CORE, 0), FIRST_COUNT + 5 * CORE),
            (sample(130, 2 * CORE, 0), FIRST_COUNT + 45 * CORE),
            (sample(140, CORE, 7), 7),
        ] {
            pod = pod.after(&sample);
            let counters = pod
                .containers()
                .map(|(name, usage)| (name, usage.cpu_nanoseconds));
            assert_eq!(Vec::from_iter(counters), [("app", expected)]);
        }
    }

    #[test]
    fn a_nodes_counter_never_falls_when_its_pods_go() {
        let pods = [(); 2].map(|()| Arc::new(pod().after(&sample(100, CORE, 900 * CORE))));

        let first = Usage::total(&pods, None, at(100));
        let second = Usage::total(&pods, Some(&first), at(110));
        let empty = Usage::total(&[], Some(&second), at(120));

        let figures =
            [first, second, empty].map(|it| (it.cpu_nanoseconds - FIRST_COUNT, it.working_set));
        assert_eq!(figures, [(0, 20), (20 * CORE, 20), (20 * CORE, 1)]);
    }
}
