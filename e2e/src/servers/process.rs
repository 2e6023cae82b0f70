//! Child processes that never outlive this one.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result, bail};
use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal,
};

/// A child that is killed when this is dropped, or when this process ends in any way.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, and appends its output to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        die_with_parent(&mut command);
        let program = command.get_program().to_owned();
        let child = spawn_from_lasting_thread(command);
        let child = child.with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Self {
            child: Mutex::new(child),
            log: log.into(),
        })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child
            .lock()
            .unwrap()
            .try_wait()
            .expect("cannot wait for a child")
    }

    /// An error with the end of its log, if it has ended.
    pub fn check_alive(&self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!(
                "ended with {status}; {} says:\n{}",
                self.log.display(),
                last_lines(&self.log(), 20)
            ),
            None => Ok(()),
        }
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        // Once it has been waited for, its id may be another's.
        if matches!(child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&child), signal).expect("cannot signal a child");
        }
    }

    /// `kill -9`, and waits for its end.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.child
            .lock()
            .unwrap()
            .wait()
            .expect("cannot wait for a child");
    }

    /// All that is in its log file.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[allow(
    unsafe_code,
    reason = "only the child can ask for a death signal, between fork and exec"
)]
pub(crate) fn die_with_parent(command: &mut Command) {
    let parent = getpid();
    let ask = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the line above.
        if getppid() == Some(parent) {
            Ok(())
        } else {
            Err(io::ErrorKind::Interrupted.into())
        }
    };
    // SAFETY: the closure makes two system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(ask) };
}

/// The death signal comes when the spawning thread ends, and each test's thread ends early.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Order = (Command, Sender<io::Result<Child>>);
    static ORDERS: LazyLock<Sender<Order>> = LazyLock::new(|| {
        let (sender, orders) = channel::<Order>();
        std::thread::spawn(move || {
            for (mut command, reply) in orders {
                reply.send(command.spawn()).expect("the caller waits");
            }
        });
        sender
    });
    let (reply, child) = channel();
    ORDERS
        .send((command, reply))
        .expect("the thread never ends");
    child.recv().expect("the thread always replies")
}
