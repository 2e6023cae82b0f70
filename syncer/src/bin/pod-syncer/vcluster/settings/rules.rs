//! Checks the settings of vcluster's pod syncer that a rule replaces. Each check translates a sample pod,
//! so any rule that has the right effect passes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Change, Settings, Values, defaults};
use crate::report::Finding;

pub fn images(settings: &Settings, path: &str) -> Vec<Finding> {
    const LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
    let map = BTreeMap::from_iter(settings.config.entries(path));
    // vcluster translates an image once, while each rule sees the result of the one before. The rule for
    // `b: c` must therefore come before that for `a: b`, or `a` would become `c`.
    let mut pairs = Vec::from_iter(map.iter().map(|(from, to)| (*from, *to)));
    pairs.sort_by_key(|(_, to)| {
        std::iter::successors(Some(*to), |image| {
            map.get(image).copied().filter(|next| next != image)
        })
        .take(map.len())
        .count()
    });
    let check = |(from, to): (&str, &str)| {
        let probe = LISTS.map(|list| (list, json!([{"name": list, "image": from}])));
        let spec = settings.on_host(&Value::from_iter(probe));
        let is_rewritten = LISTS[..2].iter().all(|list| spec[list][0]["image"] == to);
        let escaped = from.chars().flat_map(|letter| {
            r"\.+*?()|[]{}^$"
                .contains(letter)
                .then_some('\\')
                .into_iter()
                .chain([letter])
        });
        let regex = json!({"from": format!("^{}$", String::from_iter(escaped)), "to": to.replace('$', "$$")});
        let paths = LISTS.map(|list| format!("spec.{list}[*].image"));
        let rule = Change::rule(path, json!({"rewrite": {"path": paths, "regex": regex}}));
        rule.required(path, &format!("{from} to {to}"), is_rewritten)
    };
    pairs.into_iter().map(check).collect()
}

pub fn tolerations(settings: &Settings, path: &str) -> Vec<Finding> {
    let added = Values(settings.on_host(&json!({})));
    let check = |text: &str| {
        let wanted = toleration(text);
        let is_added = added
            .items("tolerations")
            .iter()
            .any(|added| covers(added, &wanted));
        let rule = Change::rule(
            path,
            json!({"add": {"path": "spec.tolerations", "value": wanted}}),
        );
        rule.required(path, text, is_added)
    };
    settings
        .config
        .items(path)
        .iter()
        .filter_map(Value::as_str)
        .map(check)
        .collect()
}

/// Turns vcluster's `key[=value][:effect]`, or `*` for every taint, into the toleration that vcluster adds.
fn toleration(text: &str) -> Value {
    if text == "*" {
        return json!({"operator": "Exists"});
    }
    let (taint, effect) = text.split_once(':').unzip();
    let taint = taint.unwrap_or(text);
    let (key, value) = taint.split_once('=').unzip();
    let operator = effect.map(|_| if value.is_some() { "Equal" } else { "Exists" });
    let fields = [
        ("key", key.or(Some(taint))),
        ("operator", operator),
        ("value", value),
        ("effect", effect),
    ];
    let fields = fields
        .into_iter()
        .filter_map(|(name, text)| Some((name, text.filter(|it| !it.is_empty())?)));
    fields.collect()
}

/// Returns whether `ours` tolerates every taint that `theirs` does, and for as long.
fn covers(ours: &Value, theirs: &Value) -> bool {
    let same_or_any = |field| ours[field].is_null() || ours[field] == theirs[field];
    let same_value = theirs["operator"] != "Exists" && ours["value"] == theirs["value"];
    ["key", "effect", "tolerationSeconds"]
        .into_iter()
        .all(same_or_any)
        && (ours["operator"] == "Exists" || same_value)
}

/// vcluster sets this runtime class on every pod, even on one that names another.
pub fn runtime_class(settings: &Settings, path: &str) -> Vec<Finding> {
    let check = |class: &str| {
        let own = settings
            .options()
            .allow_runtime_class
            .iter()
            .map(|own| json!({"runtimeClassName": own}));
        let is_forced = own
            .chain([json!({})])
            .all(|spec| settings.on_host(&spec)["runtimeClassName"] == class);
        let rule = json!({"set": {"path": "spec.runtimeClassName", "value": class}});
        Change::rule(path, rule).required(path, class, is_forced)
    };
    Vec::from_iter(settings.config.text(path).map(check))
}

/// vcluster sets this priority class only on a host pod that would have none.
pub fn priority_class(settings: &Settings, path: &str) -> Vec<Finding> {
    let check = |class: &str| {
        let is_given = settings.on_host(&json!({}))["priorityClassName"] == class;
        let field = "spec.priorityClassName";
        let rule = json!({"when": {"path": field, "exists": false}, "set": {"path": field, "value": class}});
        Change::rule(path, rule).required(path, class, is_given)
    };
    Vec::from_iter(settings.config.text(path).map(check))
}

/// The resources of the init container that writes `/etc/hosts` carry over only if the user changed them.
/// The syncer's own choice is otherwise better, because it passes any quota that the pod passes.
pub fn hosts_resources(settings: &Settings, path: &str) -> Vec<Finding> {
    let theirs = settings.config.get(path);
    let spec = settings.on_host(&json!({"hostname": "probe", "subdomain": "probe"}));
    let init_container = &spec["initContainers"][0];
    let Some(name) = init_container["name"]
        .as_str()
        .filter(|_| theirs.is_object() && theirs != Values(defaults()).get(path))
    else {
        return Vec::new();
    };
    let mut wanted = json!({});
    for bound in ["limits", "requests"] {
        for (resource, amount) in theirs[bound].as_object().into_iter().flatten() {
            wanted[bound][resource] = amount
                .as_str()
                .map_or_else(|| amount.to_string(), String::from)
                .into();
        }
    }
    let is_needed = init_container["resources"] != wanted;
    let set =
        json!({"path": format!("spec.initContainers[name={name}].resources"), "value": wanted});
    let detail = "the init container that writes /etc/hosts would ask for what one of its pod's containers does";
    Change::rule(path, json!({"set": set})).recommended(path, is_needed, detail)
}
