//! `migrate` knows each setting that vcluster's chart declares.

use e2e::Migration;
use e2e::object::text;
use e2e::vcluster::given;
use serde_json::{Value, json};

fn chart_file(name: &str) -> Value {
    let file = given("VCLUSTER_CHART").unwrap().join(name);
    serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap()
}

/// The path of each setting below `schema`, with a value that is not empty.
fn settings(root: &Value, schema: &Value, path: &[String]) -> Vec<(Vec<String>, Value)> {
    let schema = schema["$ref"]
        .as_str()
        .map_or(schema, |to| root.pointer(&to[1..]).unwrap());
    let Some(fields) = schema["properties"].as_object() else {
        let value = match text(&schema["type"]) {
            "string" => json!("a"),
            "integer" => json!(2),
            "array" => json!(["a"]),
            "object" => json!({"a": "1"}),
            _ => json!(true),
        };
        return vec![(path.into(), value)];
    };
    let below = |(name, field): (&String, _)| {
        settings(root, field, &[path, std::slice::from_ref(name)].concat())
    };
    fields.iter().flat_map(below).collect()
}

fn ours(values: &Value) -> anyhow::Result<Value> {
    Migration::of(values, "a:1", &[]).map(|migration| migration.values(Migration::OURS))
}

#[test]
fn each_setting_is_carried_over_unaffected_or_refused() {
    let schema: Value = serde_json::from_slice(
        &std::fs::read(given("VCLUSTER_CHART").unwrap().join("values.schema.json")).unwrap(),
    )
    .unwrap();
    let (defaults, plain) = (chart_file("values.yaml"), ours(&json!({})).unwrap());
    assert_eq!(
        ours(&defaults).unwrap(),
        plain,
        "its defaults are not those that migrate knows"
    );

    let (mut carried, mut refused, mut unaffected) = (Vec::new(), Vec::new(), 0);
    for (path, value) in settings(&schema, &schema, &[]) {
        let is_on = path.iter().fold(&defaults, |values, key| &values[key]) == true;
        let value = if is_on { json!(false) } else { value };
        let values = path
            .iter()
            .rev()
            .fold(value, |value, key| json!({key: value}));
        match ours(&values).map_err(|why| why.to_string()) {
            Ok(values) if values == plain => unaffected += 1,
            Ok(_) => carried.push(path.join(".")),
            Err(why) => {
                assert!(!why.contains("no such setting"), "{why}");
                refused.push(path.join("."));
            }
        }
    }
    println!(
        "Carried over: {carried:#?}\nRefused: {refused:#?}\nUnaffected, each by itself: {unaffected}"
    );
    assert!(carried.contains(&"sync.toHost.pods.translateImage".into()));
    assert!(refused.contains(&"sync.toHost.pods.patches".into()));
}
