use kube::{Client, Config, config::Kubeconfig};

pub type Error = Box<dyn std::error::Error>;

/// A client that leaves retrying to its user.
pub async fn connect(kubeconfig: &str) -> Result<Client, Error> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default())
            .await?;
    config.default_retry = false;
    Ok(config.try_into()?)
}
