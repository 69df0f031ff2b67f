//! Stores and commands as sources. Each remote store has its own test of this.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;

use crate::queues::Bench;
use crate::rig::{Running, wait_until};

impl Bench {
    /// It appears whole, with the folders above it.
    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.desk.path(name).parent().unwrap()).unwrap();
        self.desk.file(".new", content);
        fs::rename(self.desk.path(".new"), self.desk.path(name)).unwrap();
    }

    fn parquet(&self, name: &str, query: &str, options: &str) {
        let path = self.desk.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        self.target.run(&format!("COPY ({query}) TO '{}' (FORMAT parquet{options})", path.display()));
    }

    fn start(&self, source: &str, flags: &[&str]) -> Running {
        self.desk.start(&[&["run", source, &self.target.url()], flags].concat())
    }

    fn select(&self, query: &str) -> String {
        self.target.text(&format!("SELECT CAST(COLUMNS(*) AS text) FROM ({query})"))
    }

    fn count(&self, table: &str) -> usize {
        let counted = self.target.try_rows(&format!("SELECT CAST(count(*) AS text) FROM main.\"{table}\""));
        counted.map_or(0, |rows| rows[0][0].as_ref().unwrap().parse().unwrap())
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn parquet_gives_exact_values_in_its_own_types() {
    let bench = Bench::new();
    let cases = [
        ("true", "BOOLEAN"),
        ("(-128)::TINYINT", "INTEGER"),
        ("65535::USMALLINT", "INTEGER"),
        ("4294967295::UINTEGER", "BIGINT"),
        ("18446744073709551615::UBIGINT", "DECIMAL(20,0)"),
        ("(-9223372036854775808)::BIGINT", "BIGINT"),
        ("0.1::FLOAT", "FLOAT"),
        ("'-inf'::DOUBLE", "DOUBLE"),
        ("(-1.5)::DECIMAL(4,2)", "DECIMAL(4,2)"),
        ("(-123456789012.345)::DECIMAL(18,3)", "DECIMAL(18,3)"),
        ("'-9999999999999999999999999999.9999999999'::DECIMAL(38,10)", "DECIMAL(38,10)"),
        ("'Zoë'", "VARCHAR"),
        ("'\\x00\\xFF'::BLOB", "BLOB"),
        ("'0001-01-01'::DATE", "DATE"),
        ("'23:59:59.999999'::TIME", "TIME"),
        ("'1969-12-31 23:59:59.123'::TIMESTAMP_MS", "TIMESTAMP"),
        ("'9999-12-31 23:59:59.999999'::TIMESTAMP", "TIMESTAMP"),
        ("'2024-01-31 12:00:00.000001'::TIMESTAMP_NS", "TIMESTAMP"),
        ("'2024-01-31 12:00:00.123456789'::TIMESTAMP_NS", "VARCHAR"),
        ("'2024-01-31 12:00:00+05'::TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"),
        ("INTERVAL '14 months 3 days 1.5 seconds'", "INTERVAL"),
        ("'f81d4fae-7dec-11d0-a765-00a0c91e6bf6'::UUID", "UUID"),
        ("'{\"a\":1.10}'::JSON", "JSON"),
    ];
    let columns = Vec::from_iter(cases.iter().zip(0..).map(|((value, _), at)| format!("{value} AS \"c {at}\"")));
    let query = format!("SELECT {} UNION ALL SELECT {}", columns.join(", "), vec!["NULL"; cases.len()].join(", "));
    bench.parquet("flat.parquet", &query, "");
    bench.load("file:flat.parquet", &[]).expect(0, &[]);
    assert_eq!(bench.rows("flat"), bench.select(&format!("FROM ({query}) ORDER BY ALL")));
    assert_eq!(bench.select("SELECT column_type FROM (DESCRIBE main.flat)"), cases.map(|case| case.1).join(";"));

    let nested = "FROM (VALUES
        (1, {'a': 1, 'b': {'c': 2.50}}, [[1, NULL], [], NULL, [2]], [{'x': 'y', 'z': [1]}], MAP {'k': [1], 'l': NULL}, MAP {7: 'v'}),
        (2, {'a': NULL, 'b': NULL}, [], [NULL, {'x': NULL, 'z': []}], MAP {}, NULL),
        (3, NULL, NULL, NULL, NULL, NULL)) AS t(id, s, l, r, m, n)";
    for (name, options) in [("one", ", COMPRESSION zstd"), ("two", ", COMPRESSION gzip, PARQUET_VERSION v2")] {
        bench.parquet(&format!("{name}.parquet"), nested, options);
        bench.load(&format!("file:{name}.parquet"), &[]).expect(0, &[]);
        let expected = [
            r#"1|1|2.50|[[1,null],[],null,[2]]|[{"x":"y","z":[1]}]|{"k":[1],"l":null}|[{"key":7,"value":"v"}]"#,
            r#"2|NULL|NULL|[]|[null,{"x":null,"z":[]}]|{}|NULL"#,
            "3|NULL|NULL|NULL|NULL|NULL|NULL",
        ];
        assert_eq!(bench.rows(name), expected.join(";"));
    }
    bench.desk.run(&["peek", "file:one.parquet"]).expect(0, &["one.parquet, row 3", r#""s":{"a":1,"b":{"c":2.50}}"#]);
    bench.load("kafka://127.0.0.1:1/t", &["--format=parquet"]).expect(2, &["Parquet is for files"]);
}

#[test]
fn a_damaged_parquet_file_is_an_error_and_no_panic() {
    let bench = Bench::new();
    let query = "SELECT i, 'v' || i % 3 AS v, [i, NULL] AS l FROM range(40) AS t(i)";
    bench.parquet("good.parquet", query, ", COMPRESSION uncompressed");
    let good = fs::read(bench.desk.path("good.parquet")).unwrap();
    bench.put("bad.parquet", &good[..good.len() - 1]);
    bench.load("file:bad.parquet", &[]).expect(1, &["bad.parquet", "cut off"]);
    let mut refused = 0;
    for at in (4..good.len()).step_by(good.len() / 60) {
        let mut bad = good.clone();
        bad[at] ^= 0xff;
        bench.put("bad.parquet", bad);
        let finished = bench.desk.run(&["peek", "file:bad.parquet", "--count=100"]).lacks("panic");
        assert!(matches!(finished.status, Some(0 | 1)), "at {at}: {}", finished.stderr);
        refused += finished.status.unwrap();
    }
    assert!(refused > 5);
}

#[test]
fn a_kill_in_mid_file_loses_and_repeats_nothing() {
    let bench = Bench::new();
    let lines = |numbers: std::ops::Range<i32>| String::from_iter(numbers.map(|n| format!("{n}\n")));
    bench.parquet("columns/a.parquet", "SELECT i AS n FROM range(5000) AS t(i)", ", ROW_GROUP_SIZE 2048");
    bench.parquet("columns/b.parquet", "SELECT i AS n FROM range(5000, 6000) AS t(i)", "");
    bench.put("packed/a.csv.gz", gzip(format!("n\n{}", lines(0..5000))));
    bench.put("packed/b.csv", format!("n\n{}", lines(5000..6000)));
    for table in ["columns", "packed"] {
        let source = format!("file:{table}");
        for round in 1..=2 {
            let running = bench.start(&source, &["--set=source.batch_messages=1300", "--set=source.batch_pause=1h"]);
            running.wait_for("the batch is committed");
            running.kill();
            assert_eq!(bench.count(table), 1300 * round);
        }
        bench.load(&source, &[]).expect(0, &[]);
        assert_eq!(bench.select(&format!("SELECT count(*), count(DISTINCT n) FROM main.{table}")), "6000|6000");
    }
}

#[test]
fn a_compressed_file_is_read_whole_or_not_at_all() {
    let bench = Bench::new();
    let packed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    bench.put("in/a.jsonl.gz", [gzip("{\"n\":1}\n"), gzip("{\"n\":2}\n")].concat());
    bench.put("in/b.JSON.zst", packed("[{\"n\":3}]"));
    bench.load("file:in", &[]).expect(0, &[]);
    let many = "{\"n\":4}\n".repeat(50_000);
    for (name, bytes) in [("in/c.jsonl.gz", gzip(&many)), ("in/c.jsonl.zst", packed(&many))] {
        for length in [0, bytes.len() - 1] {
            bench.put(name, &bytes[..length]);
            bench.load("file:in", &[]).expect(1, &[name, "cut off"]);
        }
        fs::remove_file(bench.desk.path(name)).unwrap();
    }
    bench.put("in/c.jsonl.zst", packed(&" ".repeat(1 << 20)).repeat(257));
    bench.load("file:in", &[]).expect(1, &["inflates to more than 268435456", "source.files.max_inflated"]);
    bench.put("in/c.jsonl.zst", packed(&many));
    bench.load("file:in", &["--set=source.files.max_inflated=1kB"]).expect(1, &["more than 1000 bytes"]);
    assert_eq!(bench.rows("in"), "1;2;3");
}

#[test]
fn the_format_comes_from_the_names_or_a_message_names_the_setting() {
    let bench = Bench::new();
    bench.put("mixed/a.csv", "n\n1\n");
    bench.put("mixed/b.jsonl", "{\"n\":2}\n");
    bench.load("file:mixed", &[]).expect(2, &["b.jsonl has another format", "source.format"]);
    bench.put("other/a.txt", "n\n1\n");
    bench.desk.run(&["check", "file:other", &bench.target.url()]).expect(2, &["a.txt", "source.format"]);
    bench.load("file:other", &["--format=debezium-json"]).expect(2, &["one local file", "source.format"]);
    bench.desk.run(&["discover", "file:mixed"]).expect(0, &["a.csv", "4 bytes", "b.jsonl"]);
    bench.load("file:mixed/b.jsonl", &[]).expect(0, &[]);
    assert_eq!(bench.rows("b"), "2");

    let record =
        r#"{"op":"c","after":{"id":5},"source":{"connector":"postgresql","schema":"public","table":"t","lsn":1}}"#;
    bench.put("records.jsonl", record);
    bench.load("file:records.jsonl", &["--set=source.keys.public.t=id"]).expect(0, &[]);
    assert_eq!(bench.select("FROM public.t"), "5");
}

#[test]
fn a_file_targets_folders_are_read_back_and_never_a_pipelines_own() {
    let bench = Bench::new();
    let row = |id: i32| format!("SELECT {id} AS id, 'c' AS _logwake_op, '0{id}' AS _logwake_version");
    let names =
        ["public.a/date=2024-01-31/1.parquet", "public.a/2.parquet", "public.b/3.parquet", "_logwake/4.parquet"];
    names.iter().zip(1..).for_each(|(name, id)| bench.parquet(&format!("out/{name}"), &row(id), ""));
    bench.load("file:out", &[]).expect(1, &["has no file", "source.files.table_per_folder"]);
    bench.load("file:out", &["--set=source.files.table_per_folder=true"]).expect(0, &[]);
    assert_eq!([bench.rows("public.a"), bench.rows("public.b")], ["1|c|01;2|c|02", "3|c|03"]);
    bench.load("file:out/**/*", &[]).expect(0, &[]);
    assert_eq!(bench.select("SELECT id, logwake_op, logwake_version FROM main.out ORDER BY 1"), "1|c|01;2|c|02;3|c|03");

    for (source, target) in [("file:out/public.a", "file:out"), ("file:out/**/*.parquet", "file:out/../out/more")] {
        bench.desk.once(source, target, &[]).expect(2, &["would read what it writes"]);
    }
    bench.load("file:out/public.b", &["--set=source.dead_letters=file:out/public.b/x"]).expect(2, &["dead_letters"]);
}

#[test]
fn what_a_file_target_writes_reads_back_the_same() {
    let bench = Bench::new();
    bench.parquet(
        "t.parquet",
        "FROM (VALUES (1, 'Zoë, \"Z\"', DATE '2024-01-31'), (2, NULL, NULL)) AS t(id, v, day)",
        "",
    );
    for format in ["parquet", "csv", "json"] {
        let (folder, table) = (format!("file:{format}"), format!("--set=target.rename_tables.t={format}"));
        bench.desk.once("file:t.parquet", &folder, &["--format", format]).expect(0, &[]);
        bench.load(&folder, &["--set=source.files.table_per_folder=true", &table]).expect(0, &[]);
        assert_eq!(bench.rows(format), "1|Zoë, \"Z\"|2024-01-31;2|NULL|NULL");
    }
}

#[test]
fn a_whole_file_is_a_message_with_its_name_each_time_that_it_changes() {
    let bench = Bench::new();
    let load = || bench.load("file:docs/**/*", &["--set=source.files.whole=true"]).expect(0, &[]);
    bench.put("docs/a.csv", "x\ny");
    bench.put("docs/deep/empty", "");
    load();
    bench.put("docs/deep/empty", "");
    bench.put("docs/a.csv", b"\xff");
    load();
    assert_eq!(bench.select("SELECT key, hex(value) FROM main.docs ORDER BY ALL"), "a.csv|780A79;a.csv|FF;deep/empty|");
}

#[test]
fn many_files_take_little_room_and_only_a_changed_one_is_opened_again() {
    let bench = Bench::new();
    (0..300).for_each(|n| bench.put(&format!("many/a-rather-long-name-{n}.csv"), format!("n\n{n}\n")));
    bench.put("many/empty.csv", "n\n");
    bench.load("file:many", &[]).expect(0, &["empty.csv has no row"]);
    let size = bench.select("SELECT length(checkpoint_detail) FROM main._logwake_pipelines");
    assert!(size.parse::<usize>().unwrap() < 301 * 50, "{size}");
    bench.desk.run(&["status", "file:many", &bench.target.url()]).expect(0, &["files read: 301"]);
    bench.put("many/a-rather-long-name-7.csv", "n\n7\n300\n");
    bench.load("file:many", &[]).expect(0, &[]).lacks("has no row");
    assert_eq!(bench.select("SELECT count(*), count(DISTINCT n) FROM main.many"), "301|301");
    bench.load("file:many", &["--set=source.text.skip_lines=0"]).expect(0, &["empty.csv has no row"]);
    bench.put("many/a-rather-long-name-8.csv", "n\n88\n");
    bench.load("file:many", &[]).expect(1, &["name-8.csv", "not the same"]);
}

#[test]
fn a_folder_hides_neither_a_link_to_nothing_nor_a_change_that_keeps_its_time() {
    let bench = Bench::new();
    let (file, link) = (bench.desk.path("in.csv/a.csv"), bench.desk.path("in.csv/b.csv"));
    bench.put("in.csv/a.csv", "n\n1\n");
    bench.put("in.csv/_temporary/a.csv", "n\n9\n");
    bench.load("file:in.csv/**/*", &[]).expect(0, &[]);
    assert_eq!(bench.rows("in.csv"), "1");
    std::os::unix::fs::symlink("absent", &link).unwrap();
    bench.load("file:in.csv/**/*", &[]).expect(1, &["b.csv"]);
    fs::remove_file(link).unwrap();
    let time = file.metadata().unwrap().modified().unwrap();
    bench.put("in.csv/a.csv", "n\n2\n");
    fs::File::open(file).unwrap().set_modified(time).unwrap();
    bench.load("file:in.csv/**/*", &[]).expect(1, &["a.csv", "not the same"]);
    bench.desk.once("file:in.csv/**/*", "file:out", &["--format=csv"]).expect(2, &["either end"]);
    bench.load("exec:TOKEN=secret cat rows", &[]).expect(2, &["exec:env"]).lacks("secret");
}

#[test]
fn a_watched_folder_gives_each_new_file_once() {
    let (bench, every) = (Bench::new(), "--set=source.files.every=50ms");
    fs::create_dir(bench.desk.path("drop")).unwrap();
    let running = bench.start("file:drop", &[every]);
    running.wait_for("streaming from");
    for (count, (name, content)) in (1..).zip([("b", "n\n1\n"), ("a", "n\n2\n"), ("b", "n\n1\n3\n")]) {
        bench.put(&format!("drop/{name}.csv"), content);
        wait_until("the file's rows", || bench.count("drop") == count);
    }
    running.stop().expect(0, &[]);
    bench.put("drop/c.csv", "n\n4\n");
    bench.load("file:drop", &["--once", "--set=source.files.every=1h"]).expect(0, &[]);
    assert_eq!(bench.rows("drop"), "1;2;3;4");
}

#[test]
fn a_missing_temporary_folder_is_not_taken_for_a_missing_input() {
    let bench = Bench::new();
    for (source, format) in [("-", "debezium-json"), ("-", "json"), ("exec:echo {}", "json")] {
        let mut command = bench.desk.command();
        command.args(["run", source, &bench.target.url(), "--once", "--format", format]);
        command.env("TMPDIR", bench.desk.path("absent"));
        Running::spawn(&mut command).wait().expect(1, &["can't use a temporary file in", "absent", "set TMPDIR"]);
    }
}

#[test]
fn a_commands_output_counts_only_if_it_succeeds() {
    let bench = Bench::new();
    let source = "exec:sh -c 'echo ran >> runs; cat rows; test ! -e broken' secret";
    bench.put("rows", "{\"n\":1}\n{\"n\":2}\n");
    bench.put("broken", "");
    bench.desk.run(&["check", source, &bench.target.url()]).expect(0, &[]).lacks("secret");
    bench.desk.run(&["discover", source]).expect(0, &["sh"]).lacks("secret");
    bench.desk.run(&["check", "exec:./missing", &bench.target.url()]).expect(1, &["can't start ./missing"]);
    assert!(!bench.desk.path("runs").exists());
    bench.load(source, &[]).expect(1, &["exit status: 1", "none of its output"]).lacks("secret");
    fs::remove_file(bench.desk.path("broken")).unwrap();
    bench.load(source, &[]).expect(0, &[]);
    assert_eq!(bench.rows("sh"), "1;2");
    bench.load(source, &[]).expect(0, &[]);
    assert_eq!((bench.count("sh"), fs::read_to_string(bench.desk.path("runs")).unwrap().lines().count()), (4, 3));

    bench.parquet("a.parquet", "SELECT 7 AS n", "");
    bench.desk.run(&["peek", "exec:cat a.parquet", "--format=parquet"]).expect(0, &[r#"{"n":7}"#]);
}

#[test]
fn a_command_on_an_interval_outlives_a_failure_and_ends_with_the_run() {
    let bench = Bench::new();
    let script = "echo >> runs; n=$(wc -l < runs); printf 'n\\n%s\\n' $n
        test $n != 3 || exit 1
        test $n != 5 || { flock held sh -c 'touch hangs; exec sleep 600'; }";
    bench.put("poll", script);
    let running = bench.start("exec:sh poll", &["--format=csv", "--set=source.files.every=20ms"]);
    wait_until("the fifth run", || bench.desk.path("hangs").exists() && bench.count("sh") == 3);
    running.stop().expect(0, &["exit status: 1", "retrying"]);
    assert_eq!(bench.rows("sh"), "1;2;4");
    wait_until("the command's children to end", || fs::File::open(bench.desk.path("held")).unwrap().try_lock().is_ok());
}
