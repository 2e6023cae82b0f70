//! What containers and steps print.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::Facts;
use crate::object::{name, text, uid};

/// The end of the name of a running container's log.
const SO_FAR: &str = " so far";

/// Reads the log of the container that has this status.
///
/// It comes from the node's file, since the API mixes the two streams in an order that is chance.
pub(super) fn log(host_pod: &Value, status: &Value) -> Facts {
    let file = format!(
        "/var/log/pods/{}_{}_{}/{}/{}.log",
        text(&host_pod["metadata"]["namespace"]),
        name(host_pod),
        uid(host_pod),
        text(&status["name"]),
        status["restartCount"],
    );
    let Ok(lines) = fs::read(file) else {
        return Facts::new();
    };
    let is_running = status["state"]["running"].is_object();
    let end = if is_running { SO_FAR } else { "" };
    let lines = String::from_utf8_lossy(&lines);
    let fact = |stream| (format!("{stream}{end}"), printed_to(stream, &lines));
    ["stdout", "stderr"].map(fact).into()
}

/// Each line of the file is `TIME STREAM TAG TEXT`. The tag is `P` if the printed line goes on.
fn printed_to(stream: &str, file: &str) -> String {
    let piece = |line: &str| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
        [_, to, "P", text] if to == stream => text.into(),
        [_, to, _, text] if to == stream => format!("{text}\n"),
        _ => String::new(),
    };
    file.split('\n').map(piece).collect()
}

/// Takes out of a log or a step's output what differs between two runs on one cluster. The value
/// of any other fact stays as it is.
pub(super) fn without_chance(fact: &str, value: &str) -> String {
    let name = fact.trim_end_matches(SO_FAR);
    if !(name.ends_with(" stdout") || name.ends_with(" stderr") || name.starts_with("output of ")) {
        return value.into();
    }
    let mut lines: Vec<_> = value.split('\n').collect();
    // A kubelet keeps variables in a map, so `env` prints them in any order.
    let is_variable = |line: &str| line.split_once('=').is_some_and(|it| !it.0.contains(' '));
    (lines.chunk_by_mut(|one, next| is_variable(one) && is_variable(next))).for_each(<[_]>::sort);
    // One of two loops has gone round more often than the other.
    if fact.ends_with(SO_FAR) {
        let mut seen = BTreeSet::new();
        lines.retain(|line| seen.insert(*line));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stream_is_read_by_itself() {
        let file = "t stdout P a b\nt stderr F oh\nt stdout F c\nt stdout F \n";
        assert_eq!(printed_to("stdout", file), "a bc\n\n");
        assert_eq!(printed_to("stderr", file), "oh\n");
    }

    #[test]
    fn only_the_order_of_variables_and_the_rounds_of_a_loop_are_chance() {
        for (fact, one, other, agree) in [
            ("app stdout", "A=1\nB=2\nend", "B=2\nA=1\nend", true),
            ("app stdout", "A=1\nB=2\n", "A=1\nB=3\n", false),
            ("app stdout", "a\nb\n", "b\na\n", false),
            ("app stdout", "a\n", "a\na\n", false),
            ("app stdout so far", "a\nb\n", "a\nb\na\n", true),
            ("app stdout so far", "a\n", "a\nb\n", false),
            ("file /labels content", "A=1\nB=2", "B=2\nA=1", false),
        ] {
            let found = without_chance(fact, one) == without_chance(fact, other);
            assert_eq!(found, agree, "{fact}: {one:?} and {other:?}");
        }
    }
}
