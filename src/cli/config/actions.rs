//! Reads a configuration's `[[action]]` tables.

use std::time::Duration;

use reqwest::header::HeaderName;
use toml::de::DeValue;

use super::file::{ConfigFile, Entry};
use super::flags::ACTIONS;
use crate::actions::{
    Action, CommandTarget, Escape, FileTarget, JsonTemplate, MailServer, MailTarget, Target, Template, Text, Trigger,
    WebhookTarget,
};
use crate::broker::Globs;
use crate::cli::failure::Failure;
use crate::cli::flags::parse_timeout;
use crate::compile::Program;
use crate::connectors::webhook::{ANSWER_TIMEOUT, SigningSecret};
use crate::secret::Secret;
use crate::server::duration;
use crate::syntax::quote;

const COMMON_KEYS: [&str; 4] = ["name", "on", "where", "at_most"];
const LONGEST_NAME: usize = 64;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_TRIES: u32 = 3;

struct Kind {
    /// The key that chooses it.
    key: &'static str,
    other_keys: &'static [&'static str],
    read: ReadTarget,
}

/// It is also given the entry of the kind's own key.
type ReadTarget = fn(&ActionTable<'_>, Entry<'_>) -> Result<Box<dyn Target>, Failure>;

const KINDS: [Kind; 4] = [
    Kind { key: "webhook", other_keys: &["json", "headers", "secret", "ca", "timeout"], read: webhook },
    Kind { key: "command", other_keys: &["timeout", "tries"], read: command },
    Kind {
        key: "mail",
        other_keys: &["from", "subject", "body", "smtp", "user", "password", "tls", "ca", "timeout"],
        read: mail,
    },
    Kind { key: "file", other_keys: &["line"], read: file },
];

struct ActionTable<'f> {
    config: &'f ConfigFile,
    heading: Entry<'f>,
    entries: Vec<Entry<'f>>,
}

impl ConfigFile {
    pub fn actions(&self) -> Result<Vec<Action>, Failure> {
        let mut actions: Vec<Action> = Vec::new();
        for table in self.action_tables()? {
            let action = table.read()?;
            if actions.iter().any(|earlier| earlier.trigger.name == action.trigger.name) {
                return Err(table.require("name")?.fault("an earlier action has the same name"));
            }
            actions.push(action);
        }
        Ok(actions)
    }

    /// Refuses a `where` that is not valid. `actions` are this file's.
    pub fn check_conditions(&self, actions: &[Action], program: &Program) -> Result<(), Failure> {
        for (table, action) in self.action_tables()?.iter().zip(actions) {
            if let Err(error) = action.trigger.filter(program) {
                let failure = table.require("where")?.fault("it is not a valid condition");
                return Err(failure.with_details(&error.to_string()));
            }
        }
        Ok(())
    }

    /// Refuses an action that names what these rules will never give it. `actions` are this file's.
    pub fn check_against_rules(&self, actions: &[Action], program: &Program, has_links: bool) -> Result<(), Failure> {
        for (table, action) in self.action_tables()?.iter().zip(actions) {
            if let Some(mismatch) = action.trigger.mismatches(program, has_links).first() {
                return Err(table.heading.failure(mismatch));
            }
        }
        Ok(())
    }

    fn action_tables(&self) -> Result<Vec<ActionTable<'_>>, Failure> {
        let mut tables = Vec::new();
        for heading in self.entries().iter().filter(|entry| entry.key == ACTIONS).flat_map(Entry::items) {
            let entries = heading.members().ok_or_else(|| heading.fault("write each action under `[[action]]`"))?;
            Entry::check_distinct(&entries)?;
            tables.push(ActionTable { config: self, heading, entries });
        }
        Ok(tables)
    }
}

