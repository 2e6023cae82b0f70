//! Checks callers as a kubelet does: a client certificate or a TokenReview, and then a SubjectAccessReview.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{sync::Semaphore, time::Instant};
use webpki::KeyUsage;

use super::{reply::Refusal, route::Right, tls};
use crate::{
    api::{Address, ApiResource, Key, Resource, Side, json::Json, resources},
    runtime::Runtime,
};

resources! {
    pub(super) TOKEN_REVIEW = cluster_wide("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
    pub(super) ACCESS_REVIEW = cluster_wide("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
}

/// A yes is remembered for this long. A no is not, so that a right works as soon as it is granted.
const REMEMBERED: Duration = Duration::from_secs(30);
const MOST_REMEMBERED: usize = 512;
/// An unknown certificate has the authorities read again, but not more often than this.
const AUTHORITIES_PAUSE: Duration = Duration::from_secs(1);
/// Anyone can cause a review, so few run at once. The status writes go to the same server.
const MOST_REVIEWS: usize = 4;

/// An authorizer may decide by any of these fields, so all of them go into the review.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

pub(super) struct Auth {
    runtime: Arc<Runtime>,
    authorities: tokio::sync::Mutex<Option<(Instant, Arc<RootCertStore>)>>,
    /// Each kind has its own turns, so that a flood of bad tokens does not hold up the API server's requests.
    tokens: Reviews<User>,
    rights: Reviews<()>,
}

impl Auth {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self {
            runtime,
            authorities: tokio::sync::Mutex::default(),
            tokens: Reviews::new(TOKEN_REVIEW),
            rights: Reviews::new(ACCESS_REVIEW),
        }
    }

    pub async fn authenticate(
        &self,
        chain: &[CertificateDer<'static>],
        headers: &HeaderMap,
    ) -> Result<User, Refusal> {
        let mut why = "it has neither a client certificate nor a token. \
            An API server needs --kubelet-client-certificate and --kubelet-client-key"
            .to_owned();
        if !chain.is_empty() {
            match self.certified(chain).await? {
                Ok(user) => return Ok(user),
                Err(error) => {
                    why = format!(
                        "the virtual cluster does not accept its client certificate: {error}"
                    )
                }
            }
        }
        if let Some(token) = bearer_token(headers) {
            #[derive(Default, Deserialize)]
            #[serde(default)]
            struct Status {
                authenticated: bool,
                user: User,
            }
            let read = |status: Status| status.authenticated.then_some(status.user);
            match self
                .tokens
                .ask(&self.runtime, json!({"token": token}), read)
                .await?
            {
                Some(user) => return Ok(user),
                None => why = "the virtual cluster does not accept its token".into(),
            }
        }
        let message = format!("Unauthorized: the request has no identity, since {why}");
        Err(Refusal::new(StatusCode::UNAUTHORIZED, message))
    }

    async fn certified(
        &self,
        chain: &[CertificateDer<'static>],
    ) -> Result<Result<User, String>, Refusal> {
        let verify = |authorities: Arc<RootCertStore>| {
            tls::verify(
                chain,
                &authorities,
                KeyUsage::client_auth(),
                UnixTime::now(),
            )
        };
        let mut subject = verify(self.authorities(REMEMBERED).await?);
        if subject.is_err() {
            subject = verify(self.authorities(AUTHORITIES_PAUSE).await?);
        }
        Ok(match subject {
            Err(error) => Err(error.to_string()),
            Ok(subject) if subject.common_name.is_empty() => Err("it has no common name".into()),
            Ok(subject) => Ok(User {
                username: subject.common_name,
                groups: [subject.organizations, vec!["system:authenticated".into()]].concat(),
                ..User::default()
            }),
        })
    }

    /// Returns the virtual cluster's `--client-ca-file`, which its API server publishes in a ConfigMap.
    async fn authorities(&self, oldest: Duration) -> Result<Arc<RootCertStore>, Refusal> {
        let mut known = self.authorities.lock().await;
        if let Some((_, authorities)) = known.as_ref().filter(|(at, _)| at.elapsed() < oldest) {
            return Ok(authorities.clone());
        }
        let key = Key::new("kube-system", "extension-apiserver-authentication");
        let published = self
            .runtime
            .get(&Address::in_virtual(Resource::CONFIG_MAP, key))
            .await;
        let published = published.map_err(|error| Refusal::unavailable(Side::Virtual, &error))?;
        let published = published.map(|it| it.value()).unwrap_or_default();
        let authorities = Arc::new(tls::authorities(
            published["data"]["client-ca-file"].text().as_bytes(),
        ));
        // A new cluster publishes it a moment after it begins to serve.
        *known = (!authorities.is_empty()).then(|| (Instant::now(), authorities.clone()));
        Ok(authorities)
    }

    /// An empty `node` asks for the right to all nodes.
    pub async fn authorize(&self, user: &User, right: Right, node: &str) -> Result<(), Refusal> {
        #[derive(Deserialize)]
        struct Status {
            allowed: bool,
        }
        let Right { verb, subresources } = right;
        for subresource in subresources {
            let spec = json!({
                "user": user.username,
                "uid": user.uid,
                "groups": user.groups,
                "extra": user.extra,
                "resourceAttributes": {"verb": verb, "version": "v1", "resource": "nodes", "subresource": subresource, "name": node},
            });
            let read = |status: Status| status.allowed.then_some(());
            if self.rights.ask(&self.runtime, spec, read).await?.is_some() {
                return Ok(());
            }
        }
        let message = format!(
            "Forbidden (user={}, verb={verb}, resource=nodes, subresource={})",
            user.username,
            subresources.join(" or ")
        );
        Err(Refusal::new(StatusCode::FORBIDDEN, message))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

/// Asks the virtual API server for reviews of one kind, and remembers those that said yes.
struct Reviews<T> {
    resource: Resource,
    turns: Semaphore,
    /// The key is a digest of the question, so that no token is kept.
    passed: Mutex<HashMap<[u8; 32], (Instant, T)>>,
}

impl<T: Clone> Reviews<T> {
    fn new(resource: Resource) -> Self {
        Self {
            resource,
            turns: Semaphore::new(MOST_REVIEWS),
            passed: Mutex::default(),
        }
    }

    async fn ask<S: DeserializeOwned>(
        &self,
        runtime: &Runtime,
        spec: Value,
        read: impl FnOnce(S) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let question = Sha256::digest(spec.to_string()).into();
        if let Some(answer) = self.recall(&question) {
            return Ok(Some(answer));
        }
        let _turn = self.turns.acquire().await;
        // A burst of equal requests needs only its first few reviews.
        if let Some(answer) = self.recall(&question) {
            return Ok(Some(answer));
        }
        let status = runtime
            .clients
            .of(Side::Virtual)
            .review(self.resource, spec)
            .await;
        let answer = read(status.map_err(|error| Refusal::unavailable(Side::Virtual, &error))?);
        let mut passed = self.passed.lock();
        passed.retain(|_, (at, _)| at.elapsed() < REMEMBERED);
        if let Some(answer) = answer.as_ref().filter(|_| passed.len() < MOST_REMEMBERED) {
            passed.insert(question, (Instant::now(), answer.clone()));
        }
        Ok(answer)
    }

    fn recall(&self, question: &[u8; 32]) -> Option<T> {
        let passed = self.passed.lock();
        let (at, answer) = passed.get(question)?;
        (at.elapsed() < REMEMBERED).then(|| answer.clone())
    }
}
