//! The tool that searches the web.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Request, RequestBuilder, StatusCode, redirect};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::engine::{Hit, Query, SearchEngine};
use super::{fetch, reading_tool};
use crate::environment::variable;
use crate::tools::report::redact;
use crate::{BoxFuture, Error, ErrorKind, Result, Tool, ToolError, ToolSpec, Value};

const QUOTED_CHARACTERS: usize = 300;

/// `web_search`: the best results for a query, as Markdown.
pub struct WebSearch {
    engine: SearchEngine,
    endpoint: String,
    key: Option<String>,
    headers: Vec<(String, String)>,
    parameters: Vec<(String, String)>,
    max_results: usize,
    timeout: Duration,
    interval: Duration,
    last_request: Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
    filter_year: Option<u16>,
}

impl WebSearch {
    /// Searches with this engine, taking its key from the environment.
    pub fn new(engine: SearchEngine) -> Self {
        Self {
            engine,
            endpoint: variable(&engine.variable("SMOLITH_", "ENDPOINT"))
                .unwrap_or(engine.endpoint().to_owned()),
            key: variable(&engine.variable("", "API_KEY")),
            headers: Vec::new(),
            parameters: Vec::new(),
            max_results: 10,
            timeout: fetch::TIMEOUT,
            interval: Duration::from_secs(1),
            last_request: Mutex::default(),
        }
    }

    /// Asks this URL in place of the engine's own. So does a variable such as `SMOLITH_BING_ENDPOINT`.
    #[must_use]
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = url.into();
        self
    }

    /// Uses this key in place of the environment's. An empty one sends none.
    #[must_use]
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets a header of every request.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets a query parameter of every request.
    #[must_use]
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }

    /// How many results to return at most. The default is 10.
    #[must_use]
    pub fn max_results(mut self, count: usize) -> Self {
        self.max_results = count;
        self
    }

    /// How long a request may take. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The least time between two requests. The default is one second.
    #[must_use]
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// Fails if the engine needs a key and has none.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.engine.needs_key() && self.key.is_none() {
            let (engine, name) = (self.engine, self.engine.variable("", "API_KEY"));
            return Err(Error::new(
                ErrorKind::Auth,
                format!("searching with {engine:?} needs an API key: set {name}"),
            ));
        }
        Ok(())
    }

    /// The first stage of a call: the engine's reply. Python's subclasses may replace any stage.
    #[doc(hidden)]
    pub async fn ask(&self, text: &str, year: Option<u16>) -> Result<String, ToolError> {
        self.check()?;
        if text.trim().is_empty() {
            return Err(ToolError::new("the query is empty").raised_as("ValueError"));
        }
        let key = self.key.as_deref().filter(|key| !key.is_empty());
        // A redirect would carry the key's header to another host.
        let redirects =
            if self.engine.needs_key() { redirect::Policy::none() } else { redirect::Policy::default() };
        let client = crate::http::client().redirect(redirects).build()?;
        let query = Query { text, year, count: self.max_results, key };
        let request = self.engine.request(&client, &self.endpoint, &query).build();
        let request = self.customise(request.map_err(reqwest::Error::without_url)?)?;
        self.wait_for_turn().await;
        let service = format!("{:?}", self.engine);
        fetch::within(
            self.timeout,
            &service,
            self.send(RequestBuilder::from_parts(client, request), &service),
        )
        .await
    }

    /// The second stage: the results in the reply.
    #[doc(hidden)]
    pub fn hits(&self, reply: &str) -> Result<Vec<Hit>, ToolError> {
        let mut hits = self.engine.hits(reply).map_err(|cause| self.failure(&cause))?;
        hits.truncate(self.max_results);
        Ok(hits)
    }

    /// The last stage: what the model reads.
    #[doc(hidden)]
    pub fn render(hits: Vec<Hit>) -> String {
        if hits.is_empty() {
            return "No results found. Try fewer or more general words.".to_owned();
        }
        let entries =
            hits.iter().map(|hit| format!("\n\n[{}]({})\n{}", hit.title, hit.link, hit.description));
        format!("## Search Results{}", entries.collect::<String>())
    }

    /// The user's headers and parameters replace the engine's of the same name.
    fn customise(&self, mut request: Request) -> Result<Request, ToolError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            headers.insert(name.parse::<HeaderName>()?, value.parse()?);
        }
        request.headers_mut().extend(headers);
        if !self.parameters.is_empty() {
            let mut pairs: Vec<_> = request.url().query_pairs().into_owned().collect();
            pairs.retain(|(name, _)| self.parameters.iter().all(|(given, _)| given != name));
            request.url_mut().query_pairs_mut().clear().extend_pairs(pairs).extend_pairs(&self.parameters);
        }
        Ok(request)
    }

    async fn wait_for_turn(&self) {
        let mut last = self.last_request.lock().await;
        if let Some(last) = *last {
            tokio::time::sleep(self.interval.saturating_sub(last.elapsed())).await;
        }
        *last = Some(Instant::now());
    }

    async fn send(&self, request: RequestBuilder, service: &str) -> Result<String, ToolError> {
        let response = fetch::send(request, service).await?;
        let status = response.status();
        if self.engine == SearchEngine::DuckDuckGo
            && matches!(status, StatusCode::ACCEPTED | StatusCode::FORBIDDEN)
        {
            return Err(fetch::throttled(service, &response));
        }
        let body = fetch::body(response, fetch::MAX_BYTES, service).await?;
        let reply = String::from_utf8_lossy(&body).into_owned();
        if status.is_success() { Ok(reply) } else { Err(self.failure(&format!("HTTP {status}: {reply}"))) }
    }

    fn failure(&self, cause: &str) -> ToolError {
        let given = self.headers.iter().chain(&self.parameters).map(|(_, value)| value.as_str());
        let cause = redact(cause, given.chain(self.key.as_deref()));
        let cause: String = cause.chars().take(QUOTED_CHARACTERS).collect();
        ToolError::new(format!("the search with {:?} failed: {cause}", self.engine))
    }
}

impl std::fmt::Debug for WebSearch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WebSearch").field("engine", &self.engine).finish_non_exhaustive()
    }
}

impl Tool for WebSearch {
    fn spec(&self) -> ToolSpec {
        let mut properties = json!({"query": {"type": "string", "description": "The words to search for."}});
        if self.engine.filters_by_year() {
            properties["filter_year"] =
                json!({"type": "integer", "description": "Only pages from this year."});
        }
        let description =
            "Searches the web. Returns Markdown with a title, a link and an excerpt for each result.";
        reading_tool("web_search", description, properties, "query")
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        Box::pin(async move {
            let Arguments { query, filter_year } = arguments.parse()?;
            let reply = self.ask(&query, filter_year).await?;
            Ok(Self::render(self.hits(&reply)?).into())
        })
    }
}
