//! The built-in rules hold back what a real server refuses or drops, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use e2e::object::{collection_path, name, path, text};
use e2e::{Api, ControlPlane, PlaneOptions, Refusal, Version};
use patch_rules::{Inputs, Kind, Rules, Target, merge_patch};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    given: Vec<Value>,
    objects: Vec<Value>,
    groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    object: String,
    to: String,
    subresource: Option<String>,
    /// The first minor version that has the subresource.
    #[serde(default)]
    since: u32,
    at: Vec<String>,
    schema: Option<String>,
    #[serde(default)]
    except: Vec<String>,
    /// Part of every change.
    #[serde(default)]
    with: Map<String, Value>,
    changes: Vec<Map<String, Value>>,
}

#[tokio::test]
async fn built_in_rules_agree_with_every_supported_server() {
    let table = patch_rules::read_object("builtin_rules.yaml", include_str!("builtin_rules.yaml"));
    let table: Table = serde_json::from_value(table.unwrap()).unwrap();
    let mut faults = Vec::new();

    for version in Version::all() {
        let server = ControlPlane::start(PlaneOptions::bare(version))
            .await
            .unwrap();
        let proof = Proof::new(&server, version, &table).await;
        let mut found = untried_fields(&server, &table).await;
        for group in table
            .groups
            .iter()
            .filter(|group| version.minor() >= group.since)
        {
            found.extend(proof.disagreements(group).await);
        }
        faults.extend(found.iter().map(|fault| format!("{version}: {fault}")));
    }

    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Fields that a server stores, but that do harm later. Their rules say how.
fn is_held_on_purpose(change: &Map<String, Value>, version: Version) -> bool {
    change.contains_key("nominatedNodeName")
        || (change.contains_key("qosClass") && version.minor() < 32)
}

struct Proof<'a> {
    api: &'a Api,
    version: Version,
    rules: Rules,
    /// Each as the table has it, and as the server stored it.
    objects: BTreeMap<&'a str, (&'a Value, Value)>,
}

impl<'a> Proof<'a> {
    async fn new(api: &'a Api, version: Version, table: &'a Table) -> Self {
        api.create_namespace("proof").await;
        for object in &table.given {
            api.create(object).await;
        }
        let mut objects = BTreeMap::new();
        for object in &table.objects {
            let mut stored = api.create(object).await;
            if object["kind"] == "Pod" {
                stored = api
                    .patch(
                        &format!("{}/status", path(object)),
                        &json!({"status": object["status"]}),
                    )
                    .await;
            }
            objects.insert(name(object), (object, stored));
        }
        Self {
            api,
            version,
            rules: pod_syncer::builtin_rules(),
            objects,
        }
    }

    async fn disagreements(&self, group: &Group) -> Vec<String> {
        let (written, current) = &self.objects[group.object.as_str()];
        let mut faults = Vec::new();
        for pointer in &group.at {
            for change in &group.changes {
                let changed = |object: &Value| {
                    let mut object = object.clone();
                    let fields = object
                        .pointer_mut(pointer)
                        .and_then(Value::as_object_mut)
                        .unwrap();
                    fields.extend(group.with.clone().into_iter().chain(change.clone()));
                    object
                };
                let on_purpose = is_held_on_purpose(change, self.version);
                let outcomes = [
                    self.update(group, current, &changed(current), on_purpose)
                        .await,
                    self.create(group, &changed(written)).await,
                ];
                let faulty = outcomes.into_iter().filter_map(Result::err);
                faults.extend(
                    faulty
                        .map(|why| format!("{} {pointer} {}: {why}", group.object, json!(change))),
                );
            }
        }
        faults
    }

