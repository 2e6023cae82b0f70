//! Reports what new rules, or a new Pod Security Standard, would do to the tenant's pods.

use std::path::PathBuf;

use pod_syncer::{Handle, Options, PodSecurity, RuleChange, Rules, rule_file_name};
use serde_json::json;

use crate::{
    helm::{is_rule_file_name, rule_file_order},
    report::Finding,
    rules::files,
};

const CHECK: &str = "new-rules";

/// This holds a rule file's name and text.
type File = (String, String);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Show what this rule file would change or deny. It replaces the loaded file of its name, or else is added (repeatable)
    #[arg(long, value_name = "[NAME=]FILE")]
    new_rules: Vec<String>,
    /// Show what this Pod Security Standard would deny
    #[arg(long, value_name = "privileged|baseline|restricted")]
    new_pod_security: Option<PodSecurity>,
}

pub struct NewRules {
    rules: Rules,
    standard: PodSecurity,
}

impl Args {
    /// Returns `None` if no flag asks for the check.
    pub fn load(
        &self,
        loaded: Vec<File>,
        options: &Options,
    ) -> Result<Option<NewRules>, Box<Finding>> {
        if self.new_rules.is_empty() && self.new_pod_security.is_none() {
            return Ok(None);
        }
        let fix = "Correct the file, and try it with `pod-syncer rules check`.";
        let rules = self
            .compile(loaded)
            .map_err(|why| Finding::fail(CHECK, why, fix))?;
        let standard = (self.new_pod_security).unwrap_or(options.pod_security_standard());
        Ok(Some(NewRules { rules, standard }))
    }

    fn compile(&self, mut all: Vec<File>) -> Result<Rules, String> {
        for argument in &self.new_rules {
            for file in read(argument)? {
                put(&mut all, file);
            }
        }
        files::compile(&all).map_err(|why| why.to_string())
    }
}

fn read(argument: &str) -> Result<Vec<File>, String> {
    let named = (argument.split_once('=')).filter(|(name, _)| is_rule_file_name(name));
    let path = PathBuf::from(named.map_or(argument, |(_, path)| path));
    let mut found = files::read(&[path]).map_err(|why| why.to_string())?;
    match (named, &mut found[..]) {
        (_, []) => return Err(format!("{argument} has no *.yaml or *.yml file")),
        (Some((name, _)), [only]) => only.0 = name.into(),
        (Some(_), _) => return Err(format!("{argument} gives one name to several files")),
        (None, _) => {}
    }
    Ok(found)
}

/// Puts the file in place of the one with its name, or else where the chart would put it.
fn put(all: &mut Vec<File>, new: File) {
    let name = rule_file_name(&new.0);
    let mut names = all.iter().map(|(path, _)| rule_file_name(path));
    if let Some(same) = names.clone().position(|it| it == name) {
        all[same] = new;
    } else {
        let later = names.position(|it| rule_file_order(it) > rule_file_order(name));
        all.insert(later.unwrap_or(all.len()), new);
    }
}

impl NewRules {
    pub async fn check(self, handle: &Handle) -> Vec<Finding> {
        let (digest, standard) = (self.rules.digest(), self.standard);
        let changes = match handle.rule_changes(self.rules, standard).await {
            Ok(changes) => changes,
            Err(why) => {
                let fix = "Check the virtual cluster's kubeconfig, and run doctor again.";
                return vec![Finding::fail(CHECK, why.to_string(), fix)];
            }
        };
        let mut detail = format!("the digest would be {digest}, under the {standard} standard");
        if changes.is_empty() {
            detail += "; nothing would change for the pods that exist";
        }
        let summary = Finding {
            data: Some(json!({"digest": digest})),
            ..Finding::ok(CHECK, detail)
        };
        [summary]
            .into_iter()
            .chain(changes.iter().map(finding))
            .collect()
    }
}

fn finding(change: &RuleChange) -> Finding {
    let detail = change.to_string();
    let finding = if change.is_refusal() {
        let fix = "Have the tenant change these workloads first. Until then, use `warnOnly: true` or --pod-security-warn.";
        Finding::fail(CHECK, detail, fix)
    } else {
        Finding::warn(CHECK, detail, "None is needed, if this is what you intend.")
    };
    Finding {
        data: Some(json!(change)),
        ..finding
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_replaces_the_one_of_its_name_or_takes_its_place_in_the_charts_order() {
        for (new, expected) in [
            ("next/fleet.yml", "migrate next/fleet.yml rules"),
            ("a.yaml", "migrate a.yaml /etc/fleet.yaml rules"),
            ("tenant", "migrate /etc/fleet.yaml tenant rules"),
            ("rules.yaml", "migrate /etc/fleet.yaml rules.yaml"),
        ] {
            let file = |name: &str| (name.to_owned(), String::new());
            let mut all = Vec::from(["migrate", "/etc/fleet.yaml", "rules"].map(file));

            put(&mut all, file(new));

            assert_eq!(
                Vec::from_iter(all.iter().map(|it| &*it.0)).join(" "),
                expected
            );
        }
    }
}
