//! Where the rows of a copy or of a scan go, and how fast.

use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::change::{Batch, Event};
use crate::error::Result;
use crate::pipeline::Outlet;
use crate::pipeline::audit::unread;

/// Keeps all of a pipeline's copies together to a number of rows a second.
pub struct Throttle {
    pub rows_per_second: NonZeroU64,
    /// When the rows so far are paid for.
    settled: Mutex<Instant>,
}

impl Throttle {
    pub fn new(rows_per_second: NonZeroU64) -> Self {
        Self { rows_per_second, settled: Mutex::new(Instant::now()) }
    }

    /// Reading the rows counts towards their time, by a second at most.
    fn charge(&self, rows: usize) -> Instant {
        let mut settled = self.settled.lock().unwrap_or_else(PoisonError::into_inner);
        let earliest = Instant::now().checked_sub(Duration::from_secs(1)).unwrap_or(*settled);
        *settled = earliest.max(*settled) + Duration::from_secs_f64(rows as f64 / self.rows_per_second.get() as f64);
        *settled
    }
}

pub enum Drain {
    Copy(Outlet, Option<Arc<Throttle>>),
    Scan(mpsc::Sender<Batch>),
}

impl Drain {
    pub async fn take(&self, batch: Batch) -> Result<()> {
        match self {
            Self::Scan(rows) => rows.send(batch).await.map_err(|_| unread()),
            Self::Copy(outlet, throttle) => {
                if let Some(throttle) = throttle {
                    tokio::time::sleep_until(throttle.charge(batch.ops.len())).await;
                }
                outlet.send(Event::Rows(batch)).await
            }
        }
    }
}
