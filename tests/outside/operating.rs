//! Runs the page "Operating", with the system's folders moved into a scratch one.

use crate::broker::lasting_address;
use crate::page::{blocks, replay};
use crate::support::{Ran, Scratch};

struct Machine {
    scratch: Scratch,
    address: String,
}

impl Machine {
    fn relocate(&self, text: &str) -> String {
        let root = self.scratch.path("").display().to_string();
        let mut text = text.replace(" -g cantab", "").replace("localhost:7878", &self.address);
        for folder in ["etc/", "var/", "usr/local/"] {
            text = text.replace(&format!("/{folder}"), &format!("{root}{folder}"));
        }
        text
    }

    fn shell(&self, line: &str) -> Ran {
        let variables = format!("export CANTAB_SERVER={} no_proxy='*'", self.address);
        let ran =
            self.scratch.shell(&format!("{}\n{variables}\n{}", include_str!("without-root.sh"), self.relocate(line)));
        assert_eq!(ran.code, 0, "{line}\n{}", ran.stderr);
        // The space keeps the columns, since the port here has one more digit.
        Ran { stdout: ran.stdout.replace(&self.address, "127.0.0.1:7878 "), ..ran }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.scratch.shell("kill -9 $(cat pid)");
    }
}

#[test]
fn the_page_takes_a_team_from_the_unit_to_an_upgrade() {
    let machine = Machine { scratch: Scratch::new(), address: lasting_address() };
    let configuration = machine.relocate(include_str!("../../packaging/cantab.toml"));
    machine.scratch.write("packaging/cantab.toml", format!("http = '{}'\n{configuration}", machine.address));
    machine.scratch.write("packaging/cantab.service", machine.relocate(include_str!("../../packaging/cantab.service")));
    machine.shell("mkdir -p /usr/local/bin /etc/systemd/system");
    for block in blocks(include_str!("../../docs/operating.md")) {
        match block.file_name() {
            Some(name) => _ = machine.scratch.write(name, machine.relocate(&block.text())),
            None => {
                let failures = replay(&block.lines, |line| machine.shell(line));
                assert!(failures.is_empty(), "line {}: {}", block.line, failures.join("\n"));
            }
        }
    }
    assert_eq!(machine.scratch.read("var/log/cantab/alerts.log"), "Guessing from 198.51.100.7\n");
}
