//! What the web tools' requests share: limits, and errors that say what happened.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode};

use crate::ToolError;
use crate::tools::report::explain;

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
/// Counted after decompression.
pub(super) const MAX_BYTES: usize = 32 << 20;

pub(super) async fn within<T>(
    limit: Duration,
    service: &str,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        Err(ToolError::new(format!("{service} timed out after {limit:?}")).raised_as("TimeoutError"))
    })
}

pub(super) async fn send(request: RequestBuilder, service: &str) -> Result<Response, ToolError> {
    let response = request.send().await.map_err(|error| unreachable(service, error))?;
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        return Err(throttled(service, &response));
    }
    Ok(response)
}

pub(super) fn throttled(service: &str, response: &Response) -> ToolError {
    let seconds =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let when = seconds.map_or("later".to_owned(), |seconds| format!("in {seconds} seconds"));
    let status = response.status().as_u16();
    ToolError::new(format!("{service} is throttling requests (rate limit, HTTP {status}): try again {when}"))
}

pub(super) async fn body(mut response: Response, limit: usize, service: &str) -> Result<Vec<u8>, ToolError> {
    let too_large =
        || ToolError::new(format!("the reply of {service} is too large: the limit is {limit} bytes"));
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(service, error))? {
        if body.len() + chunk.len() > limit {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn unreachable(service: &str, error: reqwest::Error) -> ToolError {
    // The URL may hold a key.
    let cause = explain(&error.without_url());
    ToolError::new(format!("the request to {service} failed: {cause}")).raised_as("ConnectionError")
}
