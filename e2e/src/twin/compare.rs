//! How two sides differ.

use std::collections::BTreeSet;
use std::fmt;

use super::known::Known;
use super::output::without_chance;
use super::shown::Shown;

/// A value is [`ABSENT`] on a side that lacks the fact.
pub(super) struct Difference {
    pub fact: String,
    pub direct: String,
    pub mirrored: String,
}

pub(super) const ABSENT: &str = "(absent)";

#[derive(Default)]
pub(super) struct Outcome {
    pub compared: usize,
    /// The rows of the table that were seen.
    pub known: BTreeSet<String>,
    pub unknown: Vec<Difference>,
    /// What neither side ran.
    pub untried: Vec<String>,
}

impl Outcome {
    pub fn of(direct: &Shown, mirrored: &Shown, known: &Known) -> Self {
        let mut outcome = Self::default();
        let sides = [direct, mirrored];
        for fact in BTreeSet::from_iter(sides.iter().flat_map(|side| side.facts.keys())) {
            let values = sides.map(|side| side.facts.get(fact).map_or(ABSENT, String::as_str));
            outcome.note(fact, values, values[0] == values[1], known);
        }
        for fact in BTreeSet::from_iter(sides.iter().flat_map(|side| side.tracks.keys())) {
            let [one, other] = sides.map(|side| side.tracks.get(fact).cloned().unwrap_or_default());
            let values = [&*one.to_string(), &*other.to_string()];
            outcome.note(fact, values, one.agrees_with(&other), known);
        }
        outcome
    }

    pub fn note(&mut self, fact: &str, values: [&str; 2], agree: bool, known: &Known) {
        self.compared += 1;
        if agree {
            return;
        }
        let (rows, [direct, mirrored]) = known.explain(fact, values);
        // Two tracks can read the same and yet disagree, if one changed more often than its host pod.
        let is_explained = values[0] != values[1]
            && without_chance(fact, &direct) == without_chance(fact, &mirrored);
        self.known.extend(rows);
        if !is_explained {
            self.unknown.push(Difference {
                fact: fact.into(),
                direct,
                mirrored,
            });
        }
    }

    pub fn add(&mut self, other: Self) {
        self.compared += other.compared;
        self.known.extend(other.known);
        self.unknown.extend(other.unknown);
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unknown.len() {
            0 if self.untried.is_empty() => write!(f, "agrees in {} facts", self.compared)?,
            0 => write!(f, "NOT TRIED, though {} facts agree", self.compared)?,
            count => write!(f, "DIFFERS in {count} of {} facts", self.compared)?,
        }
        for difference in &self.unknown {
            write!(f, "\n  {}", difference.fact)?;
            write!(f, "\n    on the host: {:?}", difference.direct)?;
            write!(f, "\n    virtual:     {:?}", difference.mirrored)?;
        }
        for what in &self.untried {
            write!(f, "\n  not tried: {what}")?;
        }
        Ok(())
    }
}
