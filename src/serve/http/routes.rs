//! The routes. The router and the OpenAPI file are both made from `all`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::handler::Handler;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::refusal::{Body, Refusal};
use super::{Control, Site, metrics, openapi};
use crate::change::TablePatterns;
use crate::config::PipelineConfig;
use crate::config::roster::Wanted;
use crate::serve::actions::{self, Leaving};
use crate::serve::supervisor::Asked;
use crate::serve::{Post, drafts, view};
use crate::verify::Mending;

type Shape = fn(&mut SchemaGenerator) -> Schema;
type Answer<T> = Result<Json<T>, Refusal>;
type Here = State<Arc<Site>>;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub id: &'static str,
    pub summary: &'static str,
    pub handler: MethodRouter<Arc<Site>>,
    pub query: Option<Shape>,
    pub body: Option<Shape>,
    pub status: u16,
    /// Nothing for plain text.
    pub answer: Option<Shape>,
}

/// Takes its id, its method and its path, with spaces between them.
fn route<T: 'static>(line: &'static str, handler: impl Handler<T, Arc<Site>>, summary: &'static str) -> Route {
    let [id, method, path] = line.split(' ').collect::<Vec<_>>().try_into().expect("the line has three words");
    let method: Method = method.parse().expect("the method is valid");
    let handler = on(MethodFilter::try_from(method.clone()).expect("the method is a usual one"), handler);
    Route { method, path, id, summary, handler, query: None, body: None, status: 200, answer: None }
}

impl Route {
    fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn gives<T: JsonSchema>(self, status: u16) -> Self {
        Self { answer: Some(SchemaGenerator::subschema_for::<T>), status, ..self }
    }
}

