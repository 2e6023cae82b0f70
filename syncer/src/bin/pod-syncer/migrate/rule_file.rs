//! Replaces the rules that `migrate` wrote in one of the chart's rule files. It edits the text, so the operator's
//! own rules keep their comments, their spelling and their place.

use serde_json::{Value, json};

use super::yaml;
use crate::vcluster::settings::Change;

/// This value of the chart holds the rules that `migrate` writes. Earlier releases wrote them into `rules`.
pub const OWN_FILE: &str = "ruleFiles.migrate";
pub const NO_RULES: &str = "version: 1\nrules: []\n";

pub struct RuleFile {
    /// This is the text without the rules that `migrate` wrote.
    text: String,
    /// The first of those rules stood at this offset, and had this indentation.
    place: Option<(usize, usize)>,
    pub removed: Vec<Value>,
}

impl RuleFile {
    pub fn read(text: Option<&str>) -> Self {
        let mut file = Self {
            text: String::new(),
            place: None,
            removed: Vec::new(),
        };
        let mut lines = text.unwrap_or(NO_RULES).split_inclusive('\n').peekable();
        while let Some(line) = lines.next() {
            let mut item = line.to_owned();
            if line.trim_start().starts_with("- ") {
                while let Some(next) = lines.next_if(|next| indent(next) > indent(line)) {
                    item.push_str(next);
                }
                if let Value::Array(mut rules) = parse(&item)
                    && let Some(rule) = rules.pop().filter(Change::is_unedited_rule)
                {
                    file.place.get_or_insert((file.text.len(), indent(line)));
                    file.removed.push(rule);
                    continue;
                }
            }
            file.text.push_str(&item);
        }
        file
    }

    /// Says whether the operator wrote a rule before those of `migrate`.
    pub fn has_earlier_rule(&self) -> bool {
        let before = self.place.map_or("", |(offset, _)| &self.text[..offset]);
        before.contains("name:")
    }

    /// Returns the file with these rules where the old ones stood, or else at its end.
    pub fn with(&self, rules: &[Value]) -> String {
        let mut text = self.text.clone();
        match self.place {
            _ if rules.is_empty() => {}
            Some((offset, indent)) => {
                let items = yaml::text(&json!(rules));
                let lines = items.lines().map(|line| format!("{:indent$}{line}\n", ""));
                text.insert_str(offset, &String::from_iter(lines));
            }
            None => {
                let new = format!("version: 1\n{}", yaml::text(&json!({"rules": rules})));
                return match &*text {
                    NO_RULES => new,
                    own => format!("{}\n---\n{new}", own.trim_end()),
                };
            }
        }
        if self.removed.is_empty() {
            return text;
        }
        // A document that has lost all its rules goes too, unless the operator wrote more in it.
        let documents = text.split("\n---\n").map(str::trim_end);
        let documents = documents.filter(|text| *text != "version: 1\nrules:");
        let documents = documents.map(|text| match parse(text).get("rules") {
            Some(Value::Null) => {
                format!("\n{text}").replacen("\nrules:", "\nrules: []", 1)[1..].into()
            }
            _ => text.to_owned(),
        });
        match &*Vec::from_iter(documents).join("\n---\n") {
            "" => NO_RULES.into(),
            text => format!("{text}\n"),
        }
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Returns null for text that is not YAML by itself, such as an item with an alias.
fn parse(text: &str) -> Value {
    let documents = crate::yaml::parse(text.as_bytes()).ok();
    documents.and_then(|mut all| all.pop()).unwrap_or_default()
}
