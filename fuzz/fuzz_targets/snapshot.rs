#![no_main]

use cantab::fuzzing::snapshot;

libfuzzer_sys::fuzz_target!(init: cantab_fuzz::seed("snapshot", snapshot::seeds), |input: &[u8]| snapshot::run(input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    cantab_fuzz::mutate_numbers(buffer, size, max_size, seed)
});