impl<'f> ActionTable<'f> {
    fn get(&self, key: &str) -> Option<Entry<'f>> {
        self.entries.iter().find(|entry| entry.key.replace('-', "_") == key).copied()
    }

    fn require(&self, key: &str) -> Result<Entry<'f>, Failure> {
        self.get(key).ok_or_else(|| self.heading.failure(format!("this action needs the key {}", quote(key))))
    }

    /// `None` if the key is absent.
    fn parse<T, E: std::fmt::Display>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        self.get(key).map(|entry| parse(&entry.text()?).map_err(|error| entry.fault(error))).transpose()
    }

    fn timeout(&self, default: Duration) -> Result<Duration, Failure> {
        Ok(self.parse("timeout", parse_timeout)?.map_or(default, duration))
    }

    fn template(&self, key: &str, default: &str, escape: Escape) -> Result<Template, Failure> {
        let given = self.parse(key, |source| Template::new(source, escape))?;
        Ok(given.unwrap_or_else(|| Template::new(default, escape).expect("it is valid")))
    }

    fn read(&self) -> Result<Action, Failure> {
        let kind = self.kind()?;
        let name_entry = self.require("name")?;
        let name = name_entry.text()?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(name_entry.fault("it is up to 64 ASCII letters, digits, `.`, `_` and `-`"));
        }
        let on = self.require("on")?;
        let target = (kind.read)(self, self.require(kind.key)?)?;
        let trigger = Trigger {
            name,
            on: Globs::parse(&texts(on)?.join(",")).map_err(|error| on.fault(error))?,
            condition: self.get("where").map(|entry| entry.text()).transpose()?,
            fields: target.templates().into_iter().flat_map(Template::fields).collect(),
        };
        Ok(Action { trigger, at_most: self.parse("at_most", str::parse)?, target })
    }

    /// Also refuses any key that its kind does not have.
    fn kind(&self) -> Result<&'static Kind, Failure> {
        let chosen: Vec<&Kind> = KINDS.iter().filter(|kind| self.get(kind.key).is_some()).collect();
        if let [first, second, ..] = chosen[..] {
            let cause = format!("an action does one thing, and this has `{}` too", first.key);
            return Err(self.require(second.key)?.fault(cause).help("make two actions"));
        }
        let possible = if chosen.is_empty() { KINDS.iter().collect() } else { chosen.clone() };
        let of_kinds = possible.iter().flat_map(|kind| kind.other_keys.iter().chain([&kind.key]));
        let known: Vec<&str> = of_kinds.chain(&COMMON_KEYS).copied().collect();
        if let Some(unknown) = self.entries.iter().find(|entry| !known.contains(&&*entry.key.replace('-', "_"))) {
            let failure = unknown.unknown("this action", known);
            let help = format!("{}; flags go above the first `[[action]]`", failure.help);
            return Err(failure.help(help));
        }
        let needed = "this action needs one of the keys `webhook`, `command`, `mail` and `file`";
        chosen.first().copied().ok_or_else(|| self.heading.failure(needed))
    }
}

fn texts(entry: Entry<'_>) -> Result<Vec<String>, Failure> {
    entry.items().iter().map(Entry::text).collect()
}

fn template_or_secret(entry: Entry<'_>, escape: Escape) -> Result<Text, Failure> {
    Ok(match entry.secret()? {
        Secret::Written(source) => {
            Text::Template(Template::new(&source, escape).map_err(|error| entry.fault(error))?.into())
        }
        secret => Text::Secret(secret),
    })
}

