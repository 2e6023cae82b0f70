//! This module draws the results as one SVG picture. All its text comes from the benchmark itself,
//! and needs no escaping.

use crate::figure::{Curve, Figure, Part, median, rounded};

const OURS: &str = "#1f6feb";
const PEER: &str = "#9aa4af";
const PANEL: (usize, usize) = (400, 230);
const BAR_ROW: usize = 44;

pub fn svg(parts: &[Part]) -> String {
    let mut body = String::new();
    let mut top = 10;
    for part in parts {
        for (row, bars) in part.figures.iter().filter_map(bars).enumerate() {
            if row == 0 {
                body += &placed(0, top, &text(400.0, 21.0, "middle", &part.title));
                top += BAR_ROW;
            }
            body += &placed(0, top, &bars);
            top += BAR_ROW;
        }
    }
    let curves: Vec<_> = parts.iter().flat_map(|part| &part.curves).collect();
    for pair in curves.chunks(2) {
        for (column, curve) in pair.iter().enumerate() {
            body += &placed(column * PANEL.0, top, &line(curve));
        }
        top += PANEL.1;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"#,
        2 * PANEL.0,
        top + 10
    )
}

/// Draws both syncers' medians as bars, scaled to the larger one.
fn bars(figure: &Figure) -> Option<String> {
    let (ours, peer) = (median(&figure.pod_syncer)?, median(&figure.vcluster)?);
    let scale = 300.0 / ours.max(peer).max(f64::EPSILON);
    let mut body = text(330.0, 21.0, "end", &figure.name);
    for (y, subject, value, colour) in [
        (2.0, "pod-syncer", ours, OURS),
        (18.0, "vcluster", peer, PEER),
    ] {
        let width = (value * scale).max(1.0);
        body +=
            &format!(r#"<rect x="340" y="{y}" width="{width:.1}" height="14" fill="{colour}"/>"#);
        let label = format!("{subject} {} {}", rounded(value), figure.unit);
        body += &text(346.0 + width, y + 11.0, "start", &label);
    }
    Some(body)
}

/// Draws a curve, with both axes starting at zero.
fn line(curve: &Curve) -> String {
    let (left, right, top, bottom) = (60.0, 370.0, 40.0, 185.0);
    let most_x = curve.points.iter().fold(1, |most, (x, _)| most.max(*x));
    let most_y = curve
        .points
        .iter()
        .fold(f64::EPSILON, |most, (_, y)| most.max(*y));
    let mut points = String::new();
    for (x, y) in &curve.points {
        let x = left + (right - left) * *x as f64 / most_x as f64;
        points += &format!("{x:.1},{:.1} ", bottom - (bottom - top) * y / most_y);
    }
    let middle = (left + right) / 2.0;
    [
        text(middle, top - 16.0, "middle", &curve.title),
        format!(r#"<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="{PEER}"/>"#),
        format!(r#"<polyline points="{points}" fill="none" stroke="{OURS}" stroke-width="2"/>"#),
        text(left - 6.0, top + 4.0, "end", &rounded(most_y)),
        text(left - 6.0, bottom + 4.0, "end", "0"),
        text(right, bottom + 16.0, "middle", &most_x.to_string()),
        text(middle, bottom + 16.0, "middle", &curve.across),
    ]
    .concat()
}

fn placed(x: usize, y: usize, body: &str) -> String {
    format!("<g transform=\"translate({x} {y})\">{body}</g>\n")
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
}
