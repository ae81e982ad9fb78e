//! A model behind an HTTP API: asks, learns from refusals, and retries what may pass.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ask::Ask;
use super::connections::{Connections, Pool};
use super::draft::Draft;
use super::endpoint::Endpoint;
use super::fault::Fault;
use super::history::History;
use super::quirks::Quirk;
use super::transport::Exchange;
use super::{ApiModelBuilder, Fields, OnProgress, Part, Progress, Reply, Request, lock};
use crate::{BoxFuture, Json, Model, Result, Usage};

const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait gets none: the user is told instead.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// A model at a hosted provider or on a model server.
///
/// Clones share their rate limit and what they have learned about the model.
///
/// ```
/// let model = smolith::models::ApiModel::builder("ollama/qwen3").body_field("temperature", 0.2).build()?;
/// # Ok::<(), smolith::Error>(())
/// ```
#[derive(Clone)]
pub struct ApiModel {
    shared: Arc<Shared>,
    settings: Arc<Fields>,
}

struct Shared {
    endpoint: Endpoint,
    connections: Connections,
    history: History,
    quirks: Mutex<Vec<Quirk>>,
    timeout: Duration,
    retries: u32,
    retry_delay: Duration,
    spacing: Option<Duration>,
    last_request: tokio::sync::Mutex<Option<Instant>>,
}

impl ApiModel {
    /// Starts on the model called `provider/id`, such as `anthropic/claude-sonnet-5-5`. A name with no known
    /// provider needs [`api_base`](ApiModelBuilder::api_base), and is taken to be on an OpenAI-style server.
    pub fn builder(name: impl Into<String>) -> ApiModelBuilder {
        ApiModelBuilder::new(name.into())
    }

    pub(super) fn assemble(endpoint: Endpoint, spacing: Option<Duration>, builder: ApiModelBuilder) -> Self {
        let known = if endpoint.provider.name == "deepseek" { vec![Quirk::NeedsReasoning] } else { vec![] };
        let shared = Shared {
            endpoint,
            connections: Connections::default(),
            history: History::default(),
            quirks: Mutex::new(known),
            timeout: builder.timeout,
            retries: builder.retries,
            retry_delay: builder.retry_delay,
            spacing,
            last_request: tokio::sync::Mutex::default(),
        };
        Self { shared: Arc::new(shared), settings: Arc::new(builder.body) }
    }

    /// A clone that also sends the fields of this object.
    #[doc(hidden)]
    #[must_use]
    pub fn with_body(&self, fields: &Json) -> Self {
        let mut model = self.clone();
        Arc::make_mut(&mut model.settings).extend(fields.as_object().cloned().unwrap_or_default());
        model
    }

    /// Fails if the provider needs a key and there is none.
    #[doc(hidden)]
    pub fn check_key(&self) -> Result<()> {
        self.shared.endpoint.check_key()
    }

    async fn reply(&self, request: &Request, progress: OnProgress<'_>) -> Result<Reply> {
        let Shared { endpoint, connections, .. } = &*self.shared;
        endpoint.check_key()?;
        let pool = connections.pool(endpoint.uses_tls())?;
        let mut quirks = Vec::new();
        let mut failures = 0;
        let mut wasted: Option<Usage> = None;
        loop {
            let (outcome, quirk) = {
                // Waiting comes first, so that a queued request holds no body and uses what others learn.
                let _slot = pool.slots.acquire().await;
                self.shared.keep_pace().await;
                add_new(&mut quirks, &lock(&self.shared.quirks));
                let ask = Ask::new(endpoint, request, &self.settings, &quirks);
                let outcome = Box::pin(self.shared.attempt(&ask, &pool, progress)).await;
                let quirk = self.diagnose(&outcome, &ask, progress);
                (outcome, quirk)
            };
            match (outcome, quirk) {
                (outcome, Some(quirk)) => {
                    wasted = outcome.ok().and_then(|reply| reply.usage).or(wasted);
                    quirks.push(quirk);
                }
                (Ok(mut reply), None) => {
                    // Only success shows that the refusals were understood.
                    quirks.retain(|quirk| quirk.lasts());
                    add_new(&mut lock(&self.shared.quirks), &quirks);
                    if let (Some(usage), Some(wasted)) = (&mut reply.usage, wasted) {
                        *usage += wasted;
                    }
                    return Ok(reply);
                }
                (Err(fault), None) => {
                    failures += 1;
                    let Some(wait) = self.shared.backoff(&fault, failures) else {
                        return Err(fault.into_error(endpoint, failures));
                    };
                    let (why, retries) = (fault.summary(endpoint), self.shared.retries);
                    progress(Progress::Retry(format!("{why} (retry {failures} of {retries} in {wait:.1?})")));
                    sleep(wait).await;
                }
            }
        }
    }