fn webhook(table: &ActionTable<'_>, url: Entry<'_>) -> Result<Box<dyn Target>, Failure> {
    let authorities = table.get("ca").map(|entry| entry.path()).transpose()?;
    let text = template_or_secret(url, Escape::UrlComponent)?;
    let target = WebhookTarget::new(text, authorities.as_deref(), table.timeout(ANSWER_TIMEOUT)?);
    let mut target = target.map_err(|error| url.fault(error))?;
    target.json = table.get("json").map(json_template).transpose()?;
    table.parse("secret", |text| SigningSecret::parse(text.into()))?;
    target.signing_secret = table.get("secret").map(|entry| entry.secret()).transpose()?;
    if let Some(headers) = table.get("headers") {
        for header in headers.members().ok_or_else(|| headers.fault(r#"write { NAME = "VALUE", … }"#))? {
            let name = HeaderName::try_from(header.key).map_err(|_| header.fault("it is not the name of a header"))?;
            if header.text()?.contains(char::is_control) {
                return Err(header.fault("a header's value is one line"));
            }
            target.headers.push((name, template_or_secret(header, Escape::ControlCharacters)?));
        }
    }
    Ok(Box::new(target))
}

fn json_template(entry: Entry<'_>) -> Result<JsonTemplate, Failure> {
    Ok(match entry.value {
        DeValue::Array(_) => {
            JsonTemplate::List(entry.items().into_iter().map(json_template).collect::<Result<_, _>>()?)
        }
        DeValue::Table(_) => {
            let members = entry.members().unwrap_or_default().into_iter();
            let member = |member: Entry<'_>| Ok((member.key.to_owned(), json_template(member)?));
            JsonTemplate::Object(members.map(member).collect::<Result<_, Failure>>()?)
        }
        DeValue::String(_) | DeValue::Datetime(_) => JsonTemplate::Text(
            Template::new(&entry.text()?, Escape::Nothing).map_err(|error| entry.fault(error))?.into(),
        ),
        DeValue::Boolean(_) | DeValue::Integer(_) | DeValue::Float(_) => {
            let text = entry.text()?.trim_start_matches('+').to_owned();
            serde_json::from_str::<serde_json::Value>(&text).map_err(|_| entry.fault("JSON has no such number"))?;
            JsonTemplate::Literal(text)
        }
    })
}

fn command(table: &ActionTable<'_>, words: Entry<'_>) -> Result<Box<dyn Target>, Failure> {
    if !words.is_list() {
        return Err(words.fault(r#"no shell splits it, so write a list, such as ["ban-address", "{{ ip }}"]"#));
    }
    if let Some(secret) = words.items().iter().find(|word| word.members().is_some()) {
        return Err(secret.fault("other users can see a program's arguments, so they take no secret"));
    }
    let tries = table.parse("tries", str::parse::<std::num::NonZero<u32>>)?.map_or(DEFAULT_TRIES, Into::into);
    let target = CommandTarget::new(&texts(words)?, table.config.folder(), table.timeout(DEFAULT_TIMEOUT)?, tries);
    Ok(Box::new(target.map_err(|error| words.fault(error))?))
}

fn mail(table: &ActionTable<'_>, recipients: Entry<'_>) -> Result<Box<dyn Target>, Failure> {
    let mailbox = |entry: &Entry<'_>| {
        let text = entry.text()?;
        let parsed = text.parse().ok().filter(|_| !Template::has_placeholder(&text));
        parsed.ok_or_else(|| entry.fault("write one address, with no template, such as ops@example.com"))
    };
    let to: Vec<_> = recipients.items().iter().map(mailbox).collect::<Result<_, _>>()?;
    if to.is_empty() {
        return Err(recipients.fault("it needs an address"));
    }
    let login = match (table.get("user"), table.get("password")) {
        (None, None) => None,
        _ => Some((table.require("user")?.text()?, table.require("password")?.secret()?)),
    };
    let uses_tls = table.get("tls").map_or(Ok(true), |entry| entry.boolean())?;
    let authorities = table.get("ca").map(|entry| entry.path()).transpose()?;
    let address = table.require("smtp")?;
    let server = MailServer::new(&address.text()?, uses_tls, authorities.as_deref(), login);
    Ok(Box::new(MailTarget {
        server: server.map_err(|error| address.fault(error))?,
        from: mailbox(&table.require("from")?)?,
        to,
        subject: table.template("subject", "{{ type }}", Escape::ControlCharacters)?,
        body: table.template("body", "{{ sys.json }}", Escape::Nothing)?,
        timeout: table.timeout(DEFAULT_TIMEOUT)?,
    }))
}

fn file(table: &ActionTable<'_>, name: Entry<'_>) -> Result<Box<dyn Target>, Failure> {
    if Template::has_placeholder(&name.text()?) {
        return Err(name.fault("an event may not choose the file"));
    }
    let path = name.path()?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    if let Some(missing) = folder.filter(|folder| !folder.is_dir()) {
        return Err(name.fault(format!("there is no folder {}", missing.display())));
    }
    if path.is_dir() {
        return Err(name.fault(format!("{} is a folder", path.display())));
    }
    Ok(Box::new(FileTarget {
        path,
        line: table.parse("line", |source| Template::new(source, Escape::ControlCharacters))?,
    }))
}
