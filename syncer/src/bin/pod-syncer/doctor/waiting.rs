//! Reports the tenant's objects that wait, with one finding for each cause.

use std::collections::BTreeMap;

use pod_syncer::{Error, Waiting};
use serde_json::json;

use crate::report::Finding;

const CHECK: &str = "waiting";
/// A finding's text names at most this many objects. Its JSON has them all.
const MOST_NAMED: usize = 20;

pub fn findings(waiting: Result<Vec<Waiting>, Error>) -> Vec<Finding> {
    let waiting = match waiting {
        Ok(waiting) if waiting.is_empty() => {
            return vec![Finding::ok(
                CHECK,
                "no pod or other object waits for the host",
            )];
        }
        Ok(waiting) => waiting,
        Err(error) => {
            let fix = "Give --virtual-kubeconfig a user who may list events.";
            return vec![Finding::warn(CHECK, error.to_string(), fix)];
        }
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in &waiting {
        let cause = (it.kind, &it.reason, common_words(&it.name, &it.message));
        groups.entry(cause).or_default().push(it);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups.iter().map(|group| finding(group)).collect()
}

/// Returns the words of a message but for those that differ among objects with one cause: the object's name on
/// either side, and figures such as a quota's usage.
fn common_words<'a>(object: &str, message: &'a str) -> Vec<&'a str> {
    let name = object.rsplit('/').next().unwrap_or_default();
    let words = message.split(|it: char| !it.is_alphanumeric() && !"-.".contains(it));
    let words = words.map(|word| word.trim_end_matches('.'));
    let is_particular = |word: &&str| {
        *word == name || word.contains("-x-") || word.starts_with(|it: char| it.is_ascii_digit())
    };
    words.filter(|word| !is_particular(word)).collect()
}

fn finding(group: &[&Waiting]) -> Finding {
    let (first, count) = (group[0], group.len());
    let mut names = Vec::from_iter(group.iter().take(MOST_NAMED).map(|it| it.name.clone()));
    names.extend((count > MOST_NAMED).then(|| format!("and {} more", count - MOST_NAMED)));
    let lines = [
        format!(
            "{}, {count} of kind {}: {}",
            first.reason,
            first.kind,
            names.join(", ")
        ),
        first.message.clone(),
    ];
    // The tenant wrote some of this text, so control characters must not reach the terminal.
    let lines = lines.map(|line| line.replace(char::is_control, " "));
    let objects = Vec::from_iter(group.iter().map(|it| &it.name));
    Finding {
        data: Some(json!({"kind": first.kind, "reason": first.reason, "objects": objects})),
        ..Finding::warn(CHECK, lines.join("\n"), fix(&first.reason))
    }
}

fn fix(reason: &str) -> &'static str {
    match reason {
        "HostRefused" | "MountFailed" | "TokenFailed" => {
            "Change the quota or the policy that the message names, or have the tenant change the object. The syncer tries again by itself."
        }
        "RuleDenied" | "RuleFailed" => {
            "Change the rule that the message names, or have the tenant change the object."
        }
        "SyncFailed" => "Look at that API server and its webhooks, and at the syncer's log.",
        "Queued" | "WritesHeld" => "See that a syncer runs, and read its /readyz.",
        _ => {
            "Have the tenant change the object, unless the message names a flag that would allow it."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_figures_do_not_split_a_cause() {
        let quota = |pod: &str, quota: &str, used: u32| {
            format!("pods {pod:?} is forbidden: exceeded quota: {quota}, used: pods={used}.")
        };
        let first = quota("web", "team", 3);
        for (name, message, is_same) in [
            ("shop/db-0", quota("db-0", "team", 3), true),
            ("shop/db", quota("db-x-shop-x-vc", "team", 14), true),
            ("shop/db", quota("db", "gpus", 3), false),
            (
                "shop/db",
                "pods \"db\" is forbidden: violates PodSecurity".into(),
                false,
            ),
        ] {
            let same = common_words("shop/web", &first) == common_words(name, &message);
            assert_eq!(same, is_same, "{message}");
        }
    }
}
