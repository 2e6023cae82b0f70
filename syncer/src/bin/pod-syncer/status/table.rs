//! Prints the tenants as a table, in the manner of `kubectl get`.

use jiff::Timestamp;

use super::tenant::{State, Tenant, Waiting};

const HEADER: [&str; 8] = [
    "TENANT", "STATE", "READY", "VERSION", "MODE", "RULES", "WAITING", "WHY",
];

pub fn of(tenants: &[Tenant], now: Timestamp) -> String {
    if tenants.is_empty() {
        return "No tenant of pod-syncer was found.".into();
    }
    let rows = tenants.iter().map(|tenant| row(tenant, now));
    let rows = Vec::from_iter([HEADER.map(String::from)].into_iter().chain(rows));
    let widths: [_; 8] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or_default()
    });
    let line = |row: &[String; 8]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

fn row(tenant: &Tenant, now: Timestamp) -> [String; 8] {
    let summary = &tenant.summary;
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    let mut why = Vec::new();
    why.extend((tenant.state == State::Down).then(|| "no replica is ready".into()));
    why.extend(
        summary
            .held
            .iter()
            .map(|check| format!("held by the check {check}")),
    );
    why.extend(
        summary
            .failing
            .iter()
            .map(|check| format!("the check {check} fails")),
    );
    why.extend(
        summary
            .rules_load_failed
            .then(|| "the rule files do not load".into()),
    );
    why.extend(summary.waiting.iter().map(
        |Waiting {
             kind,
             reason,
             count,
             since,
         }| {
            format!(
                "{count} {kind} {reason} for {}",
                age(now.duration_since(*since).as_secs())
            )
        },
    ));
    let cells = [
        tenant.tenant.clone(),
        format!("{:?}", tenant.state),
        or_dash(
            tenant
                .replicas
                .map(|it| format!("{}/{}", it.ready, it.wanted)),
        ),
        or_dash(summary.version.clone()),
        tenant.mode.into(),
        or_dash(summary.rules.clone()),
        summary.waiting_pods().to_string(),
        why.join("; "),
    ];
    // Whoever may edit a namespace of the host can write these texts, which must not steer the terminal.
    cells.map(|cell| {
        cell.chars()
            .take(1000)
            .map(|it| if it.is_control() { ' ' } else { it })
            .collect()
    })
}

fn age(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        super::tenant::{
            Fleet,
            tests::{record, workload},
        },
        *,
    };

    #[test]
    fn the_worst_tenant_comes_first() {
        let waits = |count: u32| {
            let pods = json!({"kind": "Pod", "reason": "HostRefused", "count": count, "since": "1970-01-01T00:00:00Z"});
            json!({"version": "1.0", "rules": "abc", "waiting": [pods]})
        };
        let records = [
            record(
                "a",
                &json!({"version": "1.0", "rules": "abc", "syncsServices": true}),
            ),
            record("b", &waits(1)),
            record("c", &waits(3)),
            record("d", &json!({"version": "\u{1b}[2J", "held": ["pairing"]})),
        ];
        let workloads = [workload("vcluster", "c", [1, 1]), workload("", "e", [0, 2])];

        let table = of(
            &Fleet::new(&records, &workloads).worst_first(),
            Timestamp::from_second(600).unwrap(),
        );

        let expected = "\
TENANT  STATE    READY  VERSION  MODE           RULES  WAITING  WHY
team/e  Down     0/2    -        standalone     -      0        no replica is ready
team/d  Held     -       [2J     standalone     -      0        held by the check pairing
team/c  Waiting  1/1    1.0      sidecar        abc    3        3 Pod HostRefused for 10m
team/b  Waiting  -      1.0      standalone     abc    1        1 Pod HostRefused for 10m
team/a  Ok       -      1.0      whole-cluster  abc    0";
        assert_eq!(table, expected);
    }
}
