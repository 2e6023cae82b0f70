//! The handlers of `/healthz`, `/readyz` and `/metrics`.

use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use pod_syncer::Handle;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};

pub fn router(handle: Handle, registry: Registry) -> Router {
    let ready = move || async move {
        let failing: String = handle
            .failing_checks()
            .iter()
            .map(|it| {
                format!(
                    "{}: {}\n",
                    it.name(),
                    it.reason().replace(char::is_control, " ")
                )
            })
            .collect();
        if failing.is_empty() {
            (StatusCode::OK, "ok\n".into())
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, failing)
        }
    };
    let metrics = move || async move {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}
