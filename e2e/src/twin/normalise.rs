//! Puts words in place of the names, UIDs, addresses and times that differ between any two runs.
//!
//! Each is known by what it stands for on its own side. So the host's UID or address, where the
//! tenant's belongs, is left as it is, and shows as a difference.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::side::Side;
use crate::object::{items, name, text, uid};
use crate::real_node::install::{API_SERVICE_IP, HOST_DNS_IP, HOST_DOMAIN, TENANT_DNS_IP};

/// What is random wherever it is.
static RANDOM: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let patterns = [
        (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?", "<time>"),
        (r"containerd://[0-9a-f]{64}", "<container ID>"),
        (r"kube-api-access-\w{5}", "kube-api-access-*"),
        (r"back-off \w+ restarting", "back-off <time> restarting"),
        // A CronJob names each Job after its minute.
        (r"-\d{8}\b", "-<minute>"),
    ];
    let compiled = |(pattern, word)| (Regex::new(pattern).expect("a valid pattern"), word);
    patterns.into_iter().map(compiled).collect()
});

/// An address, or anything that could be a name or a UID.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d+(\.\d+){3}|[a-z0-9][a-z0-9-]*").expect("a valid pattern"));

pub(super) struct Normaliser {
    words: BTreeMap<String, String>,
    /// Longer texts, each with its replacement.
    passages: Vec<(String, &'static str)>,
}

impl Normaliser {
    pub async fn of(side: &Side<'_>) -> Self {
        let (api, dns) = if side.is_virtual {
            (API_SERVICE_IP, TENANT_DNS_IP)
        } else {
            ("10.96.0.1", HOST_DNS_IP)
        };
        let mut words = BTreeMap::new();
        let mut note = |word: &str, meaning: String| words.insert(word.to_owned(), meaning);
        note(api, "<API server>".into());
        note(dns, "<DNS server>".into());
        for service in side.api().list(&side.path("services")).await {
            let address = text(&service["spec"]["clusterIP"]);
            note(address, format!("<address of service {}>", name(&service)));
        }
        let accounts = side.api().list(&side.path("serviceaccounts")).await;
        for object in [accounts, side.api().list("/api/v1/nodes").await].concat() {
            note(uid(&object), format!("<UID of {}>", name(&object)));
        }
        for pod in side.pods.states(|_| true) {
            let steady = steady_name(&pod);
            note(uid(&pod), format!("<UID of {steady}>"));
            for owner in items(&pod["metadata"]["ownerReferences"]) {
                let meaning = format!("<UID of {}>", text(&owner["name"]));
                note(text(&owner["uid"]), meaning);
            }
            if pod["status"]["podIP"] != pod["status"]["hostIP"] {
                note(
                    text(&pod["status"]["podIP"]),
                    format!("<address of {steady}>"),
                );
            }
            note(name(&pod), steady);
        }
        let authority = std::fs::read_to_string(side.api().dir().join("ca.crt"));
        let authority = authority.expect("a control plane has its certificate");
        let mut passages = vec![(authority, "<the cluster's certificate>")];
        if !side.is_virtual {
            passages.push((HOST_DOMAIN.into(), "cluster.local"));
        }
        Self { words, passages }
    }

    pub fn text(&self, text: &str) -> String {
        let known = |found: &Captures| match self.words.get(&found[0]) {
            Some(meaning) => meaning.clone(),
            None => found[0].to_owned(),
        };
        let mut text = text.to_owned();
        for (passage, meaning) in &self.passages {
            text = text.replace(passage, meaning);
        }
        text = WORD.replace_all(&text, known).into();
        for (pattern, word) in RANDOM.iter() {
            text = pattern.replace_all(&text, *word).into();
        }
        text
    }
}

/// A pod's name, with `*` for the part that its API server drew.
pub(super) fn steady_name(pod: &Value) -> String {
    let prefix = text(&pod["metadata"]["generateName"]);
    match name(pod).strip_prefix(prefix) {
        Some(drawn) if !prefix.is_empty() && drawn.len() == 5 => format!("{prefix}*"),
        _ => name(pod).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_on_this_side_is_replaced() {
        let normaliser = Normaliser {
            words: [("10.0.0.1", "<a>"), ("web-x7k2p", "web-*")]
                .map(|(word, meaning)| (word.into(), meaning.into()))
                .into(),
            passages: Vec::new(),
        };
        for (text, normal) in [
            ("tcp://10.0.0.1:443 10.0.0.12", "tcp://<a>:443 10.0.0.12"),
            (
                "web-x7k2p.shop web-x7k2p-x-shop",
                "web-*.shop web-x7k2p-x-shop",
            ),
            ("at 2026-01-02T03:04:05.6Z", "at <time>"),
        ] {
            assert_eq!(normaliser.text(text), normal);
        }
    }
}
