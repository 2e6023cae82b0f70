//! Chooses the revisions of etcd at which to look for objects that are gone. It does no I/O.
//!
//! First each object has to be *located*: seen at any one revision. Its last state then lies between
//! that revision and one at which it is gone, and each list halves the distance.

use std::collections::{BTreeSet, VecDeque};

use super::SearchTarget;

/// Into how many parts the history is cut, to locate the objects that nothing points to.
const SAMPLES: u64 = 64;
/// A list of the whole kind serves every question at once, but costs the server each object that is in it.
/// After this many objects, lists are only by name.
const MOST_OBJECTS: usize = 10_000;
/// How many of the resource versions that events give are tried for one object, newest first.
const MOST_HINTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Probe {
    List(List),
    /// List the events, for the resource versions that they name.
    Events,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct List {
    pub revision: u64,
    /// The one object whose name is listed. `None` lists the whole kind.
    pub only: Option<usize>,
}

/// What one list showed.
#[derive(Default)]
pub(super) struct Listed {
    /// The places of those that are sought and were in it.
    pub present: BTreeSet<usize>,
    /// How many objects it had in all.
    pub objects: usize,
}

pub(super) struct Bisection {
    /// For each object that is located: a revision from which its end is yet to come, and one past its end.
    bounds: Vec<Option<(u64, u64)>>,
    /// The replay has shown all that came after this revision.
    replayed_from: u64,
    now: u64,
    /// All revisions up to this one are compacted, or are of no interest.
    compacted: u64,
    has_met_compaction: bool,
    /// The oldest revision that is known to be there.
    oldest: Option<u64>,
    /// The lists that are left for locating objects. `None` until the oldest revision is known.
    locating: Option<VecDeque<Probe>>,
    /// For each object, the revision that was last listed for it alone.
    last_listed: Vec<u64>,
    objects_read: usize,
}

impl Bisection {
    pub fn new(sought: &[SearchTarget], replayed_from: u64, now: u64) -> Self {
        let bounds = |it: &SearchTarget| Some((it.question.known.as_ref()?.resource_version, now));
        let since = sought.iter().map(|it| it.question.since).min();
        Self {
            bounds: sought.iter().map(bounds).collect(),
            replayed_from,
            now,
            compacted: since.unwrap_or(0),
            has_met_compaction: false,
            oldest: None,
            locating: None,
            last_listed: vec![0; sought.len()],
            objects_read: 0,
        }
    }

    /// Whether no further list could tell more of this object.
    pub fn is_settled(&self, index: usize, sought: &SearchTarget) -> bool {
        if let Some(revision) = sought.doubt() {
            return revision == self.last_listed[index];
        }
        sought.is_final()
            || match self.bounds[index] {
                Some((present, gone)) => present.max(self.compacted) + 1 >= gone,
                None => {
                    sought.question.since.max(self.compacted) >= self.replayed_from
                        || self.locating.as_ref().is_some_and(VecDeque::is_empty)
                }
            }
    }

    /// It gives the same probe again until that has been answered. `None` once all are settled.
    pub fn next_probe(&mut self, sought: &[SearchTarget]) -> Option<Probe> {
        let open = (0..sought.len()).filter(|index| !self.is_settled(*index, &sought[*index]));
        let (located, unlocated): (Vec<_>, Vec<_>) =
            open.partition(|index| self.bounds[*index].is_some());
        let may_share = self.objects_read < MOST_OBJECTS;
        match unlocated.first().and_then(|index| self.locate(*index)) {
            // Objects that went together were mostly there together.
            Some(Probe::List(list))
                if may_share && unlocated.len() > 1 && self.locating.is_some() =>
            {
                return Some(Probe::List(List { only: None, ..list }));
            }
            Some(probe) => return Some(probe),
            None => {}
        }
        let index = *located.first()?;
        if let Some(revision) = sought[index].doubt() {
            let only = Some(index);
            return Some(Probe::List(List { revision, only }));
        }
        let (present, gone) = self.bounds[index]?;
        let is_shared = may_share && located.len() > 1;
        Some(Probe::List(List {
            revision: present.max(self.compacted).midpoint(gone),
            only: (!is_shared).then_some(index),
        }))
    }

    fn locate(&mut self, index: usize) -> Option<Probe> {
        let revision = match self.oldest {
            // Most often the history either ends with the replay, or has not been compacted at all.
            None => self.replayed_from,
            Some(oldest) if self.locating.is_some() || oldest <= self.compacted + 1 => {
                return self.next_to_locate(oldest);
            }
            Some(_) if !self.has_met_compaction => self.compacted + 1,
            Some(oldest) => self.compacted.midpoint(oldest),
        };
        let only = Some(index);
        Some(Probe::List(List { revision, only }))
    }

    fn next_to_locate(&mut self, oldest: u64) -> Option<Probe> {
        let span = self.replayed_from - oldest;
        let probes = self.locating.get_or_insert_with(|| {
            let mut samples = samples(oldest, span).map(|revision| {
                let only = None;
                Probe::List(List { revision, only })
            });
            // An object that is older than the history is in the first sample.
            let first = samples.next().into_iter();
            first.chain([Probe::Events]).chain(samples).collect()
        });
        probes.retain(|probe| match probe {
            Probe::List(List { revision, .. }) if *revision <= self.compacted => false,
            Probe::List(List { only, .. }) => only.map_or(self.objects_read < MOST_OBJECTS, |it| {
                self.bounds[it].is_none()
            }),
            Probe::Events => true,
        });
        probes.front().copied()
    }

    /// Answers [`Probe::Events`] with revisions at which an object may have been there.
    pub fn add_hints(&mut self, mut hints: Vec<(usize, u64)>) {
        let probes = self.locating.get_or_insert_default();
        probes.retain(|probe| *probe != Probe::Events);
        hints.retain(|(_, revision)| *revision <= self.replayed_from);
        hints.sort_unstable();
        hints.dedup();
        for of_one in hints.chunk_by(|a, b| a.0 == b.0) {
            for &(index, revision) in &of_one[of_one.len().saturating_sub(MOST_HINTS)..] {
                let only = Some(index);
                probes.push_front(Probe::List(List { revision, only }));
            }
        }
    }

    /// Answers [`Probe::List`]. `listed` is `None` if the revision has been compacted.
    pub fn learn(&mut self, list: List, listed: Option<&Listed>) {
        let revision = list.revision;
        if let Some(probes) = &mut self.locating {
            let is_answered =
                |it: &List| it.revision == revision && list.only.is_none() || *it == list;
            probes.retain(|probe| !matches!(probe, Probe::List(it) if is_answered(it)));
        }
        if let Some(index) = list.only {
            self.last_listed[index] = revision;
        }
        let Some(listed) = listed else {
            (self.compacted, self.has_met_compaction) = (self.compacted.max(revision), true);
            return;
        };
        self.objects_read += listed.objects;
        if revision <= self.replayed_from {
            self.oldest = Some(self.oldest.map_or(revision, |known| known.min(revision)));
        }
        for (index, bounds) in self.bounds.iter_mut().enumerate() {
            if listed.present.contains(&index) {
                let (present, gone) = bounds.unwrap_or((revision, self.now));
                *bounds = Some((present.max(revision), gone));
            } else if list.only.is_none_or(|only| only == index)
                && let Some((present, gone)) = bounds
                && revision > *present
            {
                *gone = revision.min(*gone);
            }
        }
    }
}

/// Revisions from `first` on, spread over `span`, in an order that halves the gaps between them each round.
fn samples(first: u64, span: u64) -> impl Iterator<Item = u64> {
    let mut taken = BTreeSet::new();
    (0..SAMPLES)
        .map(|index| index.reverse_bits() >> (u64::BITS - SAMPLES.ilog2()))
        .map(move |part| first + (span + 1).saturating_mul(part) / SAMPLES)
        .filter(move |revision| taken.insert(*revision))
}

#[cfg(test)]
mod tests;
