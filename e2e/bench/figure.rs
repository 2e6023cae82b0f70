//! This module holds what was measured, and decides whether it meets its target.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A part holds the results for one table. The manual names the table by its title.
#[derive(Default, Deserialize, Serialize)]
pub struct Part {
    pub title: String,
    pub setting: String,
    pub figures: Vec<Figure>,
    /// This holds each syncer's requests per pod life in its last run, by side, verb, resource and
    /// status.
    pub requests: BTreeMap<String, BTreeMap<String, f64>>,
}

/// A figure is one row of a table. Each column has one sample for each run.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Figure {
    pub name: String,
    pub unit: String,
    pub target: Option<Target>,
    /// A check tells only contributors something, so the manual leaves it out.
    #[serde(default)]
    pub is_check: bool,
    /// If this is set, the README shows the figure too, under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headline: Option<String>,
    pub pod_syncer: Vec<f64>,
    pub vcluster: Vec<f64>,
    /// These samples are of vcluster with pod-syncer as its sidecar.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pair: Vec<f64>,
    /// These samples are of the same work with no syncer.
    pub direct: Vec<f64>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    TimesVcluster(f64),
    TimesDirect(f64),
}

/// Says what did the work that was measured. Each subject has a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    PodSyncer,
    Pair,
    Vcluster,
    Direct,
}

impl Subject {
    pub const ALL: [Self; 4] = [Self::PodSyncer, Self::Pair, Self::Vcluster, Self::Direct];

    pub fn name(self) -> &'static str {
        match self {
            Self::PodSyncer => "pod-syncer",
            Self::Pair => "vcluster with pod-syncer",
            Self::Vcluster => "vcluster",
            Self::Direct => "No syncer",
        }
    }
}

impl Part {
    pub fn new(title: &str) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    /// Returns the row of that name, and adds it first if it is new.
    pub fn row(
        &mut self,
        name: &str,
        unit: &str,
        target: impl Into<Option<Target>>,
    ) -> &mut Figure {
        let known = self.figures.iter().position(|figure| figure.name == name);
        let index = known.unwrap_or_else(|| {
            self.figures.push(Figure {
                name: name.into(),
                unit: unit.into(),
                target: target.into(),
                ..Figure::default()
            });
            self.figures.len() - 1
        });
        &mut self.figures[index]
    }

    /// Adds a sample to the pod-syncer column of a row.
    pub fn add(&mut self, name: &str, unit: &str, target: impl Into<Option<Target>>, sample: f64) {
        self.row(name, unit, target).pod_syncer.push(sample);
    }

    /// Does the same for a row that the manual leaves out.
    pub fn check(
        &mut self,
        name: &str,
        unit: &str,
        target: impl Into<Option<Target>>,
        sample: f64,
    ) {
        let row = self.row(name, unit, target);
        row.is_check = true;
        row.pod_syncer.push(sample);
    }
}

impl Figure {
    pub fn column(&mut self, subject: Subject) -> &mut Vec<f64> {
        match subject {
            Subject::PodSyncer => &mut self.pod_syncer,
            Subject::Vcluster => &mut self.vcluster,
            Subject::Pair => &mut self.pair,
            Subject::Direct => &mut self.direct,
        }
    }

    /// Returns the samples of each of [`Subject::ALL`].
    pub fn columns(&self) -> [&[f64]; 4] {
        [&self.pod_syncer, &self.pair, &self.vcluster, &self.direct]
    }

    /// Returns whether the medians meet the target. It is `None` if there is no target, or if what
    /// the target refers to was not measured.
    pub fn is_met(&self) -> Option<bool> {
        let ours = median(&self.pod_syncer)?;
        Some(match self.target? {
            Target::AtLeast(limit) => ours >= limit,
            Target::AtMost(limit) => ours <= limit,
            Target::Under(limit) => ours < limit,
            Target::TimesVcluster(factor) => ours <= factor * median(&self.vcluster)?,
            Target::TimesDirect(factor) => ours <= factor * median(&self.direct)?,
        })
    }
}

pub fn median(samples: &[f64]) -> Option<f64> {
    quantile(samples, 0.5)
}

/// Returns a quantile of the samples, interpolated between the two nearest ones.
pub fn quantile(samples: &[f64], share: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = share * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// Returns `value / base`, or `None` if the base was too small to be measured.
pub fn ratio(value: f64, base: f64) -> Option<f64> {
    (base > 0.0).then(|| value / base)
}

/// Formats a value with three significant digits, or with all the digits before the point if there
/// are more.
pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size == 0.0 => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(&[4.0, 1.0]), Some(2.5));
        assert_eq!(quantile(&[0.0, 100.0], 0.99), Some(99.0));
        assert_eq!(median(&[]), None);
    }

    #[test]
    fn a_target_is_judged_by_medians_and_only_if_all_was_measured() {
        for (target, verdict) in [
            (Target::AtLeast(4.0), Some(true)),
            (Target::AtLeast(5.0), Some(false)),
            (Target::AtMost(4.0), Some(true)),
            (Target::Under(4.0), Some(false)),
            (Target::TimesVcluster(0.1), Some(true)),
            (Target::TimesVcluster(0.05), Some(false)),
            (Target::TimesDirect(1.0), None),
        ] {
            let figure = Figure {
                target: Some(target),
                pod_syncer: vec![1.0, 4.0, 90.0],
                vcluster: vec![42.0],
                ..Figure::default()
            };
            assert_eq!(figure.is_met(), verdict);
        }
    }
}
