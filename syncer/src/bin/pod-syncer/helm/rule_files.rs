//! Finds the rule files in the values of this project's chart, as `templates/rules.yaml` does.

use serde_json::Value;

use super::Values;
use crate::rules::files;

/// `migrate` keeps its rules under this name in `ruleFiles`.
const MIGRATE: &str = "migrate";
/// The text in the value `rules` has this name.
const RULES: &str = "rules";

/// Returns the name and text of each file, in the order in which they act.
pub fn rule_files(values: &Values) -> Result<Vec<(String, String)>, String> {
    let mut all = Vec::from_iter(values.text(RULES).map(|text| (RULES, text)));
    let named = values.get("ruleFiles");
    if !named.is_null() && !named.is_object() {
        return Err("`ruleFiles` must be a map from names to the texts of rule files".into());
    }
    for (name, text) in named.as_object().into_iter().flatten() {
        if name == RULES {
            return Err("`ruleFiles.rules` needs another name: `rules` is the name of the text in the value `rules`".into());
        }
        if !is_rule_file_name(name) {
            return Err(format!(
                "{name:?} cannot be a name under `ruleFiles`: use up to 63 letters, digits, `-` and `_`, with no `.yaml`, and begin with a letter or a digit"
            ));
        }
        match text {
            Value::String(text) => all.push((name, text)),
            Value::Null => {}
            _ => {
                return Err(format!(
                    "`ruleFiles.{name}` must be the text of a rule file; write `{name}: |`"
                ));
            }
        }
    }
    all.sort_by_key(|(name, _)| rule_file_order(name));
    Ok((all.into_iter())
        .flat_map(|(name, text)| files::split(name, text))
        .collect())
}

pub fn is_rule_file_name(name: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '-' | '_');
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= 63
        && name.chars().all(is_plain)
}

/// Returns the key by which the chart sorts its rule files.
pub fn rule_file_order(name: &str) -> (bool, bool, &str) {
    (name != MIGRATE, name == RULES, name)
}
