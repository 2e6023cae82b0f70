//! Takes back a ConfigMap or Secret of ours from which something on the host has removed our label.
//!
//! The watch selects by that label, so the object seems to be gone, yet every create fails with
//! AlreadyExists.

use serde_json::Value;

use crate::{
    Action, Side,
    api::json::Json,
    client::RequestError,
    object::{keep_foreign_metadata, marks},
    plan::Write,
};

/// Says whether the object that made this create fail may be one of ours.
pub(super) fn may_apply(create: &Action, error: &RequestError) -> bool {
    (create.verb, create.side()) == (Write::Create, Side::Host)
        && error.reason == "AlreadyExists"
        && create.body.label(marks::OWNER).is_some()
}

/// Returns a write that replaces `current` with the create's body, if `current` is ours and lacks the label.
pub(super) fn replacement(create: &Action, current: &Value) -> Option<Action> {
    let is_for_the_same = |mark| {
        (current.annotation(mark)).is_some_and(|it| Some(it) == create.body.annotation(mark))
    };
    let is_ours = [marks::SOURCE, marks::LINKS]
        .into_iter()
        .any(is_for_the_same);
    let mut body = create.body.clone();
    keep_foreign_metadata(&mut body, current);
    (is_ours && current.label(marks::OWNER).is_none()).then(|| Action {
        intent: create.intent,
        // If the label is removed again and again, it is the create that has to pause.
        digest: create.digest,
        ..Action::guarded(
            create.purpose,
            create.target.clone(),
            Write::Replace,
            current,
            body,
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Address, Resource};

    #[test]
    fn only_an_unlabelled_object_that_names_the_same_source_is_replaced() {
        let object = |owner: Option<&str>, source: Option<&str>| json!({"metadata": {"labels": {marks::OWNER: owner}, "annotations": {marks::SOURCE: source}}});
        let address = Address::on_host(Resource::SECRET, "copy");
        let create = Action::create(address, object(Some("vc"), Some("shop/db")));
        for (owner, source, is_replaced) in [
            (None, Some("shop/db"), true),
            (None, Some("shop/other"), false),
            (None, None, false),
            (Some("another"), Some("shop/db"), false),
            (Some("vc"), Some("shop/db"), false),
        ] {
            let found = replacement(&create, &object(owner, source));
            assert_eq!(found.is_some(), is_replaced, "{owner:?} {source:?}");
        }
    }
}
