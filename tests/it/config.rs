//! `--config`, `check --config`, and what `run` does with actions and SIGHUP.

use crate::support::{Running, Scratch, field_of};

const SEEN: &str = "rule Seen { match A  emit id }";
const TO_FILE: &str = "[[action]]\nname = 'log'\non = 'Seen'\nfile = 'out'\nline = '{{ id }}'\n";

fn event(time: u64) -> String {
    format!("{{\"type\":\"A\",\"time\":{time},\"id\":{time}}}\n")
}

#[test]
fn keys_are_flags_with_paths_from_the_file_s_folder_and_flags_win() {
    let scratch = Scratch::new();
    scratch.write("etc/r.cep", SEEN).write("etc/in.jsonl", event(1)).write("other.jsonl", event(2));
    scratch.write("etc/c.toml", "rules = 'r.cep'\ninputs = ['in.jsonl']\noutput = { env = 'FORM' }\nmax_attempts = 9");
    let run = |more: &str| scratch.shell(&format!("FORM=csv cantab run --config etc/c.toml {more}"));
    assert!(run("").expect(0, &[]).stdout.starts_with("type,"));
    assert_eq!(run("-o jsonl").column("id"), "1");
    assert_eq!(run("-o jsonl other.jsonl").column("id"), "2");
    assert_eq!(run("-o jsonl -e 'rule Other { match A }'").column("type"), "Other");
}

#[test]
fn every_flag_of_the_three_commands_is_a_key() {
    let scratch = Scratch::new();
    for command in ["serve", "run", "worker"] {
        let help = scratch.run(&[command, "--help"]).stdout;
        let lines = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let flags = lines.filter_map(|line| line.split_once("--")?.1.split([' ', '=', '[']).next());
        for flag in flags.filter(|flag| !["config", "help"].contains(flag)) {
            let ran = scratch.write("c.toml", format!("{flag} = {{ wrong = 1 }}")).run(&[command, "--config=c.toml"]);
            ran.expect(2, &[&format!("c.toml:1: `{flag}`: ")]);
        }
    }
}

