//! Keeps the authority of the self-made certificate in a host Secret, and issues certificates from it.
//!
//! The authority never expires. So a renewal changes nothing that a client trusts, a restart writes nothing, and
//! all replicas are trusted alike. Each replica's own key never leaves its memory.

use std::{net::IpAddr, time::Duration, time::SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use serde_json::{Value, json};

use crate::{
    Action,
    api::{Address, Resource, Side, json::Json},
    client::serialized,
    object::{Names, marks},
    runtime::Runtime,
};

const DAY: Duration = Duration::from_secs(24 * 3600);
pub(super) const LIFE: Duration = DAY.saturating_mul(90);
const CERTIFICATE: &str = "ca.crt";
const KEY: &str = "ca.key";

/// Holds one or more certificates, and the key of the first, both as PEM.
#[derive(Clone, PartialEq)]
pub(super) struct Pem {
    pub certificates: String,
    pub key: String,
}

/// Returns the authority, and makes it if there is none. Replicas may race for that, and all take the winner's.
///
/// This waits for neither the virtual cluster nor the Lease: an API server that checks its kubelets'
/// certificates needs the Secret before it can start.
pub(super) async fn read_or_make(runtime: &Runtime) -> Result<Pem, String> {
    let names = runtime.inspect(|context| context.planner.names.clone());
    let address = Address::on_host(Resource::SECRET, &format!("{}-ca", names.record_name()));
    let failed = |why: String| format!("cannot keep its authority in the {address}: {why}");
    let mut has_lost_race = false;
    loop {
        let stored = runtime
            .get(&address)
            .await
            .map_err(|error| failed(error.to_string()))?;
        let stored = stored.map(|secret| secret.value());
        let mut desired = match &stored {
            Some(secret) => secret.clone(),
            None => secret(
                &names,
                &address,
                &make(&names).map_err(|error| failed(error.to_string()))?,
            ),
        };
        let authority = from_secret(&names, &desired)
            .ok_or_else(|| failed("it is not one that this syncer made".into()))?;
        let lacks_owner = runtime.inspect(|context| context.owner.is_missing_from(&desired));
        runtime.inspect(|context| context.owner.own(&mut desired));
        let action = match stored {
            None => Action::create(address.clone(), desired),
            Some(current) if lacks_owner => Action::replace(address.clone(), &current, desired),
            Some(_) => return Ok(authority),
        };
        match runtime
            .clients
            .of(Side::Host)
            .write(&action, serialized(&action.body))
            .await
        {
            Ok(_) => return Ok(authority),
            Err(error) if error.code == 409 && !has_lost_race => has_lost_race = true,
            Err(error) => return Err(failed(error.to_string())),
        }
    }
}

fn secret(names: &Names, address: &Address, authority: &Pem) -> Value {
    let mut secret = Resource::SECRET.named(address.key.name());
    secret.annotate(marks::AUTHORITY, Value::from(&*names.cluster));
    let [certificate, key] =
        [&authority.certificates, &authority.key].map(|pem| BASE64_STANDARD.encode(pem));
    secret.put("data", json!({CERTIFICATE: certificate, KEY: key}));
    secret
}

fn from_secret(names: &Names, secret: &Value) -> Option<Pem> {
    let read =
        |key| String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    let authority = Pem {
        certificates: read(CERTIFICATE)?,
        key: read(KEY)?,
    };
    (secret.annotation(marks::AUTHORITY) == Some(&names.cluster)).then_some(authority)
}

fn parameters(names: &Names) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters
        .distinguished_name
        .push(DnType::OrganizationName, &*names.cluster);
    parameters
        .distinguished_name
        .push(DnType::CommonName, "pod-syncer authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

/// rcgen's default curve is P-384, with which each handshake costs several times as much.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

pub(super) fn make(names: &Names) -> Result<Pem, rcgen::Error> {
    let key = new_key()?;
    let certificates = parameters(names).self_signed(&key)?.pem();
    Ok(Pem {
        certificates,
        key: key.serialize_pem(),
    })
}

/// Returns a new serving certificate for the address. The authority's own certificate ends the chain.
pub(super) fn issue(
    names: &Names,
    authority: &Pem,
    address: IpAddr,
    now: SystemTime,
) -> Result<Pem, rcgen::Error> {
    let issuer = Issuer::new(parameters(names), KeyPair::from_pem(&authority.key)?);
    let mut parameters = CertificateParams::default();
    parameters
        .distinguished_name
        .push(DnType::CommonName, "pod-syncer");
    parameters.subject_alt_names = vec![SanType::IpAddress(address)];
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;
    // A client's clock may be behind ours.
    (parameters.not_before, parameters.not_after) = ((now - DAY).into(), (now + LIFE).into());
    let key = new_key()?;
    let certificates = parameters.signed_by(&key, &issuer)?.pem() + &authority.certificates;
    Ok(Pem {
        certificates,
        key: key.serialize_pem(),
    })
}
