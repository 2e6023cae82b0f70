//! This module formats figures as Markdown tables.

use crate::figure::{Figure, Part, Subject, Target, median, quantile, rounded};

/// Returns every figure, with its target and whether it meets that.
pub fn for_terminal(part: &Part) -> String {
    let rows = part.figures.iter().map(|figure| {
        let cells = cells(&figure.name, figure, summary);
        [cells, verdict(figure).into()].concat()
    });
    let table = markdown(&["Target", "Result"], rows.collect());
    format!("### {}\n\n{table}\n{}\n", part.title, caption(part))
}

/// Returns the figures that are not checks, and how they were measured.
pub fn for_manual(part: &Part) -> String {
    let figures = part.figures.iter().filter(|figure| !figure.is_check);
    let rows = figures.map(|figure| cells(&figure.name, figure, summary));
    format!("{}\n{}\n", markdown(&[], rows.collect()), caption(part))
}

/// Returns the medians of the figures that have a headline.
pub fn for_readme(parts: &[Part]) -> Option<String> {
    let first = (parts.iter()).find(|part| part.figures.iter().any(|it| it.headline.is_some()))?;
    let figures = parts.iter().flat_map(|part| &part.figures);
    let rows = figures.filter_map(|it| Some(cells(it.headline.as_ref()?, it, middle)));
    let runs = match runs(first) {
        1 => "One run".into(),
        runs => format!("Medians of {runs} runs"),
    };
    Some(format!(
        "{}\n{runs}, with pods like a Helm chart's. {}\n\
         With no syncer, the same pods are made directly on the host.\n",
        markdown(&[], rows.collect()),
        first.setting
    ))
}

fn runs(part: &Part) -> usize {
    let columns = part.figures.iter().flat_map(Figure::columns);
    columns.map(<[f64]>::len).max().unwrap_or(0)
}

fn caption(part: &Part) -> String {
    let setting = &part.setting;
    match runs(part) {
        1 => format!("One run. {setting}"),
        runs => {
            format!("Medians of {runs} runs, with the lowest and highest in brackets. {setting}")
        }
    }
}

/// Lays the rows out, without the columns that are empty.
fn markdown(last_headings: &[&str], rows: Vec<Vec<String>>) -> String {
    let mut headings = [
        &["Figure"],
        &Subject::ALL.map(Subject::name)[..],
        last_headings,
    ]
    .concat();
    let is_used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
    let used = Vec::from_iter((0..headings.len()).filter(is_used));
    // A table of one subject needs no name for it.
    if !(2..=Subject::ALL.len()).any(|column| used.contains(&column)) {
        headings[1] = "Measured";
    }
    let line = |cell: &dyn Fn(usize) -> String| {
        let cells = Vec::from_iter(used.iter().copied().map(cell));
        format!("| {} |\n", cells.join(" | "))
    };
    let head = line(&|column| headings[column].into()) + &line(&|_| "---".into());
    (rows.iter()).fold(head, |text, row| {
        text + &line(&|column| row[column].clone())
    })
}

fn cells(name: &str, figure: &Figure, format: fn(&[f64], &str) -> String) -> Vec<String> {
    let values = figure
        .columns()
        .map(|samples| format(samples, &figure.unit));
    [name.to_owned()].into_iter().chain(values).collect()
}

/// Returns the target, and whether the figure meets it.
fn verdict(figure: &Figure) -> [String; 2] {
    let absolute = |how, limit| (with_unit(format!("{how} {limit}"), &figure.unit), None);
    let relative = |factor, whose, base: &[f64]| {
        let share = median(&figure.pod_syncer).zip(median(base));
        let share = share.map(|(ours, base)| format!(": {} ×", rounded(ours / base)));
        (format!("at most {factor} × {whose}"), share)
    };
    let (target, share) = match figure.target {
        None => return Default::default(),
        Some(Target::AtLeast(limit)) => absolute("at least", limit),
        Some(Target::AtMost(0.0)) => ("none".into(), None),
        Some(Target::AtMost(limit)) => absolute("at most", limit),
        Some(Target::Under(limit)) => absolute("under", limit),
        Some(Target::TimesVcluster(factor)) => relative(factor, "vcluster's", &figure.vcluster),
        Some(Target::TimesDirect(factor)) => relative(factor, "no syncer's", &figure.direct),
    };
    let result = match figure.is_met() {
        Some(true) => "met",
        Some(false) => "**missed**",
        None => "not measured",
    };
    [target, format!("{result}{}", share.unwrap_or_default())]
}

fn with_unit(text: String, unit: &str) -> String {
    format!("{text} {unit}").trim_end().into()
}

fn middle(samples: &[f64], unit: &str) -> String {
    let value = median(samples).map(|value| with_unit(rounded(value), unit));
    value.unwrap_or_default()
}

/// Formats the median, and the range if there were several runs.
fn summary(samples: &[f64], unit: &str) -> String {
    let at = |share| quantile(samples, share).map(rounded).unwrap_or_default();
    match samples.len() {
        0 | 1 => middle(samples, unit),
        _ => format!("{} ({} to {})", middle(samples, unit), at(0.0), at(1.0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost() -> Part {
        let mut part = Part::new("Cost");
        part.setting = "Here.".into();
        let row = part.row("CPU", "ms", Target::TimesVcluster(0.1));
        (row.pod_syncer, row.vcluster) = (vec![9.0, 4.0, 5.0], vec![40.0]);
        row.headline = Some("All CPU".into());
        part.check("Failures", "", Target::AtMost(0.0), 0.0);
        part
    }

    #[test]
    fn the_terminal_gets_checks_targets_and_verdicts() {
        assert!(for_terminal(&cost()).contains(
            "| CPU | 5.00 ms (4.00 to 9.00) | 40.0 ms | at most 0.1 × vcluster's | **missed**: 0.125 × |\n\
             | Failures | 0 |  | none | met |\n"
        ));
    }

    #[test]
    fn the_manual_gets_only_figures_and_the_number_of_runs() {
        assert_eq!(
            for_manual(&cost()),
            "| Figure | pod-syncer | vcluster |\n| --- | --- | --- |\n\
             | CPU | 5.00 ms (4.00 to 9.00) | 40.0 ms |\n\n\
             Medians of 3 runs, with the lowest and highest in brackets. Here.\n"
        );
    }

    #[test]
    fn the_readme_gets_the_medians_of_headlines() {
        let table = for_readme(&[cost()]).unwrap();
        assert!(table.contains("--- |\n| All CPU | 5.00 ms | 40.0 ms |\n\nMedians of 3 runs"));
    }
}
