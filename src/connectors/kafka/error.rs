//! What can go wrong with Kafka, and the remedies.

use std::io;

use rdkafka::error::RDKafkaErrorCode;

use crate::connectors::ConnectorError;

/// `fault` is said after the address.
#[derive(Debug, thiserror::Error)]
#[error("{address}: {fault}")]
pub struct KafkaError {
    pub address: String,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it names no topic")]
    NoTopic,
    #[error("`{0}` cannot be a topic, whose name has only letters, digits, `.`, `_` and `-`")]
    BadTopic(String),
    #[error("an output has one topic")]
    SeveralTopics,
    #[error("`{option}` has to be a field in braces")]
    NotAField { option: String },
    #[error("`{option}` has to be {expected}")]
    BadOption { option: &'static str, expected: &'static str },
    #[error("cannot read {path}: {source}")]
    UnreadableFile { path: String, source: io::Error },
    #[error("{path}:{line}: {cause}")]
    BadProperty { path: String, line: usize, cause: String },
    #[error("its settings are refused: {0}")]
    BadSettings(String),
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("the login failed: {0}")]
    LoginRefused(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("there is no topic `{0}`")]
    UnknownTopic(String),
    #[error("its login is not permitted to use {0}")]
    NotPermitted(String),
    #[error("cannot join the group `{0}`: Kafka did not answer in time")]
    CannotJoin(String),
    #[error("cannot start transactions: {0}")]
    NoTransactions(String),
    #[error("another Cantab has taken over {0}")]
    Fenced(String),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub fn at(self, address: impl ToString) -> KafkaError {
        KafkaError { address: address.to_string(), fault: self }
    }
}

/// The library's own text wraps the cause in its name for the call.
impl From<rdkafka::error::KafkaError> for Fault {
    fn from(error: rdkafka::error::KafkaError) -> Fault {
        use rdkafka::error::KafkaError::{ClientConfig, ClientCreation, Transaction};
        match error {
            // The rest of it is the setting's value, which may be a secret.
            ClientConfig(_, cause, ..) | ClientCreation(cause) => Fault::BadSettings(cause),
            Transaction(error) => Fault::Other(error.string()),
            error => Fault::Other(error.rdkafka_error_code().map_or_else(|| error.to_string(), describe)),
        }
    }
}

/// A code is shown as `Name (Broker: what it means)`.
pub fn describe(code: RDKafkaErrorCode) -> String {
    let text = code.to_string();
    let meaning = text.split_once(": ").map_or(text.as_str(), |(_, meaning)| meaning);
    meaning.strip_suffix(')').unwrap_or(meaning).into()
}

impl ConnectorError for KafkaError {
    fn help(&self) -> String {
        match &self.fault {
            Fault::NoTopic => "after the host, write something like /orders",
            Fault::BadTopic(_) | Fault::SeveralTopics => {
                "an input takes a list, such as /orders,payments; to send rules to topics of their own, give each a \
                 --to with `only=`"
            }
            Fault::NotAField { option } if option == "key" => {
                "write it as in key={order}; the private key for `cert` is `cert-key=FILE`"
            }
            Fault::NotAField { .. } => "write it as in {order}",
            Fault::BadProperty { .. } => "the file takes librdkafka's settings, which lack some of the Java client's",
            Fault::Unreachable(_) => {
                "check the host and the port, whether that wants kafkas:// or a login, and Kafka's advertised.listeners"
            }
            Fault::LoginRefused(_) => "check the user and the password, and name the mechanism with `sasl=`",
            Fault::Tls(_) => "`ca=FILE` names the authorities to trust; a port without TLS takes kafka://",
            Fault::UnknownTopic(_) => "check its name, or create it",
            Fault::NotPermitted(_) => "ask for an ACL; docs/kafka.md lists those that are needed",
            Fault::NoTransactions(_) => {
                "a cluster of under three brokers needs transaction.state.log.replication.factor and \
                 transaction.state.log.min.isr lowered; `transactions=false` sends at least once without them"
            }
            Fault::Fenced(_) => "only one can run at a time; to run both, give each a name of its own",
            _ => "",
        }
        .into()
    }

    fn is_usage(&self) -> bool {
        use Fault::*;
        matches!(
            self.fault,
            NoTopic
                | BadTopic(_)
                | SeveralTopics
                | NotAField { .. }
                | BadOption { .. }
                | UnreadableFile { .. }
                | BadProperty { .. }
                | BadSettings(_)
        )
    }

    fn is_unreachable(&self) -> bool {
        matches!(self.fault, Fault::Unreachable(_))
    }
}
