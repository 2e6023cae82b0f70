//! Puts words in place of the names, UIDs, addresses and times that differ between any two runs.
//!
//! Each is known by what it stands for on its own side, and a time only if it lies within the run.
//! So the host's UID where the tenant's belongs, or a time in 1999, stays and shows as a difference.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::HOST_API_IP;
use super::side::Side;
use super::translation::{default_host_name, token_secret};
use crate::object::{items, name, text, uid};
use crate::real_node::install::{
    API_SERVICE_IP, DEVICE_CLASS, DEVICES, HOST_DNS_IP, HOST_DOMAIN, TENANT_DNS_IP,
};

/// What the host has, what the virtual cluster has in its place, and what both stand for.
const OF_A_CLUSTER: [[&str; 3]; 3] = [
    [HOST_API_IP, API_SERVICE_IP, "<API server>"],
    [HOST_DNS_IP, TENANT_DNS_IP, "<DNS server>"],
    [HOST_DOMAIN, "cluster.local", "cluster.local"],
];

/// What is random wherever it is: a mark that it always has, its pattern, and its replacement.
static RANDOM: LazyLock<[(&str, Regex, &str); 4]> = LazyLock::new(|| {
    [
        (
            "",
            r#"(containerd://|(sandbox|container) \\?")[0-9a-f]{64}"#,
            "$1<ID>",
        ),
        (
            "back-off",
            r"back-off \w+ restarting",
            "back-off <time> restarting",
        ),
        ("eyJ", r"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+", "<token>"),
        // A kubelet gives this name to the folder that holds a volume's files.
        ("..", r"\.\.\d{4}(_\d\d){5}\.\d+", "..<time>"),
    ]
    .map(|(mark, pattern, word)| (mark, compiled(pattern), word))
});

/// A time of day with or without its date, or a count of minutes, seconds or less since 1970.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let clock = r"((?<date>\d{4}-\d\d-\d\d)[T ])?(?<clock>\d\d:\d\d:\d\d)([.,]\d+)?";
    let zone = r"(?<zone>Z|[+-]\d\d:?\d\d)?";
    let count = r"(?<seconds>\d{10})((\d{3}){1,3}|\.\d+)?\b|(?<minutes>\d{8})\b";
    compiled(&format!(r"\b({clock}{zone}|{count})"))
});

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub(super) struct Normaliser {
    /// Each word is made of letters, digits, dots and dashes.
    words: BTreeMap<String, String>,
    certificate: String,
    /// When the case began, and now.
    run: [Timestamp; 2],
}

impl Normaliser {
    pub async fn of(side: &Side<'_>) -> Self {
        let certificate = std::fs::read_to_string(side.api().dir().join("ca.crt"));
        let mut this = Self {
            words: BTreeMap::new(),
            certificate: certificate.expect("a control plane has its certificate"),
            run: [side.opened; 2],
        };
        this.note_cluster(side.is_virtual, &side.written);
        // A container's variables keep an address that its Service has given up since.
        for service in side.services.states(|_| true) {
            let called = format!("service {}", name(&service));
            this.note(uid(&service), format!("<UID of {called}>"));
            for address in items(&service["spec"]["clusterIPs"]) {
                this.note_address(address, &called);
            }
        }
        // A volume's name holds its claim's UID.
        for claim in side.claims.states(|_| true) {
            this.note(uid(&claim), format!("<UID of claim {}>", name(&claim)));
        }
        for volume in side.volumes().await {
            let claim = text(&volume["spec"]["claimRef"]["name"]);
            this.note(uid(&volume), format!("<UID of the volume of {claim}>"));
        }
        let accounts = side.api().list(&side.path("serviceaccounts")).await;
        for object in [accounts, side.api().list("/api/v1/nodes").await].concat() {
            this.note(uid(&object), format!("<UID of {}>", name(&object)));
        }
        // Both twins get their devices from one pool.
        for number in 0..DEVICES {
            this.note(&format!("{DEVICE_CLASS}-{number}"), "<device>".into());
        }
        let domain = OF_A_CLUSTER[2][usize::from(side.is_virtual)];
        for change in side.pods.changes() {
            this.note_pod(&change.object, domain);
        }
        this.run[1] = Timestamp::now();
        this
    }

    fn note(&mut self, word: &str, meaning: String) {
        self.words.insert(word.into(), meaning);
    }

    /// If the case itself spells out one cluster's address or domain, then both sides have it.
    fn note_cluster(&mut self, is_virtual: bool, written: &str) {
        for [host, tenant, meaning] in OF_A_CLUSTER {
            for (word, is_own) in [(host, !is_virtual), (tenant, is_virtual)] {
                if is_own || written.contains(word) {
                    self.note(word, meaning.into());
                }
            }
        }
    }

