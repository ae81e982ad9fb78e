//! The host's side of saving and restoring a guest's state.

use bytes::Bytes;
use serde_json::json;
use smolith_core::Result;
use smolith_core::code::{Checkpoint, Warn};

use super::GuestSession;
use crate::notices;

#[derive(Default)]
pub(super) struct Saving {
    /// The guest may believe that the host has parts which never arrived.
    needs_whole: bool,
}

impl Saving {
    pub fn forget(&mut self) {
        self.needs_whole = true;
    }
}

impl GuestSession {
    pub(super) async fn save(&mut self, warn: Warn<'_>) -> Result<Checkpoint> {
        self.ensure_guest().await?;
        let whole = std::mem::replace(&mut self.saving.needs_whole, true);
        let end = self.command("checkpoint", json!({"whole": whole}), Vec::new(), None).await;
        let error = end.report.as_ref().and_then(|(report, _)| report.error.clone());
        let Some((report, buffers)) = end.report.filter(|_| error.is_none()) else {
            let why = end.stop.map(|stop| stop.explain(&self.policy)).or(error);
            warn(&notices::nothing_saved(&why.unwrap_or_default()));
            // Without its index, an older state cannot be mistaken for this one.
            return Ok(vec![("index".to_owned(), Some(Bytes::new()))]);
        };
        if !report.lost.is_empty() {
            warn(&notices::too_slow_to_save(&report.lost));
        }
        self.saving.needs_whole = false;
        let changed = report.parts.into_iter().zip(buffers.into_iter().map(Some));
        Ok(changed.chain(report.removed.into_iter().map(|name| (name, None))).collect())
    }

    pub(super) async fn load(&mut self, parts: Vec<(String, Bytes)>) -> Result<Vec<String>> {
        self.ensure_guest().await?;
        let (names, buffers): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let end = self.command("restore", json!({"parts": names}), buffers, None).await;
        let report = end.report.map(|(report, _)| report).filter(|report| report.error.is_none());
        Ok(report.map_or_else(|| vec!["all variables".to_owned()], |report| report.lost))
    }
}
