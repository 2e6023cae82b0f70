//! What the benchmark shows while it works, on stderr.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn say(text: &str) {
    eprintln!("{} {text}", jiff::Timestamp::now().strftime("%T"));
}

/// A bar that goes when it is dropped.
pub fn bar(what: &'static str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:24} {wide_bar} {pos}/{len} {elapsed}");
    ProgressBar::new(length as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
