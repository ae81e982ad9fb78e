//! A run's events from any place on: out of the journal, and from memory while this process drives the run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use smolith::journal::{RunInfo, Status};
use smolith::{Event, Result};

use super::hub::Hub;
use super::live::{Live, Place};

/// How often the journal is read for a run that another process drives.
const POLL: Duration = Duration::from_millis(250);
const BATCH: usize = 256;

pub enum Followed {
    /// An event, and the place just after it.
    Event(Place, Arc<Event>),
    /// Nobody drives the run any more.
    End(RunInfo),
}

struct Follower {
    hub: Arc<Hub>,
    id: String,
    place: Place,
    live: Option<Arc<Live>>,
}

pub fn follow(hub: Arc<Hub>, id: String, place: Place) -> impl Stream<Item = Result<Followed>> {
    let follower = Follower { live: hub.live(&id), hub, id, place };
    let batches = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        Some(match follower.next().await {
            Ok(batch) if matches!(batch[..], [Followed::End(_)]) => {
                (batch.into_iter().map(Ok).collect(), None)
            }
            Ok(batch) => (batch.into_iter().map(Ok).collect(), Some(follower)),
            Err(error) => (vec![Err(error)], None),
        })
    });
    batches.flat_map(stream::iter)
}

impl Follower {
    async fn next(&mut self) -> Result<Vec<Followed>> {
        loop {
            let events = match self.live.take().or_else(|| self.hub.live(&self.id)) {
                Some(live) => self.read_live(live).await?,
                None => {
                    // The status comes first, so that no event can slip in between it and the end.
                    let run = self.hub.journal.run(&self.id).await?;
                    let events = self.read_journal(u64::MAX).await?;
                    if events.is_empty() && !matches!(run.status, Status::Running | Status::Queued) {
                        return Ok(vec![Followed::End(run)]);
                    }
                    if events.is_empty() {
                        tokio::time::sleep(POLL).await;
                    }
                    events
                }
            };
            if let Some((last, _)) = events.last() {
                self.place = *last;
                return Ok(events.into_iter().map(|(place, event)| Followed::Event(place, event)).collect());
            }
        }
    }

    /// Waits for events. There are none once the turn is over.
    async fn read_live(&mut self, live: Arc<Live>) -> Result<Vec<(Place, Arc<Event>)>> {
        let first = live.wait_for(|state| Some(state.first)).await;
        let events = if self.place < first {
            self.read_journal(first.stored).await?
        } else {
            live.wait_for(|state| {
                let events: Vec<_> = state.events_after(self.place).take(BATCH).collect();
                (!events.is_empty() || state.result.is_some()).then_some(events)
            })
            .await
        };
        self.place = self.place.max(first);
        self.live = (!events.is_empty()).then_some(live);
        Ok(events)
    }

    async fn read_journal(&self, until: u64) -> Result<Vec<(Place, Arc<Event>)>> {
        let events = self.hub.journal.events(&self.id, self.place.stored).await?;
        let numbered = (self.place.stored..until).zip(events);
        Ok(numbered.map(|(number, event)| (Place::after(number + 1), Arc::new(event))).collect())
    }
}
