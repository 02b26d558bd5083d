//! `cantab completions`.

use crate::support::Scratch;

#[test]
fn bash_completes_commands_flags_and_values() {
    let scratch = Scratch::new();
    scratch.shell("cantab completions bash > script").expect(0, &[]);
    for (typed, offered) in [("ex", "explain"), ("run --latene", "--lateness"), ("graph --output m", "mermaid")] {
        let ask = format!(
            ". ./script; COMP_WORDS=(cantab {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _cantab cantab ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(scratch.write("ask", ask).shell("bash ask").expect(0, &[]).stdout.trim_end(), offered);
    }
}

#[test]
fn every_shell_has_a_script_and_a_failed_write_is_reported() {
    let scratch = Scratch::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = scratch.run(&["completions", shell]).expect(0, &[]).stdout.clone();
        assert!(script.contains("lateness") && !script.contains("one-trial"), "{shell}");
    }
    scratch.run(&["completions", "csh"]).expect(2, &["bash, elvish, fish"]);
    scratch.shell("cantab completions zsh > /dev/full").expect(1, &["cannot write the output"]);
}
