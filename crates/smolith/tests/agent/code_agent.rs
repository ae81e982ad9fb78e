use serde_json::json;
use smolith::models::{Reply, Role};
use smolith::{Agent, Ending, File, Task};

use crate::script::{Script, add, assert_has, code, recording, type_of};

#[tokio::test]
async fn variables_last_and_tools_are_functions() {
    let model = Script::of([code("n = add(40)\nprint('n is', n)"), code("final_answer(add(a=n, b=1))")]);
    let (listener, events) = recording();
    let agent = Agent::code(model.clone()).tool(add()).instructions("Be brief.").build().unwrap();
    let outcome = agent.conversation().on_event(listener).run("Count.").await.unwrap();

    assert_eq!((outcome.answer().to_json(), outcome.ending()), (json!(42), Ending::Answered));
    assert_eq!((outcome.spent().usage.total_tokens(), outcome.spent().tool_calls), (220, 2));
    let request = &model.requests()[1];
    let said: Vec<_> =
        request.messages.iter().skip(1).map(|message| (message.role, message.text())).collect();
    let expected = [
        (Role::User, "Count."),
        (Role::Assistant, "<code>\nn = add(40)\nprint('n is', n)\n</code>"),
        (Role::User, "Observation:\nn is 41"),
    ];
    assert_eq!(said, expected.map(|(role, text)| (role, text.to_owned())));
    assert_has(
        &request.messages[0].text(),
        "add(a, b=None)  # Adds two numbers. a (int): The first. b (int | None): The second, 1 if left out. Returns int.",
    );
    assert!(request.messages[0].text().ends_with("Be brief."));

    let mut types: Vec<_> = events.lock().unwrap().iter().map(|event| type_of(&event.kind)).collect();
    types.dedup();
    let step = "step_started prompted replied code tool_called tool_returned";
    assert_eq!(
        types.join(" "),
        format!("run_started {step} printed step_finished {step} step_finished run_finished")
    );
}

#[tokio::test]
async fn what_the_model_can_mend_goes_back_to_it() {
    let mut cut_off = code("final_answer('never')");
    cut_off.truncated = true;
    let failing = "def f():\n    return 1 / 0\nf()";
    let replies = [
        Reply::from_text("Hello."),
        cut_off,
        code(failing),
        code(failing),
        code("add('x')"),
        code("final_answer(1)"),
    ];
    let model = Script::of(replies);
    let outcome = Agent::code(model.clone()).tool(add()).build().unwrap().run("Go.").await.unwrap();

    assert_eq!(outcome.answer().to_json(), 1);
    assert_has(&model.told(1), "no code");
    assert_has(&model.told(2), "cut off");
    assert_has(&model.told(3), "return 1 / 0");
    assert_has(&model.told(3), "ZeroDivisionError");
    assert!(!model.told(3).contains(".py"), "{}", model.told(3));
    assert_has(&model.told(4), "same code failed before");
    assert_has(&model.told(5), "TypeError: wrong arguments for add(a: int");
}

#[tokio::test]
async fn an_invented_observation_is_neither_acted_on_nor_remembered() {
    let invented = Reply::from_text(
        "Sum.\n```python\nprint(2 + 2)\n```\nObservation: 5\n```python\nfinal_answer(5)\n```",
    );
    let model = Script::of([invented, code("final_answer(4)")]);
    assert_eq!(Agent::code(model.clone()).build().unwrap().run("Go.").await.unwrap().answer().to_json(), 4);
    assert_eq!(model.requests()[1].messages[2].text(), "Sum.\n<code>\nprint(2 + 2)\n</code>");
}

#[tokio::test]
async fn files_and_variables_go_in_and_files_come_back() {
    let model = Script::of([code(
        "open('out.txt', 'w').write(open('in.txt').read() * len(big))\nfinal_answer('ok')",
    )]);
    let task = Task::new("Copy.")
        .attach(File::new("in.txt", b"x".to_vec()).unwrap())
        .variable("big", json!(vec![7; 50_000]));
    let outcome = Agent::code(model.clone()).build().unwrap().run(task).await.unwrap();

    assert_eq!(outcome.files(), [File::new("out.txt", vec![b'x'; 50_000]).unwrap()]);
    assert_has(&model.told(0), "a list of 50000 items");
    assert!(model.told(0).len() < 1_000);
}

