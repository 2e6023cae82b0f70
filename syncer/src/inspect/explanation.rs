//! Answers the question "why is my pod stuck?".

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::Value;

use crate::{
    Planner,
    api::{Key, Pod, View, is_container_list, json::Json, node_name},
    controllers::pod,
    object::marks,
    plan::Plan,
};

/// Describes one pod in both clusters, and what the syncer plans for it. Print it, or serialise it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    r#virtual: Side,
    host: Side,
    differences: Vec<Difference>,
    rules: Vec<String>,
    next_actions: Vec<String>,
    warnings: Vec<String>,
    waits_for: Vec<String>,
    last_refusal: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Side {
    name: String,
    exists: bool,
    uid: Value,
    phase: Value,
    ready: Value,
    node: Value,
    deletion_timestamp: Value,
}

#[derive(Clone, Debug, Serialize)]
struct Difference {
    field: String,
    owner: &'static str,
    r#virtual: Value,
    host: Value,
}

impl Explanation {
    pub(crate) fn new(
        planner: &Planner,
        key: &Key,
        tenant: Option<&Value>,
        host: Option<&Value>,
        plans: &[Plan],
        last_refusal: Option<&Value>,
    ) -> Self {
        let names = &planner.names;
        let pair = tenant.zip(host).filter(|(tenant, host)| {
            names
                .source(host)
                .is_some_and(|source| *source.uid == *tenant.uid())
        });
        let all = |lines: fn(&Plan) -> Vec<String>| {
            let mut lines: Vec<String> = plans.iter().flat_map(lines).collect();
            lines.dedup();
            lines
        };
        Self {
            r#virtual: Side::of(key.to_string(), tenant),
            host: Side::of(
                format!("{}/{}", names.host_namespace, names.host_name(key)),
                host,
            ),
            differences: pair
                .map(|(tenant, host)| differences(tenant, host))
                .unwrap_or_default(),
            rules: all(|plan| plan.rules.clone()),
            next_actions: all(|plan| plan.actions.iter().map(ToString::to_string).collect()),
            warnings: all(|plan| {
                (plan.warnings.iter().chain(&plan.would_deny))
                    .map(|warning| format!("{}: {}", warning.reason, warning.message))
                    .collect()
            }),
            waits_for: plans
                .iter()
                .take(1)
                .flat_map(|plan| plan.waits.iter().chain(&plan.needs))
                .map(ToString::to_string)
                .collect(),
            last_refusal: last_refusal.map(|event| {
                format!(
                    "{} {}: {}",
                    event["lastTimestamp"].text(),
                    event["reason"].text(),
                    event["message"].text()
                )
            }),
        }
    }

    /// Says whether either cluster has the pod.
    pub fn pod_exists(&self) -> bool {
        self.r#virtual.exists || self.host.exists
    }
}

impl Side {
    fn of(name: String, pod: Option<&Value>) -> Self {
        let exists = pod.is_some();
        let pod = pod.unwrap_or_default();
        Self {
            name,
            exists,
            uid: pod["metadata"]["uid"].clone(),
            phase: pod["status"]["phase"].clone(),
            ready: pod["status"]["conditions"]
                .item("type", "Ready")
                .unwrap_or_default()["status"]
                .clone(),
            node: node_name(Pod::of(pod)).into(),
            deletion_timestamp: pod["metadata"]["deletionTimestamp"].clone(),
        }
    }

    fn column(&self) -> [String; 6] {
        let phase = if self.exists {
            cell(&self.phase)
        } else {
            "(no pod)".into()
        };
        [
            self.name.clone(),
            cell(&self.uid),
            phase,
            cell(&self.ready),
            cell(&self.node),
            cell(&self.deletion_timestamp),
        ]
    }
}

/// Returns a pod's fields by path, with containers by name and conditions by type.
fn flatten(pod: &Value) -> BTreeMap<String, &Value> {
    let mut fields = BTreeMap::new();
    for map in ["labels", "annotations"] {
        // The marks are left out, since they always differ and vcluster keeps tokens among them.
        let unmarked = pod["metadata"][map].entries().filter(|(key, _)| {
            !key.starts_with("vcluster.loft.sh/") && !key.starts_with(marks::PREFIX)
        });
        fields.extend(unmarked.map(|(key, value)| (format!("metadata.{map}[{key:?}]"), value)));
    }
    for part in ["spec", "status"] {
        for (field, value) in pod[part].entries() {
            match field.as_str() {
                "conditions" => {
                    for condition in value.items() {
                        let kind = condition["type"].text();
                        let path = format!("status.conditions[type={kind}].status");
                        fields.insert(path, &condition["status"]);
                    }
                }
                _ if is_container_list(field) => {
                    for container in value.items() {
                        let name = container["name"].text();
                        for (inner, value) in container.entries() {
                            fields.insert(format!("{part}.{field}[name={name}].{inner}"), value);
                        }
                    }
                }
                _ => drop(fields.insert(format!("{part}.{field}"), value)),
            }
        }
    }
    fields
}

