//! Times the work on each change that needs no server, on the orders' churn: `cargo bench --features probes`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use logwake::probes::{Changes, Syntax, binlog, pgoutput};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PGOUTPUT: &[u8] = include_bytes!("samples/orders.pgoutput");
const BINLOG: &[u8] = include_bytes!("samples/orders.binlog");

fn discard(changes: Changes) {
    black_box(changes);
}

fn codecs(criterion: &mut Criterion) {
    let mut sample = None;
    assert!(pgoutput(PGOUTPUT, |changes| sample = Some(changes)));
    let changes = sample.expect("the sample has changes");
    let mut group = criterion.benchmark_group("orders");
    group.throughput(Throughput::Elements(changes.count()));
    group.bench_function("decode pgoutput", |timer| timer.iter(|| assert!(pgoutput(PGOUTPUT, discard))));
    group.bench_function("decode binlog", |timer| timer.iter(|| assert!(binlog(BINLOG, discard))));
    group.bench_function("fold", |timer| timer.iter(|| changes.fold()));
    for (name, syntax) in [("JSON", Syntax::Json), ("Avro", Syntax::Avro)] {
        let records = changes.encode(syntax).expect("the sample can be encoded");
        group.bench_function(format!("write {name}"), |timer| timer.iter(|| changes.encode(syntax)));
        group.bench_function(format!("read {name} by cuts"), |timer| timer.iter(|| assert!(records.restore(discard))));
        group.bench_function(format!("read {name} by key"), |timer| timer.iter(|| assert!(records.read(discard))));
    }
    group.finish();
}

criterion_group!(benches, codecs);
criterion_main!(benches);
