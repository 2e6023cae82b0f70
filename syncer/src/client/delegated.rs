//! Makes the requests that the TLS port needs for its callers: reviews, and streams to a kubelet.

use std::time::Duration;

use http::{HeaderMap, Method, Request, Response};
use kube::client::Body;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Call, Client, JSON, Pool, RequestError, parse, serialized};
use crate::api::{Address, Resource};

/// An API server may take 30 s to find that it cannot reach a kubelet, and its reason is better than ours.
const STREAM_TIMEOUT: Duration = Duration::from_secs(35);

impl Client {
    /// Creates a TokenReview or a SubjectAccessReview, and returns the `status` of the reply.
    pub async fn review<T: DeserializeOwned>(
        &self,
        resource: Resource,
        spec: Value,
    ) -> Result<T, RequestError> {
        #[derive(Deserialize)]
        struct Reply<T> {
            status: T,
        }
        let review =
            json!({"apiVersion": resource.api_version(), "kind": resource.kind(), "spec": spec});
        let call = Call {
            verb: "create",
            pool: Pool::Streams,
            method: Method::POST,
            path: self.collection_path(resource, ""),
            accept: JSON,
            body: Some((JSON, serialized(&review))),
        };
        Ok(parse::<Reply<T>>(&self.call(call).await?)?.status)
    }

    /// Returns a subresource's reply as soon as its head has come. `subresource` may end in a query.
    pub async fn stream(
        &self,
        method: Method,
        address: &Address,
        subresource: &str,
        headers: HeaderMap,
    ) -> Result<Response<Body>, RequestError> {
        let verb = if method == Method::POST {
            "create"
        } else {
            "get"
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/{subresource}", self.path(address)?));
        // The path is plain and the query is escaped, so only their length can be at fault.
        let too_long = |_| RequestError::with_code(414, "the request's URL is too long".into());
        let mut request = request.body(Body::empty()).map_err(too_long)?;
        *request.headers_mut() = headers;
        (self.within(
            STREAM_TIMEOUT,
            verb,
            self.exchange(verb, Pool::Streams, request),
        ))
        .await
    }
}
