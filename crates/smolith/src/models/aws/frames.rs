//! AWS's binary event stream.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;

use crate::Json;
use crate::models::broken_text::Surrogates;
use crate::models::fault::Fault;

/// Each event as an object with one field, named for its type.
pub fn events(
    chunks: impl Stream<Item = Result<Bytes, Fault>>,
) -> impl Stream<Item = Result<Option<Json>, Fault>> {
    let mut decoder = MessageFrameDecoder::new();
    let (mut unread, mut surrogates) = (bytes::BytesMut::new(), Surrogates::of_stream());
    chunks.flat_map(move |chunk| {
        let mut events = Vec::new();
        match chunk {
            Ok(chunk) => unread.extend_from_slice(&chunk),
            Err(fault) => events.push(Err(fault)),
        }
        while events.last().is_none_or(Result::is_ok)
            && let Some(event) = next_event(&mut decoder, &mut unread, &mut surrogates)
        {
            events.push(event.map(Some));
        }
        stream::iter(events)
    })
}

fn next_event(
    decoder: &mut MessageFrameDecoder,
    unread: &mut bytes::BytesMut,
    surrogates: &mut Surrogates,
) -> Option<Result<Json, Fault>> {
    let message = match decoder.decode_frame(unread) {
        Ok(DecodedFrame::Complete(message)) => message,
        Ok(DecodedFrame::Incomplete) => return None,
        Err(error) => return Some(Err(Fault::passing(format!("the stream is corrupt: {error}")))),
    };
    let header = |name| {
        let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
        Some(header.value().as_string().ok()?.as_str())
    };
    let Some(kind) = header(":event-type") else {
        let payload: Json = serde_json::from_slice(message.payload()).unwrap_or_default();
        let kind = header(":exception-type").or(header(":error-code"));
        let said = payload["message"].as_str().or(header(":error-message")).or(kind);
        return Some(Err(Fault::from_json(&json!({"type": kind, "message": said}))));
    };
    let payload =
        crate::models::dialect::read_json(&surrogates.mend(&String::from_utf8_lossy(message.payload())));
    Some(payload.map(|payload| json!({kind: payload})).map_err(|_| Fault::passing("an event is not JSON")))
}