pub fn all() -> Vec<Route> {
    let deleting = route(
        "delete DELETE /api/pipelines/{name}",
        delete,
        "Removes a pipeline that the API created, with its slot and checkpoint. The data stays",
    );
    vec![
        route("health GET /healthz", async || "ok\n", "Says that the process is alive, whatever its pipelines do"),
        route("metrics GET /metrics", measure, "Gives the metrics, in Prometheus's text format"),
        route("openapi GET /api/openapi.json", async || Json(openapi::document()), "Gives this file")
            .gives::<Value>(200),
        route("server GET /api/server", server, "Describes the server").gives::<view::Server>(200),
        route("reload POST /api/reload", reload, "Reads the configuration again").gives::<view::Server>(200),
        route("check POST /api/check", check, "Checks both ends of a pipeline, and creates nothing")
            .takes::<Draft>()
            .gives::<view::Check>(200),
        route("preview POST /api/preview", preview, "Reads a table's first rows through a pipeline's transforms")
            .takes::<TableOfDraft>()
            .gives::<view::Preview>(200),
        route("list GET /api/pipelines", list, "Lists the pipelines").gives::<Vec<view::Pipeline>>(200),
        route("create POST /api/pipelines", create, "Creates a pipeline")
            .takes::<Creation>()
            .gives::<view::Pipeline>(201),
        route("show GET /api/pipelines/{name}", show, "Describes a pipeline").gives::<view::Detail>(200),
        Route { query: Some(Deletion::json_schema), ..deleting }.gives::<view::Deleted>(200),
        route("start POST /api/pipelines/{name}/start", start, "Resumes a paused job, or begins one unless one runs")
            .gives::<view::Job>(200),
        route("pause POST /api/pipelines/{name}/pause", pause, "Suspends the job").gives::<view::Job>(200),
        route("stop POST /api/pipelines/{name}/stop", stop, "Ends the job").gives::<view::Job>(200),
        route("resync POST /api/pipelines/{name}/resync", resync, "Has tables copied again")
            .takes::<Tables>()
            .gives::<view::Resynced>(200),
        route("verify POST /api/pipelines/{name}/verify", verify, "Begins to compare the target with the source")
            .takes::<Comparison>()
            .gives::<view::Verification>(202),
        route("replay POST /api/pipelines/{name}/replay", replay, "Applies the dead letters that wait at the target")
            .takes::<Tables>()
            .gives::<view::Replayed>(200),
        route("job GET /api/jobs/{id}", job, "Describes a pipeline's latest job, or one of the last thousand to end")
            .gives::<view::Job>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Draft {
    name: String,
    #[schemars(with = "PipelineConfig")]
    pipeline: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TableOfDraft {
    name: String,
    #[schemars(with = "PipelineConfig")]
    pipeline: Value,
    /// `SCHEMA.TABLE`.
    table: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Creation {
    /// Up to 64 of `A-Z`, `a-z`, `0-9`, `_` and `-`.
    name: String,
    #[schemars(with = "PipelineConfig")]
    pipeline: Value,
    #[serde(default)]
    start: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Deletion {
    /// Leaves the slot and the checkpoint, for a pipeline of the same name and ends to go on from.
    #[serde(default)]
    keep_state: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tables {
    /// Globs over `schema.table`. By default, every table.
    #[serde(default)]
    tables: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Comparison {
    /// Globs over `schema.table`. By default, every table.
    #[serde(default)]
    tables: Vec<String>,
    /// Mends the rows that differ.
    #[serde(default)]
    repair: bool,
}

/// The pipeline that the path names.
struct Named(Arc<Post>);

impl FromRequestParts<Arc<Site>> for Named {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Refusal> {
        let name = Path::<String>::from_request_parts(parts, site).await.ok();
        let absent =
            || Refusal::new(StatusCode::NOT_FOUND, "there is no such pipeline", "GET /api/pipelines lists them");
        name.and_then(|name| site.board.find(&name)).map(Self).ok_or_else(absent)
    }
}

async fn measure(State(site): Here) -> Result<impl IntoResponse, Refusal> {
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&site.board)?))
}

async fn server(State(site): Here) -> Json<view::Server> {
    let served = if let Control::Supervised(supervisor) = &site.control { Some(supervisor.served()) } else { None };
    let connections = served.iter().flat_map(|served| served.connections());
    Json(view::Server {
        version: env!("CARGO_PKG_VERSION"),
        can_manage: served.as_ref().is_some_and(|served| served.token.is_some()),
        connections: connections.map(|(name, kind)| view::Connection { name, kind }).collect(),
        folders: served.iter().flat_map(|served| served.folders()).cloned().collect(),
        problems: site.board.problems().iter().map(Into::into).collect(),
    })
}

async fn reload(site: Here) -> Answer<view::Server> {
    site.supervisor()?.reload(Asked::ByPerson).await;
    Ok(server(site).await)
}

fn trial(site: &Site) -> Result<SemaphorePermit<'_>, Refusal> {
    let busy = |_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, "eight checks or previews are running", "try again");
    site.trials.try_acquire().map_err(busy)
}

async fn check(State(site): Here, Body(draft): Body<Draft>) -> Answer<view::Check> {
    let _trial = trial(&site)?;
    Ok(Json(drafts::check(&site.supervisor()?.served(), &draft.name, &draft.pipeline).await?))
}

async fn preview(State(site): Here, Body(draft): Body<TableOfDraft>) -> Answer<view::Preview> {
    let _trial = trial(&site)?;
    Ok(Json(drafts::preview(&site.supervisor()?.served(), &draft.name, &draft.pipeline, &draft.table).await?))
}

async fn list(State(site): Here) -> Json<Vec<view::Pipeline>> {
    Json(site.board.posts().iter().map(|post| post.view()).collect())
}

async fn create(State(site): Here, Body(creation): Body<Creation>) -> Result<impl IntoResponse, Refusal> {
    let wanted = if creation.start { Wanted::Running } else { Wanted::Stopped };
    let post = actions::create(site.supervisor()?, &creation.name, creation.pipeline, wanted).await?;
    Ok((StatusCode::CREATED, Json(post.view())))
}

async fn show(Named(post): Named) -> Json<view::Detail> {
    Json(post.detail())
}

async fn delete(
    State(site): Here,
    Named(post): Named,
    query: Result<Query<Deletion>, QueryRejection>,
) -> Answer<view::Deleted> {
    let wrong = |_| Refusal::new(StatusCode::BAD_REQUEST, "the query is wrong", "write ?keep_state=true, or nothing");
    let leaving = if query.map_err(wrong)?.keep_state { Leaving::State } else { Leaving::Nothing };
    Ok(Json(actions::delete(site.supervisor()?, &post, leaving).await?))
}

async fn start(State(site): Here, Named(post): Named) -> Answer<view::Job> {
    Ok(Json(actions::want(site.supervisor()?, &post, Wanted::Running).await?))
}

async fn pause(State(site): Here, Named(post): Named) -> Answer<view::Job> {
    Ok(Json(actions::want(site.supervisor()?, &post, Wanted::Paused).await?))
}

async fn stop(State(site): Here, Named(post): Named) -> Answer<view::Job> {
    Ok(Json(actions::want(site.supervisor()?, &post, Wanted::Stopped).await?))
}

async fn resync(State(site): Here, Named(post): Named, Body(chosen): Body<Tables>) -> Answer<view::Resynced> {
    site.supervisor()?;
    Ok(Json(actions::resync(&post, &TablePatterns::new(&chosen.tables)?).await?))
}

async fn replay(State(site): Here, Named(post): Named, Body(chosen): Body<Tables>) -> Answer<view::Replayed> {
    site.supervisor()?;
    Ok(Json(actions::replay(&post, &TablePatterns::new(&chosen.tables)?).await?))
}

async fn verify(
    State(site): Here,
    Named(post): Named,
    Body(asked): Body<Comparison>,
) -> Result<impl IntoResponse, Refusal> {
    let mending = if asked.repair { Mending::Repair } else { Mending::Report };
    let begun = actions::verify(site.supervisor()?, post, TablePatterns::new(&asked.tables)?, mending)?;
    Ok((StatusCode::ACCEPTED, Json(begun)))
}

async fn job(State(site): Here, Path(id): Path<String>) -> Answer<view::Job> {
    let absent =
        || Refusal::new(StatusCode::NOT_FOUND, "there is no such job", "GET /api/pipelines has each latest one");
    site.board.job(&id).map(Json).ok_or_else(absent)
}
