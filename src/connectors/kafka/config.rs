//! The settings of a client. The address beats the properties file, and that beats Cantab's defaults.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use super::error::Fault;
use super::properties::{self, Properties};
use crate::connectors::{Address, Error, Reporter};

const DEFAULTS: [(&str, &str); 4] = [
    ("client.id", "cantab"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
    ("sasl.mechanism", "PLAIN"),
];

pub struct ClientSettings {
    /// Those of the file, and then those of the address.
    given: Vec<(String, String)>,
    left_out: Vec<String>,
}

impl ClientSettings {
    pub fn new(address: &Address) -> Result<ClientSettings, Error> {
        let password = address.password()?;
        Ok(ClientSettings::read(address, password).map_err(|fault| fault.at(address))?)
    }

    fn read(address: &Address, password: Option<String>) -> Result<ClientSettings, Fault> {
        let Properties { settings: mut given, left_out } =
            address.option("properties").map(properties::read).transpose()?.unwrap_or_default();
        let of_file = given.iter().rfind(|(name, _)| name == "security.protocol");
        let of_file = of_file.map(|(_, protocol)| protocol.to_lowercase()).unwrap_or_default();
        let has_login = address.user.is_some() || given.iter().any(|(name, _)| name == "sasl.username");
        let protocol = match (has_login || of_file.starts_with("sasl"), address.uses_tls || of_file.ends_with("ssl")) {
            (true, true) => "sasl_ssl",
            (true, false) => "sasl_plaintext",
            (false, true) => "ssl",
            (false, false) => "plaintext",
        };
        let mechanism = address.option("sasl").map(str::to_uppercase);
        if mechanism.as_deref().is_some_and(|name| !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&name)) {
            return Err(Fault::BadOption { option: "sasl", expected: "plain, scram-sha-256 or scram-sha-512" });
        }
        if mechanism.is_some() && !has_login {
            return Err(Fault::BadOption { option: "sasl", expected: "given with a user, as in kafka://USER@HOST" });
        }
        let of_address = [
            ("bootstrap.servers", Some(address.hosts.join(","))),
            ("security.protocol", Some(protocol.into())),
            ("sasl.mechanism", mechanism),
            ("sasl.username", address.user.clone()),
            ("sasl.password", password),
            ("ssl.ca.location", file_of(address, "ca")?),
            ("ssl.certificate.location", file_of(address, "cert")?),
            ("ssl.key.location", file_of(address, "cert-key")?.or(file_of(address, "cert")?)),
        ];
        given.extend(of_address.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        Ok(ClientSettings { given, left_out })
    }

    pub fn report_left_out(&self, address: &Address, reporter: &Reporter) {
        if !self.left_out.is_empty() {
            let names = self.left_out.join(", ");
            reporter.note(&format!("{address}: Cantab sets these itself, whatever its properties say: {names}"), "");
        }
    }

    /// `defaults` are those of one kind of client.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        // Otherwise OpenSSL frees its state as the process exits, under librdkafka's threads.
        openssl_sys::init();
        let mut config = ClientConfig::new();
        for (name, value) in DEFAULTS.iter().chain(defaults) {
            config.set(*name, *value);
        }
        config.extend(self.given.iter().cloned());
        config.set_log_level(RDKafkaLogLevel::Emerg);
        config
    }
}

/// Checks that it can be read, since librdkafka's error would be OpenSSL's.
fn file_of(address: &Address, option: &str) -> Result<Option<String>, Fault> {
    let Some(path) = address.option(option) else { return Ok(None) };
    std::fs::read(path).map_err(|source| Fault::UnreadableFile { path: path.into(), source })?;
    Ok(Some(path.into()))
}