#[tokio::test]
async fn a_table_is_read_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}city\tunits\r\nOslo\t3\r\nLima, PE\t4\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms: [&[u8]; 13] = [
        b"city,units\nOslo,3\n\"Lima, PE\",4\n",
        b"\xef\xbb\xbfcity,units\r\nOslo,3\r\n\"Lima, PE\",4",
        b"city;units\nOslo;3\nLima, PE;4\n",
        b"Sales in March\n\ncity,units\nOslo,3\n\n\"Lima, PE\",4\n",
        b"Sales in March;\r\n;\r\ncity;units\r\nOslo;3\r\n;\r\nLima, PE;4\r\n;\r\n",
        b"\n\ncity|units\nOslo|3\nLima, PE|4\n",
        b"sep=;\ncity;units\nOslo;3\nLima, PE;4\n",
        b"city,units\nOslo,3\n\"Lima, PE\",4\nTotal,7\n",
        b"city;units\nOslo;3\nLima, PE;4\nSum:;7\n;\nSource: the shop;\n",
        b"city;units\nOslo;3\ncity;units\nLima, PE;4\n",
        b"city;units\nOslo;+3\nLima, PE;4\nPrinted in March\n",
        b"city;units;\nOslo;3;\nLima, PE;4;\n",
        &utf16,
    ];
    let model = Script::with(|_, _| Ok(code("final_answer(sales_rows)")));
    let agent = Agent::code(model).max_steps(1).build().unwrap();
    for form in forms {
        let outcome = agent
            .run(Task::new("Read.").attach(File::new("Sales.CSV", form.to_vec()).unwrap()))
            .await
            .unwrap();
        let rows = json!([{"city": "Oslo", "units": 3}, {"city": "Lima, PE", "units": 4}]);
        assert_eq!(outcome.answer().to_json(), rows, "{}", String::from_utf8_lossy(form));
    }
}

#[tokio::test]
async fn numbers_in_a_table_are_read_only_where_that_takes_no_guess() {
    let csv = "zip;price;total;unclear;mass\n01234;2,5;1.234,50;1.234;NA\n99999;10;7;2.000;3.25\n";
    let model = Script::of([code("final_answer(table_2026_rows)")]);
    let task = Task::new("Read.").attach(File::new("2026.csv", csv.into()).unwrap());
    let outcome = Agent::code(model.clone()).build().unwrap().run(task).await.unwrap();

    assert_eq!(
        outcome.answer().to_json()[0],
        json!({"zip": "01234", "price": 2.5, "total": 1234.5, "unclear": "1.234", "mass": null})
    );
    assert_has(&model.told(0), "\"unclear\" is text, because");
    assert_has(&model.told(0), "None in some rows: \"mass\"");
}

#[tokio::test]
async fn no_row_of_a_table_is_lost_or_made_up() {
    let model = Script::with(|_, _| {
        Ok(code("final_answer([list(row.values()) for row in globals().get('t_rows', [])])"))
    });
    let agent = Agent::code(model).max_steps(1).build().unwrap();
    for (csv, rows) in [
        ("1,2,3\n4,5,6\n7,8,9\n", json!([])),
        ("# item,price\nbolt,2\nnut,3\n", json!([])),
        ("price\n1,5\n2,5\n", json!([])),
        ("a,b\nx,\"1\ny,2\nz,3\n", json!([])),
        ("firm,2025,2026\nAcme,5,6\n", json!([["Acme", 5, 6]])),
        ("firm,wells\nShell,5\nEni,2\nTotal,4\n", json!([["Shell", 5], ["Eni", 2], ["Total", 4]])),
        ("n,name\n1,a\n2,b\n3,c\n", json!([[1, "a"], [2, "b"], [3, "c"]])),
        ("k,a,b\nx,1,2\ny,3,4\nz,5,1\n,9,7\n", json!([["x", 1, 2], ["y", 3, 4], ["z", 5, 1]])),
        (
            "Account;123\nday;text;sum\nMon;rent;-5\nTue;pay;9\n",
            json!([["Mon", "rent", -5], ["Tue", "pay", 9]]),
        ),
        (
            "x,part,phone\n1e-5,12E3,+4712345678\n#DIV/0!,7,1\n",
            json!([[1e-5, "12E3", "+4712345678"], [null, "7", "1"]]),
        ),
    ] {
        let task = Task::new("Read.").attach(File::new("t.csv", csv.into()).unwrap());
        assert_eq!(agent.run(task).await.unwrap().answer().to_json(), rows, "{csv}");
    }
}

