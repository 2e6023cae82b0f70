//! What pod-syncer promises, held against real API servers.
//!
//! The scenarios are one program, so that they can share servers. Each module is a guarantee or a
//! topic.

mod at_most_once;
mod builtin_rules;
mod chart;
mod claims;
mod conformance;
mod disruption_budgets;
mod doctor;
mod doctor_without_vcluster;
mod dry_run;
mod embedding;
mod explain;
mod gitops;
mod go_back;
mod grace;
mod harness;
mod held_writes;
mod kubeconfigs;
mod kubelet_api;
mod last_word;
mod leader;
mod lost_marks;
mod metrics;
mod network_policies;
mod nodes;
mod one_owner;
mod only_ours;
mod promises;
mod quiet;
mod resource_claims;
mod restore;
mod rotation;
mod rule_reload;
mod rules;
mod scheduling;
mod services;
mod start_up;
mod status_flows;
mod summary;
mod switch;
mod vcluster_hold;
mod workloads;
