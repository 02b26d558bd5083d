#![no_main]

use cantab::fuzzing::run_state;

fn seed() {
    cantab_fuzz::seed("run_state", run_state::seeds);
    let read = |path| std::fs::read(cantab_fuzz::fixture(path)).expect("the fixture is there");
    let files = ["state-1/state", "state-2/state"].map(|path| run_state::seed_of_file(&read(path)));
    cantab_fuzz::write("run_state", "fixture", files);
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| run_state::run(input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    cantab_fuzz::mutate_numbers(buffer, size, max_size, seed)
});
