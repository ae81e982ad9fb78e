//! The routes under `/api`, which `docs/serve.md` describes.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use smolith::journal::{RunInfo, Status};
use smolith::{Decision, ErrorKind, File, Json};

use super::follow::{Followed, follow};
use super::hub::Hub;
use super::live::Place;
use super::problem::Problem;
use super::served::Request;
use super::{page, present};

pub type Answer = Result<Response, Problem>;
pub type Body<T> = Result<axum::Json<T>, JsonRejection>;
type Shared = State<Arc<Hub>>;

pub fn routes(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/", get(async |State(hub): Shared| page::live(&hub.about)))
        .route("/api/agent", get(async |State(hub): Shared| axum::Json(hub.about.clone())))
        .route("/api/runs", get(list).post(create))
        .route("/api/runs/{id}", get(show).delete(delete))
        .route("/api/runs/{id}/turns", post(follow_up))
        .route("/api/runs/{id}/events", get(events))
        .route("/api/runs/{id}/approvals/{approval}", post(decide))
        .route("/api/runs/{id}/stop", post(stop))
        .route("/api/runs/{id}/resume", post(resume))
        .route("/api/runs/{id}/files/{*name}", get(download))
        .route("/api/runs/{id}/export", get(export))
        .with_state(hub)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewTask {
    task: String,
    #[serde(default)]
    files: Vec<File>,
    output_schema: Option<Json>,
}

#[derive(Deserialize)]
struct Listing {
    limit: Option<usize>,
    search: Option<String>,
}

#[derive(Deserialize)]
struct Following {
    after: Option<String>,
    /// Adds what only the page needs.
    #[serde(default)]
    page: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdict {
    decision: Decision,
    resume: Option<bool>,
}

async fn find(hub: &Hub, id: &str) -> Result<RunInfo, Problem> {
    hub.journal.run(id).await.map_err(|error| match error.kind() {
        ErrorKind::Config => Problem::not_found(error.to_string()),
        _ => error.into(),
    })
}

fn accepted(id: &str) -> Answer {
    Ok((StatusCode::ACCEPTED, axum::Json(json!({"id": id}))).into_response())
}

async fn list(State(hub): Shared, listing: Result<Query<Listing>, QueryRejection>) -> Answer {
    let Query(Listing { limit, search }) = listing?;
    let search = search.unwrap_or_default().to_lowercase();
    let runs = hub.journal.runs().await?.into_iter();
    let found = runs.filter(|run| run.id == search || run.task.to_lowercase().contains(&search));
    let described = found.take(limit.unwrap_or(100)).map(|run| describe(&hub, &run));
    Ok(axum::Json(json!({"runs": described.collect::<Vec<_>>()})).into_response())
}

fn describe(hub: &Hub, run: &RunInfo) -> Json {
    let live = hub.live(&run.id);
    let mut described = json!(run);
    described["driven_here"] = live.is_some().into();
    described["waiting"] =
        (run.status == Status::Paused || live.is_some_and(|live| live.waiting_since().is_some())).into();
    described
}

async fn show(State(hub): Shared, Path(id): Path<String>) -> Answer {
    let mut run = describe(&hub, &find(&hub, &id).await?);
    let files = hub.journal.files(&id).await?;
    run["files"] = files.iter().map(|file| json!({"name": file.name(), "size": file.data().len()})).collect();
    run["approvals"] = json!(hub.approvals(&id).await?);
    run["answer"] = json!(hub.journal.answer(&id).await?.map(|answer| answer.to_json()));
    Ok(axum::Json(run).into_response())
}

async fn create(State(hub): Shared, body: Body<NewTask>) -> Answer {
    begin(&hub, &smolith::journal::new_id(), body?.0).await
}

async fn follow_up(State(hub): Shared, Path(id): Path<String>, body: Body<NewTask>) -> Answer {
    find(&hub, &id).await?;
    begin(&hub, &id, body?.0).await
}

async fn begin(hub: &Arc<Hub>, id: &str, NewTask { task, files, output_schema }: NewTask) -> Answer {
    if task.trim().is_empty() {
        return Err(Problem::bad_request("the task is empty: say what the agent should do"));
    }
    // Reading a file from JSON does not check its name.
    let files = files.iter().map(|file| File::shared(file.name().to_owned(), file.bytes()));
    let files = files.collect::<Result<_, _>>()?;
    hub.start(id, Some(Request { text: task, files, media: Vec::new(), output_schema })).await?;
    accepted(id)
}

async fn resume(State(hub): Shared, Path(id): Path<String>) -> Answer {
    if matches!(find(&hub, &id).await?.status, Status::Answered | Status::OutOfSteps) {
        return Err(Problem::conflict("the run has its answer: give it another task instead"));
    }
    hub.start(&id, None).await?;
    accepted(&id)
}

async fn stop(State(hub): Shared, Path(id): Path<String>) -> Answer {
    match hub.live(&id) {
        Some(live) => live.cancel.cancel(),
        None if matches!(find(&hub, &id).await?.status, Status::Running | Status::Queued) => {
            return Err(Problem::conflict("another process drives this run: stop it there"));
        }
        None => {}
    }
    accepted(&id)
}

async fn decide(
    State(hub): Shared,
    Path((id, approval)): Path<(String, String)>,
    body: Body<Verdict>,
) -> Answer {
    let Verdict { decision, resume } = body?.0;
    find(&hub, &id).await?;
    let Some(asked) = hub.approvals(&id).await?.into_iter().find(|asked| asked.id == approval) else {
        return Err(Problem::conflict(format!(
            "the run does not wait for {approval:?}: it may be decided already"
        )));
    };
    match (&decision, asked.tool) {
        (Decision::Edit(input), Some(_)) if !input.is_object() => {
            return Err(Problem::bad_request("edited arguments must be a JSON object"));
        }
        (Decision::Edit(input), None) if !input.is_string() => {
            return Err(Problem::bad_request("edited code must be a string"));
        }
        _ => hub.decide(&id, &approval, decision, resume.unwrap_or(true)).await?,
    }
    accepted(&id)
}

async fn delete(State(hub): Shared, Path(id): Path<String>) -> Answer {
    find(&hub, &id).await?;
    hub.journal.delete(&id).await?;
    hub.take_idle(&id);
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn events(
    State(hub): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    following: Result<Query<Following>, QueryRejection>,
) -> Answer {
    let Query(Following { after, page }) = following?;
    let last = headers.get("last-event-id").and_then(|last| last.to_str().ok()).or(after.as_deref());
    let place = last.map_or(Ok(Place::default()), str::parse);
    let place = place.map_err(|_| Problem::bad_request("that is no event's id: give one like 12 or 12.3"))?;
    if hub.live(&id).is_none() {
        find(&hub, &id).await?;
    }
    let messages = follow(hub, id, place).map(move |followed| {
        let message = sse::Event::default();
        let (message, data) = match followed {
            Ok(Followed::Event(place, event)) => {
                (message.id(place.to_string()), if page { present::event(&event) } else { json!(event) })
            }
            Ok(Followed::End(run)) => (message.event("end"), json!(run)),
            Err(error) => (message.event("failed"), Problem::from(error).to_json()),
        };
        Ok::<_, Infallible>(message.data(data.to_string()))
    });
    Ok(Sse::new(messages).keep_alive(KeepAlive::default()).into_response())
}

async fn download(State(hub): Shared, Path((id, name)): Path<(String, String)>) -> Answer {
    find(&hub, &id).await?;
    let file = hub.journal.files(&id).await?.into_iter().find(|file| file.name() == name);
    let file = file.ok_or_else(|| Problem::not_found(format!("the run made no file named {name:?}")))?;
    Ok(attachment(&name, present::harmless_type(&name), file.bytes()))
}

async fn export(State(hub): Shared, Path(id): Path<String>) -> Answer {
    find(&hub, &id).await?;
    Ok(attachment(&format!("run-{id}.html"), "text/html", page::export(&hub.journal, &id).await?))
}

fn attachment(path: &str, mime: &str, content: impl IntoResponse) -> Response {
    let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or(path), NON_ALPHANUMERIC);
    let disposition = format!("attachment; filename*=UTF-8''{name}");
    ([(header::CONTENT_TYPE, mime.to_owned()), (header::CONTENT_DISPOSITION, disposition)], content)
        .into_response()
}
