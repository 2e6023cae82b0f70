//! Tells vcluster's kubelet proxy which pods are the tenant's.
//!
//! The proxy drops a pod from a kubelet's metrics unless vcluster has recorded its host name. With its
//! pod syncer off, vcluster records a pod only when it starts, or when it syncs an EndpointSlice that
//! refers to the pod. So each pod is listed in such a slice, of a Service that leads nowhere.

mod controller;
mod slices;

pub(super) use self::controller::register;
