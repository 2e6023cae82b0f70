//! This module reads from `/proc` what one or two processes use, without their children.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::{PATIENCE, Syncer};

#[derive(Clone, Copy)]
pub struct Usage {
    pub pid: u32,
    /// If a second process is given, its figures are added to those of the first.
    pub second_pid: Option<u32>,
}

impl Usage {
    pub fn of(syncer: &Syncer) -> Self {
        Self::of_pid(syncer.process().id())
    }

    pub fn of_pid(pid: u32) -> Self {
        Self {
            pid,
            second_pid: None,
        }
    }

    /// Returns the CPU time of the process's first thread, which the kernel's scheduler counts more
    /// finely than in ticks.
    pub fn scheduled_ms(self) -> Result<f64> {
        self.sum("schedstat", |stat| {
            let (nanoseconds, _) = stat.split_once(' ').context("no CPU time in /proc")?;
            Ok(nanoseconds.parse::<f64>()? / 1e6)
        })
    }

    /// Returns the user and system time of all the process's threads so far.
    pub fn cpu_ms(self) -> Result<f64> {
        let ticks = self.sum("stat", |stat| {
            cpu_ticks(stat).context("no CPU times in /proc")
        })?;
        Ok(ticks * 1000.0 / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn resident_mib(self) -> Result<f64> {
        self.mib("VmRSS:")
    }

    /// Leaves out the program's code, whose pages the kernel may drop at any time.
    pub fn anonymous_mib(self) -> Result<f64> {
        self.mib("RssAnon:")
    }

    pub fn peak_mib(self) -> Result<f64> {
        self.mib("VmHWM:")
    }

    /// Waits for a second in which the process uses at most 2% of a core.
    pub async fn settle(self) -> Result<()> {
        let start = Instant::now();
        loop {
            let before = self.cpu_ms()?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.cpu_ms()? - before <= 20.0 {
                return Ok(());
            }
            ensure!(
                start.elapsed() < PATIENCE,
                "the syncer does not come to rest"
            );
        }
    }

    fn mib(self, field: &str) -> Result<f64> {
        self.sum("status", |status| {
            let line = status.lines().find_map(|line| line.strip_prefix(field));
            let line = line.context("the syncer has ended")?;
            Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
        })
    }

    fn sum(self, file: &str, figure: impl Fn(&str) -> Result<f64>) -> Result<f64> {
        let read = |pid| fs::read_to_string(format!("/proc/{pid}/{file}"));
        let pids = [self.pid].into_iter().chain(self.second_pid);
        pids.map(|pid| figure(&read(pid).context("a measured process has ended")?))
            .sum()
    }
}

fn cpu_ticks(stat: &str) -> Option<f64> {
    // The program's name is in parentheses and may contain anything, so the fields are counted from
    // its end.
    let mut times = stat.rsplit_once(") ")?.1.split(' ').skip(11);
    let mut next = || times.next()?.parse::<f64>().ok();
    Some(next()? + next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_is_user_and_system_time_without_the_childrens() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 35 9000 800 20 0 3";
        assert_eq!(cpu_ticks(stat), Some(155.0));
    }
}
