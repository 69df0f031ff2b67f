//! A schema registry with Confluent's API.

use std::collections::HashSet;

use reqwest::{Client, Method, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http;
use super::tls::TlsSettings;
use crate::change::Registered;
use crate::error::{Error, Result};

/// What a registry assumes where no language is named.
const AVRO: &str = "AVRO";
const MOST_REFERENCES: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

pub struct Registry {
    client: Client,
    /// May hold a user and a password, which the client sends as basic authentication.
    url: Url,
    token: Option<String>,
}

impl Registry {
    pub fn new(url: &str, token: Option<String>, tls: &TlsSettings) -> Result<Self> {
        let url = http::url(url, "registry.url")?;
        Ok(Self { client: http::client(&url, tls)?, url, token })
    }

    pub async fn check(&self) -> Result<()> {
        match self.ask(&["subjects"], None).await? {
            (_, Value::Array(_)) | (StatusCode::FORBIDDEN, _) => Ok(()),
            (status, answer) => Err(self.refusal(status, &answer)),
        }
    }

    /// Only the text. Nothing if the registry has no such schema.
    pub async fn schema(&self, id: u32) -> Result<Option<String>> {
        Ok(self.stored(&["schemas", "ids", &id.to_string()]).await?.map(|stored| stored.schema))
    }

    /// Nothing if the registry has no such schema. Of two references with one name the first counts, as for Confluent.
    pub async fn fetch(&self, id: u32) -> Result<Option<Registered>> {
        let Some(root) = self.stored(&["schemas", "ids", &id.to_string()]).await? else { return Ok(None) };
        let language = root.schema_type.unwrap_or_else(|| AVRO.to_owned());
        let mut path = vec![(String::new(), root.schema, root.references.unwrap_or_default().into_iter())];
        let (mut seen, mut references) = (HashSet::new(), Vec::new());
        while let Some((_, _, needed)) = path.last_mut() {
            let Some(Reference { name, subject, version }) = needed.find(|next| seen.insert(next.name.clone())) else {
                references.extend(path.pop().map(|(name, text, _)| (name, text)));
                continue;
            };
            if seen.len() > MOST_REFERENCES {
                let cause = format!("schema {id} refers to more than {MOST_REFERENCES} others");
                return Err(Error::stop(cause, "register it with fewer references"));
            }
            let stored = self.stored(&["subjects", &subject, "versions", &version.to_string()]).await?;
            let stored = stored.ok_or_else(|| {
                Error::stop(
                    format!("schema {id} refers to version {version} of {subject}, which {} lacks", self.name()),
                    "restore that version, or check that registry.url is the producer's registry",
                )
            })?;
            path.push((name, stored.schema, stored.references.unwrap_or_default().into_iter()));
        }
        Ok(references.pop().map(|(_, text)| Registered { language, text, references }))
    }

    /// For Avro that refers to no other schema.
    pub async fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        self.enter(subject, &Registered { language: AVRO.to_owned(), text: schema.to_owned(), references: vec![] })
            .await
    }

    /// Each reference goes under its own name as the subject, which is where Confluent's serializers put it.
    pub async fn enter(&self, subject: &str, schema: &Registered) -> Result<u32> {
        let mut entered = Vec::new();
        for (name, text) in &schema.references {
            let body = request(&schema.language, text, &entered);
            self.number("id", name, &["versions"], body.clone()).await?;
            let version = self.number("version", name, &[], body).await?.into();
            entered.push(Reference { name: name.clone(), subject: name.clone(), version });
        }
        self.number("id", subject, &["versions"], request(&schema.language, &schema.text, &entered)).await
    }

    async fn stored(&self, path: &[&str]) -> Result<Option<Stored>> {
        let (status, answer) = self.ask(path, None).await?;
        match Stored::deserialize(&answer) {
            Ok(stored) => Ok(Some(stored)),
            // Any web server says 404, and only a registry adds a code to it.
            Err(_) if status == StatusCode::NOT_FOUND && answer["error_code"].as_u64() > Some(404) => Ok(None),
            Err(_) if status == StatusCode::NOT_FOUND => self.check().await.map(|()| None),
            Err(_) => Err(self.refusal(status, &answer)),
        }
    }

    /// Posts to a path under the subject, and gives one field of the answer.
    async fn number(&self, field: &str, subject: &str, under: &[&str], body: Value) -> Result<u32> {
        let (status, answer) = self.ask(&[&["subjects", subject], under].concat(), Some(body)).await?;
        let number = answer[field].as_u64().and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.refusal(status, &answer).context(format_args!("subject {subject}")))
    }

    async fn ask(&self, path: &[&str], body: Option<Value>) -> Result<(StatusCode, Value)> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let mut request = self.client.request(if body.is_some() { Method::POST } else { Method::GET }, url);
        if let Some(body) = body {
            request = request.header("Content-Type", "application/vnd.schemaregistry.v1+json").body(body.to_string());
        }
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        http::ask(request).await.map_err(|error| error.context(self.name()))
    }

    fn refusal(&self, status: StatusCode, answer: &Value) -> Error {
        let remedy = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "give registry.url a user and password that may do this, or set registry.token"
            }
            StatusCode::CONFLICT => {
                "let the subject take the new schema, by setting its compatibility to BACKWARD or NONE"
            }
            _ => "check that registry.url is where Confluent's API starts",
        };
        Error::stop(
            format!("{} answered {status} {:.300}", self.name(), answer["message"].as_str().unwrap_or_default()),
            remedy,
        )
    }

    fn name(&self) -> String {
        format!("the registry at {}", self.url.origin().ascii_serialization())
    }
}

/// Leaves out what has its default, since old registries refuse the keys.
fn request(language: &str, text: &str, entered: &[Reference]) -> Value {
    let mut body = json!({"schema": text});
    if language != AVRO {
        body["schemaType"] = json!(language);
    }
    // Only Avro can refer to a schema without spelling its whole name.
    let needed: Vec<_> = entered.iter().filter(|other| language == AVRO || text.contains(&other.name)).collect();
    if !needed.is_empty() {
        body["references"] = json!(needed);
    }
    body
}
