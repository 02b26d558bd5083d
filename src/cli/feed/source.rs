//! What an `INPUT` argument names.

use std::io;
use std::path::{Path, PathBuf};

use crate::cli::failure::Failure;
#[cfg(connectors)]
use crate::connectors::Address;

pub enum Source {
    /// With no path, it is standard input.
    File {
        path: Option<PathBuf>,
        size: u64,
    },
    Pipe(Option<PathBuf>),
    Tcp(String),
    Udp(String),
    #[cfg(connectors)]
    Broker(Box<Address>),
}

impl Source {
    /// No arguments at all mean standard input.
    pub fn all(arguments: &[PathBuf]) -> Result<Vec<Source>, Failure> {
        match arguments.iter().filter(|argument| argument.as_os_str() == "-").count() {
            _ if arguments.is_empty() => Ok(vec![Source::standard_input()]),
            0 | 1 => arguments.iter().map(|argument| Source::named(argument)).collect(),
            _ => Err(Failure::usage("standard input (`-`) is named twice")),
        }
    }

    fn named(argument: &Path) -> Result<Source, Failure> {
        let text = argument.to_string_lossy();
        if text == "-" {
            return Ok(Source::standard_input());
        }
        #[cfg(connectors)]
        if Address::is_one(&text) {
            return Ok(Source::Broker(Box::new(Address::parse(&text)?)));
        }
        if let Some((scheme, address)) = text.split_once("://").filter(|_| !argument.exists()) {
            let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
            let address = format!("{}:{port}", if host.is_empty() { "127.0.0.1" } else { host });
            return match (scheme, port.parse::<u16>()) {
                ("tcp", Ok(_)) => Ok(Source::Tcp(address)),
                ("udp", Ok(_)) => Ok(Source::Udp(address)),
                _ => Err(Failure::usage(format!("`{text}` is not an input"))
                    .help("to listen, write tcp://HOST:PORT or udp://HOST:PORT")),
            };
        }
        let unreadable = |error: &io::Error| Failure::io(format!("read {text}"), error);
        match argument.metadata().map_err(|error| unreadable(&error))? {
            found if found.is_dir() => {
                Err(unreadable(&io::ErrorKind::IsADirectory.into())
                    .help(format!("name its files, as in {text}/*.jsonl")))
            }
            found if found.is_file() => Ok(Source::File { path: Some(argument.into()), size: found.len() }),
            _ => Ok(Source::Pipe(Some(argument.into()))),
        }
    }

    /// `< file` is a file, with a file's look-ahead.
    fn standard_input() -> Source {
        match Path::new("/dev/stdin").metadata() {
            Ok(found) if found.is_file() => Source::File { path: None, size: found.len() },
            _ => Source::Pipe(None),
        }
    }

    pub fn is_socket(&self) -> bool {
        !matches!(self, Source::File { .. } | Source::Pipe(_))
    }

    pub fn name(&self) -> String {
        match self {
            Source::File { path, .. } | Source::Pipe(path) => {
                path.as_ref().map_or("stdin".into(), |path| path.display().to_string())
            }
            Source::Tcp(address) => format!("tcp://{address}"),
            Source::Udp(address) => format!("udp://{address}"),
            #[cfg(connectors)]
            Source::Broker(address) => address.to_string(),
        }
    }
}
