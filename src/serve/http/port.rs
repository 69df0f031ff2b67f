//! The listening socket. Callers can't use up the files that the pipelines need.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::Semaphore;
use tracing::{info, warn};

use super::{Control, MOST_TRIALS, NAME, Site, router};
use crate::client::http;
use crate::error::{Error, Result};
use crate::serve::board::Board;

const MOST_CONNECTIONS: usize = 256;
const HEADER_LIMIT: Duration = Duration::from_secs(10);
/// Each has one request. A change that takes longer goes on with no answer.
const CONNECTION_LIMIT: Duration = Duration::from_secs(300);
const PROBE_LIMIT: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub struct Port {
    address: SocketAddr,
    /// Nothing while another logwake has the address.
    listener: Option<TcpListener>,
}

impl Port {
    pub async fn open(text: &str) -> Result<Self> {
        let address = resolve(text).await?;
        let listener = match TcpListener::bind(address).await {
            Ok(listener) => Some(listener),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && probe(text).await.is_ok() => {
                warn!(
                    "another logwake listens on {address}; standing by for that address. Unless this is its standby, give --listen"
                );
                None
            }
            Err(error) => {
                return Err(Error::stop(format!("can't listen on {address}: {error}"), "give another with --listen"));
            }
        };
        Ok(Self { address, listener })
    }

    /// For as long as the process lasts.
    pub fn serve(self, board: Arc<Board>, control: Control) {
        let address = self.address.ip().to_canonical();
        let site = Arc::new(Site { board, control, address, trials: Semaphore::new(MOST_TRIALS) });
        if !address.is_loopback() && site.token().is_none() {
            warn!(
                "only /healthz will answer, since the address is not loopback and there is no token; set LOGWAKE_TOKEN"
            );
        }
        tokio::spawn(async move {
            let (service, room) = (TowerToHyperService::new(router(site)), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
            let listener = self.listener().await;
            info!("listening on http://{}", listener.local_addr().unwrap_or(SocketAddr::from(([0; 4], 0))));
            while let Ok(seat) = room.clone().acquire_owned().await {
                let Ok((socket, _)) = listener.accept().await else {
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                };
                let mut builder = http1::Builder::new();
                builder.timer(TokioTimer::new()).header_read_timeout(HEADER_LIMIT).keep_alive(false);
                let serving = builder.serve_connection(TokioIo::new(socket), service.clone());
                tokio::spawn(async move { drop((tokio::time::timeout(CONNECTION_LIMIT, serving).await, seat)) });
            }
        });
    }

    async fn listener(mut self) -> TcpListener {
        loop {
            if let Some(listener) = self.listener {
                return listener;
            }
            tokio::time::sleep(RETRY_AFTER).await;
            self.listener = TcpListener::bind(self.address).await.ok();
        }
    }
}

async fn resolve(text: &str) -> Result<SocketAddr> {
    let found = lookup_host(text).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        let cause = format!("'{}' is no address to listen on", crate::config::without_passwords(text));
        Error::usage(cause, "write HOST:PORT, such as 127.0.0.1:8470, or 0.0.0.0:8470 for every interface")
    })
}

/// Succeeds if a logwake that was told to listen there is alive.
pub async fn probe(text: &str) -> Result<()> {
    let mut address = resolve(text).await?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let url = http::url(&format!("http://{address}/healthz"), "--listen")?;
    let client = http::builder(&url, &http::trusting(None))?.no_proxy().timeout(PROBE_LIMIT).build();
    match client.map_err(Error::unexpected)?.get(url).send().await {
        Ok(answer) if answer.status().is_success() && answer.headers().get("server").is_some_and(|it| it == NAME) => {
            Ok(())
        }
        _ => {
            Err(Error::stop(format!("no logwake answers at {address}"), "start it, or give its address with --listen"))
        }
    }
}
