#![no_main]

use cantab::fuzzing::logs;

libfuzzer_sys::fuzz_target!(init: cantab_fuzz::seed("logs", logs::seeds), |input: &[u8]| logs::run(input));
