//! A file or standard input as a queue of one partition, whose offsets are its lines.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::sync::OnceCell;

use super::input::Input;
use super::transport::{Consumer, Dial, Fetched, Partition, Queue, Record, Start};
use crate::error::{Error, Result};
use crate::format::{Message, json_fields};

const LINES_PER_MARK: i64 = 1024;
const LONGEST_LINE: u64 = 256 << 20;
const FETCH_BYTES: usize = 1 << 20;

/// A line's number, and its first byte.
type LineStart = (i64, u64);

pub struct FileDial {
    /// Standard input has none.
    path: Option<PathBuf>,
    opened: OnceCell<Arc<FileQueue>>,
}

impl FileDial {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, opened: OnceCell::new() }
    }

    fn open(&self) -> Result<Lines> {
        let unreadable = |error| unreadable(&self.address(), &error);
        let Input { file, stream, copied } = Input::open(self.path.as_deref(), unreadable)?;
        let identity = match &self.path {
            Some(path) => std::path::absolute(path).map_err(unreadable)?.display().to_string(),
            None => self.address(),
        };
        let topic = stream.map_or_else(|| "lines".to_owned(), |stream| format!("stream-{stream:x}"));
        Ok(Lines { file, topic, name: self.address(), identity, index: Mutex::default(), copied })
    }
}

#[async_trait]
impl Dial<dyn Queue> for FileDial {
    fn address(&self) -> String {
        self.path.as_ref().map_or_else(|| "standard input".to_owned(), |path| path.display().to_string())
    }

    fn is_endless(&self) -> bool {
        false
    }

    async fn dial(&self) -> Result<Arc<dyn Queue>> {
        let open = async || self.open().map(|lines| Arc::new(FileQueue(lines.into())));
        Ok(self.opened.get_or_try_init(open).await?.clone())
    }
}

struct Lines {
    file: File,
    name: String,
    identity: String,
    topic: String,
    index: Mutex<Index>,
    /// Set once the file holds all of its input.
    copied: Arc<OnceLock<io::Result<u64>>>,
}

#[derive(Default)]
struct Index {
    lines: i64,
    bytes: u64,
    /// Where every `LINES_PER_MARK`th line starts.
    marks: Vec<u64>,
}

struct ReadAt<'a>(&'a File, u64);

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

impl Lines {
    fn reader(&self, from: u64) -> impl BufRead {
        BufReader::with_capacity(64 << 10, ReadAt(&self.file, from))
    }

    /// Counts the whole lines that there are by now.
    fn count(&self) -> Result<i64> {
        let (mut index, copied) = (self.index.lock().unwrap_or_else(PoisonError::into_inner), self.copied.get());
        if let Some(Err(error)) = copied {
            return Err(unreadable(&self.name, error));
        }
        let (mut reader, mut line) = (self.reader(index.bytes), Vec::new());
        loop {
            line.clear();
            let length = reader
                .by_ref()
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)
                .map_err(|error| unreadable(&self.name, &error))?;
            if length as u64 == LONGEST_LINE {
                let cause = format!("line {} of {} is over 256 MiB", index.lines + 1, self.name);
                return Err(Error::stop(cause, "put each record on a line of its own"));
            }
            if length == 0 || copied.is_none() && !line.ends_with(b"\n") {
                return Ok(index.lines);
            }
            if index.lines % LINES_PER_MARK == 0 {
                let start = index.bytes;
                index.marks.push(start);
            }
            (index.lines, index.bytes) = (index.lines + 1, index.bytes + length as u64);
        }
    }

    /// Takes a line, and where one at or before it starts. Gives the same for the next read.
    fn read(&self, from: i64, (mut number, mut byte): LineStart) -> Result<(Vec<(usize, Record)>, LineStart)> {
        let (end, mut reader) = (self.count()?, self.reader(byte));
        let (mut records, mut bytes) = (Vec::new(), 0);
        while number < end && bytes < FETCH_BYTES {
            let mut line = Vec::new();
            byte += reader.read_until(b'\n', &mut line).map_err(|error| unreadable(&self.name, &error))? as u64;
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if number >= from && !text.is_empty() {
                let (topic, message) = unwrap(text)
                    .unwrap_or_else(|| (None, Message { value: Some(text.to_vec()), ..Message::default() }));
                records.push((0, Record { offset: number, time: 0, message, topic }));
                bytes += text.len();
            }
            number += 1;
        }
        Ok((records, (number, byte)))
    }
}

