//! Going back to a step, with its history, variables and files.

use serde_json::json;
use smolith::journal::{Fork, Replay, Status};
use smolith::{Decision, Ending, EventKind, Json};

use crate::stores::Place;
use crate::world::{Build, World, assert_has, crash, run, step_starts};

on_both_stores!(
    a_fork_goes_on_from_its_step_and_repeats_no_call,
    a_fork_takes_other_code_or_another_task,
    a_fork_inherits_no_standing_approval,
    steps_count_over_the_run_and_each_turn_keeps_its_files,
    a_place_that_the_run_lacks_is_refused,
    generated_programs_end_alike_when_forked_or_killed_at_any_step,
);

const STEPS: [&str; 4] = [
    "big = bytearray(3 << 20)\nnotes = [send('a')]\nopen('log.txt', 'w').write('1')",
    "big[0] += 1\nnotes.append(send('b'))\nopen('log.txt', 'a').write('2')",
    "big[0] += 1\nnotes.append(send('c'))\nopen('late.txt', 'w').write('3')",
    "final_answer([big[0], notes, open('log.txt').read()])",
];

async fn a_fork_goes_on_from_its_step_and_repeats_no_call(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let agent = world.coder(&STEPS).on(&journal);
    let answer = run(&agent).await.unwrap().answer().clone();
    let before = (journal.run("r").await.unwrap(), journal.events("r", 0).await.unwrap());

    let fork = journal.fork("r", Fork::after(2).with_id("f")).await.unwrap();
    assert_eq!((fork.run.status, &fork.run), (Status::Forked, &journal.run("f").await.unwrap()));
    assert_eq!(fork.run.spent.model_calls, 2);
    assert_eq!(json!(fork.later_calls), json!([{"turn": 1, "tool": "send", "arguments": {"text": "c"}}]));
    assert_has(fork.warning.unwrap(), r#"send({"text":"c"})"#);
    assert_eq!(json!(journal.files("f").await.unwrap()), json!([{"name": "log.txt", "data": "MTI="}]));
    assert!(journal.events("f", 0).await.unwrap().iter().all(|event| event.step <= 2));

    assert_eq!(*agent.resume("f").await.unwrap().answer(), answer);
    assert_eq!(
        (world.effects(), world.model_calls()),
        (["a", "b", "c", "c"].map(|s| format!("send {s}")).into(), 6)
    );
    assert_eq!((journal.run("r").await.unwrap(), journal.events("r", 0).await.unwrap()), before);

    // A fork is a whole run: it outlives its origin, replays, and can be forked before the place where it began.
    journal.delete("r").await.unwrap();
    agent.conversation().with_id("f").replay(Replay::RerunCode).await.unwrap();
    journal.fork("f", Fork::after(1).with_id("g")).await.unwrap();
    journal.delete("f").await.unwrap();
    assert_eq!(*agent.resume("g").await.unwrap().answer(), answer);
}

async fn a_fork_takes_other_code_or_another_task(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let agent = world.coder(&STEPS).on(&journal);
    run(&agent).await.unwrap();

    let code = "big[0] = 40\nnotes.append('</code>')";
    journal.fork("r", Fork::after(1).then_code(code).with_id("edited")).await.unwrap();
    let outcome = agent.resume("edited").await.unwrap();
    assert_eq!(outcome.answer().to_json(), json!([41, ["A", "</code>", "C"], "1"]));
    assert_eq!(world.model_calls(), 6);
    agent.conversation().with_id("edited").replay(Replay::RerunCode).await.unwrap();

    journal.fork("r", Fork::after(1).with_id("other")).await.unwrap();
    let other = World::default();
    let agent = other.coder(&["", "import os\nfinal_answer([big[0], notes, os.listdir()])"]).on(&journal);
    let outcome = agent.conversation().with_id("other").run("Stop there.").await.unwrap();
    assert_eq!(outcome.answer().to_json(), json!([0, ["A"], ["log.txt"]]));
    assert_has(other.last_prompt(), "Go.");
}

async fn a_fork_inherits_no_standing_approval(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let agent = || world.sender(&["a", "b"]).approve_tool("send");
    run(&agent().approver(|_| async { Decision::ApproveForRun }).on(&journal)).await.unwrap();

    for (step, text) in [(0, "a"), (1, "b")] {
        let fork = journal.fork("r", Fork::after(step)).await.unwrap().run.id;
        assert_eq!(journal.approvals(&fork).await.unwrap(), []);
        let outcome =
            agent().approver(|_| async { Decision::Defer }).on(&journal).resume(&fork).await.unwrap();
        assert_eq!(
            (outcome.ending(), &outcome.approvals()[0].input),
            (Ending::Paused, &json!({"text": text}))
        );
    }
    assert_eq!(world.effects(), ["send a", "send b"]);
}

async fn steps_count_over_the_run_and_each_turn_keeps_its_files(place: Place) {
    let journal = place.open();
    let save = |n: u8| format!("n = {n}\nopen('chart.png', 'wb').write(bytes([n]) * 9000)");
    let answer = "final_answer(n)";
    let agent = World::default().coder(&[&save(1), answer, &save(2), answer]).on(&journal);
    run(&agent).await.unwrap();
    run(&agent).await.unwrap();
    for turn in [1, 2] {
        assert_eq!(journal.files_of_turn("r", turn).await.unwrap()[0].data(), [turn as u8; 9000]);
    }

    let places = [
        (Fork::after(2), (1, 2, Status::Answered, 1)),
        (Fork::after(0).in_turn(2), (2, 0, Status::Forked, 1)),
        (Fork::after(3), (2, 1, Status::Forked, 2)),
        (Fork::after(1).in_turn(2), (2, 1, Status::Forked, 2)),
        (Fork::default(), (2, 2, Status::Answered, 2)),
    ];
    let asker = World::default().coder(&[answer; 5]).on(&journal);
    for (place, (turn, step, status, n)) in places {
        let fork = journal.fork("r", place).await.unwrap().run;
        let origin = fork.origin.unwrap();
        assert_eq!((origin.turn, origin.step, fork.status, fork.turns), (turn, step, status, turn));
        assert_eq!(journal.files(&fork.id).await.unwrap()[0].data()[0], n);
        let outcome = asker.conversation().with_id(fork.id).run("And n?").await.unwrap();
        assert_eq!(outcome.answer().to_json(), json!(n));
    }
}

async fn a_place_that_the_run_lacks_is_refused(place: Place) {
    let journal = place.open();
    run(&World::default().coder(&["final_answer(1)"]).on(&journal)).await.unwrap();
    World::default().sender(&[]).on(&journal).conversation().with_id("calls").run("Go.").await.unwrap();
    let refusals = [
        ("r", Fork::after(2), "name 0 to 1"),
        ("r", Fork::after(1).in_turn(2), "has no turn 2"),
        ("r", Fork::after(1).then_code("1"), "name the step before"),
        ("r", Fork::after(1).with_id("calls"), "exists"),
        ("calls", Fork::after(0).then_code("1"), "tool-calling"),
        ("none", Fork::after(0), "has no run"),
    ];
    for (id, place, reason) in refusals {
        assert_has(journal.fork(id, place).await.unwrap_err(), reason);
    }
    assert_eq!(journal.runs().await.unwrap().len(), 2);
}

const START: &str = "import os, random\nrandom.seed(1)\nclass Box:\n    def __init__(self, v): self.v = v
def grow(x): a.append(x)\na, b, c, d = [], [], [], []";
const REPORT: &str = "all = [a, b, c, d]
plain = lambda v: [plain(x) for x in v] if isinstance(v, list) else plain([v.v]) if isinstance(v, Box) else repr(v)[:9] + str(len(repr(v)))
final_answer([plain(all), [x is y for x in all for y in all], sorted(set('pqr') & set(globals())), random.random(),
              {f: open(f).read() for f in sorted(os.listdir())}, os.environ.get('MARK')])";

fn statement(rng: &mut fastrand::Rng) -> String {
    let (list, other, name) = (rng.char('a'..='d'), rng.char('a'..='d'), rng.char('p'..='r'));
    let number = rng.u32(..1000);
    match rng.u8(..12) {
        0 => format!("{list} = {other}"),
        1 => format!("{list} = [{number}]"),
        2 => format!("{list}.append(Box({number}))"),
        3 => format!("grow(send('{number}'))"),
        4 => format!("{list}.append(random.random())"),
        5 => format!("{list}.append(bytes({number} * 50))"),
        6 => format!("{name} = {list}\n{name}.append({number})"),
        7 => format!("globals().pop('{name}', None)"),
        8 => format!("open('{name}.txt', 'a').write('{number}' * {number})"),
        9 => format!("if os.path.exists('{name}.txt'): os.remove('{name}.txt')"),
        10 => format!("os.environ['MARK'] = '{number}'"),
        _ => format!("{list}.append({number})\n1 / 0"),
    }
}

/// `SMOLITH_TEST_PROGRAMS` sets how many there are.
async fn generated_programs_end_alike_when_forked_or_killed_at_any_step(place: Place) {
    let journal = place.open();
    for seed in 0..std::env::var("SMOLITH_TEST_PROGRAMS").map_or(3, |count| count.parse().unwrap()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let steps = (0..5).map(|_| [(); 4].map(|()| statement(&mut rng)).join("\n"));
        let steps: Vec<String> =
            [START.to_owned()].into_iter().chain(steps).chain([REPORT.to_owned()]).collect();
        let agent =
            |world: &World| world.coder(&Vec::from_iter(steps.iter().map(String::as_str))).on(&journal);
        let (whole, id) = (World::default(), format!("whole{seed}"));
        let expected: Json =
            agent(&whole).conversation().with_id(&id).run("Go.").await.unwrap().answer().to_json();

        for step in 0..steps.len() as u32 {
            let (world, fork) = (World::default(), journal.fork(&id, Fork::after(step)).await.unwrap());
            let outcome = agent(&world).resume(&fork.run.id).await.unwrap();
            assert_eq!(outcome.answer().to_json(), expected, "forked at {step}: {steps:#?}");
            assert_eq!(world.effects(), whole.effects()[whole.effects().len() - fork.later_calls.len()..]);

            let (world, killed) = (World::default(), format!("killed{seed}-{step}"));
            let (starts, is_early) = (step_starts(step + 1), rng.bool());
            let is_fatal = move |event: &smolith::Event| match is_early {
                true => starts(event),
                false => {
                    event.step == step + 1
                        && matches!(
                            event.kind,
                            EventKind::FileWritten { .. } | EventKind::StepFinished { .. }
                        )
                }
            };
            assert!(crash(agent(&world).conversation().with_id(&killed), "Go.", is_fatal).await);
            let outcome = agent(&world).resume(&killed).await.unwrap();
            assert_eq!(outcome.answer().to_json(), expected, "killed in {}: {steps:#?}", step + 1);
            assert_eq!(world.effects(), whole.effects());
        }
    }
}
