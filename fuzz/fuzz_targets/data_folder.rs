#![no_main]

use cantab::fuzzing::data_folder;

fn seed() {
    cantab_fuzz::seed("data_folder", data_folder::seeds);
    let records = data_folder::seeds_of_database(&cantab_fuzz::fixture("data-format-1/cantab.db"));
    cantab_fuzz::write("data_folder", "fixture", records);
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| data_folder::run(input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    cantab_fuzz::mutate_numbers(buffer, size, max_size, seed)
});
