//! Questions to Artemis's management address. AMQP 1.0 itself has none.

use fe2o3_amqp::types::messaging::{ApplicationProperties, Message, Properties, Source, Target};
use fe2o3_amqp::types::primitives::SimpleValue;
use serde_json::{Value, json};

use super::link::Link;
use super::tap::Product;
use super::{Settings, errors};
use crate::change::read_tree;
use crate::error::{Error, Result};
use crate::queue::amqp_kin::answer;
use crate::queue::carrier::{Listed, Role};

const ADDRESS: &str = "activemq.management";
const USUAL_ATTEMPTS: u64 = 10;
const REMEDY: &str = "let the user send to activemq.management and manage it, and create and consume temporary queues";

pub async fn list(settings: &Settings) -> Result<Vec<Listed>> {
    let link = Link::open(settings, Role::Source).await?;
    let remedy = match link.product() {
        Product::Artemis => {
            let (names, own) = ask(link, "broker", "getQueueNames", json!(["ANYCAST"])).await?;
            let names = names.as_array().into_iter().flatten().filter_map(Value::as_str);
            let names = names.filter(|name| *name != own && !name.starts_with("$sys."));
            return Ok(names.map(|name| Listed { name: name.to_owned(), detail: "anycast".to_owned() }).collect());
        }
        Product::RabbitMq => "write rabbitmq:// in place of amqp://, to ask RabbitMQ's management API",
        Product::Other => "use the broker's own tools",
    };
    link.close().await?;
    Err(Error::stop("AMQP 1.0 has no way to list queues, and this broker is not Artemis", remedy))
}

pub async fn consumers(settings: &Settings, queue: &str) -> Result<u64> {
    // An address may come before the queue's name.
    let resource = format!("queue.{}", queue.rsplit("::").next().unwrap_or(queue));
    let (count, _) = ask(Link::open(settings, Role::Source).await?, &resource, "getConsumerCount", json!([])).await?;
    count.as_u64().ok_or_else(|| Error::stop("Artemis gave no count of consumers", REMEDY))
}

/// After how many deliveries Artemis drops a message of that address, if it ever does.
pub async fn attempts_before_loss(link: Link, address: &str) -> Result<Option<u64>> {
    let address = address.split("::").next().unwrap_or(address);
    let (text, _) = ask(link, "broker", "getAddressSettingsAsJSON", json!([address])).await?;
    let set: Value = text.as_str().and_then(|text| read_tree(text).ok()).unwrap_or_default();
    let attempts = set.get("maxDeliveryAttempts").map_or(Some(USUAL_ATTEMPTS), Value::as_u64);
    Ok(attempts.filter(|_| set["deadLetterAddress"].as_str().is_none_or(str::is_empty)))
}

/// Also gives the name of the temporary queue that the answer came by.
async fn ask(mut link: Link, resource: &str, operation: &str, arguments: Value) -> Result<(Value, String)> {
    let asked = async {
        let mut replies = link.receiver(Source { dynamic: true, ..Source::default() }).await?;
        let mut requests = link.sender(Target { address: Some(ADDRESS.to_owned()), ..Target::default() }).await?;
        let reply_to = replies.source().as_ref().and_then(|source| source.address.clone()).unwrap_or_default();
        let names = ApplicationProperties::builder()
            .insert("_AMQ_ResourceName", resource)
            .insert("_AMQ_OperationName", operation);
        let request = Message::builder()
            .properties(Properties { reply_to: Some(reply_to.clone()), ..Properties::default() })
            .application_properties(names.build())
            .value(arguments.to_string());
        replies.set_credit(1).await.map_err(errors::lost)?;
        errors::verdict(requests.send(request.build()).await)?;
        let reply = replies.recv::<String>().await.map_err(errors::receiving)?.into_message();
        requests.close().await.map_err(errors::detached)?;
        replies.close().await.map_err(errors::detached)?;

        let verdict = reply.application_properties.as_ref().and_then(|names| names.get("_AMQ_OperationSucceeded"));
        let results: Option<Vec<Value>> = read_tree(&reply.body).ok();
        match results.and_then(|results| results.into_iter().next()) {
            Some(result) if verdict == Some(&SimpleValue::Bool(true)) => Ok((result, reply_to)),
            _ => Err(Error::stop(reply.body, REMEDY)),
        }
    };
    let answer = answer(asked).await.map_err(|error| error.context("can't ask Artemis").with_remedy(REMEDY))?;
    link.close().await.map(|()| answer)
}
