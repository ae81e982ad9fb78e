//! Many processes, one journal.

use smolith::journal::Status;
use smolith::{Decision, ErrorKind};

use crate::stores::{Place, helper, journal_of_helper};
use crate::world::{Build, World, assert_has, until};

on_both_stores!(one_process_drives_a_run_until_it_is_killed, many_processes_start_on_one_empty_journal);

#[tokio::test]
#[ignore = "another test runs this"]
async fn hang_in_a_call() {
    let world = World::default();
    let _ = world.start_slow(&world.sender(&["slow", "b"]).on(&journal_of_helper())).await.await;
}

async fn one_process_drives_a_run_until_it_is_killed(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let mut other = helper("sharing::hang_in_a_call", &place).spawn().unwrap();
    until(async || journal.run("r").await.is_ok_and(|run| run.spent.tool_calls == 1)).await;

    let agent = world.sender(&["slow", "b"]).on(&journal);
    let errors =
        tokio::join!(agent.resume("r"), journal.delete("r"), journal.decide("r", "1.0", Decision::Approve));
    for error in [errors.0.unwrap_err(), errors.1.unwrap_err(), errors.2.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Journal);
        assert_has(error, "is being driven elsewhere");
    }
    assert_eq!(journal.run("r").await.unwrap().status, Status::Running);

    other.kill().unwrap();
    other.wait().unwrap();
    crate::world::until_status(&journal, Status::Interrupted).await;
    assert_eq!(agent.resume("r").await.unwrap().unknown_calls().len(), 1);
    assert_eq!(world.effects(), ["send b"]);
}

#[tokio::test]
#[ignore = "another test runs this"]
async fn take_ten_runs() {
    let agent = World::default().sender(&["a", "b"]).on(&journal_of_helper());
    futures_util::future::try_join_all((0..10).map(|_| agent.run("Go."))).await.unwrap();
}

async fn many_processes_start_on_one_empty_journal(place: Place) {
    let others: Vec<_> = (0..6).map(|_| helper("sharing::take_ten_runs", &place).spawn().unwrap()).collect();
    for mut other in others {
        assert!(other.wait().unwrap().success());
    }
    let runs = place.open().runs().await.unwrap();
    assert_eq!(runs.len(), 60);
    assert!(runs.iter().all(|run| run.status == Status::Answered && run.events == runs[0].events));
}
