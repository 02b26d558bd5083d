#![no_main]

use cantab::fuzzing::rules;

libfuzzer_sys::fuzz_target!(init: cantab_fuzz::seed("rules", rules::seeds), |input: &[u8]| rules::run(input));
