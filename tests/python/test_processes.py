"""Start-up, exit, fork, Ctrl-C and notebooks."""

import subprocess
import sys
from pathlib import Path

import pytest
from scripted import run_program, wait_until


def test_a_run_imports_nothing_heavy():
    done = run_program("""
        from scripted import coder
        assert coder("final_answer(1)").run("Go.") == 1
        print(*sorted({"asyncio", "logging", "numpy", "PIL", "pydantic", "rich", "_smolith_guest"} & set(sys.modules)))
    """)
    assert (done.stdout, done.stderr) == ("\n", "")


def test_it_works_without_any_other_package():
    done = run_program("""
        sys.path[:] = [path for path in sys.path if "site-packages" not in path]
        from smolith import *
        from scripted import coder
        image = AgentImage(b"\\x89PNG pretend")
        answer = coder("final_answer(image)").run("Go.", additional_args={"image": image})
        print(type(answer).__name__, answer == image)
    """)
    assert (done.stdout, done.stderr) == ("AgentImage True\n", "")


def test_exit_is_clean_and_takes_the_sandbox_along():
    done = run_program("""
        import threading
        from scripted import coder
        from smolith import tool

        @tool
        async def begun(folder: str) -> None:
            "Says that the code runs."
            print(folder)
            running.set()

        running = threading.Event()
        busy = coder("import os\\nbegun(os.getcwd())\\nwhile True: pass", tools=[begun])
        threading.Thread(target=busy.run, args=["Go."], daemon=True).start()
        running.wait()
        idle = coder("import os\\nfinal_answer(os.getcwd())")
        print(idle.run("Go."))
        stream = coder("1").run("Go.", stream=True)
        next(stream)
    """)
    assert (done.returncode, done.stderr) == (0, "")
    folders = done.stdout.split()
    assert len(folders) == 2
    wait_until(lambda: not any(Path(folder).exists() for folder in folders))


def test_parent_and_child_both_work_after_fork():
    done = run_program(f"""
        import asyncio, os, warnings
        sys.path.append({str(Path(__file__).parent.parent)!r})
        from smolith import CodeAgent, OpenAIModel, tool
        from support.server import ChatServer, code

        @tool
        async def one() -> int:
            "Returns one."
            return 1

        steps = [f"final_answer({{each}})" for each in ("x := one()", "one() + 1", "one() + 2", "x + 3")]
        agent = CodeAgent([one], OpenAIModel("m", ChatServer(map(code, steps)).url, "k"), verbosity_level=-1)
        print(asyncio.run(agent.arun("Go.")), flush=True)
        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork() == 0:
            print(agent.run("Go.", reset=False), asyncio.run(agent.arun("Go.")))
            sys.exit()
        assert os.wait()[1] == 0
        print(agent.run("Go.", reset=False))
    """)
    assert (done.stdout, done.stderr) == ("1\n2 3\n4\n", "")


@pytest.mark.parametrize("run", ["agent.run('Go.')", "asyncio.run(agent.arun('Go.'))"])
def test_ctrl_c_stops_the_run_and_the_agent_lives_on(run):
    done = run_program(f"""
        import asyncio, os, signal, threading
        from scripted import coder
        from smolith import tool

        @tool
        def begun() -> None:
            "Says that the code runs."
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        steps = "begun()\\nwhile True: pass", "final_answer(2)"
        agent = coder(*steps, tools=[begun], executor_kwargs={{"timeout_seconds": 600}})
        try:
            {run}
        except KeyboardInterrupt:
            print("stopped", agent.run("Again.", reset=False))
    """)
    assert (done.stdout, done.stderr) == ("stopped 2\n", "")


def test_the_command_is_inside():
    done = subprocess.run([sys.executable, "-m", "smolith", "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "doctor" in done.stdout


def test_a_notebook_runs_awaits_interrupts_and_shows_images():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(kernel_name="python3", startup_timeout=120)

    def cell(source):
        shown = []

        def watch(message):
            shown.append(message["content"])
            if "looping" in message["content"].get("text", ""):
                manager.interrupt_kernel()

        reply = client.execute_interactive(source, output_hook=watch, timeout=120)["content"]
        return reply.get("ename"), {kind: data for each in shown for kind, data in each.get("data", {}).items()}

    try:
        setup = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
        assert cell(f"{setup}\nfrom scripted import coder\nfrom smolith import tool") == (None, {})
        cell("@tool\nasync def say(text: str) -> int:\n    'Says it.'\n    print(text, flush=True)\n    return 7")
        assert cell("coder('final_answer(say(\"a\"))', tools=[say]).run('Go.')") == (None, {"text/plain": "7"})
        assert cell("await coder('final_answer(say(\"b\"))', tools=[say]).arun('Go.')") == (None, {"text/plain": "7"})
        assert cell("coder('say(\"looping\")\\nwhile True: pass', tools=[say]).run('Go.')")[0] == "KeyboardInterrupt"
        drawing = "from PIL import Image\\nfinal_answer(Image.new('RGB', (4, 4)))"
        assert "image/png" in cell(f"coder(\"{drawing}\", additional_authorized_imports=['PIL']).run('Go.')")[1]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
