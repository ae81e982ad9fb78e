//! The sandbox comes back as it was.

use serde_json::json;
use smolith::{File, Task};

use crate::stores::Place;
use crate::world::{Build, World, assert_has, crash, run, step_starts};

on_both_stores!(
    variables_functions_and_files_come_back,
    a_random_number_is_the_same_number,
    what_is_lost_is_named_to_the_model,
    a_sandbox_older_than_its_run_is_saved_whole,
    a_file_may_have_a_long_and_odd_name,
);

async fn variables_functions_and_files_come_back(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let steps = [
        "import math, os
class Box:
    def area(self): return math.floor(given * 1.5)
box, twice, gone = Box(), lambda text: send(text) * 2, 1
shared = [box]
open('given.txt', 'a').write(' one')
open('gone.txt', 'w').write('x')",
        "del gone\nos.remove('gone.txt')",
        "open('given.txt', 'a').write(' two')
look('slow')
final_answer([box.area(), twice('a'), shared[0] is box, open('given.txt').read(), os.listdir(), 'gone' in globals()])",
    ];
    let task =
        Task::new("Go.").variable("given", json!(10)).attach(File::new("given.txt", b"zero".into()).unwrap());
    let is_fatal = |event: &smolith::Event| matches!(event.kind, smolith::EventKind::ToolReturned { .. });
    assert!(crash(world.coder(&steps).on(&journal).conversation().with_id("r"), task, is_fatal).await);

    let outcome = world.coder(&steps).on(&place.open()).resume("r").await.unwrap();
    assert_eq!(outcome.answer().to_json(), json!([15, "AA", true, "zero one two", ["given.txt"], false]));
    let files = journal.files("r").await.unwrap();
    assert_eq!(files.iter().find(|file| file.name() == "given.txt").unwrap().data(), b"zero one two");
    assert_eq!(outcome.files(), files);
}

async fn a_random_number_is_the_same_number(place: Place) {
    let world = World::default();
    let code = "import random\nn = str(random.randrange(10**30))\nsend(n)\nlook('slow')\nfinal_answer(n)";
    let agent = world.coder(&[code]).on(&place.open());
    world.crash_in_call(&agent).await;
    let outcome = agent.resume("r").await.unwrap();
    assert_eq!(
        world.effects(),
        [format!("send {}", outcome.answer()), "look slow".into(), "look slow".into()]
    );
}

async fn what_is_lost_is_named_to_the_model(place: Place) {
    let world = World::default();
    let steps = ["squares = (n * n for n in range(9))\nkept = 7", "final_answer(kept)"];
    let agent = world.coder(&steps).on(&place.open());
    assert!(crash(agent.conversation().with_id("r"), "Go.", step_starts(2)).await);
    assert_eq!(agent.resume("r").await.unwrap().answer().to_json(), 7);
    assert_has(world.last_prompt(), "could not be restored: squares.");
}

async fn a_sandbox_older_than_its_run_is_saved_whole(place: Place) {
    let world = World::default();
    let agent = world
        .coder(&["early = 5\nfinal_answer(0)", "late = 6", "final_answer(early + late)"])
        .on(&place.open());
    let mut conversation = agent.conversation().with_id("first");
    conversation.run("Go.").await.unwrap();
    assert!(crash(conversation.with_id("second"), "Go on.", step_starts(2)).await);
    assert_eq!(agent.resume("second").await.unwrap().answer().to_json(), 11);
    agent.conversation().with_id("second").replay(Default::default()).await.unwrap();
}

async fn a_file_may_have_a_long_and_odd_name(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let steps = [
        r#"import os, secrets
folder = '/'.join(secrets.token_hex(100) for _ in range(16))
os.makedirs(folder)
for name in ["%_'é", '\U0001F600']:
    open(f'{folder}/{name}', 'wb').write(bytes(range(256)))
final_answer('a\0b')"#,
        "final_answer(len(os.listdir(folder)))",
    ];
    let agent = world.coder(&steps).on(&journal);
    run(&agent).await.unwrap();
    assert_eq!(journal.answer("r").await.unwrap().unwrap().as_str(), Some("a\0b"));
    let sizes: Vec<_> = journal.files("r").await.unwrap().iter().map(|file| file.data().len()).collect();
    assert_eq!(sizes, [256, 256]);
    assert_eq!(run(&agent).await.unwrap().answer().to_json(), 2);
}
