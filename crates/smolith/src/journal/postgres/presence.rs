//! Showing that a claim's process lives: it holds an advisory lock named by the claim's token, which the
//! server frees when the process dies. This only keeps others from trying. What makes writing safe is the token.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::pool::{Fault, Pool};

/// Has the server notice within a minute that this machine is gone.
const KEEPALIVES: &str =
    "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";
const ADJUST: &str = "
    SELECT token FROM unnest($1) token WHERE pg_try_advisory_lock(token)
    UNION ALL SELECT token FROM unnest($2) token WHERE pg_advisory_unlock(token) IS NULL";

#[derive(Default)]
pub(super) struct Presence {
    wanted: Mutex<HashSet<i64>>,
    /// The one connection that holds the locks, and those that it holds.
    session: tokio::sync::Mutex<Option<(Client, HashSet<i64>)>>,
}

impl Presence {
    pub fn add(&self, token: i64) {
        self.wanted.lock().insert(token);
    }

    pub fn remove(&self, token: i64) -> bool {
        self.wanted.lock().remove(&token)
    }

    /// Makes the server's locks match the tokens. After a restart, that takes them all again.
    pub async fn show(&self, pool: &Pool) -> Result<(), Fault> {
        let mut session = self.session.lock().await;
        let wanted = self.wanted.lock().clone();
        let (client, mut held) = match session.take().filter(|(client, _)| !client.is_closed()) {
            Some(open) => open,
            None if wanted.is_empty() => return Ok(()),
            None => {
                let client = pool.connect().await?;
                client.batch_execute(KEEPALIVES).await.map_err(|error| pool.explain(&error))?;
                (client, HashSet::new())
            }
        };
        if held != wanted {
            let (new, old): (Vec<_>, Vec<_>) =
                (wanted.difference(&held).copied().collect(), held.difference(&wanted).copied().collect());
            let taken =
                client.query_typed(ADJUST, &[(&new, Type::INT8_ARRAY), (&old, Type::INT8_ARRAY)]).await;
            let taken = taken.map_err(|error| pool.explain(&error))?;
            held.retain(|token| wanted.contains(token));
            held.extend(taken.iter().filter_map(|row| row.try_get::<_, i64>(0).ok()));
        }
        *session = Some((client, held));
        Ok(())
    }
}
