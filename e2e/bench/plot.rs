//! This module draws each process's CPU as stacked bars, in SVG. All its text comes from the
//! benchmark itself, and needs no escaping.

use crate::figure::{Part, Subject, median};
use crate::parts::TOTAL;

/// The syncer is orange, the virtual cluster's servers are blue, and the host's are grey.
const COLOURS: [&str; 7] = [
    "#e8833a", "#1f6feb", "#6ea8fe", "#b6d4fe", "#57606a", "#9aa4af", "#d0d7de",
];
const LEFT: f64 = 170.0;
const LONGEST_BAR: f64 = 610.0;
const ROW: f64 = 30.0;

/// Draws one bar for each subject, from the rows above the total.
pub fn svg(part: &Part) -> String {
    let processes = Vec::from_iter(part.figures.iter().take_while(|it| it.name != TOTAL));
    let medians = |column: usize| {
        let samples = processes.iter().map(move |it| it.columns()[column]);
        samples.map(|samples| median(samples).unwrap_or(0.0))
    };
    let totals = (0..Subject::ALL.len()).map(|column| medians(column).sum());
    let scale = LONGEST_BAR / totals.fold(f64::EPSILON, f64::max);

    let mut body = String::new();
    for (column, subject) in Subject::ALL.into_iter().enumerate() {
        let (mut x, y) = (LEFT, 12.0 + ROW * column as f64);
        body += &text(LEFT - 8.0, y + 15.0, "end", subject.name());
        for (value, colour) in medians(column).zip(COLOURS) {
            body += &rectangle(x, y, value * scale, 22.0, colour);
            x += value * scale;
        }
    }
    // The legend has a column for the syncer, and one for each cluster.
    for (number, (process, colour)) in processes.iter().zip(COLOURS).enumerate() {
        let (column, row) = (number.div_ceil(3), number.saturating_sub(1) % 3);
        let (x, y) = (LEFT + 200.0 * column as f64, 142.0 + 18.0 * row as f64);
        body += &rectangle(x, y, 12.0, 12.0, colour);
        body += &text(x + 18.0, y + 10.0, "start", &process.name);
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 200" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"#
    )
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!(r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" fill="{colour}"/>"#)
        + "\n"
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#) + "\n"
}
