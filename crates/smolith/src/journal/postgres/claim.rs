//! The right to write a run: a token in the run's row, which every write checks.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use tokio_postgres::types::Type;

use super::pool::patiently;
use super::{Link, column, on_own_thread, runtime, statements};
use crate::journal::store::{Batch, Chunks, Claim, SOURCE_GONE, lost};
use crate::{BoxFuture, Error, ErrorKind, Result};

struct PostgresClaim {
    holder: Arc<Holder>,
    writes: AtomicI64,
    process: u32,
}

struct Holder {
    link: Arc<Link>,
    id: String,
    token: i64,
}

pub(super) async fn take(link: Arc<Link>, id: String, epoch: Option<i64>) -> Result<Option<Box<dyn Claim>>> {
    let token = uuid::Uuid::new_v4().as_u64_pair().0.cast_signed();
    let holder = Arc::new(Holder { link: link.clone(), id, token });
    let claim = PostgresClaim { holder: holder.clone(), writes: 0.into(), process: std::process::id() };
    link.presence.add(token);
    patiently(|| link.presence.show(&link.pool)).await?;
    let (id, token) = (&holder.id, &token);
    let rows = link
        .pool
        .query(statements::CLAIM, &[(id, Type::TEXT), (token, Type::INT8), (&epoch, Type::INT8)])
        .await?;
    Ok((!rows.is_empty()).then(|| Box::new(claim) as _))
}

impl Claim for PostgresClaim {
    fn write(&self, batch: Batch) -> BoxFuture<'_, Result<()>> {
        Box::pin(on_own_thread(self.holder.clone().write(batch, self.writes.fetch_add(1, Ordering::Relaxed))))
    }

    fn delete(&self) -> BoxFuture<'_, Result<()>> {
        let holder = self.holder.clone();
        Box::pin(on_own_thread(async move {
            let Holder { link, id, token } = &*holder;
            let used = link.pool.query(statements::DELETE, &[(id, Type::TEXT), (token, Type::INT8)]).await?;
            let used = used.iter().map(|row| column(row, 0)).collect::<Result<Vec<String>>>()?;
            link.pool.query(statements::DELETE_UNUSED_CHUNKS, &[(&used, Type::TEXT_ARRAY)]).await.map(drop)
        }))
    }

    fn release(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(on_own_thread(self.holder.clone().release()).await) })
    }
}

impl Drop for PostgresClaim {
    fn drop(&mut self) {
        if self.process == std::process::id()
            && let Ok(runtime) = runtime()
        {
            runtime.spawn(self.holder.clone().release());
        }
    }
}

impl Holder {
    /// Every write waits for the disk: the server can crash while this process lives on and builds on it.
    async fn write(self: Arc<Self>, batch: Batch, number: i64) -> Result<()> {
        self.store_chunks(&batch.chunks).await?;
        let newest: BTreeMap<_, _> =
            batch.entries.iter().map(|(key, value)| (key, value.as_deref())).collect();
        let removed: Vec<_> =
            newest.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| *key).collect();
        let (keys, values): (Vec<&String>, Vec<&[u8]>) =
            newest.iter().filter_map(|(key, value)| Some((*key, (*value)?))).unzip();
        let (numbers, events): (Vec<i64>, Vec<&String>) =
            batch.events.iter().map(|(number, event)| (number.cast_signed(), event)).unzip();
        let written = self
            .link
            .pool
            .query(
                statements::WRITE,
                &[
                    (&self.id, Type::TEXT),
                    (&self.token, Type::INT8),
                    (&number, Type::INT8),
                    (&batch.updated, Type::FLOAT8),
                    (&batch.summary, Type::TEXT),
                    (&removed, Type::TEXT_ARRAY),
                    (&keys, Type::TEXT_ARRAY),
                    (&values, Type::BYTEA_ARRAY),
                    (&numbers, Type::INT8_ARRAY),
                    (&events, Type::TEXT_ARRAY),
                ],
            )
            .await?;
        if written.is_empty() { Err(lost(&self.id)) } else { Ok(()) }
    }

    /// They go first and one by one, so that none is sent twice and no message is large.
    async fn store_chunks(&self, chunks: &Chunks) -> Result<()> {
        if chunks.is_empty() {
            return Ok(());
        }
        let (Self { link, id, token }, hashes) = (self, Vec::from_iter(chunks.iter().map(|(hash, _)| hash)));
        let rows = link
            .pool
            .query(
                statements::USE_CHUNKS,
                &[(id, Type::TEXT), (token, Type::INT8), (&hashes, Type::TEXT_ARRAY)],
            )
            .await?;
        let mut stored = rows.iter().map(|row| column(row, 0)).collect::<Result<HashSet<String>>>()?;
        for (hash, data) in chunks.iter().filter(|(hash, _)| stored.insert(hash.clone())) {
            let data = data.as_deref().ok_or_else(|| Error::new(ErrorKind::Journal, SOURCE_GONE))?;
            link.pool
                .query(
                    statements::ADD_CHUNK,
                    &[(id, Type::TEXT), (token, Type::INT8), (hash, Type::TEXT), (&data, Type::BYTEA)],
                )
                .await?;
        }
        Ok(())
    }

    /// Tried only once: if the database is away, so is the lock.
    async fn release(self: Arc<Self>) -> Result<()> {
        let Self { link, id, token } = &*self;
        if link.presence.remove(*token) {
            let _ = link.pool.query_once(statements::RELEASE, &[(id, Type::TEXT), (token, Type::INT8)]).await;
        }
        Ok(())
    }
}
