//! Keeps the serving certificate current: renews a self-made one, and follows the files of a given one.

use std::{
    convert::Infallible,
    fs::{self, File},
    io::{self, Read},
    net::IpAddr,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use webpki::KeyUsage;

use super::{
    CHECK,
    authority::{self, Pem},
    tls,
};
use crate::{
    Options, SyncedKind, api::Side, client::Backoff, controllers::service, object::Names,
    runtime::Runtime,
};

/// A self-made certificate is renewed at this age, which leaves two thirds of its life.
const RENEWAL_AGE: Duration = Duration::from_secs(authority::LIFE.as_secs() / 3);
/// The files are read this often, since file events miss the swap by which a mounted Secret is updated.
const FILES_INTERVAL: Duration = Duration::from_secs(1);
const SECRET_INTERVAL: Duration = Duration::from_secs(60);
const LARGEST_FILE: u64 = 64 << 10;
/// Only the leader writes the webhook's configuration, so a standby must not wait for that for ever.
const LONGEST_HANDOVER: Duration = Duration::from_secs(60);
/// An API server gets this long to act on a configuration that it has stored.
const SETTLING: Duration = Duration::from_secs(3);

/// Each handshake takes the certificate that is current, and open connections keep theirs.
#[derive(Debug, Default)]
pub(super) struct Certificate(Mutex<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }
}

struct Serving {
    /// These are the given files, or the authority of a self-made certificate.
    source: Pem,
    since: SystemTime,
    key: Arc<CertifiedKey>,
    /// A client that trusts this PEM accepts the certificate.
    authority: String,
}

impl Certificate {
    pub async fn keep_current(&self, runtime: &Runtime, options: &Options) -> Infallible {
        let names = runtime.inspect(|context| context.planner.names.clone());
        let files = options
            .tls_cert_file
            .as_ref()
            .zip(options.tls_private_key_file.as_ref());
        if files.is_none() {
            // The Secret's owner is known once the host is listed.
            runtime.health.until_cleared(Side::Host.as_str()).await;
        }
        let (mut serving, mut last_fault, mut failures) = (None::<Serving>, None, 0);
        loop {
            let source = match (files, &serving) {
                (Some((certificates, key)), _) => read_files(certificates, key),
                // While writes are held the host may be the wrong one, or the Secret may have gone with its owner.
                (None, Some(serving)) if !runtime.health.holds().is_empty() => {
                    Ok(serving.source.clone())
                }
                (None, _) => authority::read_or_make(runtime).await,
            };
            let mut fault = source.as_ref().err().cloned();
            // A renewal does not wait for a host that is away.
            if let Some(source) = source
                .ok()
                .or_else(|| Some(serving.as_ref()?.source.clone()))
            {
                match next(serving.as_ref(), source, &names, options, SystemTime::now()) {
                    Ok(None) => {}
                    Ok(Some(new)) => {
                        self.change(serving.as_ref(), &new, runtime, options).await;
                        serving = Some(new);
                    }
                    Err(why) => fault = Some(why),
                }
            }
            match &fault {
                Some(why) if serving.is_none() => {
                    runtime.health.fail(CHECK, "", why.clone(), false)
                }
                Some(why) if fault != last_fault => warn!(why, "keeping the serving certificate"),
                _ => {}
            }
            failures = if fault.is_some() { failures + 1 } else { 0 };
            last_fault = fault;
            sleep(match (files, failures) {
                (Some(_), _) => FILES_INTERVAL,
                (None, 0) => SECRET_INTERVAL,
                (None, _) => Backoff::of_connection(Side::Host).pause(failures, None),
            })
            .await;
        }
    }

    /// The API server must trust a new authority before it meets its certificate, or it would refuse Services.
    async fn change(
        &self,
        old: Option<&Serving>,
        new: &Serving,
        runtime: &Runtime,
        options: &Options,
    ) {
        if let Some(old) = old.filter(|old| old.authority != new.authority)
            && options.sync.contains(&SyncedKind::Services)
        {
            let both = format!("{}{}", old.authority, new.authority);
            runtime.set_serving_authority(&both);
            let stored = async {
                while !service::trusts(runtime, &both) {
                    sleep(FILES_INTERVAL).await;
                }
            };
            timeout(LONGEST_HANDOVER, stored).await.ok();
            sleep(SETTLING).await;
        }
        *self.0.lock() = Some(new.key.clone());
        runtime.set_serving_authority(&new.authority);
        runtime.health.pass(CHECK, "");
        info!("serving a new certificate");
    }
}

/// Returns the certificate that must replace the current one, if any must.
fn next(
    current: Option<&Serving>,
    source: Pem,
    names: &Names,
    options: &Options,
    now: SystemTime,
) -> Result<Option<Serving>, String> {
    let is_given = options.tls_cert_file.is_some();
    // A clock that has jumped back also calls for a new certificate.
    let is_young = |since| now.duration_since(since).is_ok_and(|age| age < RENEWAL_AGE);
    if current.is_some_and(|it| it.source == source && (is_given || is_young(it.since))) {
        return Ok(None);
    }
    let address = options
        .kubelet_endpoint()
        .ok_or("there is no address to advertise")?
        .ip();
    let key = if is_given {
        let key = parse(&source)?;
        // An API server always checks a webhook's certificate, but a kubelet's only if it is told to.
        if options.sync.contains(&SyncedKind::Services) && !is_for(&key, address) {
            return Err(format!(
                "--tls-cert-file must name the IP {address}, or the API server will not call the webhook for Services"
            ));
        }
        key
    } else {
        self_made(names, &source, address, now).map_err(|why| {
            format!(
                "the authority in the Secret {}-ca is damaged, so delete that: {why}",
                names.record_name()
            )
        })?
    };
    // Go trusts whatever certificate a bundle holds, even if it is no authority's.
    let last = key
        .cert
        .last()
        .map(|it| BASE64_STANDARD.encode(it))
        .unwrap_or_default();
    let lines = Vec::from_iter(last.as_bytes().chunks(64).map(String::from_utf8_lossy)).join("\n");
    let authority = format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n");
    Ok(Some(Serving {
        source,
        since: now,
        key: Arc::new(key),
        authority,
    }))
}

