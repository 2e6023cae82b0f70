//! One case, on both sides at once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::case::Case;
use super::compare::Outcome;
use super::known::Known;
use super::normalise::Normaliser;
use super::planted::{self, Plant};
use super::shown::{Shown, look};
use super::side::Side;
use super::untried;
use super::variables::Variables;
use crate::{PATIENCE, Stage};

/// Nothing says that a controller has finished, so the host must show the same at two looks.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// A difference that has stayed the same for this long will not go away.
const LASTING: Duration = Duration::from_secs(30);

pub(super) async fn play(
    stage: &Stage,
    number: usize,
    case: &Case,
    known: &Known,
) -> Result<Outcome> {
    let namespace = format!("twin-{number}");
    let variables = Variables::new(&namespace)?;
    let open = |is_virtual| Side::open(stage, is_virtual, &namespace, case, &variables);
    let mut sides = tokio::try_join!(open(false), open(true))?.into();
    let outcome = tell(&mut sides, case, known).await;
    for side in &sides {
        side.close().await;
    }
    outcome
}

async fn tell(sides: &mut [Side<'_>; 2], case: &Case, known: &Known) -> Result<Outcome> {
    create(sides, &case.objects).await?;
    let mut outcome = Outcome::default();
    for step in &case.story.steps {
        create(sides, &step.create).await?;
        let [direct, mirrored] = &*sides;
        if let Some(script) = &step.run {
            let run = async |side: &Side<'_>| {
                let printed = side.run(script, step).await?;
                Ok(Normaliser::of(side).await.text(&printed))
            };
            let first_line = script.lines().next().unwrap_or_default();
            let fact = format!("output of the step that begins `{first_line}`");
            let [one, other] = both(run(direct), run(mirrored))
                .await
                .context(fact.clone())?;
            outcome.note(&fact, [&one, &other], one == other, known);
        }
        if step.look {
            outcome.add(compare(direct, mirrored, known, &[]).await?);
        }
        if !outcome.unknown.is_empty() {
            return Ok(outcome);
        }
    }
    let [direct, mirrored] = &*sides;
    outcome.add(compare(direct, mirrored, known, &case.story.planted).await?);
    outcome.untried.extend(case.stand_ins.clone());
    (outcome.untried).extend(untried::of(direct, &case.objects, &case.story.never_start));
    Ok(outcome)
}

async fn create([direct, mirrored]: &mut [Side<'_>; 2], objects: &[Value]) -> Result<()> {
    for object in objects {
        both(direct.create(object), mirrored.create(object)).await?;
    }
    Ok(())
}

async fn both<T>(
    direct: impl Future<Output = Result<T>>,
    mirrored: impl Future<Output = Result<T>>,
) -> Result<[T; 2]> {
    let (direct, mirrored) = tokio::join!(direct, mirrored);
    Ok([
        direct.context("on the host itself")?,
        mirrored.context("in the virtual cluster")?,
    ])
}

/// Compares the API first, and the containers once it shows them at rest. It looks again while the
/// sides differ, or while one of the `plants` is unseen.
async fn compare(
    direct: &Side<'_>,
    mirrored: &Side<'_>,
    known: &Known,
    plants: &[Plant],
) -> Result<Outcome> {
    let start = Instant::now();
    let (mut last, mut changed) = (<(Shown, Shown)>::default(), start);
    let at = async |is_inside| {
        let now = tokio::join!(look(direct, is_inside), look(mirrored, is_inside));
        (Outcome::of(&now.0, &now.1, known), now)
    };
    loop {
        let (outcome, now) = at(false).await;
        if now != last {
            changed = Instant::now();
        }
        let is_at_rest = now.0.is_settled && now.0 == last.0;
        let is_late = start.elapsed() > PATIENCE;
        let is_last = is_late || is_at_rest && changed.elapsed() > LASTING;
        if is_last || is_at_rest && (outcome.unknown.is_empty() || !plants.is_empty()) {
            let (outcome, _) = at(true).await;
            let passes = match plants {
                [] => outcome.unknown.is_empty(),
                _ => planted::unseen(plants, &outcome.unknown).is_empty(),
            };
            ensure!(
                is_at_rest || !passes,
                "its pods never came to rest on the host itself"
            );
            if passes || is_last {
                return Ok(outcome);
            }
        }
        last = now;
        tokio::time::sleep(BETWEEN_LOOKS.max(changed.elapsed() / 3)).await;
    }
}
