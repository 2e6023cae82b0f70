//! An OpenID Connect provider on loopback, with just what an API server asks of one.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub struct Issuer {
    pub certificate: String,
    url: String,
    key: EcdsaKeyPair,
}

impl Issuer {
    /// It serves until the test ends.
    pub async fn start() -> Self {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let random = SystemRandom::new();
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        let key = EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &random).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into());
        let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        // One document serves both as the discovery and as the set of keys.
        let document = json!({
            "issuer": url,
            "jwks_uri": url,
            "keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": BASE64.encode(x), "y": BASE64.encode(y)}],
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, document) = (tls.clone(), document.to_string());
                tokio::spawn(async move {
                    let service = service_fn(|_| {
                        std::future::ready(Ok::<_, Infallible>(http::Response::new(
                            document.clone(),
                        )))
                    });
                    let stream = TokioIo::new(tls.accept(stream).await.ok()?);
                    http1::Builder::new()
                        .serve_connection(stream, service)
                        .await
                        .ok()
                });
            }
        });
        Self {
            certificate: own.cert.pem(),
            url,
            key,
        }
    }

    /// Returns an API server's flags, given a file that holds [`Self::certificate`].
    pub fn flags(&self, certificate: &Path) -> [String; 6] {
        [
            format!("--oidc-issuer-url={}", self.url),
            format!("--oidc-ca-file={}", certificate.display()),
            "--oidc-client-id=kubernetes".into(),
            "--oidc-signing-algs=ES256".into(),
            "--oidc-groups-claim=groups".into(),
            "--oidc-groups-prefix=oidc:".into(),
        ]
    }

    pub fn token(&self, user: &str, group: &str) -> String {
        let expiry = jiff::Timestamp::now().as_second() + 24 * 3600;
        let claims = json!({"iss": self.url, "aud": "kubernetes", "sub": user, "groups": [group], "exp": expiry});
        let signed = [json!({"alg": "ES256"}), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let signature = self
            .key
            .sign(&SystemRandom::new(), signed.as_bytes())
            .unwrap();
        format!("{signed}.{}", BASE64.encode(signature))
    }
}
