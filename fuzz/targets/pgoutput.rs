#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| logwake_fuzz::check(input, logwake::probes::pgoutput));
