//! Decides what the host must do before the virtual API server may store a Service, and words the answer.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::Value;

use super::review::*;
use crate::{
    Action,
    api::{
        json::{Json, digest},
        *,
    },
    client::{ErrorClass, RequestError},
    controllers::service::{
        SERVICES, addresses, reservation,
        translate::{host_selector, translate},
    },
    copied::Snapshot,
    object::marks::truncate,
    plan::{Plan, Write},
};

pub(crate) struct Request {
    uid: String,
    /// The tenant's Service is as the server sent it. The answer is a patch of this.
    sent: Service,
    /// The Service has its name here, and for an edit its cluster IPs.
    pub service: Service,
    old: Option<Service>,
    is_dry_run: bool,
}

#[derive(Default)]
pub(crate) struct Decision {
    pub writes: Vec<Action>,
    pub is_dry_run: bool,
}

#[derive(Debug)]
pub(crate) struct Denial {
    pub code: u16,
    pub reason: String,
    pub message: String,
    /// The cause may be gone in a moment.
    pub may_pass: bool,
}

impl Request {
    pub fn from_review(review: Value) -> Option<Self> {
        let mut request = AdmissionReview::from_json(review).take(AdmissionReview::REQUEST);
        let sent = request.take(AdmissionRequest::OBJECT);
        let namespace = Some(request.namespace()).filter(|it| is_dns_label(it))?;
        let old = Some(request.old_object()).filter(|it| !it.is_absent());
        let mut service = sent.clone();
        service.metadata_mut().set_namespace(namespace);
        // The server would make up the name only after admission, but the copy needs one now.
        let prefix = sent.metadata().generate_name();
        if service.name().is_empty() && !prefix.is_empty() {
            let name = format!("{}{}", truncate(prefix, 58), &digest(request.uid(), 6)[..5]);
            service.metadata_mut().set_name(name);
        }
        // An edit may leave the cluster IPs out, and the server then keeps the old ones.
        if let Some(old) = old.filter(|_| service.spec().cluster_ip().is_empty()) {
            addresses::take_cluster_ips(service.spec_mut(), old.spec());
        }
        Some(Self {
            is_dry_run: request.dry_run() == Some(true),
            old: old.cloned(),
            uid: request.uid().into(),
            sent,
            service,
        })
    }

    pub fn key(&self) -> Key {
        self.service.key()
    }

    pub fn is_update(&self) -> bool {
        self.old.is_some()
    }

    /// Says whether the copy may belong to another Service of this name, so that the stored one must be checked.
    pub fn may_displace(&self, copy: &Service) -> bool {
        !self.is_update() || copy.spec().cluster_ip() != self.service.spec().cluster_ip()
    }

    /// Denies a request that the server will refuse, given the UID of the Service that has the name now.
    pub fn check_stored(&self, uid: Option<&str>) -> Result<(), Denial> {
        let name = self.service.name();
        // Clients tell these answers by their reasons, as they do the server's own.
        let (reason, why) = match &self.old {
            old if old.as_ref().map(|it| it.uid()) == uid => return Ok(()),
            None => ("AlreadyExists", format!("services {name:?} already exists")),
            Some(_) => (
                "Conflict",
                format!("services {name:?} was deleted during this edit"),
            ),
        };
        Err(Denial::new(409, reason, why))
    }

    /// Returns the AdmissionReview that gives the Service the addresses of this copy, or that denies it.
    pub fn answer(&self, outcome: Result<Option<Service>, Denial>) -> Value {
        let mut response = build!(AdmissionResponse {
            uid: self.uid.as_str(),
            allowed: outcome.is_ok()
        });
        match outcome {
            Ok(None) => {}
            Ok(Some(copy)) => {
                let mut admitted = self.sent.clone();
                admitted.metadata_mut().set_name(self.service.name());
                addresses::take_allocated(admitted.spec_mut(), copy.spec());
                let patch = json_patch::diff(self.sent.json(), admitted.json());
                response.set_patch_type("JSONPatch");
                response.set_patch(BASE64_STANDARD.encode(patch.to_string()));
            }
            Err(denial) => response.set_status(build!(Status {
                code: i64::from(denial.code),
                reason: denial.reason,
                message: denial.message,
            })),
        }
        let review = build!(AdmissionReview {
            api_version: "admission.k8s.io/v1",
            kind: "AdmissionReview",
            response: response
        });
        review.into_json()
    }
}

