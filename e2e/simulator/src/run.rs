//! This module runs one schedule from its beginning to its end.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    actors,
    oracle::{FinalStates, Guarantee, Verdict, is_only_a_reason},
    process::LEASE_DURATION,
    schedule::{Generator, ProcessFault, Role, Schedule, Setting, Step, Undo},
    server::{Request, Resource},
    simulation::Simulation,
    world::Side,
};

/// The syncer is at rest once it has changed nothing for this long, which is longer than its
/// longest backoff.
const QUIET_PERIOD: Duration = Duration::from_secs(32);

/// A pod's condition may keep an old message for this long, as long as its reason stays the same.
const MESSAGE_DELAY: Duration = Duration::from_secs(60);

/// An outcome says how one run of a schedule went.
pub(crate) struct Outcome {
    pub verdict: Verdict<FinalStates>,
    pub transcript: String,
    pub traffic: Vec<(Side, Request)>,
    /// This is true if the ending had enough writes for its planned crash to happen.
    ending_crashed: bool,
}

/// Generates the schedule of `seed` while running it, since each step must fit the state before it.
pub(crate) fn generate(seed: u64) -> (Schedule, Outcome) {
    let mut generator = Generator::new(seed);
    let mut schedule = Schedule {
        setting: generator.setting,
        steps: Vec::new(),
    };
    let mut outcome = play(schedule.setting, false, async |simulation| {
        while schedule.steps.len() < generator.length {
            let step = generator.propose(&simulation.world);
            let taken = simulation.take(&step).await;
            if !matches!(taken, Ok(false)) {
                schedule.steps.push(step);
            }
            taken?;
        }
        Ok(())
    });
    compare_without_last_crash(&schedule, &mut outcome);
    (schedule, outcome)
}

/// Runs an existing schedule, and skips the steps that are not possible.
pub(crate) fn replay(schedule: &Schedule, recorded: bool) -> Outcome {
    let mut outcome = play(schedule.setting, recorded, async |simulation| {
        for step in &schedule.steps {
            simulation.take(step).await?;
        }
        Ok(())
    });
    compare_without_last_crash(schedule, &mut outcome);
    outcome
}

fn compare_without_last_crash(schedule: &Schedule, outcome: &mut Outcome) {
    if let (true, Ok(final_states)) = (outcome.ending_crashed, &outcome.verdict) {
        let without_crash = Schedule {
            setting: Setting {
                last_crash: Some(0),
                ..schedule.setting
            },
            steps: schedule.steps.clone(),
        };
        let without_crash = replay(&without_crash, false).verdict;
        outcome.verdict = without_crash.and_then(|undisturbed| {
            final_states
                .check_same_as(&undisturbed)
                .map(|()| undisturbed)
        });
    }
}

fn play(
    setting: Setting,
    recorded: bool,
    steps: impl AsyncFnOnce(&mut Simulation) -> Verdict,
) -> Outcome {
    // The syncer draws its jitter and its identity from this thread's generator, so seeding it
    // makes the run repeatable.
    fastrand::seed(setting.jitter.into());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime
        .expect("a runtime with no I/O needs nothing that can fail")
        .block_on(async {
            let mut simulation = Simulation::new(setting, recorded);
            let mut ending_crashed = false;
            let verdict = async {
                simulation
                    .take(&Step::Run {
                        seconds: 3,
                        order: 0,
                    })
                    .await?;
                steps(&mut simulation).await?;
                end(&mut simulation, &mut ending_crashed).await
            }
            .await;
            Outcome {
                verdict,
                ending_crashed,
                transcript: simulation.transcript.into_text(),
                traffic: simulation.world.traffic.unwrap_or_default(),
            }
        })
}

