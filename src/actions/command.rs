//! An action that runs a program, with no shell.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use super::Target;
use super::template::{Escape, Template, TemplateError, Variables};
use crate::connectors::{Message, SendFailure};
use crate::event::time::format_span;

/// `EX_TEMPFAIL`, by which a program asks to be run again later.
const TRY_LATER: i32 = 75;
/// How much of the end of its standard error goes into a message.
const MAX_SAID: usize = 512;
const SHELLS: [&str; 10] = ["sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh", "su"];
/// Each with the options after which its script comes. A version may follow the name.
const INTERPRETERS: [(&str, &[&str]); 6] = [
    ("python", &["-c"]),
    ("perl", &["-e", "-E", "-ne", "-pe", "-le"]),
    ("ruby", &["-e", "-ne", "-pe"]),
    ("node", &["-e", "--eval", "-p", "--print"]),
    ("php", &["-r"]),
    ("lua", &["-e"]),
];

pub struct CommandTarget {
    program: PathBuf,
    arguments: Vec<Template>,
    /// From this argument on, none can be taken for an option.
    first_operand: usize,
    folder: PathBuf,
    timeout: Duration,
    tries: u32,
    /// The id of the message for which it last failed, and how often it has.
    failures: (String, u32),
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("the command is empty")]
    Empty,
    #[error("an event may not choose the program; put templates in its arguments")]
    TemplateInProgram,
    #[error(
        "there is no program `{0}` that can be run; a command is a list, with the program first and each argument apart"
    )]
    NoProgram(String),
    #[error(
        r#"a shell would run the event's text; pass that after the script, as in ["sh", "-c", 'echo "$1"', "sh", "{{{{ ip }}}}"]"#
    )]
    TemplateInScript,
    #[error(
        "ssh gives its arguments to a shell, which would run the event's text; have the remote program read the event from standard input"
    )]
    TemplateForSsh,
    #[error(
        "the event's text would be run as code; pass it as a later argument, or read the event from standard input"
    )]
    TemplateInCode,
    #[error(transparent)]
    Template(#[from] TemplateError),
}

impl CommandTarget {
    /// It runs in `folder`. An event is set aside once it has failed `tries` times for it.
    pub fn new(words: &[String], folder: &Path, timeout: Duration, tries: u32) -> Result<CommandTarget, CommandError> {
        let (program, arguments) = words.split_first().ok_or(CommandError::Empty)?;
        if Template::has_placeholder(program) {
            return Err(CommandError::TemplateInProgram);
        }
        let mut after_ssh = words.iter().skip_while(|word| name_of(word) != "ssh");
        if after_ssh.any(|word| Template::has_placeholder(word)) {
            return Err(CommandError::TemplateForSsh);
        }
        let script = position_of_script(words);
        if script.is_some_and(|script| Template::has_placeholder(&words[script])) {
            return Err(CommandError::TemplateInScript);
        }
        if script_of_interpreter(words).is_some_and(Template::has_placeholder) {
            return Err(CommandError::TemplateInCode);
        }
        let end_of_options = script.or_else(|| words.iter().position(|word| word == "--"));
        let folder = std::path::absolute(Path::new(".").join(folder)).unwrap_or_default();
        Ok(CommandTarget {
            program: find_program(program, &folder).ok_or_else(|| CommandError::NoProgram(program.clone()))?,
            arguments: arguments.iter().map(|word| Template::new(word, Escape::Nothing)).collect::<Result<_, _>>()?,
            first_operand: end_of_options.unwrap_or(arguments.len()),
            folder,
            timeout,
            tries,
            failures: Default::default(),
        })
    }

    fn arguments(&self, variables: &Variables) -> Result<Vec<String>, SendFailure> {
        let mut arguments = Vec::new();
        for (position, template) in self.arguments.iter().enumerate() {
            let argument = template.render(variables)?;
            let has_become_option = argument.starts_with('-')
                && !template.fixed_start().starts_with('-')
                && !argument[1..].starts_with(|next: char| next.is_ascii_digit());
            if has_become_option && position < self.first_operand {
                let cause =
                    r#"its text starts with `-`, and would be taken for an option; put "--" before that argument"#;
                return Err(SendFailure::set_aside(cause));
            }
            arguments.push(argument);
        }
        Ok(arguments)
    }

    fn start(&self, message: &Message, variables: &Variables) -> Result<ProcessGroup, SendFailure> {
        let mut command = Command::new(&self.program);
        command.args(self.arguments(variables)?).current_dir(&self.folder).env("CANTAB_ID", &message.id);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        command.spawn().map(ProcessGroup).map_err(|error| {
            let cause = format!("cannot run {}: {error}", self.program.display());
            match error.kind() {
                io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong => SendFailure::set_aside(cause),
                _ => SendFailure::retry(cause),
            }
        })
    }

    fn count_failure(&mut self, message: &Message, cause: String) -> SendFailure {
        if self.failures.0 != message.id {
            self.failures = (message.id.clone(), 0);
        }
        self.failures.1 += 1;
        if self.failures.1 < self.tries { SendFailure::retry(cause) } else { SendFailure::set_aside(cause) }
    }
}