fn self_made(
    names: &Names,
    authority: &Pem,
    address: IpAddr,
    now: SystemTime,
) -> Result<CertifiedKey, String> {
    let key = parse(
        &authority::issue(names, authority, address, now).map_err(|error| error.to_string())?,
    )?;
    verify(&key, &authority.certificates, now).map_err(|error| error.to_string())?;
    Ok(key)
}

fn verify(key: &CertifiedKey, authority: &str, now: SystemTime) -> Result<(), webpki::Error> {
    let now = UnixTime::since_unix_epoch(
        now.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default(),
    );
    tls::verify(
        &key.cert,
        &tls::authorities(authority.as_bytes()),
        KeyUsage::server_auth(),
        now,
    )
    .map(drop)
}

/// The parser's own errors are left out, since they can quote the key.
fn parse(pem: &Pem) -> Result<CertifiedKey, String> {
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(pem.certificates.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or("the certificate's file holds no certificate in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(pem.key.as_bytes());
    let key = key.map_err(|_| "the key's file holds no private key in PEM, or an encrypted one")?;
    CertifiedKey::from_der(chain, key, &tls::provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => "the private key is not the certificate's".into(),
        other => format!("the certificate or its key cannot be used: {other}"),
    })
}

fn is_for(key: &CertifiedKey, address: IpAddr) -> bool {
    let first = key.end_entity_cert().and_then(ParsedCertificate::try_from);
    first.is_ok_and(|first| verify_server_name(&first, &address.into()).is_ok())
}

fn read_files(certificates: &Path, key: &Path) -> Result<Pem, String> {
    let read =
        |path| read_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()));
    Ok(Pem {
        certificates: read(certificates)?,
        key: read(key)?,
    })
}

fn read_file(path: &Path) -> io::Result<String> {
    // Opening a pipe would block the thread.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?
        .take(LARGEST_FILE + 1)
        .read_to_end(&mut bytes)? as u64
        > LARGEST_FILE
    {
        return Err(io::Error::other(format!(
            "it is larger than {} KiB",
            LARGEST_FILE >> 10
        )));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    fn setting(address: &str) -> (Names, Options) {
        let options = Options {
            tls_listen: Some(format!("{address}:10250").parse().unwrap()),
            sync: vec![SyncedKind::Services],
            ..Options::default()
        };
        (Names::new("vc", "team"), options)
    }

    #[test]
    fn for_twenty_years_the_first_bundle_verifies_each_certificate() {
        let (names, options) = setting("192.0.2.1");
        let (authority, start) = (authority::make(&names).unwrap(), SystemTime::now());
        let renew = |current: Option<&Serving>, now| {
            next(current, authority.clone(), &names, &options, now).unwrap()
        };
        let first = renew(None, start).unwrap();
        let (mut serving, mut renewals) = (renew(None, start).unwrap(), 0);

        for now in (0..20 * 36).map(|step| start + DAY * 10 * step) {
            assert_eq!(verify(&serving.key, &first.authority, now), Ok(()));
            if let Some(new) = renew(Some(&serving), now) {
                (serving, renewals) = (new, renewals + 1);
            }
            assert_eq!(serving.authority, first.authority);
        }

        assert_eq!(renewals, 239);
        assert!(is_for(&serving.key, [192, 0, 2, 1].into()));
        assert!(verify(&first.key, &first.authority, start + DAY * 91).is_err());
    }

    #[test]
    fn a_certificate_that_cannot_work_is_refused_with_its_cause() {
        let (names, mut options) = setting("192.0.2.1");
        let (now, [authority, other]) = (
            SystemTime::now(),
            [(); 2].map(|()| authority::make(&names).unwrap()),
        );
        let issue =
            |last| authority::issue(&names, &authority, [192, 0, 2, last].into(), now).unwrap();
        let with_key = |pem: Pem, key: &str| Pem {
            key: key.into(),
            ..pem
        };
        let fault = |source, options: &Options| {
            next(None, source, &names, options, now)
                .err()
                .unwrap_or_default()
        };

        assert!(
            fault(with_key(authority.clone(), &other.key), &options)
                .contains("pod-syncer-vc-ca is damaged")
        );
        options.tls_cert_file = Some("tls.crt".into());
        assert_eq!(fault(issue(1), &options), "");
        for (source, cause) in [
            (issue(2), "must name the IP 192.0.2.1"),
            (with_key(issue(1), &other.key), "not the certificate's"),
            (with_key(issue(1), "hunter2"), "no private key"),
            (
                Pem {
                    certificates: String::new(),
                    ..issue(1)
                },
                "no certificate",
            ),
        ] {
            assert!(fault(source, &options).contains(cause), "{cause}");
        }
    }
}
