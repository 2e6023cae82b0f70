//! Jobs that wait to run. A job is queued once however often it is asked for, and never runs twice at once.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use crate::{controllers::mount::Mount, object::address::Key};

/// One thing to look at. A pod has three jobs, so that a slow edit or token never holds up its status.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    Life(Key),
    Edits(Key),
    Tokens(Key),
    Mount(Mount),
    Node(Key),
    CsiNode(Key),
    /// A host event, by its name.
    HostEvent(Key),
    /// An event of ours, by its key in the virtual cluster.
    OwnEvent(Key),
}

/// Each has its own share of the requests in flight, so that none can starve another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// A running pod's status, and deletions.
    Status,
    /// Binding, a first status, and nodes.
    Start,
    Mount,
    Edit,
    Create,
    Event,
}

impl Priority {
    pub const ALL: [Self; 6] = [
        Self::Status,
        Self::Start,
        Self::Mount,
        Self::Edit,
        Self::Create,
        Self::Event,
    ];

    pub fn name(self) -> &'static str {
        ["status", "start", "mount", "edit", "create", "event"][self as usize]
    }

    fn most_in_flight(self) -> usize {
        [8, 4, 4, 4, 4, 2][self as usize]
    }
}

/// A job's place in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub priority: Priority,
    pub since: Instant,
    number: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    asked: BTreeMap<Job, Ticket>,
    /// What is in `asked` and not running, by priority.
    lines: [BTreeMap<Ticket, Job>; 6],
    running: BTreeMap<Job, Priority>,
    in_flight: [usize; 6],
    due: BTreeMap<Job, Instant>,
    timers: BTreeSet<(Instant, Job)>,
    tickets: u64,
}

impl Queue {
    pub fn push(&mut self, job: Job, priority: Priority) {
        self.tickets += 1;
        let mut ticket = Ticket {
            priority,
            since: Instant::now(),
            number: self.tickets,
        };
        if let Some(known) = self.asked.get(&job) {
            if known.priority <= priority {
                return;
            }
            self.lines[known.priority as usize].remove(known);
            ticket.since = known.since;
        }
        if !self.running.contains_key(&job) {
            self.lines[priority as usize].insert(ticket, job.clone());
        }
        self.asked.insert(job, ticket);
    }

    /// The next job, down to `lowest`, that has room to run. It runs until [`Self::finish`].
    pub fn pop(&mut self, lowest: Priority) -> Option<(Job, Ticket)> {
        let mut with_room = Priority::ALL.into_iter().filter(|priority| {
            *priority <= lowest && self.in_flight[*priority as usize] < priority.most_in_flight()
        });
        let (ticket, job) =
            with_room.find_map(|priority| self.lines[priority as usize].pop_first())?;
        self.asked.remove(&job);
        self.cancel_timer(&job);
        self.in_flight[ticket.priority as usize] += 1;
        self.running.insert(job.clone(), ticket.priority);
        Some((job, ticket))
    }

    pub fn finish(&mut self, job: &Job) {
        if let Some(priority) = self.running.remove(job) {
            self.in_flight[priority as usize] -= 1;
        }
        if let Some(ticket) = self.asked.get(job) {
            self.lines[ticket.priority as usize].insert(*ticket, job.clone());
        }
    }

    /// Sets the job's timer, unless it is set for earlier.
    pub fn wake_at(&mut self, job: &Job, at: Instant) {
        if self.due.get(job).is_none_or(|known| at < *known) {
            self.cancel_timer(job);
            self.due.insert(job.clone(), at);
            self.timers.insert((at, job.clone()));
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn pop_timer(&mut self, now: Instant) -> Option<Job> {
        let (_, job) = self.timers.first().filter(|(at, _)| *at <= now)?.clone();
        self.cancel_timer(&job);
        Some(job)
    }

    fn cancel_timer(&mut self, job: &Job) {
        if let Some((job, at)) = self.due.remove_entry(job) {
            self.timers.remove(&(at, job));
        }
    }

    /// Drops a job whose object is gone.
    pub fn forget(&mut self, job: &Job) {
        self.cancel_timer(job);
        if let Some(ticket) = self.asked.remove(job) {
            self.lines[ticket.priority as usize].remove(&ticket);
        }
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Job> {
        self.asked.keys()
    }

    /// How many jobs wait, and since when the first has.
    pub fn backlog(&self, priority: Priority) -> (usize, Option<Instant>) {
        let line = &self.lines[priority as usize];
        (line.len(), line.keys().next().map(|ticket| ticket.since))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn job(name: impl ToString) -> Job {
        Job::Life(Key::named(&name.to_string()))
    }

    fn pop(queue: &mut Queue) -> Option<Job> {
        queue.pop(Priority::Event).map(|(job, _)| job)
    }

    #[test]
    fn a_job_asked_for_while_it_runs_runs_once_more_afterwards() {
        let mut queue = Queue::default();
        queue.push(job("a"), Priority::Status);
        assert_eq!(pop(&mut queue), Some(job("a")));
        queue.push(job("a"), Priority::Status);
        queue.push(job("a"), Priority::Status);
        assert_eq!(pop(&mut queue), None);
        queue.finish(&job("a"));
        assert_eq!((pop(&mut queue), pop(&mut queue)), (Some(job("a")), None));
    }

    #[test]
    fn a_flood_of_creates_leaves_room_for_a_status() {
        let mut queue = Queue::default();
        (0..1000).for_each(|number| queue.push(job(number), Priority::Create));
        assert_eq!(
            std::iter::from_fn(|| pop(&mut queue)).count(),
            Priority::Create.most_in_flight()
        );
        queue.push(job(999), Priority::Status);
        assert_eq!(pop(&mut queue), Some(job(999)));
    }

    #[tokio::test(start_paused = true)]
    async fn the_earlier_timer_wins_and_fires_once() {
        let (mut queue, start) = (Queue::default(), Instant::now());
        for seconds in [5, 2, 9] {
            queue.wake_at(&job("a"), start + Duration::from_secs(seconds));
        }
        assert_eq!(queue.pop_timer(start + Duration::from_secs(1)), None);
        assert_eq!(
            queue.pop_timer(start + Duration::from_secs(2)),
            Some(job("a"))
        );
        assert_eq!(queue.next_timer(), None);
    }
}