#[async_trait]
impl Target for CommandTarget {
    fn templates(&self) -> Vec<&Template> {
        self.arguments.iter().collect()
    }

    fn describe(&self, _: &Message, variables: &Variables) -> Result<String, SendFailure> {
        let mut words = vec![self.program.file_name().unwrap_or_default().to_string_lossy().into_owned()];
        words.extend(self.arguments(variables)?);
        Ok(format!("run {}", serde_json::json!(words)))
    }

    async fn perform(&mut self, message: &Message, variables: &Variables) -> Result<(), SendFailure> {
        let mut process = self.start(message, variables)?;
        let mut said = Vec::new();
        let outcome = timeout(self.timeout, process.finish(&message.json, &mut said)).await;
        let said = String::from_utf8_lossy(said.trim_ascii());
        let with_said = |cause: String| if said.is_empty() { cause } else { format!("{cause}: {said}") };
        let cause = match outcome {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) if status.code() == Some(TRY_LATER) => {
                return Err(SendFailure::retry(with_said("it asked to be run again later".into())));
            }
            Ok(Ok(status)) => format!("it ended with {status}"),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it was killed after {}", format_span(self.timeout.as_nanos() as i64)),
        };
        Err(self.count_failure(message, with_said(cause)))
    }
}

/// If its first process is still running when this is dropped, all that it has started are killed too.
struct ProcessGroup(Child);

impl ProcessGroup {
    /// Gives it the event, and waits for it. It need not read that, and may leave a process that keeps its pipes open.
    async fn finish(&mut self, event: &str, said: &mut Vec<u8>) -> io::Result<ExitStatus> {
        let mut input = self.0.stdin.take().expect("it is piped");
        let mut errors = self.0.stderr.take().expect("it is piped");
        let write = async move { _ = input.write_all(format!("{event}\n").as_bytes()).await };
        let exchange = async { tokio::join!(write, keep_end(&mut errors, said)) };
        tokio::select! {
            biased;
            _ = exchange => self.0.wait().await,
            status = self.0.wait() => status,
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(id) = self.0.id() {
            // SAFETY: it takes plain numbers. The process has not been waited for, so the id is still its group's.
            unsafe { libc::killpg(id as libc::pid_t, libc::SIGKILL) };
        }
    }
}

async fn keep_end(errors: &mut ChildStderr, said: &mut Vec<u8>) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = errors.read(&mut buffer).await {
        said.extend_from_slice(&buffer[..length]);
        said.drain(..said.len().saturating_sub(MAX_SAID));
    }
}

fn name_of(word: &str) -> &str {
    Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Where the text is that a shell's `-c` runs. The shell may come after a program such as `sudo` or `env`.
fn position_of_script(words: &[String]) -> Option<usize> {
    let shell = words.iter().position(|word| SHELLS.contains(&name_of(word)))?;
    let is_script_option = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let option = (shell..words.len()).find(|at| is_script_option(&words[*at]) || words[*at] == "--command")?;
    (option + 1..words.len()).find(|at| !words[*at].starts_with('-'))
}

fn script_of_interpreter(words: &[String]) -> Option<&str> {
    words.iter().enumerate().find_map(|(position, word)| {
        let name = name_of(word).trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
        let (_, options) = INTERPRETERS.iter().find(|(known, _)| *known == name)?;
        words[position..].iter().skip_while(|word| !options.contains(&word.as_str())).nth(1).map(String::as_str)
    })
}

/// A name with a `/` is a path from `folder`, and any other is looked for on the `PATH`.
pub fn find_program(name: &str, folder: &Path) -> Option<PathBuf> {
    let can_run = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    if name.contains('/') {
        return Some(folder.join(name)).filter(can_run);
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|place| folder.join(place).join(name)).find(can_run)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> Result<CommandTarget, CommandError> {
        CommandTarget::new(&shlex::split(line).unwrap(), Path::new(""), Duration::ZERO, 1)
    }

    #[test]
    fn no_event_reaches_a_shell() {
        for line in [
            "sh -c 'echo {{ip}}'",
            "/bin/sh -ec 'echo {% if a %}{{ip}}{% endif %}'",
            "env A=1 bash -o pipefail -c -- 'echo {{ip}}'",
            "ssh host ban {{ip}}",
            "python3.11 -u -c 'print({{n}})'",
            "sudo perl -e '{{n}}'",
            "{{program}}",
        ] {
            assert!(command(line).err().is_some_and(|error| error.to_string().contains("event")), "{line}");
        }
    }

    #[test]
    fn no_event_makes_an_option() {
        for (line, value, is_run) in [
            ("echo {{v}}", "--all", false),
            ("echo {{v}}", "-5.5", true),
            ("echo -- {{v}}", "--all", true),
            ("echo {{v}} --", "--all", false),
            ("echo --user={{v}}", "--all", true),
            ("sh -c 'echo \"$1\"' sh {{v}}", "--all", true),
        ] {
            let message = Message { seq: 1, id: String::new(), json: format!(r#"{{"v":"{value}"}}"#) };
            let arguments = command(line).unwrap().arguments(&Variables::new("a", &message));
            assert_eq!(arguments.is_ok_and(|words| words.concat().contains(value)), is_run, "{line}");
        }
    }
}
