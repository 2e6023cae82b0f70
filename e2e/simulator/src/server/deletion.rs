//! This module deletes objects as an API server does, with preconditions, grace periods and
//! finalizers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Reply, Resource, Route, Server, check_precondition};
use crate::object::{Object, seconds, timestamp};

impl Server {
    pub(super) fn delete(
        &mut self,
        route: &Route,
        mut object: Arc<Value>,
        options: &Value,
    ) -> Result<Reply, Reply> {
        for field in ["uid", "resourceVersion"] {
            check_precondition(&object, field, &options["preconditions"][field])?;
        }
        let held = !object.meta("finalizers").is_null();
        if route.resource != Resource::Pod && !held {
            let last = self.store.remove(route.resource, &object);
            if route.resource.is_for_devices()
                || matches!(
                    route.resource,
                    Resource::CsiNode
                        | Resource::ServiceAccount
                        | Resource::Service
                        | Resource::Claim
                        | Resource::Volume
                        | Resource::Class
                )
            {
                return Ok(Reply::new(200, last));
            }
            let details =
                json!({"name": route.name, "kind": route.resource.plural(), "uid": object.uid()});
            return Ok(Reply::new(
                200,
                json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details}),
            ));
        }
        // Even a forced deletion is stored first, so a watch shows it before the DELETED event.
        if let Some((grace, deadline)) =
            self.new_grace(&object, options["gracePeriodSeconds"].as_i64())
        {
            let mut marked = Value::clone(&object);
            if let Some(generation) = object
                .meta("generation")
                .as_i64()
                .filter(|_| !object.is_terminating())
            {
                marked["metadata"]["generation"] = (generation + 1).into();
            }
            marked["metadata"]["deletionGracePeriodSeconds"] = grace.into();
            marked["metadata"]["deletionTimestamp"] = timestamp(deadline);
            object = self.store.put(route.resource, marked);
        }
        if object.grace() == Some(0) && !held {
            object = self.store.remove(route.resource, &object);
        }
        Ok(Reply::new(200, object))
    }

    /// Returns the new grace period and its deadline, if this request changes them.
    fn new_grace(&self, object: &Value, asked: Option<i64>) -> Option<(i64, i64)> {
        let Some(granted) = object.grace() else {
            let has_containers = object.node().is_some() && !object.is_terminal();
            let grace = asked.or(object["spec"]["terminationGracePeriodSeconds"].as_i64());
            let grace = grace.filter(|_| has_containers).unwrap_or(0);
            return Some((grace, self.now + grace));
        };
        let asked = asked.filter(|asked| *asked < granted)?;
        let deadline = seconds(object.meta("deletionTimestamp")) - granted + asked;
        Some(if deadline <= self.now {
            (asked.min(1), self.now)
        } else {
            (asked, deadline)
        })
    }
}
