//! Plans the life of one claim and its host claim.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    CLAIMS, PROVISIONER, status,
    translate::{check, translate},
    volume,
};
use crate::{
    Action,
    api::{json::Json, *},
    cluster::claims::{has_been_on_host, is_made_for},
    copied,
    object::marks,
    plan::{Notice, Plan},
};

/// A scheduler sets this annotation, and a provisioner then makes the volume where that node can reach it.
pub(super) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// A cluster's volume controller names the provisioner in these, but only if no volume is there for the claim yet.
const PROVISIONER_ANNOTATIONS: [&str; 2] = [
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];
/// The operator gives the label [`marks::LEFT_OVER`] this value, to hand the data to the claim of the same name.
const ADOPT: &str = "adopt";

pub(super) struct Snapshot<'a> {
    pub claims: &'a copied::Snapshot<'a>,
    /// This is the virtual volume that has the claim's [volume name](volume::name_for).
    pub volume: Option<&'a PersistentVolume>,
    pub host_volume: Option<&'a PersistentVolume>,
    /// A pod that needs the claim will run on this node, and the host's scheduler will not see that pod.
    pub node: Option<&'a str>,
    /// The claim is a clone, and its original is not ready on the host.
    pub waits_for_original: bool,
    pub now: Timestamp,
}

pub(super) fn plan(snapshot: &Snapshot) -> Plan {
    let (claims, mut plan) = (snapshot.claims, Plan::default());
    let (source, copy) = (claims.source.map(Claim::of), claims.copy());
    let is_its = |copy: &&Value| {
        source.is_some_and(|source| {
            let is_adopted =
                copy.label(marks::LEFT_OVER) == Some(ADOPT) && !source.is_terminating();
            is_adopted || is_made_for(&claims.planner.names, copy, source)
        })
    };
    let own = copy.filter(is_its).map(Claim::of);
    let mut life = Life {
        snapshot,
        plan: &mut plan,
    };
    if let Some(left_over) = copy.filter(|it| own.is_none() && !it.is_terminating()) {
        life.report_left_over(left_over);
    }
    let Some(source) = source else {
        return plan;
    };
    if source.is_terminating() {
        life.finish(source, own);
        return plan;
    }
    let outcome = match own {
        Some(own) => life.follow(source, own),
        None => life.create(source),
    };
    if let Err(why) = &outcome {
        plan.warn(Notice::SYNC_REFUSED, why.clone());
    }
    status::plan(source, own, outcome.err(), snapshot.now, &mut plan);
    plan
}

struct Life<'a> {
    snapshot: &'a Snapshot<'a>,
    plan: &'a mut Plan,
}

