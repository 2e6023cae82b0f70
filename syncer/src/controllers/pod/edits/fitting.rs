//! Holds back the labels and annotations that a host pod has no room for, so that the others reach it.

use std::cmp::Reverse;

use crate::{
    api::*,
    controllers::pod::{
        limits::excess_annotation_bytes,
        sent::{BYTES_PER_KEY, Digests, Sent, digest_of},
    },
    object::marks,
};

/// These marks are the downward API's files. They repeat the tenant's annotations and labels, one a line.
const FILES: [&str; 2] = [marks::ANNOTATIONS, marks::LABELS];
/// A shortened file leaves this many bytes free, for the record of later edits.
const SPARE: usize = 2 << 10;
/// A message names at most this many keys.
const MAX_NAMED: usize = 5;

/// Makes the compact pod `desired` and its record fit, and returns a message that says what was left out.
///
/// The files lose lines first. If that is not enough, the largest changes are reverted.
pub(super) fn hold_back(
    before: (&Pod, &Sent),
    desired: &mut Pod,
    sent: &mut Sent,
) -> Option<String> {
    if excess_annotation_bytes(desired, 0) == 0 {
        return None;
    }
    let files = FILES.map(|key| {
        let text = (desired.annotation(key).map(String::from))
            .filter(|_| sent.annotations.contains_key(key))?;
        desired.annotate(key, "");
        Some((key, text))
    });
    let unsent = revert_largest(before, desired, sent);
    let mut unshown = Vec::new();
    for (key, text) in files.into_iter().flatten().rev() {
        desired.annotate(key, text.as_str());
        let rest =
            without_longest_lines(&text, excess_annotation_bytes(desired, SPARE), &mut unshown);
        sent.annotations
            .insert(key.into(), digest_of(&rest.as_str().into()));
        desired.annotate(key, rest);
    }
    sent.write(desired);
    let lacks = |what, keys: &[String]| {
        let named = keys[..keys.len().min(MAX_NAMED)].join(", ");
        let more = if keys.len() > MAX_NAMED {
            " and more"
        } else {
            ""
        };
        (!keys.is_empty()).then(|| format!(" {what} {named}{more}."))
    };
    let lacking = [
        lacks("It has not been sent", &unsent),
        lacks("Its downward API files lack", &unshown),
    ];
    let lacking = String::from_iter(lacking.into_iter().flatten());
    Some(format!(
        "The host pod has room for only 256 KiB of annotations, with the syncer's own.{lacking}"
    ))
}

/// Reverts changes until the rest fit, and returns their keys. Labels are reverted last, since Services
/// select by them and each new label adds only to the record.
fn revert_largest(before: (&Pod, &Sent), desired: &mut Pod, sent: &mut Sent) -> Vec<String> {
    let (host_pod, earlier) = before;
    let size = |pod: &Pod, key: &str| pod.annotation(key).map_or(0, |it| key.len() + it.len());
    let record = |known: &Digests, key: &str| usize::from(!known.contains_key(key)) * BYTES_PER_KEY;
    let annotations = (sent.annotations.keys()).filter(|key| !FILES.contains(&key.as_str()));
    let annotations = annotations.map(|key| {
        let grown = size(desired, key) + record(&earlier.annotations, key);
        (
            grown.saturating_sub(size(host_pod, key)),
            false,
            key.clone(),
        )
    });
    let labels = (sent.labels.keys()).map(|key| (record(&earlier.labels, key), true, key.clone()));
    let mut changes = Vec::from_iter(annotations.chain(labels).filter(|it| it.0 > 0));
    changes.sort_by_key(|(growth, is_label, _)| (*is_label, Reverse(*growth)));

    let (mut excess, mut unsent) = (excess_annotation_bytes(desired, 0), Vec::new());
    for (growth, is_label, key) in changes {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(growth);
        let (map, digests, known) = match is_label {
            true => (ObjectMeta::LABELS, &mut sent.labels, &earlier.labels),
            false => (
                ObjectMeta::ANNOTATIONS,
                &mut sent.annotations,
                &earlier.annotations,
            ),
        };
        let on_host = desired.metadata_mut().at(map);
        on_host.remove(&key);
        on_host.insert(&key, host_pod.metadata()[map].get(&key));
        digests.remove(&key);
        digests.extend(known.get(&key).map(|digest| (key.clone(), digest.clone())));
        unsent.push(key);
    }
    sent.write(desired);
    unsent
}

/// Returns the file, shorter by at least `excess` bytes, and adds the dropped lines' keys to `lost`.
fn without_longest_lines(file: &str, mut excess: usize, lost: &mut Vec<String>) -> String {
    let mut lines = Vec::from_iter(file.lines().enumerate());
    lines.sort_by_key(|(_, line)| line.len());
    while excess > 0
        && let Some((_, line)) = lines.pop()
    {
        excess = excess.saturating_sub(line.len() + 1);
        let (key, _) = line.split_once('=').unwrap_or_default();
        lost.push(marks::truncate(key, 320).into());
    }
    lines.sort_unstable();
    Vec::from_iter(lines.into_iter().map(|(_, line)| line)).join("\n")
}
