//! Statements that were sent without waiting for their answers, so that many share one round trip.

use std::task::Poll;

use futures::future::BoxFuture;
use futures::{FutureExt, poll};

use crate::change::TableName;
use crate::error::Result;

#[derive(Default)]
pub struct Posted(Vec<BoxFuture<'static, Result<()>>>);

impl Posted {
    /// The client queues a request when it is first polled, so the server gets them in the order of these calls.
    pub async fn add(&mut self, table: &TableName, request: impl Future<Output = Result<()>> + Send + 'static) {
        let table = table.clone();
        let mut request = async move { request.await.map_err(|error| error.of_table(&table)) }.boxed();
        if let Poll::Ready(outcome) = poll!(&mut request) {
            request = std::future::ready(outcome).boxed();
        }
        self.0.push(request);
    }

    /// Gives the first failure. The later ones only follow from it.
    pub async fn collect(&mut self) -> Result<()> {
        for request in std::mem::take(&mut self.0) {
            request.await?;
        }
        Ok(())
    }
}
