//! This module shows the benchmark's progress on stderr.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn log(text: &str) {
    eprintln!("{} {text}", jiff::Timestamp::now().strftime("%T"));
}

/// Returns a progress bar that disappears when it is dropped.
pub fn bar(what: &'static str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:24} {wide_bar} {pos}/{len} {elapsed}");
    ProgressBar::new(length as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
