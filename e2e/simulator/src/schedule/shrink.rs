//! Makes a failing story as short and as plain as it can be.

use super::{Setting, Step, Story};

/// Returns a story that still `fails`, and from which no step can be taken.
pub(crate) fn shrink(mut story: Story, fails: impl Fn(&Story) -> bool) -> Story {
    loop {
        let before = story.clone();
        let mut attempt = |change: &dyn Fn(&mut Story)| {
            let mut simpler = story.clone();
            change(&mut simpler);
            if simpler != story && fails(&simpler) {
                story = simpler;
            }
        };
        // From the end, so that a removal moves no step that has yet to be tried.
        for width in [8, 4, 2, 1] {
            for start in (0..before.steps.len()).rev() {
                attempt(&|story| {
                    if start + width <= story.steps.len() {
                        story.steps.drain(start..start + width);
                    }
                });
            }
        }
        for index in 0..before.steps.len() {
            for choice in 0..MOST_CHOICES {
                attempt(&|story| {
                    if let Some(step) = story.steps.get_mut(index) {
                        simplify(step, choice);
                    }
                });
            }
        }
        attempt(&|story| story.setting.host_minor = Setting::PLAIN.host_minor);
        attempt(&|story| story.setting.virtual_minor = Setting::PLAIN.virtual_minor);
        attempt(&|story| story.setting.virtual_scheduler = false);
        attempt(&|story| {
            if !story.setting.virtual_scheduler {
                story.setting.node_mode = Setting::PLAIN.node_mode;
            }
        });
        attempt(&|story| story.setting.short_pages = false);
        attempt(&|story| story.setting.pinged = false);
        attempt(&|story| story.setting.watches_end = false);
        attempt(&|story| story.setting.leader_elect = false);
        attempt(&|story| story.setting.host_services = false);
        attempt(&|story| story.setting.wait_for_dns = false);
        attempt(&|story| story.setting.last_crash = None);
        if story == before {
            return story;
        }
    }
}

const MOST_CHOICES: usize = 10;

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
    use crate::story::{Feature, NAMES};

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
        let fails = |story: &Story| {
            let is_job = |step: &Step| match step {
                Step::Create(_, features) => features.contains(&Feature::Job),
                _ => false,
            };
            story.steps.iter().any(is_job) && story.steps.contains(&Step::Resume)
        };
        let shrunk = shrink(
            Story {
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
            Story {
                setting: Setting::PLAIN,
                steps: vec![create(vec![Feature::Job]), Step::Resume]
            }
        );
    }
}
