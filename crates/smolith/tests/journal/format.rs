//! What was stored stays readable, and what cannot be read is refused.

use serde_json::json;
use smolith::journal::{Fork, Status};
use smolith::{AgentBuilder, Decision, Ending, File, Journal, Task};

use crate::stores::{Place, helper, journal_of_helper};
use crate::world::{Build, World, assert_has, run};

on_both_stores!(
    a_newer_format_is_refused,
    a_damaged_run_leaves_the_others_readable,
    format_1_resumes,
    format_1_is_upgraded_whole_or_not_at_all,
    format_1_forks_only_where_its_state_is_known,
);

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/journal/format-1.db");

async fn a_newer_format_is_refused(place: Place) {
    drop(place.open());
    place.tamper(match place {
        Place::File(_) => "PRAGMA user_version = 3",
        Place::Database(..) => "UPDATE $format SET version = 3",
    });
    assert_has(Journal::open(place.location()).unwrap_err(), "has format 3, and this smolith reads up to 2");
}

async fn a_damaged_run_leaves_the_others_readable(place: Place) {
    let journal = place.open();
    let agent = World::default().sender(&[]).on(&journal);
    agent.conversation().with_id("earlier").run("Go.").await.unwrap();
    run(&agent).await.unwrap();
    place.tamper("UPDATE $runs SET summary = '{' WHERE id = 'r'");

    assert_has(agent.resume("r").await.unwrap_err(), "is damaged");
    let statuses: Vec<_> = journal.runs().await.unwrap().iter().map(|run| run.status).collect();
    assert_eq!(statuses, [Status::Failed, Status::Answered]);
    assert!(journal.answer("earlier").await.unwrap().is_some());
    journal.delete("r").await.unwrap();
}

/// Its second turn pauses in the middle of code, inside a managed agent.
fn fixtures_agent(world: &World) -> AgentBuilder {
    let steps = [
        "total = given + len(open('in.txt').read())\nfinal_answer((total, b'x'))",
        "open('out.txt', 'a').write(send('a'))",
        "look('b')\nfinal_answer([2 * total, open('out.txt').read(), 'done' in clerk('Help.')])",
    ];
    let clerk = world.sender(&["c"]).approve_tool("send").clerk();
    world.coder(&steps).managed_agent(clerk).approver(|_| async { Decision::Defer })
}

/// A later format gets a fixture of its own beside this one.
#[tokio::test]
#[ignore = "writes the fixture, if there is none"]
async fn write_the_fixture() {
    assert!(!std::fs::exists(FIXTURE).unwrap());
    let place = Place::file();
    let mut conversation = fixtures_agent(&World::default()).on(&place.open()).conversation().with_id("r");
    let task =
        Task::new("First.").variable("given", json!(4)).attach(File::new("in.txt", b"abc".into()).unwrap());
    conversation.run(task).await.unwrap();
    assert_eq!(conversation.run("Second.").await.unwrap().ending(), Ending::Paused);
    place.tamper(&format!("VACUUM INTO '{FIXTURE}'"));
}

fn copy_fixture(place: &Place) {
    if let Place::File(_) = place {
        std::fs::copy(FIXTURE, place.location()).unwrap();
        return;
    }
    drop(place.open());
    place.tamper("DROP TABLE $chunk_uses, $chunks; UPDATE $format SET version = 1");
    let fixture =
        rusqlite::Connection::open_with_flags(FIXTURE, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let text = "convert_from(decode(''%s'', ''hex''), ''UTF8'')";
    let rows = format!(
        "SELECT format('runs (id, updated, summary) VALUES (%Q, %f, {text})', id, updated, hex(summary)) FROM runs
         UNION ALL SELECT format('entries VALUES (%Q, %Q, decode(%Q, ''hex''))', run, key, hex(value)) FROM entries
         UNION ALL SELECT format('events VALUES (%Q, %d, {text})', run, number, hex(event)) FROM events"
    );
    let mut rows = fixture.prepare(&rows).unwrap();
    let inserts: Vec<String> = rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    for inserts in inserts.chunks(5) {
        place.tamper(&inserts.iter().flat_map(|insert| ["INSERT INTO $", insert, ";"]).collect::<String>());
    }
}

async fn format_1_resumes(place: Place) {
    copy_fixture(&place);
    finish_the_fixture(&place).await;
}

async fn finish_the_fixture(place: &Place) {
    let (journal, world) = (place.open(), World::default());
    let run = journal.run("r").await.unwrap();
    assert_eq!((run.status, run.turns, &*run.task), (Status::Paused, 2, "First."));
    assert_eq!(journal.events("r", 0).await.unwrap().len() as u64, run.events);
    assert_eq!(journal.files("r").await.unwrap()[0].data(), b"A");

    let asked = journal.approvals("r").await.unwrap();
    journal.decide("r", &asked[0].id, Decision::Approve).await.unwrap();
    let outcome = fixtures_agent(&world).on(&journal).resume("r").await.unwrap();
    assert_eq!(outcome.answer().to_json(), json!([14, "A", true]));
    assert_eq!((world.effects(), world.model_calls()), (vec!["send c".to_owned()], 1));
}

#[tokio::test]
#[ignore = "another test starts it, and kills it"]
async fn upgrader() {
    let journal = journal_of_helper();
    println!("ready");
    journal.fork("r", Fork::default().in_turn(1)).await.unwrap_err();
    let asked = journal.approvals("r").await.unwrap();
    journal.decide("r", &asked[0].id, Decision::Defer).await.unwrap();
}

async fn format_1_is_upgraded_whole_or_not_at_all(place: Place) {
    use std::io::BufRead;

    copy_fixture(&place);
    let events = place.open().events("r", 0).await.unwrap();
    place.tamper("CREATE TABLE $chunks (only_if_reading_changed_nothing int); DROP TABLE $chunks");
    // Each kill comes later, until one comes too late.
    for round in 0.. {
        let mut child =
            helper("format::upgrader", &place).stdout(std::process::Stdio::piped()).spawn().unwrap();
        let mut lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("ready")));
        tokio::time::sleep(std::time::Duration::from_micros(200).mul_f64(1.3f64.powi(round))).await;
        child.kill().unwrap();
        let has_ended = child.wait().unwrap().success();
        assert_eq!(place.open().events("r", 0).await.unwrap(), events);
        if has_ended {
            break;
        }
    }
    place.tamper("DELETE FROM $chunks");
    finish_the_fixture(&place).await;
}

async fn format_1_forks_only_where_its_state_is_known(place: Place) {
    copy_fixture(&place);
    let journal = place.open();
    for step in 0..=2 {
        assert_has(journal.fork("r", Fork::after(step)).await.unwrap_err(), "smolith 0.1.0 recorded step");
    }
    finish_the_fixture(&place).await;
    let fork = journal.fork("r", Fork::after(3)).await.unwrap().run;
    journal.delete("r").await.unwrap();
    let agent = World::default().coder(&["", "", "", "final_answer([total, open('out.txt').read()])"]);
    let outcome = agent.on(&journal).conversation().with_id(fork.id).run("Third.").await.unwrap();
    assert_eq!(outcome.answer().to_json(), json!([7, "A"]));
}
