//! Reads a request's body before its handler runs, within the limits on its size and its pace.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::error::ApiError;
use crate::limits;

const MIN_BYTES_A_SECOND: f64 = 1024.0;

pub struct BodyLimits {
    /// How far a body may fall behind the slowest pace, and so also its longest pause.
    pub delay: Duration,
    /// A permit for each byte of the bodies that are being read or handled.
    pub memory: Semaphore,
}

impl Default for BodyLimits {
    fn default() -> Self {
        Self { delay: Duration::from_secs(30), memory: Semaphore::new(4 * limits::BODY.max) }
    }
}

pub async fn read_body(
    State(allowed): State<Arc<BodyLimits>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let address = head.uri.path_and_query().map_or(0, |address| address.as_str().len());
    limits::ADDRESS
        .check("the address", address)
        .map_err(|error| error.with_status(StatusCode::URI_TOO_LONG))?;
    limits::BODY.check("the request", body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;

    let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly: send it again");
    let no_memory =
        |_| ApiError::unavailable("the server is reading too many large requests: try again soon");
    let mut memory = allowed.memory.try_acquire_many(0).map_err(no_memory)?;
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut deadline = Instant::now() + allowed.delay;
    while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(too_slow)? {
        let chunk = chunk.map_err(|error| ApiError::bad_request(format!("cannot read the body: {error}")))?;
        limits::BODY.check("the request", bytes.len() + chunk.len())?;
        memory.merge(allowed.memory.try_acquire_many(chunk.len() as u32).map_err(no_memory)?);
        bytes.extend_from_slice(&chunk);
        let earned = Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_A_SECOND);
        deadline = (deadline + earned).min(Instant::now() + allowed.delay);
    }
    limits::JSON_VALUES.check("the number of JSON values", count_values(&bytes))?;
    Ok(next.run(Request::from_parts(head, Body::from(bytes))).await)
}

/// About how many values a JSON text holds, without building them: each follows a bracket or a comma.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_holds_no_values() {
        assert_eq!(super::count_values(br#"{"a": [1, 2], "b,[": "\",{\\", "c": null}"#), 5);
    }
}
