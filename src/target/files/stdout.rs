//! Standard output as a target: a line for each row.
//!
//! The checkpoint is stored after its lines are written, so a crash repeats some and leaves out none.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use async_trait::async_trait;

use super::binder::table_of;
use super::note::{Folder, Note};
use super::unprepared;
use crate::change::{Event, TableName, TableSchema};
use crate::error::{Error, Findings, Result};
use crate::format::files::{Company, Lines, Shape};
use crate::format::plain::Codec;
use crate::pipeline::apart::{Courier, CourierConnector};
use crate::pipeline::{Holdings, Inspection, Offer, PipelineId, Placement, Wants};

pub struct StdoutConnector(pub Codec);

#[async_trait]
impl CourierConnector for StdoutConnector {
    async fn connect(&self) -> Result<Box<dyn Courier>> {
        Ok(Box::new(Stdout { codec: self.0.clone(), tables: HashMap::new(), printer: None }))
    }
}

type Tables = HashMap<TableName, (Arc<Shape>, Lines)>;

struct Stdout {
    codec: Codec,
    tables: Tables,
    printer: Option<Printer>,
}

struct Printer {
    out: File,
    note: Note,
    tables: Tables,
    /// The table whose header is in force.
    last: Option<TableName>,
}

impl Printer {
    fn print(&mut self, event: Event) -> Result<()> {
        let Some(table) = table_of(&event)?.cloned() else { return Ok(()) };
        let unknown = || Error::unexpected(format!("{table} was not offered"));
        let ((shape, lines), name) = (self.tables.get(&table).ok_or_else(unknown)?, table.to_string());
        let rows = self.note.take(&name, shape, event)?;
        // From a copy's start on, since its rows are printed before they are committed.
        self.note.folder(&name)?.has_rows = true;
        let (Some(rows), mut text) = (rows, Vec::new()) else { return Ok(()) };
        if self.last.as_ref() != Some(&table) {
            lines.header(&mut text)?;
            self.last = Some(table);
        }
        lines.print(&rows, &mut text)?;
        self.out.write_all(&text).map_err(unwritable)
    }

    fn sync(&mut self) -> Result<()> {
        let is_file = self.out.metadata().map_err(unwritable)?.is_file();
        if is_file { self.out.sync_data().map_err(unwritable) } else { Ok(()) }
    }
}

fn unwritable(error: io::Error) -> Error {
    Error::stop(
        format!("can't write to standard output: {error}"),
        "send it to a program that reads to the end; the next run starts from the last commit",
    )
}

impl Stdout {
    async fn blocking(&mut self, work: impl FnOnce(&mut Printer) -> Result<()> + Send + 'static) -> Result<&Printer> {
        let mut printer = self.printer.take().ok_or_else(unprepared)?;
        let printer = tokio::task::spawn_blocking(move || work(&mut printer).map(|()| printer)).await??;
        Ok(self.printer.insert(printer))
    }
}

#[async_trait]
impl Courier for Stdout {
    fn identity(&self) -> String {
        "-".to_owned()
    }

    fn gathers(&self) -> bool {
        true
    }

    async fn inspect(&mut self, offer: &Offer) -> Result<Inspection> {
        let (mut findings, mut placements) = (Findings::default(), Vec::new());
        for table in &offer.tables {
            let shape = Arc::new(Shape::new(table, Company::Mixed));
            match shape.check_names().and_then(|()| Lines::new(&shape, &self.codec)) {
                Ok(lines) => drop(self.tables.insert(table.name.clone(), (shape, lines))),
                Err(error) => findings.problems.push(error.of_table(&table.name)),
            }
            let types = vec![Some("a field".to_owned()); table.columns.len()];
            placements.push(Placement { source: table.clone(), target: TableName::new("", "-"), types });
        }
        Ok(Inspection { wants: Wants::History, holdings: Holdings::new(), placements, findings })
    }

    fn can_go_on(&self, _: &TableSchema, _: &TableSchema) -> bool {
        true
    }

    async fn prepare(&mut self, _: &PipelineId, note: Option<&str>) -> Result<String> {
        let (mut note, tables) = (Note::read(note)?, std::mem::take(&mut self.tables));
        for table in tables.keys() {
            note.folders.entry(table.to_string()).or_insert_with(|| Folder::new(table.clone()));
        }
        let out = io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?.into();
        self.printer.insert(Printer { out, note, tables, last: None }).note.text()
    }

    async fn stage(&mut self, events: Vec<Event>) -> Result<()> {
        self.blocking(|printer| events.into_iter().try_for_each(|event| printer.print(event))).await.map(drop)
    }

    async fn flush(&mut self) -> Result<String> {
        self.blocking(Printer::sync).await?.note.text()
    }

    async fn close(&mut self) {
        self.printer = None;
    }
}
