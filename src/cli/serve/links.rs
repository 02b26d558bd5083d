//! The flags that link a broker with others.

use std::time::Duration;

use clap::Args;

use crate::cli::failure::Failure;
use crate::compile::Program;
use crate::server::{
    LinkAddress, LinkSettings, MAX_MIRRORS, MirrorSetting, duration, is_broker_name, undeclared_mirror,
};
use crate::syntax::parse_duration;

const NAME_HELP: &str = "a name is up to 64 letters, digits, `-`, `_` and `.`, such as north";
const MAX_ADDRESSES: usize = 999;

#[derive(Args)]
#[command(next_help_heading = "Links")]
pub(super) struct LinkFlags {
    /// This broker's name among linked ones. With a name, it lets others link to it
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Take what is wanted here from this broker, and wait for its clock. Add ?token-file=FILE if it needs a token
    #[arg(long, value_name = "URL")]
    link: Vec<String>,
    /// Exchange what is wanted with this broker, both ways, with no wait for its clock
    #[arg(long, value_name = "URL")]
    peer: Vec<String>,
    /// How long the clock waits for a link that is down, or `forever`
    #[arg(long, value_name = "SPAN", default_value = "5m", value_parser = parse_wait)]
    link_wait: Wait,
    /// Fill this table from a linked broker's, and not from its file
    #[arg(long, value_name = "[BROKER:]TABLE", value_parser = parse_mirror)]
    mirror: Vec<MirrorSetting>,
}

/// `None` is for ever.
#[derive(Clone)]
struct Wait(Option<Duration>);

impl LinkFlags {
    pub fn settings(self) -> Result<LinkSettings, Failure> {
        let mut addresses: Vec<LinkAddress> = Vec::new();
        for (flag, texts, is_peer) in [("--link", &self.link, false), ("--peer", &self.peer, true)] {
            for text in texts {
                let address =
                    LinkAddress::parse(text, is_peer).map_err(|error| Failure::usage(format!("{flag}: {error}")))?;
                if addresses.iter().any(|earlier| earlier.url == address.url) {
                    return Err(Failure::usage(format!("{} is linked to twice", address.url.text)).help("keep one"));
                }
                addresses.push(address);
            }
        }
        if addresses.len() > MAX_ADDRESSES || self.mirror.len() > MAX_MIRRORS {
            return Err(Failure::usage(format!(
                "a broker takes up to {MAX_ADDRESSES} links and {MAX_MIRRORS} mirrors"
            )));
        }
        if self.name.is_none() && !(addresses.is_empty() && self.mirror.is_empty()) {
            return Err(Failure::usage("a linked broker needs a name").help("add --name, as in --name centre"));
        }
        for (position, MirrorSetting { table, broker }) in self.mirror.iter().enumerate() {
            if self.mirror[..position].iter().any(|earlier| earlier.table == *table) {
                return Err(Failure::usage(format!("`{table}` is mirrored twice")).help("keep one"));
            }
            if addresses.is_empty() && broker.is_none() {
                let help =
                    format!("add --link, or name a peer that connects to this broker, as in --mirror north:{table}");
                return Err(Failure::usage(format!("there is no broker to mirror `{table}` from")).help(help));
            }
        }
        Ok(LinkSettings { name: self.name, addresses, wait: self.link_wait.0, mirrors: self.mirror })
    }
}

pub(super) fn check_mirrors(settings: &LinkSettings, program: &Program) -> Result<(), Failure> {
    let is_declared = |table: &str| program.table_files().any(|(id, _)| program.rules[id].name == table);
    match settings.mirrors.iter().find(|mirror| !is_declared(&mirror.table)) {
        Some(MirrorSetting { table, .. }) => {
            Err(Failure::usage(format!("`{table}` cannot be mirrored")).help(undeclared_mirror(table)))
        }
        None => Ok(()),
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    if is_broker_name(text) { Ok(text.into()) } else { Err(NAME_HELP) }
}

fn parse_wait(text: &str) -> Result<Wait, String> {
    if text == "forever" {
        return Ok(Wait(None));
    }
    let span = parse_duration(text).map_err(|_| "write a span such as 5m, or `forever`")?;
    Ok(Wait(Some(duration(span))))
}

fn parse_mirror(text: &str) -> Result<MirrorSetting, &'static str> {
    match text.split_once(':') {
        Some((broker, table)) => Ok(MirrorSetting { table: table.into(), broker: Some(parse_name(broker)?) }),
        None => Ok(MirrorSetting { table: text.into(), broker: None }),
    }
}