    /// Finds what to do differently, and tells the user if it matters to them.
    fn diagnose(&self, outcome: &Result<Reply, Fault>, ask: &Ask, progress: OnProgress) -> Option<Quirk> {
        let fault = match outcome {
            Ok(reply) if ask.sends("stop") && stopped_while_reasoning(reply) => {
                progress(Progress::Retry("the server stopped the model in its reasoning".into()));
                return Some(Quirk::Without("stop"));
            }
            Ok(_) => return None,
            Err(fault) => fault,
        };
        let quirk = Quirk::behind(fault, ask)?;
        let change = match quirk {
            Quirk::Without(field) if self.settings.contains_key(field) => format!("without {field}"),
            Quirk::NoTools => "with the tools described in text".into(),
            Quirk::BadMedia(kind) => format!("without the {kind} files"),
            _ => return Some(quirk),
        };
        let (name, why) = (ask.endpoint.name(), fault.summary(ask.endpoint));
        progress(Progress::Warning(format!("{name} rejected the request ({why}); going on {change}")));
        Some(quirk)
    }
}

impl Shared {
    async fn attempt(&self, ask: &Ask<'_>, pool: &Pool, progress: OnProgress<'_>) -> Result<Reply, Fault> {
        let dialect = ask.dialect();
        let mut request =
            reqwest::Request::new(reqwest::Method::POST, self.endpoint.url(&dialect.route(ask)));
        *request.headers_mut() = self.endpoint.headers.clone();
        *request.body_mut() = Some(self.history.body(ask, progress).await.into());

        #[cfg(feature = "bedrock")]
        if let Some(signer) = &self.endpoint.signer {
            signer.sign(&mut request).await?;
        }

        let draft = Draft::new(ask, progress);
        let mut exchange = Exchange { dialect, streamed: ask.stream, timeout: self.timeout, draft };
        let outcome = exchange.run(&pool.client, request).await;
        let had_begun = exchange.draft.progress() > 0;
        outcome.and_then(|()| exchange.draft.finish()).map_err(|fault| Fault { had_begun, ..fault })
    }

    async fn keep_pace(&self) {
        let Some(spacing) = self.spacing else { return };
        let mut last = self.last_request.lock().await;
        if let Some(last) = *last {
            sleep(spacing.saturating_sub(last.elapsed())).await;
        }
        *last = Some(Instant::now());
    }

    /// How long to wait after this many failures, unless it is time to give up.
    fn backoff(&self, fault: &Fault, failures: u32) -> Option<Duration> {
        if !fault.may_pass() || failures > self.retries || fault.retry_after > Some(MAX_RETRY_AFTER) {
            return None;
        }
        let step = self.retry_delay.saturating_mul(2_u32.saturating_pow(failures - 1)).min(MAX_BACKOFF);
        let jitter = step.mul_f64(fastrand::f64() / 2.0);
        Some(fault.retry_after.unwrap_or(step / 2) + jitter)
    }
}

/// Some servers look for stops in reasoning too, where a draft of the code ends the whole reply.
fn stopped_while_reasoning(reply: &Reply) -> bool {
    let parts = &reply.message.parts;
    !reply.truncated && !parts.is_empty() && parts.iter().all(|part| matches!(part, Part::Reasoning(_)))
}

fn add_new(quirks: &mut Vec<Quirk>, more: &[Quirk]) {
    for quirk in more {
        if !quirks.contains(quirk) {
            quirks.push(*quirk);
        }
    }
}

impl Model for ApiModel {
    fn id(&self) -> &str {
        &self.shared.endpoint.id
    }

    fn provider(&self) -> &str {
        self.shared.endpoint.provider.name
    }

    fn generate<'a>(
        &'a self,
        request: &'a Request,
        progress: OnProgress<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(self.reply(request, progress))
    }
}

impl fmt::Debug for ApiModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoint = &self.shared.endpoint;
        write!(f, "ApiModel({} at {})", endpoint.name(), endpoint.address())
    }
}
