//! The server's own certificate, as its files had it when they were last read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::{HAS_VERSIONS, TlsError, certificates, mismatch, private_key, provider};

pub struct ServerCertificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    current: Mutex<Loaded>,
}

struct Loaded {
    chain: Vec<CertificateDer<'static>>,
    acceptor: TlsAcceptor,
}

impl ServerCertificate {
    /// Both files are PEM.
    pub fn open(chain_file: &Path, key_file: &Path) -> Result<ServerCertificate, TlsError> {
        let current = Mutex::new(load(chain_file, key_file)?);
        Ok(ServerCertificate { chain_file: chain_file.into(), key_file: key_file.into(), current })
    }

    /// Says whether it has changed. After an error it stays as it was.
    pub fn reload(&self) -> Result<bool, TlsError> {
        let loaded = load(&self.chain_file, &self.key_file)?;
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let has_changed = loaded.chain != current.chain;
        *current = loaded;
        Ok(has_changed)
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).acceptor.clone()
    }
}

fn load(chain_file: &Path, key_file: &Path) -> Result<Loaded, TlsError> {
    let (key, chain) = (private_key(key_file)?, certificates(chain_file)?);
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect(HAS_VERSIONS)
        .with_no_client_auth()
        .with_single_cert(chain.clone(), key)
        .map_err(|error| mismatch(chain_file, key_file, error))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Loaded { chain, acceptor: Arc::new(config).into() })
}
