//! Sets up TLS, and reads who a client certificate names.

use std::sync::Arc;

use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, RootCertStore, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use webpki::{EndEntityCert, KeyUsage};
use yasna::BERReader;

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];
const ORGANIZATION: [u64; 4] = [2, 5, 4, 10];

/// The provider is named here, so that the process needs no default one.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the binary's clients use it too"
)]
pub(super) fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

pub(super) fn config(certificate: Arc<dyn ResolvesServerCert>) -> Result<ServerConfig, Error> {
    let mut config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(ProofOfKey(algorithms())))
        .with_cert_resolver(certificate);
    // HTTP/2 cannot upgrade a connection.
    config.alpn_protocols = vec![b"http/1.1".into()];
    // Kubernetes' clients resume no session, and a stored one would keep a stranger's certificates in memory.
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// Checks only that a client holds its certificate's key. [`verify`] checks the certificate at each request, as a
/// kubelet does, so that a bad one gets a 401 with a reason and can still come with a good token.
#[derive(Debug)]
struct ProofOfKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

/// Returns the authorities in a PEM bundle, and leaves out whatever else it holds.
pub(super) fn authorities(pem: &[u8]) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    store
}

/// Kubernetes reads a certificate's common name as the user, and its organizations as the groups.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Subject {
    pub common_name: String,
    pub organizations: Vec<String>,
}

/// Returns the subject of a chain's first certificate, if one of the authorities vouches for this use of it.
pub(super) fn verify(
    chain: &[CertificateDer],
    authorities: &RootCertStore,
    usage: KeyUsage,
    now: UnixTime,
) -> Result<Subject, webpki::Error> {
    let (first, others) = chain.split_first().ok_or(webpki::Error::BadDer)?;
    let first = EndEntityCert::try_from(first)?;
    first.verify_for_usage(
        algorithms().all,
        &authorities.roots,
        others,
        now,
        usage,
        None,
        None,
    )?;
    subject(first.subject()).map_err(|_| webpki::Error::BadDer)
}

/// Reads the content of a distinguished name, which is a sequence of sets of attributes.
fn subject(content: &[u8]) -> yasna::ASN1Result<Subject> {
    let mut subject = Subject::default();
    let mut read_attribute = |attribute: BERReader| {
        attribute.read_sequence(|parts| {
            let (id, value) = (parts.next().read_oid()?, parts.next().read_tagged_der()?);
            match value.as_str().map(String::from) {
                Some(text) if id.components()[..] == COMMON_NAME => subject.common_name = text,
                Some(text) if id.components()[..] == ORGANIZATION => {
                    subject.organizations.push(text)
                }
                _ => {}
            }
            Ok(())
        })
    };
    let name =
        yasna::construct_der(|der| der.write_sequence(|sets| sets.next().write_der(content)));
    yasna::parse_ber(&name, |name| {
        name.read_sequence_of(|set| set.read_set_of(&mut read_attribute))
    })?;
    Ok(subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Go puts all organizations in one set, and writes plain names as `PrintableString`.
    #[test]
    fn each_organization_is_a_group_however_it_is_written() {
        let attribute = |id: u8, tag: u8, text: &str| {
            let length = text.len() as u8;
            [
                &[0x30, length + 7, 6, 3, 0x55, 4, id, tag, length],
                text.as_bytes(),
            ]
            .concat()
        };
        let set = |attributes: &[Vec<u8>]| {
            [
                vec![0x31, attributes.concat().len() as u8],
                attributes.concat(),
            ]
            .concat()
        };
        let name = [
            set(&[attribute(10, 0x13, "ops"), attribute(10, 0x0c, "dév")]),
            set(&[attribute(11, 0x13, "unit")]),
            set(&[attribute(10, 0x0c, "system:masters")]),
            set(&[attribute(3, 0x13, "ann")]),
        ];

        let subject = subject(&name.concat()).unwrap();

        assert_eq!(subject.common_name, "ann");
        assert_eq!(subject.organizations, ["ops", "dév", "system:masters"]);
    }
}