    /// The rules must make of a change just what the server makes of it.
    async fn update(
        &self,
        group: &Group,
        current: &Value,
        desired: &Value,
        on_purpose: bool,
    ) -> Result<(), String> {
        let subresource = group.subresource.as_deref();
        let patch = merge_patch(current, desired).ok_or("it changes nothing")?;
        let mut ruled = desired.clone();
        self.rules.apply_with(
            &self.target(group, subresource),
            Inputs::default(),
            Some(current),
            &mut ruled,
        );

        let stored = match self.try_patch(current, subresource, &patch).await {
            Ok(_) if on_purpose => current.clone(),
            Ok(stored) => stored,
            Err(refusal) if is_for_changing(&refusal) => current.clone(),
            Err(refusal) => return Err(format!("the sample is invalid: {refusal}")),
        };
        differ(&stored, &ruled).map_or(Ok(()), |patch| {
            Err(format!("from the server's outcome to the rules': {patch}"))
        })
    }

    /// What the rules let through must be valid, and they must hold back nothing that is stored.
    async fn create(&self, group: &Group, desired: &Value) -> Result<(), String> {
        // A pod's status cannot be created.
        if desired["kind"] == "Pod" && group.subresource.is_some() {
            return Ok(());
        }
        let mut fresh = desired.clone();
        fresh["metadata"]["name"] = "fresh".into();
        let mut ruled = fresh.clone();
        self.rules.apply_with(
            &self.target(group, None),
            Inputs::default(),
            None,
            &mut ruled,
        );

        let path = format!("{}?dryRun=All", collection_path(desired));
        let stored = self
            .api
            .try_post(&path, &ruled)
            .await
            .map_err(|refusal| format!("on create: {refusal}"))?;
        if ruled != fresh
            && let Ok(unruled) = self.api.try_post(&path, &fresh).await
            && let Some(lost) = differ(&stored, &unruled)
        {
            return Err(format!("on create the rules lose {lost}"));
        }
        Ok(())
    }

    fn target(&self, group: &Group, subresource: Option<&str>) -> Target {
        let kind: Kind = text(&self.objects[group.object.as_str()].0["kind"])
            .parse()
            .unwrap();
        Target::new(kind, group.to.parse().unwrap())
            .subresource(kind.subresource(subresource.unwrap_or("none")).unwrap())
            .server(self.version.release().parse().unwrap())
    }

    async fn try_patch(
        &self,
        object: &Value,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Value, Refusal> {
        let subresource = subresource
            .map(|name| format!("/{name}"))
            .unwrap_or_default();
        self.api
            .try_patch(&format!("{}{subresource}?dryRun=All", path(object)), patch)
            .await
    }
}

/// Whether the server objects to the change itself, rather than to the value.
fn is_for_changing(refusal: &Refusal) -> bool {
    // The last is for a claim's status, on a server that dropped the claim from the spec.
    let phrases = [
        "may not",
        "immutable",
        "only additions",
        "must match the name of an entry",
    ];
    refusal.code == 422
        && phrases
            .iter()
            .any(|phrase| refusal.message.contains(phrase))
}

/// The difference, without the server's own bookkeeping.
fn differ(from: &Value, to: &Value) -> Option<Value> {
    let content = |object: &Value| {
        let metadata = &object["metadata"];
        json!({
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
            "spec": object["spec"],
            "status": object["status"],
        })
    };
    merge_patch(&content(from), &content(to))
}

/// A field that a new Kubernetes version brings fails here, until the table has a change for it.
async fn untried_fields(api: &Api, table: &Table) -> Vec<String> {
    let mut tried: BTreeMap<&str, BTreeSet<&String>> = BTreeMap::new();
    for group in &table.groups {
        if let Some(schema) = &group.schema {
            let fields = group
                .changes
                .iter()
                .flat_map(Map::keys)
                .chain(&group.except);
            tried.entry(schema).or_default().extend(fields);
        }
    }
    let core = api.get("/openapi/v3/api/v1").await;
    let storage = api.get("/openapi/v3/apis/storage.k8s.io/v1").await;
    let mut untried = Vec::new();
    for (schema, tried) in tried {
        let document = if schema.starts_with("core.") {
            &core
        } else {
            &storage
        };
        let fields =
            &document["components"]["schemas"][format!("io.k8s.api.{schema}")]["properties"];
        let missing = fields
            .as_object()
            .unwrap()
            .keys()
            .filter(|field| !tried.contains(field));
        untried.extend(missing.map(|field| format!("no change tries {schema}.{field}")));
    }
    untried
}
