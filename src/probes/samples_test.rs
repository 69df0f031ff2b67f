//! The benchmarks would time a refusal as gladly as a decoding, so this shows that their samples are read.

use std::path::Path;

use super::{Syntax, binlog, envelope, pgoutput};

#[test]
fn the_samples_are_read_whole_in_every_form() {
    for decoder in ["pgoutput", "binlog"] {
        let mut batches = Vec::new();
        let sample = std::fs::read(Path::new("benches/samples/orders").with_extension(decoder)).unwrap();
        let take = |changes| batches.push(changes);
        assert!(if decoder == "binlog" { binlog(&sample, take) } else { pgoutput(&sample, take) });
        let [changes] = &batches[..] else { panic!("{} batches", batches.len()) };
        assert_eq!((changes.count(), changes.fold()), (200, Some(180)));
        for syntax in [Syntax::Json, Syntax::JsonWithSchemas, Syntax::Avro] {
            let (records, mut counts) = (changes.encode(syntax).unwrap(), Vec::new());
            assert!(records.restore(|read| counts.push(read.count())), "{decoder} as {syntax:?}, by cuts");
            assert!(records.read(|read| counts.push(read.count())), "{decoder} as {syntax:?}, by key");
            assert_eq!(counts, [200, 220]);
            assert!(syntax == Syntax::Avro || envelope(&records.as_inputs()[0], drop));
        }
    }
}
