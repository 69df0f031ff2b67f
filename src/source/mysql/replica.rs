//! A server without `log_slave_updates` changes its tables unseen by the log while it is a replica.

use super::control::{Control, gtids};
use super::history::Executed;
use super::place::State;
use crate::client::mysql::Flavor;
use crate::error::{Error, Fault, Findings, Result};
use crate::source::plan::START_OVER;

const CAUSE: &str = "what it replicates is missing from its log";

/// Gives how far MariaDB has replicated, if it doesn't log that. MySQL counts such transactions as purged.
pub async fn check(control: &mut Control, state: &State, findings: &mut Findings) -> Result<Option<String>> {
    let settings = control.settings(&["log_slave_updates", "log_replica_updates", "gtid_slave_pos"]).await?;
    let is_unlogged = settings.values().any(|value| value == "OFF");
    let log = state.detail().log.as_ref().filter(|_| state.position.at.is_some());
    let remedy = match log {
        Some(_) => format!("restart it with log_slave_updates = ON; then {START_OVER}"),
        None => "restart it with log_slave_updates = ON, or read the primary".to_owned(),
    };
    if is_unlogged {
        let is_mariadb = control.identity.flavor == Flavor::MariaDb;
        match control.rows::<1>(if is_mariadb { "SHOW ALL SLAVES STATUS" } else { "SHOW REPLICA STATUS" }).await {
            Ok(sources) if sources.is_empty() => {}
            Ok(_) => findings.problem(format!("the source is a replica, and {CAUSE}"), &remedy),
            Err(error) if error.fault == Fault::Passing => return Err(error),
            Err(_) => findings.warning(format!("if the source is a replica, {CAUSE}"), &remedy),
        }
    }
    let Some(replicated) = settings.get("gtid_slave_pos") else { return Ok(None) };
    if let Some(log) = log.filter(|log| is_unlogged || log.replicated.is_some()) {
        let (logged, before) = (Executed::read(control).await?, log.replicated.as_deref().unwrap_or(""));
        for last in replicated.split(',').filter(|&last| !last.is_empty() && !before.split(',').any(|own| own == last))
        {
            // Once the setting is on, a transaction that it logged says nothing of those before.
            if !is_unlogged || !logged.includes(&gtids(last)?) {
                let gap =
                    Error::stop(format!("the source has been a replica, and its log may lack some of {last}"), &remedy);
                findings.problems.push(gap.with_fault(Fault::Gap));
            }
        }
    }
    Ok(is_unlogged.then(|| replicated.clone()))
}
