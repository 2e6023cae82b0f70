//! Turns the values of this project's chart into the syncer's flags.
//!
//! The YAML files in this folder are links to the chart's own, so both use the same defaults and flags.

use std::collections::BTreeMap;

use clap::{Args, FromArgMatches};
use pod_syncer::Options;
use serde::Deserialize;
use serde_json::Value;

use super::{Values, chart_file};
use crate::flags::OptionFlags;

/// The comment at the top of `flags.yaml` explains these fields.
#[derive(Deserialize)]
struct Row {
    flag: String,
    value: String,
    when: Option<bool>,
    text: Option<String>,
}

fn rows() -> Vec<Row> {
    chart_file(include_str!("flags.yaml"))
}

impl Row {
    /// Returns the flag's argument for this value, or `None` if the flag is left out.
    fn argument(&self, value: &Value) -> Option<String> {
        let argument = match value {
            Value::Null => return None,
            Value::Bool(on) if self.when == Some(!on) => return None,
            Value::String(text) if self.when.is_some() && text == "auto" => return None,
            Value::String(text) => text.clone(),
            Value::Array(items) => Vec::from_iter(items.iter().filter_map(Value::as_str)).join(","),
            Value::Bool(_) => self.text.as_deref().unwrap_or("true").into(),
            other => other.to_string(),
        };
        (!argument.is_empty()).then_some(argument)
    }
}

/// Returns the flag for the value at `path`, and its argument unless the flag is left out.
pub fn flag_for(path: &str, value: &Value) -> (String, Option<String>) {
    match rows().iter().find(|row| row.value == path) {
        Some(row) => (format!("--{}", row.flag), row.argument(value)),
        None => (path.into(), None),
    }
}

/// Returns each flag that these values give, without its dashes, and its argument.
pub fn flags(values: &Values) -> BTreeMap<String, String> {
    let all = with_defaults(values);
    let mut flags = BTreeMap::new();
    for row in rows() {
        if let Some(argument) = row.argument(all.get(&row.value)) {
            let entry = flags.entry(row.flag);
            entry
                .and_modify(|list| *list = format!("{list},{argument}"))
                .or_insert(argument);
        }
    }
    flags
}

/// Returns the options that `run` would have with these values.
pub fn options(values: &Values) -> Result<Options, String> {
    let command = OptionFlags::augment_args(clap::Command::new("")).no_binary_name(true);
    let command = command.mut_args(|flag| flag.env(None));
    let flags = flags(values);
    let arguments = Vec::from_iter(command.get_arguments().filter_map(|option| {
        let (flag, argument) = flags.get_key_value(option.get_long()?)?;
        let is_switch = !option.get_action().takes_values() && argument == "true";
        Some(if is_switch {
            format!("--{flag}")
        } else {
            format!("--{flag}={argument}")
        })
    }));
    let parsed = command
        .try_get_matches_from(arguments)
        .and_then(|found| OptionFlags::from_arg_matches(&found));
    let mut options = parsed.map(|flags| flags.options()).map_err(|error| {
        let text = error.to_string();
        let first_line = text.lines().next().unwrap_or_default();
        first_line.trim_start_matches("error: ").to_owned()
    })?;
    // The chart takes the address from the pod, so loopback stands in for it here.
    let all = with_defaults(values);
    let port = all
        .get("kubeletApi.port")
        .as_u64()
        .and_then(|port| port.try_into().ok());
    let port = port.filter(|_| all.get("kubeletApi.enabled") == true);
    options.tls_listen = port.map(|port| ([127, 0, 0, 1], port).into());
    Ok(options)
}

/// Fills in the chart's defaults, and the interval of node Leases that suits vcluster.
pub fn with_defaults(values: &Values) -> Values {
    let mut all = values.over(chart_file(include_str!("values.yaml")));
    if !all.is_set("nodes.leaseInterval") {
        all.set("nodes.leaseInterval", lease_interval(values));
    }
    all
}

/// vcluster runs a node controller only together with its scheduler, and then with a grace period of an hour.
pub fn lease_interval(values: &Values) -> &'static str {
    if values.get("pods.scheduler") == "virtual" {
        "30m"
    } else {
        "0s"
    }
}