/// The caller has made sure that no [other Service](Request::check_stored) has the name.
pub(crate) fn decide(
    request: &Request,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Result<Decision, Denial> {
    let service = &request.service;
    // The server's own validation refuses such a name, in the words that users know.
    if !is_dns_label(service.name()) {
        return Ok(Decision::default());
    }
    let Some(mut wanted) = translate(snapshot.planner, service).map_err(Denial::forbidden)? else {
        return Ok(Decision::default());
    };
    let (mut plan, mut copy, mut on_host) = (Plan::default(), snapshot.copy(), snapshot.on_host);
    if copy.is_some_and(Json::is_terminating) {
        let why = "The host is still removing the last Service of this name.";
        return Err(Denial {
            may_pass: true,
            ..Denial::new(409, "Conflict", why.into())
        });
    }
    // Such a copy is left from a Service that was just deleted, or from a request that the server refused.
    if let Some(leftover) =
        copy.filter(|it| Service::of(it).spec().cluster_ip() != service.spec().cluster_ip())
    {
        if request.is_dry_run {
            return Ok(Decision::default());
        }
        let address = SERVICES.address(snapshot.key, snapshot.planner);
        plan.push(Action::delete(address, leftover).only_if_unchanged());
        (copy, on_host) = (None, None);
    }
    let current = copy.map_or(Service::absent(), Service::of).spec();
    // The server may yet refuse the request. So the copy changes now only if something must be allocated,
    // and it selects no new pods before the Service is stored.
    let allocates = !request.is_update() || addresses::needs_allocation(service.spec(), current);
    let stored = request.old.as_ref().filter(|_| copy.is_some());
    let selector = stored.map(|it| host_selector(&snapshot.planner.names, it));
    wanted.spec_mut().set_selector(selector);
    reservation::mark(&mut wanted, request.old.as_ref(), now);
    let snapshot = Snapshot {
        on_host,
        owner: snapshot.owner.clone(),
        ..*snapshot
    };
    SERVICES.plan(&snapshot, &mut plan, |_, _| Ok(Some(wanted.into_json())));
    let is_refused = plan
        .actions
        .last()
        .is_none_or(|it| it.verb == Write::Delete);
    match plan.warnings.pop().filter(|_| is_refused) {
        Some(refusal) => Err(Denial::forbidden(refusal.message)),
        None => Ok(Decision {
            writes: plan.actions,
            is_dry_run: request.is_dry_run || !allocates,
        }),
    }
}

impl Denial {
    fn new(code: u16, reason: &str, message: String) -> Self {
        Self {
            code,
            reason: reason.into(),
            message,
            may_pass: false,
        }
    }

    fn forbidden(why: String) -> Self {
        Self::new(403, "Forbidden", why)
    }

    pub fn unavailable(error: &RequestError) -> Self {
        let why = format!("The Service cannot get its address from the host now: {error}");
        Self::new(503, "ServiceUnavailable", why)
    }

    /// Passes the host's refusal on, with the Service's own name in place of its copy's.
    pub fn from_host(error: &RequestError, host_name: &str, name: &str) -> Self {
        if error.class() != ErrorClass::Refused || error.missing_permission().is_some() {
            return Self::unavailable(error);
        }
        let why = format!(
            "The host refuses it: {}",
            error.message.replace(host_name, name)
        );
        Self::new(error.code, &error.reason, why)
    }
}
