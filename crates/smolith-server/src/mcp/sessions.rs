//! Caps the sessions of the older HTTP protocol. Each lasts for a day, and many clients never close theirs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};

pub const HEADER: &str = "mcp-session-id";
/// Past this many, the one that was used longest ago is closed.
const MAX_SESSIONS: usize = 256;
/// Long, because the variables of a session end with it.
const IDLE_SESSION: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Sessions {
    pub manager: Arc<LocalSessionManager>,
    /// The latest used first.
    ids: Mutex<VecDeque<SessionId>>,
}

impl Sessions {
    pub fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(IDLE_SESSION);
        Self { manager: Arc::new(manager), ids: Mutex::default() }
    }

    /// Closes all but the `count` that were used last.
    pub async fn keep(&self, count: usize) {
        let surplus = {
            let open = self.manager.sessions.read().await;
            let mut ids = self.ids.lock();
            ids.retain(|id| open.contains_key(id));
            let count = count.min(ids.len());
            ids.split_off(count)
        };
        for id in surplus {
            let _ = self.manager.close_session(&id).await;
        }
    }
}

pub async fn track(State(sessions): State<Arc<Sessions>>, request: Request, next: Next) -> Response {
    let named = request.headers().get(HEADER).cloned();
    let response = next.run(request).await;
    if let Some(id) = response.headers().get(HEADER).or(named.as_ref()).and_then(|id| id.to_str().ok()) {
        {
            let mut ids = sessions.ids.lock();
            ids.retain(|other| **other != *id);
            ids.push_front(id.into());
        }
        sessions.keep(MAX_SESSIONS).await;
    }
    response
}
