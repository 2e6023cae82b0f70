//! This module makes a failing schedule as short and as simple as it can be.

use super::{Competition, Schedule, Setting, Step};

/// Returns a schedule that still `fails`, and from which no further step can be removed.
pub(crate) fn shrink(mut schedule: Schedule, fails: impl Fn(&Schedule) -> bool) -> Schedule {
    loop {
        let before = schedule.clone();
        let mut attempt = |change: &dyn Fn(&mut Schedule)| {
            let mut simpler = schedule.clone();
            change(&mut simpler);
            if simpler != schedule && fails(&simpler) {
                schedule = simpler;
            }
        };
        // Steps are removed from the end first, so that a removal does not shift the steps that are
        // still to be tried.
        for width in [8, 4, 2, 1] {
            for start in (0..before.steps.len()).rev() {
                attempt(&|schedule| {
                    if start + width <= schedule.steps.len() {
                        schedule.steps.drain(start..start + width);
                    }
                });
            }
        }
        for index in 0..before.steps.len() {
            for choice in 0..MAX_CHOICES {
                attempt(&|schedule| {
                    if let Some(step) = schedule.steps.get_mut(index) {
                        simplify(step, choice);
                    }
                });
            }
        }
        attempt(&|schedule| schedule.setting.host_minor = Setting::PLAIN.host_minor);
        attempt(&|schedule| schedule.setting.virtual_minor = Setting::PLAIN.virtual_minor);
        attempt(&|schedule| schedule.setting.virtual_scheduler = false);
        attempt(&|schedule| {
            if !schedule.setting.virtual_scheduler {
                schedule.setting.node_mode = Setting::PLAIN.node_mode;
            }
        });
        attempt(&|schedule| schedule.setting.short_pages = false);
        attempt(&|schedule| schedule.setting.pinged = false);
        attempt(&|schedule| schedule.setting.watches_end = false);
        attempt(&|schedule| schedule.setting.leader_elect = false);
        attempt(&|schedule| schedule.setting.host_services = false);
        attempt(&|schedule| schedule.setting.wait_for_dns = false);
        attempt(&|schedule| schedule.setting.last_crash = None);
        let parts: [fn(&mut Competition); 6] = [
            |it| it.node_controllers = false,
            |it| it.problem_detector = false,
            |it| it.dedicated_nodes = false,
            |it| it.host_tolerates = false,
            |it| it.not_ready_rule = false,
            |it| it.lag = 0,
        ];
        for switch_off in parts {
            attempt(&|schedule| schedule.setting.competition.iter_mut().for_each(switch_off));
        }
        if schedule == before {
            return schedule;
        }
    }
}

const MAX_CHOICES: usize = 10;

fn simplify(step: &mut Step, choice: usize) {
    match (&mut *step, choice) {
        (Step::Create(_, features), _) if choice < features.len() => drop(features.remove(choice)),
        (Step::Deliver { order, .. } | Step::Run { order, .. }, 0) => *order = 0,
        (Step::Deliver { .. }, 1) => {
            *step = Step::Run {
                seconds: 0,
                order: 0,
            }
        }
        (Step::Deliver { count, .. }, 2) => *count -= u8::from(*count > 1),
        (Step::Run { seconds, .. }, 1) => *seconds = 0,
        (Step::Run { seconds, .. }, 2) => *seconds /= 2,
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::{Feature, NAMES};

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let create = |features| Step::Create(NAMES[0], features);
        let mut steps = vec![
            Step::Run {
                seconds: 40,
                order: 7
            };
            20
        ];
        steps.insert(
            3,
            create(vec![Feature::Token, Feature::Job, Feature::Requests]),
        );
        steps.insert(15, Step::Resume);
        let fails = |schedule: &Schedule| {
            let is_job = |step: &Step| match step {
                Step::Create(_, features) => features.contains(&Feature::Job),
                _ => false,
            };
            schedule.steps.iter().any(is_job) && schedule.steps.contains(&Step::Resume)
        };
        let shrunk = shrink(
            Schedule {
                setting: Setting {
                    host_minor: 29,
                    ..Setting::PLAIN
                },
                steps,
            },
            fails,
        );
        assert_eq!(
            shrunk,
            Schedule {
                setting: Setting::PLAIN,
                steps: vec![create(vec![Feature::Job]), Step::Resume]
            }
        );
    }
}
