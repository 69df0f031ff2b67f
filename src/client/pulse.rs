//! Notices a link that has gone silent.
//!
//! TCP's probes are answered by whatever is next on the way, such as a proxy, and a statement may rightly take hours.
//! So a connection of its own asks for nothing now and then, and only that answer has a time limit.

use std::time::Duration;

use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use tokio::time::{Instant, sleep, timeout};

use super::{mysql, postgres};
use crate::error::Error;

const BEATS_PER_LIMIT: u32 = 4;

#[async_trait]
pub trait Pulse: Send + Sync {
    /// Connects, and pings for as long as that works.
    async fn beat(&self, limit: Duration) -> Stop;
}

pub enum Stop {
    Failed,
    /// The login ran out of its own time, which may be less than the limit.
    Unanswered,
    Silent,
}

/// Any other failure is left to the connections that do the work, which can say more about it.
pub async fn silence(pulse: &dyn Pulse, limit: Duration) -> Error {
    let mut heard = Instant::now();
    loop {
        match pulse.beat(limit).await {
            Stop::Failed => {
                sleep(limit / BEATS_PER_LIMIT).await;
                heard = Instant::now();
            }
            Stop::Unanswered if heard.elapsed() < limit => {}
            Stop::Unanswered | Stop::Silent => break,
        }
    }
    Error::passing(format!("no answer in {} s", limit.as_secs()))
        .with_remedy("check the network, and any proxy on the way; or raise silence_seconds")
}

/// Whether a server has no connection to spare, so that a pulse may have taken the one that the work needs.
pub fn is_crowded(error: &Error) -> bool {
    error.cause.contains("(SQLSTATE 53300)") || matches!(mysql::server_code(error), Some(1040 | 1203 | 1226))
}

/// The link may have gone silent while this connection logged in, and the others had.
fn of_login(error: &Error) -> Stop {
    if error.cause.contains("no answer in") { Stop::Unanswered } else { Stop::Failed }
}

#[async_trait]
impl Pulse for postgres::Params {
    async fn beat(&self, limit: Duration) -> Stop {
        let client = match postgres::connect(self).await {
            Ok((client, _)) => client,
            Err(error) => return of_login(&error),
        };
        loop {
            sleep(limit / BEATS_PER_LIMIT).await;
            match timeout(limit, client.check_connection()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return Stop::Failed,
                Err(_) => return Stop::Silent,
            }
        }
    }
}

#[async_trait]
impl Pulse for mysql::Params {
    async fn beat(&self, limit: Duration) -> Stop {
        let mut connection = match mysql::connect(self).await {
            Ok(connection) => connection,
            Err(error) => return of_login(&error),
        };
        loop {
            sleep(limit / BEATS_PER_LIMIT).await;
            match timeout(limit, connection.ping()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return Stop::Failed,
                Err(_) => return Stop::Silent,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Unanswering;

    #[async_trait]
    impl Pulse for Unanswering {
        async fn beat(&self, _: Duration) -> Stop {
            sleep(Duration::from_millis(1)).await;
            Stop::Unanswered
        }
    }

    #[tokio::test]
    async fn a_login_with_a_short_limit_of_its_own_raises_no_early_alarm() {
        let (started, limit) = (Instant::now(), Duration::from_millis(50));
        silence(&Unanswering, limit).await;
        assert!(started.elapsed() >= limit);
    }
}
