//! What each search service expects and answers.

use std::str::FromStr;

use reqwest::{Client, RequestBuilder, Url};
use scraper::ElementRef;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::html;
use crate::{Error, Json};

/// A service that [`WebSearch`](super::WebSearch) can ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchEngine {
    /// Needs no key.
    DuckDuckGo,
    /// Needs no key.
    Bing,
    /// Reads `BRAVE_API_KEY`.
    Brave,
    /// Reads `EXA_API_KEY`.
    Exa,
    /// Google's results. Reads `SERPAPI_API_KEY`.
    SerpApi,
    /// Google's results. Reads `SERPER_API_KEY`.
    Serper,
}

use SearchEngine::{Bing, Brave, DuckDuckGo, Exa, SerpApi, Serper};

/// One search result.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hit {
    pub(super) title: String,
    #[serde(alias = "url")]
    pub(super) link: String,
    pub(super) description: String,
}

pub(super) struct Query<'a> {
    pub text: &'a str,
    pub year: Option<u16>,
    pub count: usize,
    pub key: Option<&'a str>,
}

impl SearchEngine {
    /// The name of one of this engine's environment variables, such as `SMOLITH_BING_ENDPOINT`.
    pub(super) fn variable(self, prefix: &str, suffix: &str) -> String {
        format!("{prefix}{self:?}_{suffix}").to_uppercase()
    }

    pub(super) fn needs_key(self) -> bool {
        !matches!(self, DuckDuckGo | Bing)
    }

    pub(super) fn filters_by_year(self) -> bool {
        matches!(self, SerpApi | Serper)
    }

    pub(super) fn endpoint(self) -> &'static str {
        match self {
            DuckDuckGo => "https://lite.duckduckgo.com/lite/",
            Bing => "https://www.bing.com/search",
            Brave => "https://api.search.brave.com/res/v1/web/search",
            Exa => "https://api.exa.ai/search",
            SerpApi => "https://serpapi.com/search.json",
            Serper => "https://google.serper.dev/search",
        }
    }

    pub(super) fn request(self, client: &Client, endpoint: &str, query: &Query) -> RequestBuilder {
        let get = || client.get(endpoint).query(&[("q", query.text)]);
        let request = match self {
            DuckDuckGo => get().header("user-agent", "Mozilla/5.0 (compatible; smolith)"),
            Bing => get().query(&[("format", "rss")]),
            Brave => get().query(&[("count", query.count.min(20))]),
            Exa => client.post(endpoint).json(
                &json!({"query": query.text, "numResults": query.count, "contents": {"highlights": true}}),
            ),
            SerpApi => get().query(&[("engine", "google")]),
            Serper => get(),
        };
        let request = match query.year.filter(|_| self.filters_by_year()) {
            Some(year) => request.query(&[("tbs", format!("cdr:1,cd_min:01/01/{year},cd_max:12/31/{year}"))]),
            None => request,
        };
        match (self, query.key) {
            (Brave, Some(key)) => request.header("x-subscription-token", key),
            (Exa | Serper, Some(key)) => request.header("x-api-key", key),
            (SerpApi, Some(key)) => request.query(&[("api_key", key)]),
            _ => request,
        }
    }

    /// The results in a reply, or what is wrong with it.
    pub(super) fn hits(self, reply: &str) -> Result<Vec<Hit>, String> {
        match self {
            DuckDuckGo => from_page(reply),
            Bing => from_feed(reply),
            Brave => from_json(reply, "/web/results"),
            Exa => from_json(reply, "/results"),
            SerpApi => from_json(reply, "/organic_results"),
            Serper => from_json(reply, "/organic"),
        }
    }
}

impl FromStr for SearchEngine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let all = [DuckDuckGo, Bing, Brave, Exa, SerpApi, Serper];
        all.into_iter().find(|engine| format!("{engine:?}").eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = format!("{all:?}").to_lowercase();
            Error::config(format!("there is no search engine named {name:?}: choose from {names}"))
        })
    }
}

fn from_page(reply: &str) -> Result<Vec<Hit>, String> {
    let page = html::parse(reply).map_err(|error| error.to_string())?;
    let has_class = |element: ElementRef, class| element.value().classes().any(|name| name == class);
    let mut hits: Vec<Hit> = Vec::new();
    for element in html::elements(&page) {
        if has_class(element, "result-link") {
            let link = element.attr("href").and_then(destination).unwrap_or_default();
            hits.push(Hit { title: html::line(element), link, ..Hit::default() });
        } else if let Some(hit) = hits.last_mut() {
            if has_class(element, "result-snippet") {
                hit.description = html::line(element);
            } else if has_class(element, "link-text") && hit.link.is_empty() {
                hit.link = format!("https://{}", html::line(element));
            }
        }
    }
    if hits.is_empty() && reply.contains("anomaly-modal") {
        return Err("it is throttling requests with a robot check; try again later".to_owned());
    }
    // Advertisements lead through this script.
    hits.retain(|hit| !hit.link.contains("duckduckgo.com/y.js"));
    Ok(hits)
}

/// DuckDuckGo wraps most links in a redirect of its own.
fn destination(href: &str) -> Option<String> {
    let wrapped = Url::parse(DuckDuckGo.endpoint()).ok()?.join(href).ok()?;
    let target =
        wrapped.query_pairs().find(|(name, _)| name == "uddg").map(|(_, target)| target.into_owned());
    target.or_else(|| href.starts_with("http").then(|| href.to_owned()))
}

fn from_feed(reply: &str) -> Result<Vec<Hit>, String> {
    #[derive(Deserialize)]
    struct Feed {
        channel: Channel,
    }
    #[derive(Deserialize)]
    struct Channel {
        #[serde(default)]
        item: Vec<Hit>,
    }
    let feed: Feed = quick_xml::de::from_str(reply)
        .map_err(|_| "the reply is not an RSS feed, so it may be throttling requests".to_owned())?;
    Ok(feed.channel.item)
}

fn from_json(reply: &str, pointer: &str) -> Result<Vec<Hit>, String> {
    let reply: Json =
        serde_json::from_str(reply).map_err(|error| format!("the reply is not JSON: {error}"))?;
    // SerpApi also reports a search with no hits as an error.
    if let Some(error) = reply["error"].as_str().filter(|error| !error.contains("any results")) {
        return Err(error.to_owned());
    }
    let hit = |found: &Json| {
        let text = |keys: &[&str]| keys.iter().find_map(|key| found[key].as_str()).map(str::to_owned);
        let highlights = found["highlights"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let summary =
            text(&["snippet", "description"]).unwrap_or_else(|| highlights.collect::<Vec<_>>().join(" "));
        // Brave marks the query's words.
        let summary = summary.replace("<strong>", "").replace("</strong>", "");
        let description = text(&["date"]).map_or(summary.clone(), |date| format!("{date}: {summary}"));
        Some(Hit { title: text(&["title"]).unwrap_or_default(), link: text(&["link", "url"])?, description })
    };
    Ok(reply.pointer(pointer).and_then(Json::as_array).into_iter().flatten().filter_map(hit).collect())
}
