//! A release's metrics are still served, with their types and labels.

use super::release::Release;
use crate::metrics::{exported, scrape_after_every_kind_of_trouble};

#[tokio::test]
async fn every_released_metric_has_its_type_and_its_labels() {
    let scrape = scrape_after_every_kind_of_trouble().await;
    let exported = exported(&scrape);

    for release in Release::with("metrics.txt") {
        for line in release.read("metrics.txt").lines() {
            let [name, kind, labels @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("expected a name, a type and labels: {line}");
            };
            let declared = format!("# TYPE {name} {kind}\n");
            assert!(scrape.0.contains(&declared), "no {kind} is named {name}");
            let suffix = if *kind == "histogram" { "_bucket" } else { "" };
            let served = &exported[&format!("{name}{suffix}")];
            for label in labels {
                assert!(served.contains(*label), "{name} has no label {label}");
            }
        }
    }
}