/// Takes a line that holds a record's topic, key and headers beside its value.
fn unwrap(line: &[u8]) -> Option<(Option<String>, Message)> {
    let fields = json_fields(str::from_utf8(line).ok()?).ok().filter(|fields| fields.has("key"))?;
    let value = ["value", "payload"].into_iter().find(|name| fields.has(name))?;
    let string = |json: &str| serde_json::from_str::<String>(json).ok();
    let bytes = |json: &str| match string(json) {
        None => json.as_bytes().to_vec(),
        // Avro starts with a zero byte, and no JSON with these letters.
        Some(text) if text.starts_with("AA") => BASE64_STANDARD.decode(&text).unwrap_or_else(|_| text.into_bytes()),
        Some(text) => text.into_bytes(),
    };
    let mut message =
        Message { key: fields.get("key").map(bytes), value: fields.get(value).map(bytes), ..Message::default() };
    for (name, value) in
        fields.get("headers").and_then(|headers| json_fields(headers).ok()).into_iter().flat_map(|headers| headers.0)
    {
        message.headers.push(&name, string(value).as_deref().unwrap_or(value).as_bytes());
    }
    Some((fields.get("topic").and_then(string), message))
}

struct FileQueue(Arc<Lines>);

#[async_trait]
impl Queue for FileQueue {
    fn identity(&self) -> &str {
        &self.0.identity
    }

    fn is_complete(&self) -> bool {
        self.0.copied.get().is_some()
    }

    fn locate(&self, _: &Partition, offset: i64) -> String {
        format!("line {} of {}", offset + 1, self.0.name)
    }

    async fn topics(&self) -> Result<BTreeMap<String, i32>> {
        Ok([(self.0.topic.clone(), 1)].into())
    }

    async fn offsets(&self, partitions: &[Partition], at: &Start) -> Result<Vec<i64>> {
        let lines = self.0.clone();
        let offset = match at {
            Start::Earliest => 0,
            Start::Latest | Start::Written => tokio::task::spawn_blocking(move || lines.count()).await??,
            Start::Time(_) | Start::Group(_) => {
                return Err(Error::usage("a file has no times or groups", "leave source.start unset"));
            }
        };
        Ok(vec![offset; partitions.len()])
    }

    fn consumer(&self, _: &str) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(FileConsumer { lines: self.0.clone(), from: 0, cursor: (0, 0), is_paused: true }))
    }
}

struct FileConsumer {
    lines: Arc<Lines>,
    from: i64,
    cursor: (i64, u64),
    is_paused: bool,
}

#[async_trait]
impl Consumer for FileConsumer {
    fn assign(&mut self, _: &Partition, offset: i64) -> Result<()> {
        let index = self.lines.index.lock().unwrap_or_else(PoisonError::into_inner);
        let mut marks = (0..).step_by(LINES_PER_MARK as usize).zip(index.marks.iter().copied());
        self.cursor = marks.by_ref().take_while(|mark| mark.0 <= offset).last().unwrap_or_default();
        (self.from, self.is_paused) = (offset, false);
        Ok(())
    }

    fn pause(&mut self, _: usize) -> Result<()> {
        self.is_paused = true;
        Ok(())
    }

    fn resume(&mut self, _: usize) -> Result<()> {
        self.is_paused = false;
        Ok(())
    }

    async fn fetch(&mut self, wait: Duration) -> Result<Fetched> {
        let (lines, from, cursor, mut fetched) = (self.lines.clone(), self.from, self.cursor, Fetched::default());
        if !self.is_paused {
            (fetched.records, self.cursor) = tokio::task::spawn_blocking(move || lines.read(from, cursor)).await??;
            fetched.reached.push((0, self.cursor.0));
        }
        if self.cursor == cursor {
            tokio::time::sleep(wait).await;
        }
        Ok(fetched)
    }

    fn report(&mut self, _: &[i64]) {}

    async fn close(&mut self, _: &[i64]) {}
}

fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::stop(format!("can't read {name}: {error}"), "name a file that holds one of Debezium's records on each line")
}
