//! The authorities that vouch for a registry, and the certificate that we show it, from PEM or PKCS12 files.

use std::{fmt::Display, io::Read};

use openssl::{
    pkcs12::Pkcs12,
    pkey::{PKey, Private},
    x509::X509,
};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsProvider};

use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;
const JKS_MAGIC: &[u8] = b"\xfe\xed\xfe\xed";
/// PKCS12 is one ASN.1 sequence, of more than 255 bytes.
const PKCS12_STARTS: [&[u8]; 3] = [b"\x30\x80", b"\x30\x82", b"\x30\x83"];

/// `property` takes a key without its `schema.registry.`.
pub fn config<'a>(property: impl Fn(&str) -> Option<&'a str>) -> Result<TlsConfig> {
    let file = |keys: [&str; 2], passwords: &[&str]| {
        let password =
            passwords.iter().find_map(|key| property(key).filter(|it| !it.contains('\0'))).unwrap_or_default();
        keys.into_iter().find_map(&property).map(|path| File { path, password })
    };
    let roots = match file(["ssl.ca.location", "ssl.truststore.location"], &["ssl.truststore.password"]) {
        Some(authorities) => RootCerts::new_with_certs(&authorities.certificates()?),
        None => RootCerts::PlatformVerifier,
    };
    let passwords = ["ssl.keystore.password", "ssl.key.password"];
    let chain = file(["ssl.certificate.location", "ssl.keystore.location"], &passwords);
    let identity = match (chain, file(["ssl.key.location", "ssl.keystore.location"], &passwords)) {
        (Some(chain), key) => Some(ClientCert::new_with_certs(&chain.certificates()?, key.unwrap_or(chain).key()?)),
        (None, Some(_)) => {
            let cause = "the schema registry's client key has no certificate";
            return Err(Error::new(cause, "set schema.registry.ssl.certificate.location too"));
        }
        (None, None) => None,
    };
    Ok(TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).client_cert(identity).build())
}

#[derive(Clone, Copy)]
struct File<'a> {
    path: &'a str,
    password: &'a str,
}

impl File<'_> {
    fn certificates(self) -> Result<Vec<Certificate<'static>>> {
        let ders = self.contents("a certificate")?.0.iter().filter_map(|it| it.to_der().ok()).collect::<Vec<_>>();
        if ders.is_empty() {
            return Err(self.unusable("a certificate", &"it holds none"));
        }
        Ok(ders.iter().map(|der| Certificate::from_der(der).to_owned()).collect())
    }

    /// ureq hands any key to OpenSSL as if it were PKCS8, so it has to be.
    fn key(self) -> Result<PrivateKey<'static>> {
        let pem = self.contents("a private key")?.1.and_then(|key| key.private_key_to_pem_pkcs8().ok());
        pem.and_then(|pem| PrivateKey::from_pem(&pem).ok())
            .ok_or_else(|| self.unusable("a private key", &"it holds none, or the password is wrong"))
    }

    fn contents(self, wanted: &str) -> Result<(Vec<X509>, Option<PKey<Private>>)> {
        let mut bytes = Vec::new();
        std::fs::File::open(self.path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|why| self.unusable(wanted, &why))?;
        if bytes.starts_with(JKS_MAGIC) {
            return Err(Error::new(
                format!("{} is a JKS store, which topicdrift does not read", self.path),
                "convert it: keytool -importkeystore -srckeystore in.jks -destkeystore out.p12 -deststoretype PKCS12",
            ));
        }
        if PKCS12_STARTS.iter().any(|start| bytes.starts_with(start)) {
            let store = Pkcs12::from_der(&bytes).and_then(|store| store.parse2(self.password));
            let store = store.map_err(|_| self.unusable(wanted, &"it is not PKCS12, or the password is wrong"))?;
            return Ok((store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect(), store.pkey));
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        // With a password, even an empty one, OpenSSL never prompts for it.
        let key = PKey::private_key_from_pem_passphrase(text.as_bytes(), self.password.as_bytes());
        Ok((X509::stack_from_pem(text.as_bytes()).unwrap_or_default(), key.ok()))
    }

    fn unusable(self, wanted: &str, why: &dyn Display) -> Error {
        Error::new(
            format!("cannot read {wanted} from {}: {why}", self.path),
            "give a PEM or PKCS12 file, and any password as schema.registry.ssl.truststore.password, \
             .keystore.password or .key.password",
        )
    }
}
