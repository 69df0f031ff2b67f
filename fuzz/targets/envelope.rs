#![no_main]

use std::fs;

use logwake::probes::{Changes, Syntax, binlog, envelope, pgoutput};

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| logwake_fuzz::check(input, envelope));

/// With the records of the changes that the other targets are seeded with.
fn seed() {
    let mut count = 0;
    let mut write = |changes: Changes| {
        let records = [Syntax::Json, Syntax::JsonWithSchemas, Syntax::Avro].map(|syntax| changes.encode(syntax));
        for input in records.iter().flatten().flat_map(|records| records.as_inputs().into_iter().take(6)) {
            count += 1;
            fs::write(format!("fuzz/corpus/envelope/seed-{count}"), input).expect("the corpus can be written");
        }
    };
    for folder in ["fuzz/corpus/pgoutput", "fuzz/corpus/binlog"] {
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        for file in files.filter(|file| file.file_name().to_string_lossy().starts_with("seed-")) {
            let log = fs::read(file.path()).expect("a seed can be read");
            if folder.ends_with("binlog") {
                binlog(&log, &mut write)
            } else {
                pgoutput(&log, &mut write)
            };
        }
    }
}
