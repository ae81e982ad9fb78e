//! What a journal takes on its disk, and gives back.

use std::time::Duration;

use smolith::journal::{Fork, Prune, Pruned};
use smolith::{Decision, File, Journal, Task};

use crate::stores::Place;
use crate::world::{Build, World, assert_has};

on_both_stores!(
    an_attached_file_is_stored_once_and_goes_with_its_last_run,
    a_late_turn_stores_no_more_than_an_early_one,
    pruning_takes_the_oldest_and_spares_the_unfinished,
    damaged_data_is_noticed,
);

const MB: u64 = 1 << 20;

fn with_file(name: &str, seed: u64) -> Task {
    let mut data = vec![0; 3 << 20];
    fastrand::Rng::with_seed(seed).fill(&mut data);
    Task::new("Go.").attach(File::new(name, data).unwrap())
}

async fn size(journal: &Journal) -> u64 {
    journal.prune(Prune::default().max_bytes(u64::MAX).dry_run(true)).await.unwrap().kept_bytes
}

async fn an_attached_file_is_stored_once_and_goes_with_its_last_run(place: Place) {
    let journal = place.open();
    let agent = World::default().coder(&["final_answer(len(open('data.bin', 'rb').read()))"; 3]).on(&journal);
    for id in ["a", "a", "b"] {
        agent.conversation().with_id(id).run(with_file("data.bin", 1)).await.unwrap();
    }
    journal.fork("b", Fork::after(0).with_id("c")).await.unwrap();
    assert_eq!(size(&journal).await / MB, 3);

    journal.delete("a").await.unwrap();
    journal.delete("b").await.unwrap();
    assert_eq!(agent.resume("c").await.unwrap().answer().to_json(), 3 * MB);
    journal.delete("c").await.unwrap();
    // This fails if there is a row.
    place.tamper(
        "CREATE TABLE none (hash text CHECK (hash IS NULL)); INSERT INTO none SELECT hash FROM $chunks",
    );
}

async fn a_late_turn_stores_no_more_than_an_early_one(place: Place) {
    let journal = place.open();
    let agent = World::default().coder(&["print('x' * 3000)\nfinal_answer(1)"; 50]).max_context_tokens(4000);
    let (mut conversation, mut sizes) = (agent.on(&journal).conversation(), Vec::new());
    for turn in 1..=40 {
        conversation.run("Again.").await.unwrap();
        if turn % 10 == 0 {
            sizes.push(size(&journal).await);
        }
    }
    assert!(sizes[3] - sizes[2] < (sizes[1] - sizes[0]) * 5 / 4, "{sizes:?}");
}

async fn pruning_takes_the_oldest_and_spares_the_unfinished(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let waiter =
        world.sender(&["a"]).approve_tool("send").approver(|_| async { Decision::Defer }).on(&journal);
    waiter.conversation().with_id("paused").run("Go.").await.unwrap();
    for (seed, id) in (0..).zip(["old", "middle", "new"]) {
        world
            .sender(&[])
            .on(&journal)
            .conversation()
            .with_id(id)
            .run(with_file("data.bin", seed))
            .await
            .unwrap();
    }
    let ids = |pruned: &Pruned| {
        [&pruned.removed, &pruned.spared]
            .map(|runs| Vec::from_iter(runs.iter().map(|run| run.id.clone())).join(" "))
    };
    let on_disk =
        || ["", "-wal"].map(|end| std::fs::metadata(place.location() + end).map_or(0, |file| file.len()));

    assert_has(journal.prune(Prune::default()).await.unwrap_err(), "give an age");
    assert_eq!(
        ids(&journal.prune(Prune::default().older_than(Duration::from_secs(3600))).await.unwrap()),
        ["", ""]
    );
    let limit = Prune::default().max_bytes(4 * MB);
    let planned = journal.prune(limit.dry_run(true)).await.unwrap();
    assert_eq!((ids(&planned), planned.freed_bytes / MB), (["middle old", "paused"].map(str::to_owned), 6));
    assert_eq!(journal.prune(limit).await.unwrap(), planned);
    assert!(on_disk().iter().sum::<u64>() < 4 * MB, "{:?}", on_disk());

    let all = Prune::default().older_than(Duration::ZERO).unfinished(true);
    assert_eq!(ids(&journal.prune(all).await.unwrap()), ["new paused", ""]);
    assert_eq!(journal.runs().await.unwrap(), []);
}

async fn damaged_data_is_noticed(place: Place) {
    let journal = place.open();
    let agent = World::default().coder(&[]).on(&journal);
    agent.conversation().with_id("r").run(with_file("data.bin", 1)).await.unwrap_err();
    place.tamper("UPDATE $chunks SET data = substr(data, 2)");
    assert_has(agent.resume("r").await.unwrap_err(), "missing or changed");
}