    fn note_address(&mut self, address: &Value, owner: &str) {
        if text(address).contains('.') {
            self.note(text(address), format!("<address of {owner}>"));
            let in_dns_name = text(address).replace('.', "-");
            self.note(&in_dns_name, format!("<address of {owner}, with dashes>"));
        }
    }

    fn note_pod(&mut self, pod: &Value, domain: &str) {
        let (steady, spec) = (steady_name(pod), &pod["spec"]);
        self.note(uid(pod), format!("<UID of {steady}>"));
        self.note(&token_secret(pod), format!("<tokens of {steady}>"));
        for owner in items(&pod["metadata"]["ownerReferences"]) {
            let meaning = format!("<UID of {}>", text(&owner["name"]));
            self.note(text(&owner["uid"]), meaning);
        }
        for volume in items(&spec["volumes"]).iter().map(|it| text(&it["name"])) {
            if volume.starts_with("kube-api-access-") {
                self.note(volume, "kube-api-access-*".into());
            }
        }
        for claim in items(&pod["status"]["resourceClaimStatuses"]) {
            let meaning = format!("<claim {} of {steady}>", text(&claim["name"]));
            self.note(text(&claim["resourceClaimName"]), meaning);
        }
        if pod["status"]["podIP"] != pod["status"]["hostIP"] {
            self.note_address(&pod["status"]["podIP"], &steady);
        }
        let is_drawn = steady != name(pod);
        if is_drawn {
            self.note(name(pod), steady.clone());
        }

        // The tags below are for `known.yaml`, which says where a host name may differ.
        let default = default_host_name(pod);
        let meaning = if is_drawn { &steady } else { default };
        if default.contains('.') {
            let tagged = meaning.replace('.', ".<as a dash>");
            self.note(&default.replace('.', "-"), tagged);
        }
        if spec["setHostnameAsFQDN"] == true {
            let (own, subdomain) = (spec["hostname"].as_str(), text(&spec["subdomain"]));
            let rest = format!("{subdomain}.{}.svc", text(&pod["metadata"]["namespace"]));
            let full = format!("{}.{rest}.{domain}", own.unwrap_or(default));
            let tagged = format!("{}<in full .{rest}>", own.unwrap_or(meaning));
            self.note(&full, tagged);
        }
    }

    pub fn text(&self, text: &str) -> String {
        let text = text.replace(&self.certificate, "<the cluster's certificate>");
        let mut text = self.with_known_words(&text);
        for (mark, pattern, word) in RANDOM.iter() {
            if text.contains(mark) {
                text = pattern.replace_all(&text, *word).into();
            }
        }
        let time = |found: &Captures| match self.is_within_run(found) {
            true => "<time>".to_owned(),
            false => found[0].to_owned(),
        };
        let text = TIME.replace_all(&text, time);
        let lines: Vec<_> = text.split('\n').map(with_sorted_options).collect();
        lines.join("\n")
    }

    /// Takes the longest known word at each place. A word has no letter or digit next to it.
    fn with_known_words(&self, text: &str) -> String {
        let is_break = |letter: char| !letter.is_ascii_alphanumeric();
        let (mut normal, mut rest) = (String::new(), text);
        while let Some(start) = rest.find(|letter| !is_break(letter)) {
            normal += &rest[..start];
            rest = &rest[start..];
            let end = rest.find(|letter| is_break(letter) && !".-".contains(letter));
            let longest = &rest[..end.unwrap_or(rest.len())];
            let ends = longest.rmatch_indices(is_break).map(|(end, _)| end);
            let mut candidates = [longest.len()].into_iter().chain(ends);
            let known = candidates.find_map(|end| Some((end, self.words.get(&rest[..end])?)));
            let end = known.map_or(longest.find(is_break).unwrap_or(longest.len()), |it| it.0);
            normal += known.map_or(&rest[..end], |it| it.1);
            rest = &rest[end..];
        }
        normal + rest
    }

