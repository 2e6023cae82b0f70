//! `rules test` runs the tests in rule files.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use patch_rules::Mismatch;
use pod_syncer::{Options, Planner};
use serde_json::Value;
use similar::TextDiff;

use super::{
    Failure, load,
    preview::{CLUSTER, HOST_NAMESPACE},
    workload,
};

pub(super) fn run(paths: &[PathBuf], out: &mut impl Write) -> Result<(), Failure> {
    let rules = load(paths)?;
    // The tests of the built-in rules are skipped, because they may fail once a file has replaced a rule.
    let tests = &rules.tests()[pod_syncer::builtin_rules().tests().len()..];
    if tests.is_empty() {
        return Err(Failure::Verdict("the files have no `tests`".into()));
    }
    let planner = Planner::new(CLUSTER, HOST_NAMESPACE, Options::default())
        .map_err(|error| Failure::Usage(error.to_string()))?;
    let translate = |manifest: &Value, namespace: Option<&Value>| {
        let preview = planner.preview(&workload::pod_of(manifest)?, namespace);
        preview
            .map(|preview| preview.translation)
            .map_err(|error| error.to_string())
    };
    let mut failed = 0;
    for test in tests {
        let outcome = test.run_with(&rules, translate);
        let verdict = if outcome.is_ok() { "ok  " } else { "FAIL" };
        writeln!(
            out,
            "{verdict} {}:{}: {}",
            test.file(),
            test.line(),
            test.name()
        )?;
        if let Err(mismatch) = outcome {
            failed += 1;
            show(&mismatch, out)?;
        }
    }
    if failed > 0 {
        return Err(Failure::Verdict(format!(
            "{failed} of {} tests failed",
            tests.len()
        )));
    }
    Ok(writeln!(out, "{} passed", tests.len())?)
}

fn show(mismatch: &Mismatch, out: &mut impl Write) -> io::Result<()> {
    let expected = format!("{:#}\n", mismatch.expected);
    let actual = format!("{:#}\n", mismatch.actual);
    let diff = TextDiff::from_lines(&expected, &actual);
    write!(out, "{}", diff.unified_diff().header("expected", "actual"))?;
    for step in mismatch.trace.steps() {
        writeln!(out, "rule {step}")?;
    }
    writeln!(out)
}
