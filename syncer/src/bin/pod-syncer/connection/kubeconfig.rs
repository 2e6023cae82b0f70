//! Reads a kubeconfig with kube, and corrects what kube reads differently from kubectl.

use std::path::Path;

use kube::{
    Config,
    config::{AuthInfo, Cluster, ExecConfig, Kubeconfig},
};
use secrecy::ExposeSecret;
use tower::BoxError;

use super::{files::WatchedFiles, proxy::Proxy};
use crate::{panics, yaml};

/// This says how to reach one API server, and as which user.
#[derive(Clone)]
pub struct ClientConfig {
    pub config: Config,
    pub proxy: Option<Proxy>,
    /// The exec plugin is kept out of `config`, where kube would run it.
    pub plugin: Option<ExecConfig>,
}

impl ClientConfig {
    /// Uses the pod's own service account. kube reloads its token and CA certificate by itself.
    pub fn in_cluster() -> Result<Self, BoxError> {
        Ok(Self {
            config: Config::incluster()?,
            proxy: None,
            plugin: None,
        })
    }

    /// Uses the kubeconfig's current context, and adds each file that it reads to `files`.
    pub fn read(
        path: &Path,
        server: Option<&str>,
        files: &mut WatchedFiles,
    ) -> Result<Self, BoxError> {
        let mut kubeconfig = parse(path, files)?;
        let (cluster, user) = current(&mut kubeconfig);
        let proxy_url = cluster.as_ref().and_then(|its| its.proxy_url.clone());
        if let Some(cluster) = cluster {
            cluster.server = server.map(String::from).or(cluster.server.take());
            prepare_cluster(cluster, files)?;
        }
        if let Some(user) = user {
            prepare_user(user, files)?;
        }
        let mut config = Config::try_from(kubeconfig)?;
        let (server, user) = (&config.cluster_url, &mut config.auth_info);
        if !matches!(server.scheme_str(), Some("https" | "http")) {
            return Err("its server is not an https or http URL".into());
        }
        Ok(Self {
            proxy: Proxy::choose(server, proxy_url, |name| std::env::var(name).ok())?,
            plugin: user.exec.take().filter(|_| !has_credential(user)),
            config,
        })
    }
}

/// kubectl runs a user's exec plugin only if the user has no other credential.
fn has_credential(user: &AuthInfo) -> bool {
    let certificates = [&user.client_certificate, &user.client_certificate_data];
    let has_certificate = certificates.into_iter().flatten().any(|it| !it.is_empty());
    let has_key = user.client_key.is_some() || user.client_key_data.is_some();
    has_certificate && has_key
        || user.token.is_some()
        || user.password.is_some()
        || user.auth_provider.is_some()
}

fn parse(path: &Path, files: &mut WatchedFiles) -> Result<Kubeconfig, BoxError> {
    // kube's parser has no size limits that we could set, so the file is checked with ours first.
    if let Err(error @ yaml::Error::TooLarge) = yaml::parse::<Kubeconfig>(&files.read(path)?) {
        return Err(format!("it {error}").into());
    }
    // kube's error is dropped because it quotes the line, which may hold a key. kube also panics on
    // truncated UTF-16.
    match panics::catch(|| Kubeconfig::read_from(path)) {
        Ok(Ok(kubeconfig)) => Ok(kubeconfig),
        _ => Err("it is not YAML in the form of a kubeconfig".into()),
    }
}

fn current(kubeconfig: &mut Kubeconfig) -> (Option<&mut Cluster>, Option<&mut AuthInfo>) {
    let mut contexts = kubeconfig.contexts.iter();
    let named = contexts.find(|each| Some(&each.name) == kubeconfig.current_context.as_ref());
    let Some(context) = named.and_then(|named| named.context.as_ref()) else {
        return (None, None);
    };
    let (mut clusters, mut users) = (
        kubeconfig.clusters.iter_mut(),
        kubeconfig.auth_infos.iter_mut(),
    );
    let cluster = clusters.find(|each| each.name == context.cluster);
    let user = users.find(|each| Some(&each.name) == context.user.as_ref());
    (
        cluster.and_then(|named| named.cluster.as_mut()),
        user.and_then(|named| named.auth_info.as_mut()),
    )
}

fn prepare_cluster(cluster: &mut Cluster, files: &mut WatchedFiles) -> Result<(), BoxError> {
    // kubectl accepts a bare `HOST:PORT`, while kube would panic at the first request.
    if let Some(server) = cluster.server.as_mut().filter(|url| !url.contains("://")) {
        server.insert_str(0, "https://");
    }
    if cluster.certificate_authority_data.is_none() {
        watch(
            "certificate-authority",
            &cluster.certificate_authority,
            files,
        )?;
    }
    Ok(())
}

fn prepare_user(user: &mut AuthInfo, files: &mut WatchedFiles) -> Result<(), BoxError> {
    if user.client_certificate_data.is_none() {
        watch("client-certificate", &user.client_certificate, files)?;
    }
    if user.client_key_data.is_none() {
        watch("client-key", &user.client_key, files)?;
    }
    user.token.take_if(|token| token.expose_secret().is_empty());
    // The token file is read here, because kube would keep its final newline and see a new token up to
    // a minute late.
    if let Some(path) = user.token_file.take() {
        let token =
            files.read_token(path.as_ref()).and_then(|token| {
                match String::from_utf8_lossy(&token).trim() {
                    "" => Err("it is empty".into()),
                    token => Ok(token.to_owned()),
                }
            });
        match token {
            Ok(token) => user.token = Some(token.into()),
            Err(_) if user.token.is_some() => {}
            Err(why) => return Err(format!("cannot read its tokenFile {path}: {why}").into()),
        }
    }
    Ok(())
}

fn watch(field: &str, path: &Option<String>, files: &mut WatchedFiles) -> Result<(), BoxError> {
    if let Some(path) = path {
        let content = files.read(path.as_ref());
        content.map_err(|why| format!("cannot read its {field} {path}: {why}"))?;
    }
    Ok(())
}