impl Life<'_> {
    fn host_address(&self) -> Address {
        let claims = self.snapshot.claims;
        CLAIMS.address(claims.key, claims.planner)
    }

    fn edit_source(&mut self, source: &Claim, edit: impl FnOnce(&mut Claim)) -> bool {
        let mut desired = source.clone();
        edit(&mut desired);
        let address = Address::in_virtual(Resource::CLAIM, source.key());
        let patch = Action::update(address, source.json(), desired.json());
        self.plan
            .actions
            .extend(patch.clone().map(Action::blocking));
        patch.is_some()
    }

    fn create(&mut self, source: &Claim) -> Result<(), String> {
        let claims = self.snapshot.claims;
        let volume_name = source.spec().volume_name();
        if has_been_on_host(source) || !volume_name.is_empty() {
            // The host's watch may just be behind.
            self.plan.confirm = true;
        }
        if claims.copy().is_some_and(|it| !it.is_terminating()) {
            return Err(format!(
                "The host still has the data of an earlier claim of this name. Its operator can hand that to this claim, or delete it: it is the host claim {}.",
                self.host_address().key
            ));
        }
        let is_tenants = self
            .snapshot
            .volume
            .is_none_or(|it| !volume::is_for(it, source));
        if has_been_on_host(source) || !volume_name.is_empty() && !is_tenants {
            return Err("This claim's data is no longer on the host, and it is not replaced by an empty volume. If the host's operator cannot restore it, delete this claim and create it again.".into());
        }
        if !volume_name.is_empty() {
            return Err(names_own_volume(volume_name));
        }
        check(claims.planner, source)?;
        if self.snapshot.waits_for_original {
            return Err("The claim waits until the claim that it clones is on the host.".into());
        }
        // The finalizer comes first, so that no host claim is ever left behind by a quick deletion.
        if self.edit_source(source, add_finalizer) || claims.copy().is_some() {
            return Ok(());
        }
        let mut wanted = translate(claims.planner, source);
        wanted.annotate(SELECTED_NODE, self.snapshot.node);
        let unowned = copied::Snapshot {
            owner: None,
            ..*claims
        };
        CLAIMS.plan(&unowned, self.plan, |_, _| Ok(Some(wanted.into_json())));
        Ok(())
    }

    fn follow(&mut self, source: &Claim, copy: &Claim) -> Result<(), String> {
        let snapshot = self.snapshot;
        let is_bound = !copy.spec().volume_name().is_empty();
        // A provisioner removes the annotation if it cannot serve that node, so that the scheduler picks another.
        let is_turned_down = !is_bound
            && copy.annotation(SELECTED_NODE).is_none()
            && copied::was_sent(copy.json(), SELECTED_NODE)
            && source.annotation(SELECTED_NODE).is_some();
        let is_edited = self.edit_source(source, |it| {
            add_finalizer(it);
            it.annotate(marks::ON_HOST, source.uid());
            if is_turned_down {
                it.annotate(SELECTED_NODE, None::<&str>);
            }
            if is_bound {
                show_provisioning(it, copy);
            }
        });
        if !copy.is_terminating() {
            self.update(
                source,
                copy,
                snapshot.node.filter(|_| !is_turned_down),
                is_bound,
            );
        }
        match (snapshot.volume, snapshot.host_volume) {
            (Some(other), _) if !volume::is_for(other, source) => {
                Err(names_own_volume(other.name()))
            }
            (shown, Some(on_host)) if !is_edited => {
                let planner = snapshot.claims.planner;
                self.plan
                    .actions
                    .extend(volume::plan(planner, source, on_host, shown));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn update(&mut self, source: &Claim, copy: &Claim, node: Option<&str>, is_bound: bool) {
        let claims = self.snapshot.claims;
        let mut wanted = translate(claims.planner, source);
        // Once a volume is being made for a node, that choice stands.
        wanted.annotate(
            SELECTED_NODE,
            copy.annotation(SELECTED_NODE)
                .or(node.filter(|_| !is_bound)),
        );
        let unowned = copied::Snapshot {
            owner: None,
            ..*claims
        };
        let Some(desired) = CLAIMS.desired(&unowned, wanted.into_json(), self.plan) else {
            return;
        };
        let mut desired = Claim::from_json(desired);
        // Only the size of a bound claim can change, and never to what it has already.
        let size = desired.take(Claim::SPEC).take(ClaimSpec::RESOURCES);
        desired.set_spec(copy.spec());
        if is_bound && bytes(size.requests()) > bytes(copy.status().capacity()) {
            desired.spec_mut().set_resources(size);
        }
        let metadata = desired.metadata_mut();
        metadata.labels_mut().remove(marks::LEFT_OVER);
        // vcluster makes its Service the owner, and the data would go with that Service.
        let mut owners = metadata.take(ObjectMeta::OWNER_REFERENCES);
        owners.retain(|it| {
            (it.kind(), it.name()) != (Resource::SERVICE.kind(), &claims.planner.names.cluster)
        });
        metadata.set_owner_references(owners);
        let patch = Action::update(self.host_address(), copy.json(), desired.json());
        self.plan.actions.extend(patch);
    }

    /// Deletes the host claim once nothing else keeps the deleted claim, such as a pod that still uses it.
    fn finish(&mut self, source: &Claim, copy: Option<&Claim>) {
        let finalizers = source.metadata().finalizers();
        if finalizers.is_empty() || finalizers.iter().any(|it| it.read() != marks::HOST_CLAIM) {
            return;
        }
        self.plan.confirm = true;
        let (shown, on_host) = (self.snapshot.volume, self.snapshot.host_volume);
        let is_kept = shown.is_some_and(volume::retains) && !on_host.is_some_and(volume::retains);
        if let Some(copy) = copy.filter(|it| !it.is_terminating() && !is_kept) {
            self.plan.push(
                Action::delete(self.host_address(), copy.json())
                    .only_if_unchanged()
                    .blocking(),
            );
        }
        self.edit_source(source, |it| {
            drop(it.metadata_mut().take(ObjectMeta::FINALIZERS))
        });
    }

    fn report_left_over(&mut self, copy: &Value) {
        if copy.label(marks::LEFT_OVER).is_none() {
            let mut desired = Claim::of(copy).clone();
            desired
                .metadata_mut()
                .labels_mut()
                .insert(marks::LEFT_OVER, "true");
            self.plan.confirm = true;
            self.plan
                .actions
                .extend(Action::update(self.host_address(), copy, desired.json()));
        }
    }
}

fn add_finalizer(claim: &mut Claim) {
    let finalizers = claim.metadata_mut().finalizers_mut();
    if finalizers.iter().all(|it| it.read() != marks::HOST_CLAIM) {
        finalizers.push(marks::HOST_CLAIM);
    }
}

/// Adds the annotations that a provisioned claim has on any cluster. The virtual cluster's own scheduler and
/// volume controller may have had no part in it.
fn show_provisioning(claim: &mut Claim, copy: &Claim) {
    let provisioner =
        PROVISIONER_ANNOTATIONS.map(|key| (key, copy.annotation(key).and(Some(PROVISIONER))));
    let node = (SELECTED_NODE, copy.annotation(SELECTED_NODE));
    for (key, value) in provisioner.into_iter().chain([node]) {
        if value.is_some() && claim.annotation(key).is_none() {
            claim.annotate(key, value);
        }
    }
}

fn names_own_volume(name: &str) -> String {
    format!(
        "The claim has the volume {name:?}, which the host did not give it. No pod can use such a volume. Name a storage class instead."
    )
}

fn bytes(resources: &Map<Any>) -> Option<i128> {
    patch_rules::parse_quantity(resources.get("storage")?.json().text())
}
