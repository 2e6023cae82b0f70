//! What a job remembers between its runs. None of it is needed after a restart.

use std::time::Duration;

use patch_rules::Side;
use tokio::time::Instant;

use crate::{Action, Purpose, object::address::Address, refused::RefusedField};

#[derive(Default)]
pub(super) struct Memory {
    attempts: Vec<Attempt>,
    /// Fields that were refused for this object alone.
    pub refused: Vec<RefusedField>,
    /// The caches are in doubt about this job's objects.
    pub in_doubt: bool,
    /// The cached version of a host pod that a read found gone, and whose DELETED event was awaited.
    pub awaited_deletion: Option<u64>,
    pub waits: Vec<Address>,
    /// The state that our last status left, in which there is nothing to plan.
    pub settled: Option<Basis>,
}

/// All that the plan of a mirrored pod's status depends on, by version.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Basis {
    pub tenant: u64,
    pub host: u64,
    pub settings: u64,
}

struct Attempt {
    step: (Purpose, Side),
    intent: u64,
    /// The target's version: after the write if it was made, else before it.
    version: u64,
    failures: u32,
    setback: Option<(Setback, Instant)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Setback {
    /// The target had changed.
    Stale,
    /// The server was not there, or was not well.
    Transient,
    /// The server will not take this write as things stand.
    Refused,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Due,
    /// The server has stored all of it that it ever will.
    Done,
    Held(Instant),
}

fn step(action: &Action) -> (Purpose, Side) {
    (action.purpose, action.side())
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
            && self.refused.is_empty()
            && !self.in_doubt
            && self.awaited_deletion.is_none()
            && self.waits.is_empty()
            && self.settled.is_none()
    }

    pub fn is_failing(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.failures > 0)
    }

    /// Forgets the attempts at writes that are wanted no longer.
    pub fn keep_only(&mut self, actions: &[Action]) {
        self.attempts
            .retain(|attempt| actions.iter().any(|action| step(action) == attempt.step));
    }

    pub fn verdict(&self, action: &Action) -> Verdict {
        let Some(attempt) = self
            .attempts
            .iter()
            .find(|attempt| attempt.step == step(action))
        else {
            return Verdict::Due;
        };
        let (same_aim, same_target) = (
            attempt.intent == action.intent,
            attempt.version == action.seen,
        );
        match attempt.setback {
            None if same_aim && same_target => Verdict::Done,
            Some((Setback::Refused, _)) if !same_aim => Verdict::Due,
            Some((Setback::Stale, _)) if !same_target => Verdict::Due,
            Some((_, until)) if until > Instant::now() => Verdict::Held(until),
            _ => Verdict::Due,
        }
    }

    /// `version` is the target's after the write, where the reply gave it.
    pub fn succeeded(&mut self, action: &Action, version: Option<u64>) {
        self.take(action);
        self.attempts.reserve_exact(1);
        self.attempts.extend(version.map(|version| Attempt {
            step: step(action),
            intent: action.intent,
            version,
            failures: 0,
            setback: None,
        }));
    }

    /// Returns when to try again, and how often in a row this write has now failed.
    pub fn failed(&mut self, action: &Action, setback: Setback) -> (Instant, u32) {
        let earlier = self
            .take(action)
            .filter(|attempt| setback != Setback::Stale || attempt.version == action.seen);
        let failures = earlier.map_or(1, |attempt| attempt.failures.saturating_add(1));
        let (first, longest) = match setback {
            Setback::Stale | Setback::Transient => {
                (Duration::from_millis(100), Duration::from_secs(3))
            }
            Setback::Refused => (Duration::from_secs(1), Duration::from_secs(20)),
        };
        let until = Instant::now() + (first * (1 << (failures - 1).min(8))).min(longest);
        self.attempts.push(Attempt {
            step: step(action),
            intent: action.intent,
            version: action.seen,
            failures,
            setback: Some((setback, until)),
        });
        (until, failures)
    }

    fn take(&mut self, action: &Action) -> Option<Attempt> {
        self.attempts
            .extract_if(.., |attempt| attempt.step == step(action))
            .next()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::address::Resource;

    fn edit(version: &str, image: &str) -> Action {
        let current = json!({"metadata": {"resourceVersion": version}});
        let desired = json!({"metadata": {"resourceVersion": version}, "spec": image});
        Action::patch(
            Purpose::Images,
            Address::on_host(Resource::POD, "a"),
            None,
            &current,
            &desired,
        )
        .unwrap()
    }

    #[test]
    fn quiet_a_write_that_the_server_did_not_store_is_not_repeated() {
        let mut memory = Memory::default();
        memory.succeeded(&edit("1", "a"), Some(2));
        assert_eq!(memory.verdict(&edit("2", "a")), Verdict::Done);
        assert_eq!(memory.verdict(&edit("2", "b")), Verdict::Due);
        assert_eq!(memory.verdict(&edit("3", "a")), Verdict::Due);
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_backs_off_until_the_write_is_another() {
        let mut memory = Memory::default();
        let waits: Vec<u64> = (0..7)
            .map(|_| {
                (memory.failed(&edit("1", "a"), Setback::Refused).0 - Instant::now()).as_secs()
            })
            .collect();
        assert_eq!(waits, [1, 2, 4, 8, 16, 20, 20]);
        assert!(matches!(memory.verdict(&edit("2", "a")), Verdict::Held(_)));
        assert_eq!(memory.verdict(&edit("2", "b")), Verdict::Due);
    }
}
