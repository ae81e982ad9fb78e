//! The journal's promises, each checked in SQLite and in PostgreSQL. Models are scripted; the sandbox is real.
#![cfg(unix)]

/// Runs each of these functions of a [`Place`](stores::Place) once for each store.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(crate::stores::Place::file()).await;
            }

            #[tokio::test]
            async fn postgres() {
                if let Some(place) = crate::stores::Place::database() {
                    super::$test(place).await;
                }
            }
        }
    )*};
}

mod approvals;
mod crashes;
mod fork;
mod format;
mod postgres;
mod replay;
mod sharing;
#[path = "../../../../tests/support/skip.rs"]
mod skip;
mod space;
mod sqlite;
mod state;
mod stores;
mod turns;
mod world;
