//! Tells one story from its beginning to its end.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    actors,
    oracle::{Fates, Guarantee, Verdict, is_only_a_reason},
    process::LEASE_DURATION,
    server::{Request, Resource},
    simulation::Simulation,
    story::{Author, Role, Setting, Step, Story, Trouble},
    world::Side,
};

/// Longer than any pause of the syncer's before it tries again.
const STILLNESS: Duration = Duration::from_secs(32);

/// How long a pod's condition may keep its text, as long as its reason stays the same.
const MESSAGE_DELAY: Duration = Duration::from_secs(60);

/// How a story went.
pub(crate) struct Telling {
    pub verdict: Verdict<Fates>,
    pub transcript: String,
    pub traffic: Vec<(Side, Request)>,
    /// The ending had enough writes for its crash to come.
    ending_crashed: bool,
}

/// Makes up the story of `seed` while telling it, since each step must suit the state before it.
pub(crate) fn invent(seed: u64) -> (Story, Telling) {
    let mut author = Author::new(seed);
    let mut story = Story {
        setting: author.setting,
        steps: Vec::new(),
    };
    let mut telling = play(story.setting, false, async |simulation| {
        while story.steps.len() < author.length {
            let step = author.propose(&simulation.world);
            let taken = simulation.take(&step).await;
            if !matches!(taken, Ok(false)) {
                story.steps.push(step);
            }
            taken?;
        }
        Ok(())
    });
    compare_without_last_crash(&story, &mut telling);
    (story, telling)
}

/// Steps that are not possible are passed over.
pub(crate) fn retell(story: &Story, recorded: bool) -> Telling {
    let mut telling = play(story.setting, recorded, async |simulation| {
        for step in &story.steps {
            simulation.take(step).await?;
        }
        Ok(())
    });
    compare_without_last_crash(story, &mut telling);
    telling
}

fn compare_without_last_crash(story: &Story, telling: &mut Telling) {
    if let (true, Ok(fates)) = (telling.ending_crashed, &telling.verdict) {
        let twin = Story {
            setting: Setting {
                last_crash: Some(0),
                ..story.setting
            },
            steps: story.steps.clone(),
        };
        let twin = retell(&twin, false).verdict;
        telling.verdict =
            twin.and_then(|undisturbed| fates.check_same_as(&undisturbed).map(|()| undisturbed));
    }
}

fn play(
    setting: Setting,
    recorded: bool,
    steps: impl AsyncFnOnce(&mut Simulation) -> Verdict,
) -> Telling {
    // The syncer draws its jitter and its identity from this thread's generator.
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
            Telling {
                verdict,
                ending_crashed,
                transcript: simulation.transcript.into_text(),
                traffic: simulation.world.traffic.unwrap_or_default(),
            }
        })
}

/// The faults end and every controller does its duty. Admission goes on refusing.
async fn end(simulation: &mut Simulation, crashed: &mut bool) -> Verdict<Fates> {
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
        simulation.network.writes_to_live = last_crash;
    }
    let open = simulation.oracle.open_fates();
    // Prompt controllers could overtake a syncer that is starting again, and so change a fate.
    if simulation.world.setting.last_crash.is_none() {
        catch_up(simulation).await?;
    }
    come_to_rest(simulation).await?;
    *crashed = last_crash.is_some() && simulation.network.writes_to_live.is_none();
    simulation.network.disarm();
    while catch_up(simulation).await? {
        come_to_rest(simulation).await?;
    }
    Guarantee::CrashOnly.holds(!simulation.is_stopping(), || {
        "a clean stop never ends".into()
    })?;
    simulation.oracle.check_at_rest(&simulation.world)?;
    if simulation.oracle.check_messages(&simulation.world).is_err() {
        simulation.stay_busy(MESSAGE_DELAY - STILLNESS);
        come_to_rest(simulation).await?;
        simulation.oracle.check_messages(&simulation.world)?;
    }
    if simulation.world.setting.last_crash.is_some() {
        restart_at_rest(simulation).await?;
    }
    Ok(simulation.oracle.fates(&open))
}

async fn come_to_rest(simulation: &mut Simulation) -> Verdict {
    // A replica that has just recovered must also see a Lease run out.
    let stillness = STILLNESS + hand_over(simulation.world.setting);
    simulation.stay_busy(Duration::ZERO);
    while Instant::now() < simulation.busy_until + stillness {
        simulation
            .run_until(simulation.busy_until + stillness, 0)
            .await?;
    }
    Ok(())
}

/// How long it takes to find that the writer is dead.
fn hand_over(setting: Setting) -> Duration {
    LEASE_DURATION * setting.leader_elect.into()
}

async fn restart_at_rest(simulation: &mut Simulation) -> Verdict {
    simulation
        .transcript
        .heading("at rest, the syncer is killed and started again");
    let at_rest = [Side::Host, Side::Virtual]
        .map(|side| (side, simulation.world.server(side).store.revision()));
    simulation.afflict(Role::Leader, Trouble::Crash);
    simulation
        .run_until(
            Instant::now() + hand_over(simulation.world.setting) + Duration::from_secs(2),
            0,
        )
        .await?;
    simulation.run_until(simulation.busy_until, 0).await?;
    let mut changes = at_rest
        .iter()
        .flat_map(|(side, revision)| simulation.world.server(*side).store.since(*revision));
    let is_quiet =
        changes.all(|change| change.resource == Resource::Lease || is_only_a_reason(change));
    Guarantee::CrashOnly.holds(is_quiet, || {
        "a new syncer found work where the old one had come to rest".into()
    })
}

/// Returns whether any controller had something to do.
async fn catch_up(simulation: &mut Simulation) -> Verdict<bool> {
    let before = simulation.world.revision();
    while actors::catch_up(&mut simulation.world) {
        simulation
            .transcript
            .heading("kubelets and controllers do what is due");
        simulation.oracle.observe(&simulation.world);
        simulation.run_until(Instant::now(), 0).await?;
    }
    Ok(simulation.world.revision() > before)
}
