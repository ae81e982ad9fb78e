//! Sending spans to a collector: in batches from a thread of their own, and what is left when the process exits.

use std::io::Write;
use std::sync::Once;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, Key};
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use parking_lot::Mutex;

use super::otlp_setting;

const EXIT_GRACE: Duration = Duration::from_secs(3);

/// The provider, if it could be made, and its process: a fork has the memory, but not the sending thread.
static PROVIDER: Mutex<Option<(u32, Option<SdkTracerProvider>)>> = Mutex::new(None);

pub(super) fn tracer() -> Option<SdkTracer> {
    let mut slot = PROVIDER.lock();
    if slot.as_ref().is_none_or(|(process, _)| *process != std::process::id()) {
        let provider = start().inspect_err(|error| warn(&format!("sends no traces: {error}"))).ok();
        // Dropping a parent's provider would wait for its thread.
        std::mem::forget(slot.replace((std::process::id(), provider)));
    }
    let scope = InstrumentationScope::builder("smolith").with_version(env!("CARGO_PKG_VERSION")).build();
    Some(slot.as_ref()?.1.as_ref()?.tracer_with_scope(scope))
}

fn start() -> Result<SdkTracerProvider, HttpError> {
    let protocol = match otlp_setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => return Err(format!("the protocol {other} is not supported: use http/protobuf").into()),
    };
    let exporter =
        SpanExporter::builder().with_http().with_protocol(protocol).with_http_client(Courier::new()?);
    let name = Resource::builder().build().get(&Key::new("service.name"));
    let resource = match name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        true => Resource::builder().with_service_name("smolith"),
        false => Resource::builder(),
    };
    let provider = SdkTracerProvider::builder().with_resource(resource.build());
    let provider = provider.with_batch_exporter(exporter.build()?).build();
    // SAFETY: `flush` is a plain function that does not unwind. No destructor runs for a static.
    unsafe { libc::atexit(flush) };
    Ok(provider)
}

/// Unlike `eprintln!`, this does not panic when nobody reads stderr any more.
fn warn(problem: &str) {
    let _ = writeln!(std::io::stderr(), "smolith {problem}");
}

extern "C" fn flush() {
    let own =
        PROVIDER.try_lock().and_then(|mut slot| slot.take_if(|(process, _)| *process == std::process::id()));
    if let Some((_, Some(provider))) = own {
        // By now this thread's own locals are gone, and the provider uses some.
        let flushing =
            std::thread::Builder::new().spawn(move || drop(provider.shutdown_with_timeout(EXIT_GRACE)));
        drop(flushing.map(std::thread::JoinHandle::join));
    }
}

/// Our HTTP client, for the SDK's thread, which has no runtime.
#[derive(Debug)]
struct Courier {
    client: reqwest::Client,
    first_failure: Once,
}

impl Courier {
    fn new() -> reqwest::Result<Self> {
        let timeout = otlp_setting("TIMEOUT").and_then(|milliseconds| milliseconds.parse().ok());
        let client = crate::http::client().timeout(Duration::from_millis(timeout.unwrap_or(10_000)));
        // A connection cannot outlive the runtime of its request.
        Ok(Self { client: client.pool_max_idle_per_host(0).build()?, first_failure: Once::new() })
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.client.execute(request.try_into()?).await?;
        let mut answer = Response::new(Bytes::new());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        Ok(answer)
    }
}

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let sent =
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.send(request));
        let failure = match &sent {
            Ok(response) if response.status().is_success() => return sent,
            Ok(response) => response.status().to_string(),
            Err(error) => crate::http::root_cause(error.as_ref()),
        };
        self.first_failure.call_once(|| {
            warn(&format!("could not send traces ({failure}): check the OTEL_EXPORTER_OTLP_* variables"));
        });
        sent
    }
}
