//! Declares the fields of an AdmissionReview.
#![cfg_attr(
    test,
    expect(
        dead_code,
        reason = "k8s-openapi has no schema of this kind to check them against"
    )
)]

use crate::api::{
    view::{Bool, views},
    *,
};

views! {
    AdmissionReview { api_version: Text, kind: Text, request: AdmissionRequest, response: AdmissionResponse }
    AdmissionRequest { uid: Text, namespace: Text, object: Service, old_object: Service, dry_run: Bool }
    AdmissionResponse { uid: Text, allowed: Bool, patch_type: Text, patch: Text, status: Status }
    Status { code: Int, reason: Text, message: Text }
}
