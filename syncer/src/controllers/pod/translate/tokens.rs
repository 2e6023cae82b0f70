//! Makes a host pod mount its service account tokens from its token Secret.

use crate::{api::*, cluster::pods::tokens::secret_key, object::Names};

/// Points each token projection at the pod's token Secret, since the host would issue a host token.
pub(crate) fn project_from_secret(names: &Names, virtual_pod: &Pod, spec: &mut PodSpec) {
    let mode = file_mode(spec);
    let sources = (spec.each(PodSpec::VOLUMES))
        .filter_map(|volume| volume.existing(Volume::PROJECTED))
        .flat_map(|projected| projected.each(ProjectedVolumeSource::SOURCES));
    let tokens = sources.filter(|source| source.has(VolumeProjection::SERVICE_ACCOUNT_TOKEN));
    for (index, source) in tokens.enumerate() {
        let token = source.take(VolumeProjection::SERVICE_ACCOUNT_TOKEN);
        source.set_secret(build!(SecretProjection {
            name: names.token_secret_name(virtual_pod.uid()),
            items: [build!(KeyToPath {
                key: secret_key(index),
                path: token.path(),
                mode: mode
            })],
        }));
    }
}

/// A kubelet gives a token the mode 0600, whatever the volume's mode, if the pod's group or its only user can
/// own the file. A Secret's file stays root's, so any other user needs a wider mode.
fn file_mode(spec: &PodSpec) -> Option<i64> {
    let context = spec.security_context();
    let mut users = (spec
        .init_containers()
        .iter()
        .chain(spec.containers().iter()))
    .map(|container| {
        container
            .security_context()
            .run_as_user()
            .or(context.run_as_user())
    });
    let first = users.next().flatten();
    match first.filter(|_| users.all(|user| user == first)) {
        _ if context.fs_group().is_some() => Some(0o600),
        Some(0) => Some(0o600),
        Some(_) => Some(0o644),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_can_be_read_wherever_a_kubelets_could() {
        let user = |id: i64| json!({"securityContext": {"runAsUser": id}});
        for (context, containers, expected) in [
            (json!({}), json!([{}]), None),
            (json!({}), json!([user(1), user(2)]), None),
            (json!({}), json!([user(1), {}]), None),
            (json!({"runAsUser": 1}), json!([user(1), {}]), Some(0o644)),
            (json!({"runAsUser": 0}), json!([{}]), Some(0o600)),
            (
                json!({"fsGroup": 5}),
                json!([user(1), user(2)]),
                Some(0o600),
            ),
        ] {
            let spec = json!({"securityContext": context, "containers": containers});
            assert_eq!(file_mode(PodSpec::of(&spec)), expected, "{spec}");
        }
    }
}