    fn is_within_run(&self, found: &Captures) -> bool {
        let part = |name| found.name(name).map(|part| part.as_str());
        // Servers store whole seconds, and a CronJob names each Job after its whole minute.
        let is_within = |time: Timestamp, unit: i64| {
            self.run[0] - SignedDuration::from_secs(unit) <= time && time <= self.run[1]
        };
        let is_count = |name, unit: i64| {
            let seconds = part(name).and_then(|count| count.parse::<i64>().ok());
            let time = seconds.and_then(|count| Timestamp::from_second(count * unit).ok());
            time.is_some_and(|time| is_within(time, unit))
        };
        let is_on_day_of = |day: &Timestamp| {
            let (day, zone) = (day.strftime("%F").to_string(), part("zone").unwrap_or("Z"));
            let time =
                part("clock").map(|it| format!("{}T{it}{zone}", part("date").unwrap_or(&day)));
            time.is_some_and(|time| time.parse().is_ok_and(|time| is_within(time, 1)))
        };
        is_count("seconds", 1) || is_count("minutes", 60) || self.run.iter().any(is_on_day_of)
    }
}

/// A kubelet keeps the options of `resolv.conf` in a map.
fn with_sorted_options(line: &str) -> String {
    let Some(options) = line.strip_prefix("options ") else {
        return line.into();
    };
    let mut options: Vec<_> = options.split(' ').collect();
    options.sort_unstable();
    format!("options {}", options.join(" "))
}

/// A pod's name, with `*` for the five letters that its API server drew.
pub(super) fn steady_name(pod: &Value) -> String {
    let prefix = text(&pod["metadata"]["generateName"]);
    // The server cuts the prefix, so that the whole name has 63 characters at most.
    let prefix = prefix.get(..58).unwrap_or(prefix);
    match name(pod).strip_prefix(prefix) {
        Some(drawn) if !prefix.is_empty() && drawn.len() == 5 => format!("{prefix}*"),
        _ => name(pod).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(normaliser: &Normaliser, table: &[(&str, &str)]) {
        for (text, normal) in table {
            assert_eq!(normaliser.text(text), *normal);
        }
    }

    /// The run is from 1893553500 to 1893553620, in seconds since 1970.
    fn normaliser() -> Normaliser {
        let run = ["2030-01-02T03:05:00Z", "2030-01-02T03:07:00Z"];
        Normaliser {
            words: BTreeMap::new(),
            certificate: "PEM".into(),
            run: run.map(|time| time.parse().unwrap()),
        }
    }

    #[test]
    fn only_what_is_known_on_this_side_is_replaced() {
        let mut normaliser = normaliser();
        normaliser.note_cluster(false, "");
        let long = "a".repeat(58);
        for (prefix, name) in [("web.v1-", "web.v1-"), (&format!("{long}bc-"), &*long)] {
            let metadata = json!({"generateName": prefix, "name": format!("{name}x7k2p")});
            normaliser.note_pod(&json!({"metadata": metadata}), HOST_DOMAIN);
        }
        let table = [
            ("tcp://10.96.0.1:443 é", "tcp://<API server>:443 é"),
            ("10.96.0.12 10.96.0.21", "10.96.0.12 10.96.0.21"),
            ("svc.host.local.", "svc.cluster.local."),
            ("localhost.localdomain", "localhost.localdomain"),
            ("on-web.v1-x7k2p.shop", "on-web.v1-*.shop"),
            ("web.v1-x7k2p-x-shop", "web.v1-*-x-shop"),
            ("web-v1-x7k2p", "web.<as a dash>v1-*"),
            ("web.v1-zzzzz", "web.v1-zzzzz"),
            ("kube-api-access-other", "kube-api-access-other"),
            (&format!("{long}x7k2p"), &format!("{long}*")),
        ];
        check(&normaliser, &table);
    }

    #[test]
    fn the_hosts_address_means_the_same_in_the_virtual_cluster_only_if_the_case_has_it() {
        for (written, normal) in [("", HOST_DNS_IP), (HOST_DNS_IP, "<DNS server>")] {
            let mut normaliser = normaliser();
            normaliser.note_cluster(true, written);
            check(&normaliser, &[(HOST_DNS_IP, normal)]);
        }
    }

    #[test]
    fn only_a_time_within_the_run_is_replaced() {
        let within = [
            ("at 2030-01-02T03:06:05.6Z", "at <time>"),
            ("2030-01-02T04:06:05+01:00", "<time>"),
            ("Wed Jan  2 03:06:05 UTC", "Wed Jan  2 <time> UTC"),
            ("[02/Jan/2030:03:06:05]", "[02/Jan/2030:<time>]"),
            ("1893553565 1893553565123", "<time> <time>"),
            ("report-31559226", "report-<time>"),
        ];
        check(&normaliser(), &within);
        let outside = [
            "1999-01-02T03:06:05Z",
            "2030-01-02T03:07:05Z",
            "03:04:05",
            "build-20300102",
            "1073741824",
        ];
        check(&normaliser(), &outside.map(|text| (text, text)));
    }
}