#[test]
fn a_fault_is_named_with_its_line_and_a_remedy() {
    let action = |keys: &str| format!("rules = 'r.cep'\n[[action]]\nname = 'a'\n{keys}");
    let on_seen = |keys: &str| action(&format!("on = 'Seen'\n{keys}"));
    let cases = [
        "http = 7878\nlatness = '5s'".to_owned(),
        "lateness = 5s".into(),
        "lateness\u{a0}= '5s'".into(),
        "lateness = “5s”".into(),
        "lateness = 'soon'".into(),
        "max-body = 1\nmax_body = 2".into(),
        "in-memory = 'yes'".into(),
        "http = [1, 2]".into(),
        "[serve]\nhttp = 1".into(),
        "http = '0.0.0.0:7878'".into(),
        "tokens = 'missing.txt'".into(),
        "rules = 'missing.cep'".into(),
        "to = { env = 'CANTAB_NOT_SET' }".into(),
        "to = 'nast://localhost/x'".into(),
        action("on = 'Sen'\nfile = 'out'"),
        action("file = 'out'"),
        on_seen(""),
        on_seen("file = 'out'\nlateness = '5s'"),
        on_seen("file = 'out'\ncommand = ['true']"),
        on_seen("file = 'out'\nline = '{{ idd }}'"),
        on_seen("file = 'out'\nline = '{{ id'"),
        on_seen("file = 'out'\nwhere = 'id >'"),
        on_seen("file = 'out'\nat_most = 'often'"),
        on_seen("file = '{{ id }}.log'"),
        on_seen("command = 'echo {{ id }}'"),
        on_seen("command = ['no-such-program']"),
        on_seen("command = ['sh', '-c', 'echo {{ id }}']"),
        on_seen("webhook = 'https://{{ id }}.example.com/'"),
        on_seen("webhook = 'https://example.com/'\nheaders = { A = { file = 'missing' } }"),
        on_seen("mail = 'ops@example.com'\nfrom = 'cantab@example.com'"),
        on_seen(
            "mail = 'a@example.com'\nfrom = 'b@example.com'\nsmtp = 'smtp://h'\ntls = false\nuser = 'u'\npassword = 'p'",
        ),
    ];
    let scratch = Scratch::new();
    scratch.write("r.cep", SEEN);
    let show = |text: &String| {
        format!("{text}\n=> {}", scratch.write("c.toml", text).run(&["check", "--config=c.toml"]).expect(2, &[]).stderr)
    };
    insta::assert_snapshot!(cases.iter().map(show).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_check_starts_nothing_and_reads_a_file_as_editors_save_it() {
    let scratch = Scratch::new();
    let text = format!("rules = 'r.cep'\ndata = 'data'\n{TO_FILE}").replace('\n', "\r\n");
    let in_utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.clone().into_bytes(), format!("\u{feff}{text}").into_bytes(), in_utf16] {
        let ran = scratch.write("r.cep", SEEN).write("c.toml", bytes).run(&["check", "--config", "c.toml"]);
        assert!((ran.expect(0, &[]).stdout.clone() + &ran.stderr).contains("1 action"), "{ran:?}");
    }
    assert!(!scratch.path("data").exists() && !scratch.path("out").exists());
}

#[test]
fn a_run_on_whole_files_acts_only_if_it_is_told_to() {
    let scratch = Scratch::new();
    scratch
        .write("r.cep", SEEN)
        .write("in.jsonl", event(1) + &event(2))
        .write("c.toml", format!("rules = 'r.cep'\n{TO_FILE}"));
    for line in [
        "cantab run --config c.toml in.jsonl",
        "cantab run --config c.toml < in.jsonl",
        "cat in.jsonl | cantab run --config c.toml",
    ] {
        assert_eq!(scratch.shell(line).expect(0, &["action log would", "--act"]).column("id"), "1 2");
        assert!(!scratch.path("out").exists(), "{line}");
    }
    scratch.run(&["run", "--config=c.toml", "in.jsonl", "--act"]).expect(0, &[]);
    assert_eq!(scratch.read("out"), "1\n2\n");
}

fn reload(process: &Running, said: &str) {
    process.signal("HUP");
    process.said(said);
}

#[test]
fn a_run_that_follows_acts_and_loads_its_rules_again_at_sighup() {
    let scratch = Scratch::new();
    let pair = "rule Pair { match a: A -> b: A(id == a.id + 3)  emit a.id }";
    scratch.write("r.cep", format!("{SEEN} {pair}")).write("in.jsonl", event(1));
    scratch.write("c.toml", format!("rules = 'r.cep'\nfollow = true\nlateness = '0s'\nclock = 'event'\n{TO_FILE}"));
    let process = scratch.spawn(&["run", "--config=c.toml", "in.jsonl"]);
    let next = |field| field_of(&process.line(), field);
    assert_eq!(next("type"), "Seen");

    scratch.write("r.cep", "rule Broken {");
    reload(&process, "the rules stay as they were");
    scratch.write("r.cep", pair);
    reload(&process, "`Seen`, which fits no rule");
    scratch.append("in.jsonl", event(2));
    assert_eq!(next("id"), "2");

    scratch.write("r.cep", format!("{pair} rule Seen {{ match A(note == 'x')  emit id: 10 * id }}"));
    reload(&process, "loaded again");
    scratch.append("in.jsonl", event(3).replace('}', r#","note":"x"}"#) + &event(4));
    assert_eq!((next("id"), next("type")), ("30".into(), "Pair".into()));
    reload(&process, "loaded again");
    scratch.append("in.jsonl", "{\"type\":\"B\",\"time\":5}\n");
    assert!(!process.interrupt().stderr.contains("warning"));
    assert_eq!(scratch.read("out"), "1\n2\n30\n");
}

#[test]
fn a_reload_may_change_how_lines_are_read() {
    let scratch = Scratch::new();
    let rules = |line: &str| format!("input {{ line: '{line}' }}  rule Seen {{ match any  emit id }}");
    scratch.write("r.cep", rules(r"(?<time>\d+) (?<id>\d+) \d+")).write("in.log", "1 10 11\n");
    let process = scratch.spawn(&["run", "r.cep", "in.log", "--follow", "--lateness=0s", "--clock=event"]);
    assert_eq!(field_of(&process.line(), "id"), "10");
    scratch.write("r.cep", rules(r"(?<time>\d+) \d+ (?<id>\d+)"));
    reload(&process, "loaded again");
    scratch.append("in.log", "2 20 21\n");
    assert_eq!(field_of(&process.line(), "id"), "21");
}

#[test]
fn state_is_not_spent_on_a_run_that_does_not_act_and_ids_are_the_same_each_time() {
    let scratch = Scratch::new();
    scratch.write("r.cep", SEEN).write("in.jsonl", event(1).repeat(2) + &event(2));
    scratch.write("c.toml", format!("rules = 'r.cep'\n{}", TO_FILE.replace("{{ id }}", "{{ sys.id }}")));
    scratch.run(&["run", "--config=c.toml", "in.jsonl", "--state=a"]).expect(2, &["--act"]);
    for folder in ["--state=a", "--state=b"] {
        scratch.run(&["run", "--config=c.toml", "in.jsonl", "--act", folder]).expect(0, &[]);
    }
    let out = scratch.read("out");
    let ids: Vec<&str> = out.lines().collect();
    assert!(ids[..3] == ids[3..] && ids[0] != ids[1] && ids[1] != ids[2], "{out}");
}
