//! Chooses the etcd revisions at which to look for deleted objects. It does no I/O.
//!
//! Each object must first be *located*, which means seen at any one revision. Its last state then lies
//! between that revision and a revision at which it is gone, and each list halves that range.

use std::collections::{BTreeSet, VecDeque};

use super::SearchTarget;

/// The history is sampled at this many revisions, to locate objects that no event points to.
const SAMPLES: u64 = 64;
/// A list of the whole kind serves all queries at once, but the server must read every object in it. After
/// this many objects have been read, the search lists only by name.
const MOST_OBJECTS: usize = 10_000;
/// At most this many resource versions from events are tried for one object, newest first.
const MOST_HINTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Probe {
    List(List),
    /// Lists the events, to learn the resource versions that they refer to.
    Events,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct List {
    pub revision: u64,
    /// The list selects the name of the target with this index. `None` lists the whole kind.
    pub only: Option<usize>,
}

#[derive(Default)]
pub(super) struct Listed {
    /// Holds the indexes of the targets whose objects were in the list.
    pub present: BTreeSet<usize>,
    /// Counts all the objects in the list.
    pub objects: usize,
}

pub(super) struct Bisection {
    /// Holds, for each located object, a revision at which it existed and a later one at which it was gone.
    bounds: Vec<Option<(u64, u64)>>,
    /// The replay has shown every change after this revision.
    replayed_from: u64,
    now: u64,
    /// All revisions up to this one are compacted, or are older than any query needs.
    compacted: u64,
    has_met_compaction: bool,
    /// This is the oldest revision that etcd is known to have.
    oldest: Option<u64>,
    /// These probes remain for locating objects. It is `None` until the oldest revision is known.
    locating: Option<VecDeque<Probe>>,
    /// Holds, for each object, the revision at which it was last listed by name.
    last_listed: Vec<u64>,
    objects_read: usize,
}

impl Bisection {
    pub fn new(targets: &[SearchTarget], replayed_from: u64, now: u64) -> Self {
        let bounds = |it: &SearchTarget| Some((it.query.known.as_ref()?.resource_version, now));
        let since = targets.iter().map(|it| it.query.since).min();
        Self {
            bounds: targets.iter().map(bounds).collect(),
            replayed_from,
            now,
            compacted: since.unwrap_or(0),
            has_met_compaction: false,
            oldest: None,
            locating: None,
            last_listed: vec![0; targets.len()],
            objects_read: 0,
        }
    }

    /// Says whether further lists could reveal nothing more about this object.
    pub fn is_settled(&self, index: usize, target: &SearchTarget) -> bool {
        if let Some(revision) = target.revision_to_check() {
            return revision == self.last_listed[index];
        }
        target.is_final()
            || match self.bounds[index] {
                Some((present, gone)) => present.max(self.compacted) + 1 >= gone,
                None => {
                    target.query.since.max(self.compacted) >= self.replayed_from
                        || self.locating.as_ref().is_some_and(VecDeque::is_empty)
                }
            }
    }

    /// Returns the same probe until its result is recorded, and `None` once all targets are settled.
    pub fn next_probe(&mut self, targets: &[SearchTarget]) -> Option<Probe> {
        let open = (0..targets.len()).filter(|index| !self.is_settled(*index, &targets[*index]));
        let (located, unlocated): (Vec<_>, Vec<_>) =
            open.partition(|index| self.bounds[*index].is_some());
        let may_share = self.objects_read < MOST_OBJECTS;
        match unlocated.first().and_then(|index| self.locate(*index)) {
            // Objects that were deleted together usually existed together, so one list can locate many.
            Some(Probe::List(list))
                if may_share && unlocated.len() > 1 && self.locating.is_some() =>
            {
                return Some(Probe::List(List { only: None, ..list }));
            }
            Some(probe) => return Some(probe),
            None => {}
        }
        let index = *located.first()?;
        if let Some(revision) = targets[index].revision_to_check() {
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
            // Usually etcd has either nothing older than the replay, or has compacted nothing at all.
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

    /// Records the result of [`Probe::Events`]: revisions at which an object may have existed.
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

    /// Records the result of [`Probe::List`]. `listed` is `None` if the revision has been compacted.
    pub fn learn(&mut self, list: List, listed: Option<&Listed>) {
        let revision = list.revision;
        if let Some(probes) = &mut self.locating {
            let is_covered =
                |it: &List| it.revision == revision && list.only.is_none() || *it == list;
            probes.retain(|probe| !matches!(probe, Probe::List(it) if is_covered(it)));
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

/// Yields revisions from `first` to `first + span`, in an order that halves the gaps in each round.
fn samples(first: u64, span: u64) -> impl Iterator<Item = u64> {
    let mut taken = BTreeSet::new();
    (0..SAMPLES)
        .map(|index| index.reverse_bits() >> (u64::BITS - SAMPLES.ilog2()))
        .map(move |part| first + (span + 1).saturating_mul(part) / SAMPLES)
        .filter(move |revision| taken.insert(*revision))
}

#[cfg(test)]
mod tests;
