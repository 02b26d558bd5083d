//! `cantab fmt`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::page::{Block, blocks};
use crate::support::{ROOT, Scratch, files_in};

const UNTIDY: &str = "rule A{match B->C within 1m} # é\n";
const TIDY: &str = "rule A { match B -> C within 1m } # é\n";

#[test]
fn check_shows_the_changes_and_makes_none() {
    let scratch = Scratch::new();
    scratch.write("rules/a.cep", UNTIDY).write("rules/b.cep", TIDY).write("rules/notes.txt", UNTIDY);
    let checked = scratch.run(&["fmt", "--check", "rules"]);
    assert_eq!(checked.expect(1, &[]).stdout, format!("rules/a.cep is not formatted\n@@ -1 +1 @@\n-{UNTIDY}+{TIDY}"));
    assert_eq!(scratch.read("rules/a.cep"), UNTIDY);

    assert_eq!(scratch.run(&["fmt", "rules"]).expect(0, &[]).stdout, "formatted rules/a.cep\n");
    assert_eq!([scratch.read("rules/a.cep"), scratch.read("rules/notes.txt")], [TIDY, UNTIDY]);
    assert_eq!(scratch.run(&["fmt", "--check", "rules"]).expect(0, &[]).stdout, "");
}

#[test]
fn a_file_that_does_not_parse_is_left_and_the_others_are_formatted() {
    let scratch = Scratch::new();
    let broken = "rule A{match B(x&&y)}";
    scratch.write("a.cep", broken).write("b.cep", b"# caf\xe9").write("c.cep", UNTIDY);
    let parts = ["a.cep:1:17", "a.cep is left as it is", "b.cep:1: it is not valid UTF-8", "absent.cep"];
    scratch.run(&["fmt", "a.cep", "b.cep", "absent.cep", "c.cep"]).expect(2, &parts);
    assert_eq!([scratch.read("a.cep"), scratch.read("c.cep")], [broken, TIDY]);
    assert_eq!(scratch.shell("cantab fmt - < a.cep").expect(2, &["standard input"]).stdout, "");
}

#[test]
fn line_ends_a_byte_order_mark_permissions_and_links_stay() {
    let scratch = Scratch::new();
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    scratch.write("real.cep", as_on_windows(UNTIDY));
    fs::set_permissions(scratch.path("real.cep"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.cep", scratch.path("link.cep")).unwrap();
    scratch.run(&["fmt", "link.cep"]).expect(0, &[]);
    assert_eq!(scratch.read("real.cep"), as_on_windows(TIDY));
    assert_eq!(scratch.path("real.cep").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(scratch.path("link.cep").is_symlink());
    scratch.run(&["fmt", "--check", "real.cep"]).expect(0, &[]);
}

#[test]
fn the_manual_and_the_examples_are_in_its_style() {
    let scratch = Scratch::new();
    let pages = files_in(&Path::new(ROOT).join("docs"));
    for page in pages.iter().filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let text = fs::read_to_string(page).unwrap();
        for Block { line, info, lines } in blocks(&text) {
            if info.first() == Some(&"cep") && !info.contains(&"file=untidy.cep") {
                scratch
                    .write(&format!("all/{}-{line}.cep", page.file_stem().unwrap().display()), lines.join("\n") + "\n");
            }
        }
    }
    for example in files_in(&Path::new(ROOT).join("examples")) {
        scratch.write(&format!("all/{}", example.file_name().unwrap().display()), fs::read(&example).unwrap());
    }
    let checked = scratch.run(&["fmt", "--check", "all"]);
    assert_eq!((&*checked.stdout, checked.code), ("", 0));
}
