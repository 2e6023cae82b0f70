//! Creates a pod as a dry run, which passes through all of the host's admission and stores nothing.

use serde_json::Value;

use super::{Host, Rollout, with_timeout};

pub enum Verdict {
    /// This holds the pod as the host would store it.
    Admitted(Value),
    /// The quota is the last step of admission, so all else has passed.
    OverQuota(String),
    Refused(String),
}

/// Asks as the controller that will create the pod, if the user may impersonate it. An administrator may be
/// exempt from a policy, as on OpenShift, and would then get another answer.
pub async fn create(host: &Host<'_>, rollout: &Rollout, pod: &Value) -> Result<Verdict, String> {
    let kind = rollout.owner_kind.to_lowercase();
    let controller = format!("system:serviceaccount:kube-system:{kind}-controller");
    match create_as(host, pod, Some(&controller)).await {
        Err(_) => create_as(host, pod, None).await,
        verdict => verdict,
    }
}

/// It is an error if the request did not reach admission.
async fn create_as(host: &Host<'_>, pod: &Value, user: Option<&str>) -> Result<Verdict, String> {
    let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", host.namespace);
    let mut request = http::Request::post(path).header("Content-Type", "application/json");
    if let Some(user) = user {
        request = request.header("Impersonate-User", user);
    }
    let request = request.body(pod.to_string().into_bytes());
    let request = request.map_err(|why| why.to_string())?;
    with_timeout(async {
        match host.client.request(request).await {
            Ok(pod) => Ok(Verdict::Admitted(pod)),
            Err(kube::Error::Api(status)) if is_from_admission(status.code, &status.message) => {
                let why = status.message.replace(char::is_control, " ");
                Ok(match why.contains("is forbidden: exceeded quota: ") {
                    true => Verdict::OverQuota(why),
                    false => Verdict::Refused(why),
                })
            }
            Err(error) => Err(error),
        }
    })
    .await
}

/// A webhook may refuse with any code, and one that is down gives 500, which also leaves no pod.
fn is_from_admission(code: u16, message: &str) -> bool {
    let is_denied = ["cannot impersonate resource", "cannot create resource"]
        .iter()
        .any(|words| message.contains(words));
    !is_denied && ![401, 429, 503, 504].contains(&code)
}
