//! Tells one story from its beginning to its end.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    actors,
    oracle::{Fates, Guarantee, Verdict},
    server::Request,
    simulation::Simulation,
    story::{Author, Fault, Setting, Step, Story},
    world::Side,
};

/// Longer than any wait of the syncer's: a backoff, or the timeout of a request.
const STILLNESS: Duration = Duration::from_secs(25);

/// How a story went.
pub(crate) struct Telling {
    pub verdict: Verdict<Fates>,
    pub transcript: String,
    pub traffic: Vec<(Side, Request)>,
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
    if let (Some(1..), Ok(fates)) = (story.setting.last_crash, &telling.verdict) {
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
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime
        .expect("a runtime with no I/O needs nothing that can fail")
        .block_on(async {
            let mut simulation = Simulation::new(setting, recorded);
            let verdict = async {
                simulation
                    .take(&Step::Run {
                        seconds: 3,
                        order: 0,
                    })
                    .await?;
                steps(&mut simulation).await?;
                end(&mut simulation).await
            };
            Telling {
                verdict: verdict.await,
                transcript: simulation.transcript.into_text(),
                traffic: simulation.world.traffic.unwrap_or_default(),
            }
        })
}

/// The faults end and every controller does its duty. Admission goes on refusing.
async fn end(simulation: &mut Simulation) -> Verdict<Fates> {
    simulation
        .transcript
        .heading("the ending: everything recovers");
    simulation.network.recover();
    if let Some(writes @ 1..) = simulation.world.setting.last_crash {
        simulation.inject(Fault::CrashAfterWrites(writes));
    }
    let open = simulation.oracle.open_fates();
    // Prompt controllers could overtake a syncer that is starting again, and so change a fate.
    if simulation.world.setting.last_crash.is_none() {
        catch_up(simulation).await?;
    }
    loop {
        simulation.last_change = Instant::now();
        while simulation.last_change.elapsed() < STILLNESS {
            simulation
                .run_until(simulation.last_change + STILLNESS, 0)
                .await?;
        }
        simulation.network.disarm();
        if !catch_up(simulation).await? {
            break;
        }
    }
    simulation.oracle.check_at_rest(&simulation.world)?;
    if simulation.world.setting.last_crash.is_some() {
        restart_at_rest(simulation).await?;
    }
    Ok(simulation.oracle.fates(&open))
}

async fn restart_at_rest(simulation: &mut Simulation) -> Verdict {
    simulation
        .transcript
        .heading("at rest, the syncer is killed and started again");
    let at_rest = [Side::Host, Side::Virtual]
        .map(|side| (side, simulation.world.server(side).store.revision()));
    simulation.inject(Fault::Crash);
    simulation
        .run_until(Instant::now() + Duration::from_secs(2), 0)
        .await?;
    // A pod may be held back for two reasons, and a new syncer may come upon the other first.
    let mut changes = at_rest
        .iter()
        .flat_map(|(side, revision)| simulation.world.server(*side).store.since(*revision));
    let is_quiet = changes.all(|change| change.after["type"] == "Warning");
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