/// Ends the faults, lets every controller finish its work, and checks the guarantees at rest.
/// Admission policies go on refusing.
async fn end(simulation: &mut Simulation, crashed: &mut bool) -> Verdict<FinalStates> {
    simulation
        .transcript
        .heading("the ending: everything recovers");
    simulation.network.recover();
    simulation.resume().await?;
    let last_crash = simulation
        .world
        .setting
        .last_crash
        .filter(|writes| *writes > 0);
    if last_crash.is_some() {
        simulation.network.writes_until_crash = last_crash;
    }
    let open = simulation.oracle.comparable_pods();
    // If a crash is to be compared, the other controllers wait. They could otherwise overtake the
    // restarting syncer, and so change how a pod ends.
    if simulation.world.setting.last_crash.is_none() {
        catch_up(simulation).await?;
    }
    run_until_quiet(simulation).await?;
    *crashed = last_crash.is_some() && simulation.network.writes_until_crash.is_none();
    simulation.network.clear_pending_faults();
    come_to_rest(simulation).await?;
    if simulation.world.undo.is_some() {
        give_way(simulation).await?;
    }
    if simulation.oracle.check_messages(&simulation.world).is_err() {
        simulation.stay_busy(MESSAGE_DELAY - QUIET_PERIOD);
        run_until_quiet(simulation).await?;
        simulation.oracle.check_messages(&simulation.world)?;
    }
    // A new syncer mirrors the host's events again if they have been deleted.
    if simulation.world.setting.last_crash.is_some() && !simulation.world.is_contested(Undo::Event)
    {
        restart_at_rest(simulation).await?;
    }
    Ok(simulation.oracle.final_states(&open))
}

async fn come_to_rest(simulation: &mut Simulation) -> Verdict {
    while catch_up(simulation).await? {
        run_until_quiet(simulation).await?;
    }
    Guarantee::CrashOnly.holds(!simulation.is_stopping(), || {
        "a clean stop never ends".into()
    })?;
    simulation.oracle.check_at_rest(&simulation.world)
}

/// Stops the controller that undoes writes. Once the syncer's pause is over, every check must hold
/// with no exception for what that controller wrote.
async fn give_way(simulation: &mut Simulation) -> Verdict {
    simulation
        .transcript
        .heading("the controller that undoes writes gives way");
    simulation.world.gives_way = true;
    simulation.stay_busy(simulation.oracle.longest_pause());
    run_until_quiet(simulation).await?;
    simulation.world.undo.take_if(|undo| !undo.stands());
    come_to_rest(simulation).await
}

async fn run_until_quiet(simulation: &mut Simulation) -> Verdict {
    // A replica that has just recovered may also have to wait for a Lease to expire.
    let quiet_period = QUIET_PERIOD + failover_time(simulation.world.setting);
    simulation.stay_busy(Duration::ZERO);
    while Instant::now() < simulation.busy_until + quiet_period {
        simulation
            .run_until(simulation.busy_until + quiet_period, 0)
            .await?;
    }
    Ok(())
}

/// Returns how long a standby takes to find that the leader is dead.
fn failover_time(setting: Setting) -> Duration {
    LEASE_DURATION * setting.leader_elect.into()
}

async fn restart_at_rest(simulation: &mut Simulation) -> Verdict {
    simulation
        .transcript
        .heading("at rest, the syncer is killed and started again");
    let at_rest = [Side::Host, Side::Virtual]
        .map(|side| (side, simulation.world.server(side).store.revision()));
    simulation.inject_process_fault(Role::Leader, ProcessFault::Crash);
    simulation
        .run_until(
            Instant::now() + failover_time(simulation.world.setting) + Duration::from_secs(2),
            0,
        )
        .await?;
    simulation.run_until(simulation.busy_until, 0).await?;
    let mut changes = at_rest
        .iter()
        .flat_map(|(side, revision)| simulation.world.server(*side).store.since(*revision));
    let work = changes.find(|it| it.resource != Resource::Lease && !is_only_a_reason(it));
    Guarantee::CrashOnly.holds(work.is_none(), || {
        let written = work.map(|it| it.after.to_string()).unwrap_or_default();
        format!("a new syncer found work where the old one had come to rest, and wrote {written}")
    })
}

/// Lets kubelets and controllers do all that is due, and returns whether there was anything.
async fn catch_up(simulation: &mut Simulation) -> Verdict<bool> {
    let before = simulation.world.revision();
    while actors::catch_up(&mut simulation.world) {
        simulation
            .transcript
            .heading("kubelets and controllers do what is due");
        simulation.oracle.observe(&simulation.world);
        simulation.oracle.provoke();
        simulation.run_until(Instant::now(), 0).await?;
    }
    Ok(simulation.world.revision() > before)
}
