//! A Kafka broker on loopback, with a plain listener, one for SASL over TLS, and one that wants a client's certificate.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::executor::block_on;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::java::{Java, shared};
use super::{Environment, Proxy, free_port, wait_until};

const LIMIT: Duration = Duration::from_secs(60);

const SETTINGS: &str = r#"
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT
log.dirs=data
num.partitions=3
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=300
log.cleaner.dedupe.buffer.size=4000000
log.index.size.max.bytes=1000000
ssl.keystore.type=PEM
ssl.keystore.location=broker.pem
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
listener.name.ssl.ssl.client.auth=required
listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  user_app="hunter2" user_$ConnectionString="Endpoint=sb://test/;SharedAccessKey=hunter2";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \
  required unsecuredLoginStringClaim_sub="broker";
"#;

pub struct Kafka {
    pub port: u16,
    pub sasl_port: u16,
    pub tls_port: u16,
    /// Leads to a listener that sends its clients there again.
    pub proxy: Proxy,
    environment: Environment,
    prefixes: AtomicU32,
    java: Java,
}

#[derive(Clone, Debug, Default)]
pub struct Consumed {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: BTreeMap<String, String>,
}

impl Kafka {
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Kafka>> = Mutex::new(Weak::new());
        shared(&SHARED, || Self::start(""))
    }

    pub fn start(settings: &str) -> Arc<Self> {
        Self::start_in(Environment::new(), settings)
    }

    pub fn start_in(environment: Environment, settings: &str) -> Arc<Self> {
        let ([port, sasl_port, tls_port, controller, front, back], java) = ([(); 6].map(|()| free_port()), Java::new());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        java.write("ca.pem", &authority.pem());
        for name in ["broker.pem", "client.pem"] {
            let key = KeyPair::generate().unwrap();
            let certificate =
                CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
            java.write(name, &(key.serialize_pem() + &certificate.pem()));
        }
        let listeners =
            format!("PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{sasl_port},SSL://127.0.0.1:{tls_port}");
        let own = format!(
            "listeners={listeners},CONTROLLER://127.0.0.1:{controller},PROXIED://127.0.0.1:{back}\n\
             advertised.listeners={listeners},PROXIED://127.0.0.1:{front}\n\
             controller.quorum.voters=1@127.0.0.1:{controller}"
        );
        java.write("server.properties", &format!("{SETTINGS}\n{own}\n{settings}\n"));
        let format = ["kafka.tools.StorageTool", "format", "-c", "server.properties", "-t", &format!("{port:A>21}A")];
        let formatted = java.command().args(format).args(["-S", "SCRAM-SHA-512=[name=app,password=hunter2]"]).status();
        assert!(formatted.unwrap().success(), "{}", java.log());
        let proxy = Proxy::new(front, back);
        let kafka = Self { port, sasl_port, tls_port, proxy, environment, prefixes: AtomicU32::new(0), java };
        kafka.boot();
        Arc::new(kafka)
    }

    pub fn boot(&self) {
        let is_ready = || {
            let metadata = || self.consumer("none").fetch_metadata(None, Duration::from_secs(1));
            std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok()
                && metadata().is_ok_and(|all| !all.brokers().is_empty())
        };
        self.java.start(
            self.java.command().envs(self.environment.clone()).args(["kafka.Kafka", "server.properties"]),
            is_ready,
        );
    }

    pub fn kill(&self) {
        self.java.kill();
    }

    /// `ca.pem` or `client.pem`.
    pub fn file(&self, name: &str) -> String {
        self.java.folder().join(name).display().to_string()
    }

    /// One that no other test has.
    pub fn prefix(&self) -> String {
        format!("p{}x", self.prefixes.fetch_add(1, Ordering::Relaxed))
    }

    pub fn url(&self, path: &str) -> String {
        format!("kafka://127.0.0.1:{}/{path}", self.port)
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::new()
            .set("bootstrap.servers", format!("127.0.0.1:{}", self.port))
            .set("enable.metrics.push", "false")
            .clone()
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let own = [
            ("group.id", group),
            ("enable.partition.eof", "true"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ];
        own.into_iter().fold(&mut self.config(), |config, (name, value)| config.set(name, value)).create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    /// Each with its count of partitions.
    pub fn topics(&self, prefix: &str) -> BTreeMap<String, i32> {
        let metadata = self.consumer("none").fetch_metadata(None, LIMIT).unwrap();
        let topics = metadata.topics().iter().filter(|topic| topic.name().contains(prefix));
        topics.map(|topic| (topic.name().to_owned(), topic.partitions().len() as i32)).collect()
    }

    pub fn create(&self, name: &str, partitions: i32, properties: &[(&str, &str)]) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let topic = properties.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        block_on(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic", || self.topics(name).get(name) == Some(&partitions));
    }

    pub fn delete(&self, name: &str) {
        block_on(self.admin().delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic to go", || !self.topics(name).contains_key(name));
    }

    pub fn configure(&self, topic: &str, name: &str, value: &str) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(topic)).set(name, value);
        block_on(self.admin().alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    pub fn grow(&self, name: &str, partitions: usize) {
        let change = NewPartitions::new(name, partitions);
        block_on(self.admin().create_partitions([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the partitions", || self.topics(name)[name] == partitions as i32);
    }

    fn partitions(&self, topic: &str, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, self.topics(topic)[topic] - 1);
        list.set_all_offsets(offset).unwrap();
        list
    }

    /// As retention would.
    pub fn expire(&self, topic: &str, before: Offset) {
        block_on(self.admin().delete_records(&self.partitions(topic, before), &AdminOptions::new())).unwrap();
    }

    pub fn committed(&self, group: &str, topic: &str) -> i64 {
        let committed = self.consumer(group).committed_offsets(self.partitions(topic, Offset::Invalid), LIMIT).unwrap();
        committed.elements().iter().map(|element| element.offset().to_raw().unwrap().max(0)).sum()
    }

    pub fn produce(&self, topic: &str, records: &[Consumed]) {
        let producer: FutureProducer = self.config().set("enable.idempotence", "true").create().unwrap();
        let send = |record: &Consumed| {
            let header =
                |all: OwnedHeaders, (key, value): (&String, &String)| all.insert(Header { key, value: Some(value) });
            let mut sent = FutureRecord::<[u8], [u8]>::to(topic)
                .partition(record.partition)
                .headers(record.headers.iter().fold(OwnedHeaders::new(), header));
            (sent.key, sent.payload) = (record.key.as_deref(), record.value.as_deref());
            producer.send_result(sent).map_err(|(error, _)| error).unwrap()
        };
        for sent in records.iter().map(send).collect::<Vec<_>>() {
            block_on(sent).unwrap().unwrap();
        }
    }

    /// All that is committed, one partition after another.
    pub fn records(&self, topic: &str) -> Vec<Consumed> {
        let (consumer, partitions) = (self.consumer("none"), self.partitions(topic, Offset::Beginning));
        consumer.assign(&partitions).unwrap();
        let (mut records, mut ended) = (Vec::new(), std::collections::BTreeSet::new());
        while ended.len() < partitions.count() {
            match consumer.poll(LIMIT).unwrap() {
                Ok(message) => {
                    let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
                    let headers = headers.map(|header| {
                        (header.key.to_owned(), String::from_utf8_lossy(header.value.unwrap_or_default()).into())
                    });
                    let (key, value) = (message.key().map(Vec::from), message.payload().map(Vec::from));
                    records.push(Consumed { partition: message.partition(), key, value, headers: headers.collect() });
                }
                Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
                Err(error) => panic!("{error}"),
            }
        }
        records.sort_by_key(|record| record.partition);
        records
    }
}
