//! What the server sends beside data. That ends the stream, unless it is a harmless notice.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use postgres_protocol::message::backend::Message;

use crate::error::{Error, Fault, Result};
use crate::source::plan::START_OVER;
use crate::source::postgres::replication::{malformed, reported};

const REPEAT_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Notices {
    warned_at: Option<Instant>,
}

impl Notices {
    pub fn take(&mut self, frame: &[u8]) -> Result<()> {
        let (error, is_notice) = match Message::parse(&mut BytesMut::from(frame)).map_err(malformed)? {
            Some(Message::ErrorResponse(body)) => (reported(body.fields()), false),
            Some(Message::NoticeResponse(body)) => (reported(body.fields()), true),
            Some(Message::ParameterStatus(_)) => return Ok(()),
            _ => return Err(Error::passing("the source ended the stream")),
        };
        // The server holds changes back for a standby that is away, and says so with the code of a lost slot.
        let awaits_standby = error.cause.contains("synchronized_standby_slots");
        match is_notice {
            true if awaits_standby => {
                self.warn(&error);
                Ok(())
            }
            false if awaits_standby => Err(error.with_fault(Fault::Passing)),
            // Postgres 18 only warns of a publication that it can't find, and then sends keepalives and no changes.
            _ if error.cause.contains("55000") => Err(error.with_remedy(START_OVER)),
            true => Ok(()),
            false if error.cause.contains("42704") => Err(error.with_remedy(START_OVER)),
            false => Err(error),
        }
    }

    fn warn(&mut self, error: &Error) {
        if self.warned_at.is_none_or(|then| then.elapsed() > REPEAT_AFTER) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("the source holds its changes back until a standby has them: {error}");
        }
    }
}