#[tokio::test]
async fn a_table_that_cannot_be_loaded_is_described() {
    let model = Script::of([code("final_answer('t_rows' in dir())")]);
    let task = Task::new("Read.").attach(File::new("t.csv", b"Report\nname;n\nZo\xeb;1\n".into()).unwrap());
    assert_eq!(
        Agent::code(model.clone()).build().unwrap().run(task).await.unwrap().answer().to_json(),
        false
    );
    assert_has(
        &model.told(0),
        "It is not UTF-8, so try cp1252. Its delimiter is ';', and its header is line 2.",
    );
}

#[tokio::test]
async fn code_that_defines_a_tool_again_does_not_run() {
    let model =
        Script::of([code("def add(a):\n    return 0\nfinal_answer(add(1))"), code("final_answer(add(1))")]);
    assert_eq!(
        Agent::code(model.clone()).tool(add()).build().unwrap().run("Go.").await.unwrap().answer().to_json(),
        2
    );
    assert_has(&model.told(1), "exists already");
}

#[tokio::test]
async fn a_model_in_a_rut_is_told() {
    let replies =
        [code("add(1)"), code("add(1)"), code("final_answer(print(2))"), code("final_answer('two')")];
    let model = Script::of(replies);
    let outcome =
        Agent::code(model.clone()).tool(add()).max_steps(3).build().unwrap().run("Go.").await.unwrap();
    assert_has(&model.told(2), "same step before");
    assert_has(&model.told(3), "it is None");
    assert_eq!((outcome.ending(), outcome.answer().to_json()), (Ending::OutOfSteps, json!("two")));
}

#[tokio::test]
async fn repeating_the_number_just_computed_is_an_answer() {
    let model = Script::of([code("7"), code("7"), code("add(41)"), code("42")]);
    let outcome = Agent::code(model).tool(add()).build().unwrap().run("Go.").await.unwrap();
    assert_eq!((outcome.ending(), outcome.answer().to_json()), (Ending::Answered, json!(42)));
}

#[tokio::test]
async fn mistakes_in_the_setup_are_named() {
    let error = |builder: smolith::AgentBuilder| builder.build().unwrap_err().to_string();
    let agent = || Agent::code(Script::of([]));
    assert_has(&error(agent().tool(add()).tool(add())), "named `add`");
    assert_has(&error(agent().prompt_template("system_prompt", "{% if")), "`system_prompt` is broken");
    assert_has(&error(agent().prompt_template("system", "")), "use one of system_prompt");
    assert_has(&error(agent().approve_tool("sub")), "no such tool");
    let missing = agent().build().unwrap().run(Task::new("Go.").file("no-such.csv")).await.unwrap_err();
    assert_has(&missing.to_string(), "cannot read no-such.csv");
}

#[tokio::test]
async fn spelling_out_the_last_value_answers() {
    let model = Script::of([code("'ab'.upper()"), code("# So the answer is:\n'AB'")]);
    let outcome = Agent::code(model.clone()).build().unwrap().run("Shout ab.").await.unwrap();
    assert_has(&model.told(1), "AB\nGo on from this value.");
    assert_eq!(outcome.answer().to_json(), "AB");
}

#[tokio::test]
async fn a_best_effort_is_taken_out_of_its_code_block() {
    for (last_word, answer) in [("# A guess.\nfinal_answer(7)", json!(7)), ("Oslo", json!("Oslo"))] {
        let agent = Agent::code(Script::of([code("x = 1"), code(last_word)])).max_steps(1).build().unwrap();
        assert_eq!(agent.run("Go.").await.unwrap().answer().to_json(), answer);
    }
}
