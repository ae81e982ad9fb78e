//! OpenTelemetry spans, made from a run's events. `docs/telemetry.md` lists them.

mod content;
mod export;
mod spans;

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use parking_lot::Mutex;
use spans::Spans;

use crate::driver::Listener;

/// A listener for one turn that also traces it, if the environment asks for that.
pub(crate) fn also_trace(listener: Option<Listener>, trace_parent: Option<&str>) -> Option<Listener> {
    let Some(tracer) = is_on().then(export::tracer).flatten() else { return listener };
    let trace_parent = trace_parent.map(str::to_owned).or_else(|| std::env::var("TRACEPARENT").ok());
    let carrier: HashMap<_, _> = trace_parent.into_iter().map(|id| ("traceparent".to_owned(), id)).collect();
    let caller = TraceContextPropagator::new().extract_with_context(&Context::current(), &carrier);
    let shows_content = setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        .is_some_and(|mode| matches!(mode.as_str(), "true" | "span_only" | "span_and_event"));

    let spans = Mutex::new(Spans::new(tracer, caller, shows_content));
    Some(Arc::new(move |event| {
        spans.lock().hear(event);
        listener.iter().for_each(|listener| listener(event));
    }))
}

fn is_on() -> bool {
    let is_asked_for = match setting("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        None => otlp_setting("ENDPOINT").is_some(),
    };
    is_asked_for && setting("OTEL_SDK_DISABLED").as_deref() != Some("true")
}

/// A variable in lower case, unless it is unset or empty.
fn setting(name: &str) -> Option<String> {
    crate::environment::variable(name).map(|value| value.to_lowercase())
}

fn otlp_setting(name: &str) -> Option<String> {
    ["OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"]
        .iter()
        .find_map(|prefix| setting(&format!("{prefix}{name}")))
}