fn differences(tenant: &Value, host: &Value) -> Vec<Difference> {
    let (here, there) = (flatten(tenant), flatten(host));
    let fields = here
        .keys()
        .chain(there.keys().filter(|field| !here.contains_key(*field)));
    let differing = fields.filter(|field| here.get(*field) != there.get(*field));
    differing
        .map(|field| {
            let [r#virtual, host] =
                [&here, &there].map(|side| side.get(field).copied().cloned().unwrap_or_default());
            Difference {
                owner: owner(field, &r#virtual),
                field: field.clone(),
                r#virtual,
                host,
            }
        })
        .collect()
}

fn owner(field: &str, on_virtual: &Value) -> &'static str {
    const PER_CLUSTER: [&str; 4] = [
        "status.qosClass",
        "status.observedGeneration",
        "spec.priority",
        "spec.preemptionPolicy",
    ];
    let condition = field
        .strip_prefix("status.conditions[type=")
        .and_then(|rest| rest.split_once(']'));
    match condition {
        Some((kind, _)) if !pod::is_hosts_condition(kind) => "its writer",
        _ if PER_CLUSTER.contains(&field) => "each its own",
        _ if field.starts_with("status.") || field == "spec.nodeName" => "host",
        _ if pod::translate::is_translated(field) => "virtual, translated",
        _ if on_virtual.is_null() => "host",
        _ => "virtual",
    }
}

/// A table's cell holds at most this many characters.
const CELL_WIDTH: usize = 40;

fn cell(value: &Value) -> String {
    excerpt(&one_line(value), 0)
}

/// Formats two values that differ. Long values are shown from a little before their first difference.
fn differing_cells(values: [&Value; 2]) -> [String; 2] {
    const CONTEXT: usize = 12;
    let [a, b] = values.map(one_line);
    let shared = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
    let fits = a.len().max(b.len()) <= CELL_WIDTH || shared <= CELL_WIDTH / 2;
    let start = if fits { 0 } else { shared - CONTEXT };
    [a, b].map(|text| excerpt(&text, start))
}

fn one_line(value: &Value) -> Vec<char> {
    match value {
        Value::Null => vec!['-'],
        Value::String(text) => text.escape_debug().collect(),
        other => other.to_string().chars().collect(),
    }
}

fn excerpt(text: &[char], start: usize) -> String {
    const GAP: &str = "...";
    let before = if start > 0 { GAP } else { "" };
    let (rest, room) = (&text[start..], CELL_WIDTH - before.len());
    if rest.len() <= room {
        return format!("{before}{}", String::from_iter(rest));
    }
    format!(
        "{before}{}{GAP}",
        String::from_iter(&rest[..room - GAP.len()])
    )
}

fn table<const N: usize>(f: &mut fmt::Formatter<'_>, rows: &[[String; N]]) -> fmt::Result {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(text, width)| format!("{text:width$}  "))
            .collect();
        writeln!(f, "{}", line.trim_end())?;
    }
    writeln!(f)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["", "VIRTUAL", "HOST"].map(String::from)];
        let sides = self.r#virtual.column().into_iter().zip(self.host.column());
        rows.extend(
            ["name", "uid", "phase", "ready", "node", "deletion"]
                .into_iter()
                .zip(sides)
                .map(|(row, (here, there))| [row.into(), here, there]),
        );
        table(f, &rows)?;
        if !self.differences.is_empty() {
            let mut rows = vec![["DIFFERS", "OWNER", "VIRTUAL", "HOST"].map(String::from)];
            rows.extend(self.differences.iter().map(|row| {
                let [here, there] = differing_cells([&row.r#virtual, &row.host]);
                [row.field.clone(), row.owner.into(), here, there]
            }));
            table(f, &rows)?;
        }
        for (title, lines) in [
            ("Rules that fired", &self.rules[..]),
            ("Next action", &self.next_actions),
            ("Warning", &self.warnings),
            ("Waits for", &self.waits_for),
            ("Last refusal", self.last_refusal.as_slice()),
        ] {
            if lines.is_empty() {
                writeln!(f, "{title}: none")?;
            }
            for line in lines {
                writeln!(f, "{title}: {}", line.replace(char::is_control, " "))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn long_values_show_the_part_that_differs() {
        let image = |tag: &str| {
            json!(format!(
                "registry.example.com/a-team/with-a-long-name/äpp:{tag}"
            ))
        };
        let (long, dashes) = (image("1"), "-".repeat(50));
        for (here, there, expected) in [
            (json!("app:1"), json!("app:2"), ["app:1", "app:2"]),
            (
                image("1"),
                image("2"),
                ["...ng-name/äpp:1", "...ng-name/äpp:2"],
            ),
            (
                image(""),
                image(&dashes),
                [
                    "...ng-name/äpp:",
                    "...ng-name/äpp:----------------------...",
                ],
            ),
            (
                long,
                Value::Null,
                ["registry.example.com/a-team/with-a-lo...", "-"],
            ),
        ] {
            assert_eq!(differing_cells([&here, &there]), expected);
        }
    }
}
