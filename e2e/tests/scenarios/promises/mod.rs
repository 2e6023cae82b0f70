//! What was written against a release, or stored by it, still works. The fixtures are in `releases/`.

mod chart_values;
mod command_line;
mod deployed;
mod metric_names;
mod programs;
mod release;
mod rule_files;
mod takeover;
