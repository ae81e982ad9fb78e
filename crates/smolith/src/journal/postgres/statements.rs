//! The tables, and every statement on them. Each can be run twice with no harm.

/// A key may be longer than an index allows, so its start and its digest stand for it.
pub(super) const TABLES: &str = r#"
    SELECT pg_advisory_xact_lock(1936551788, 1);
    CREATE TABLE IF NOT EXISTS smolith_format (version bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS smolith_runs (
        id text PRIMARY KEY, updated float8 NOT NULL DEFAULT 0, summary text,
        holder bigint, writes bigint NOT NULL DEFAULT 0, epoch bigint NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS smolith_entries (
        run text NOT NULL REFERENCES smolith_runs ON DELETE CASCADE,
        key text COLLATE "C" NOT NULL, value bytea NOT NULL);
    CREATE UNIQUE INDEX IF NOT EXISTS smolith_entries_key ON smolith_entries (run, left(key, 500), md5(key));
    ALTER TABLE smolith_entries REPLICA IDENTITY FULL;
    CREATE TABLE IF NOT EXISTS smolith_events (
        run text NOT NULL REFERENCES smolith_runs ON DELETE CASCADE,
        number bigint NOT NULL, event text NOT NULL, PRIMARY KEY (run, number));
    INSERT INTO smolith_format SELECT 1 WHERE NOT EXISTS (SELECT FROM smolith_format)"#;

pub(super) const HAS_TABLES: &str = "SELECT WHERE to_regclass('smolith_format') IS NOT NULL";

pub(super) const VERSION: &str = "SELECT max(version) FROM smolith_format";

pub(super) const CLAIM: &str = "
    INSERT INTO smolith_runs AS run (id, holder)
    SELECT $1, $2 WHERE $3 IS NULL OR EXISTS (SELECT FROM smolith_runs WHERE id = $1)
    ON CONFLICT (id) DO UPDATE SET holder = $2, writes = 0
    WHERE run.epoch = coalesce($3, run.epoch)
    AND (run.holder IS NULL OR run.holder = $2 OR pg_try_advisory_xact_lock_shared(run.holder))
    RETURNING id";

pub(super) const IS_CLAIMED: &str = "
    SELECT NOT pg_try_advisory_xact_lock_shared(holder) FROM smolith_runs WHERE id = $1 AND holder IS NOT NULL";

pub(super) const REVOKE: &str = "
    UPDATE smolith_runs SET holder = NULL, epoch = coalesce($2, epoch + 1)
    WHERE id = $1 AND epoch <= coalesce($2, epoch) RETURNING epoch";

pub(super) const RELEASE: &str = "
    WITH unused AS (DELETE FROM smolith_runs WHERE id = $1 AND holder = $2 AND summary IS NULL)
    UPDATE smolith_runs SET holder = NULL WHERE id = $1 AND holder = $2 AND summary IS NOT NULL";

/// Everything hangs on the first update, which finds no row for a lost claim or a write that was overtaken.
pub(super) const WRITE: &str = "
    WITH held AS (
        UPDATE smolith_runs SET writes = $3, updated = $4, summary = $5
        WHERE id = $1 AND holder = $2 AND writes <= $3 RETURNING id),
    removed AS (
        DELETE FROM smolith_entries USING held, unnest($6) gone
        WHERE run = $1 AND left(key, 500) = left(gone, 500) AND key = gone),
    entries AS (
        INSERT INTO smolith_entries SELECT id, key, value FROM held, unnest($7, $8) entry (key, value)
        ON CONFLICT (run, left(key, 500), md5(key)) DO UPDATE SET value = excluded.value),
    events AS (
        INSERT INTO smolith_events SELECT id, number, event FROM held, unnest($9, $10) events (number, event)
        ON CONFLICT DO NOTHING)
    SELECT FROM held";

pub(super) const DELETE: &str = "DELETE FROM smolith_runs WHERE id = $1 AND holder = $2";

pub(super) const SUMMARY: &str = "SELECT id, summary FROM smolith_runs WHERE id = $1 AND summary IS NOT NULL";

pub(super) const SUMMARIES: &str =
    "SELECT id, summary FROM smolith_runs WHERE summary IS NOT NULL ORDER BY updated DESC";

/// Prefixes end in ASCII, so the next character bounds the range.
pub(super) const ENTRIES: &str = "
    SELECT substr(key, length($2) + 1), value FROM smolith_entries
    WHERE run = $1 AND starts_with(key, $2) AND left(key, 500) >= left($2, 500)
    AND left(key, 500) < left(left($2, 500), -1) || chr(ascii(right(left($2, 500), 1)) + 1)
    ORDER BY key";

pub(super) const EVENTS: &str =
    "SELECT event FROM smolith_events WHERE run = $1 AND number >= $2 ORDER BY number";
