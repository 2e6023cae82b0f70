//! The kinds of write that the API has.

/// How an [`Action`](crate::Action)'s body is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// A `POST`, to the collection or else to the object's subresource.
    Create,
    /// A `PUT` of the whole object.
    Update,
    /// A `PATCH` of type `application/merge-patch+json`.
    MergePatch,
    /// A `PATCH` of type `application/strategic-merge-patch+json`.
    StrategicMergePatch,
    /// A `DELETE`, whose body is its options.
    Delete,
}

impl Verb {
    /// Its name in an RBAC rule, such as `patch`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::MergePatch | Self::StrategicMergePatch => "patch",
            Self::Delete => "delete",
        }
    }
}
