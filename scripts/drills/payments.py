"""The agents of the drills. They make payments, and each payment and model call leaves a line in $DRILL_FOLDER/log."""

import json
import os
import re
import time
from collections import Counter
from pathlib import Path

from smolith import ChatMessage, CodeAgent, Model, TokenUsage, ToolCallingAgent, tool

KINDS = ["coder", "caller"]


def note(job, kind, what):
    with open(Path(os.environ["DRILL_FOLDER"], "log"), "a") as log:
        # A kill can cut a write where it crosses a page, and lines of 64 bytes never do.
        log.write(f"{job} {kind} {what} {os.getpid()}".ljust(63) + "\n")


@tool
def pay(job: int, account: str, amount: int) -> int:
    """Pays an amount, and returns it.

    Args:
        job: The job's number.
        account: Who gets the money.
        amount: How much.
    """
    time.sleep(0.002)
    note(job, "paid", account)
    time.sleep(0.002)
    return amount


class Script(Model):
    """Its reply depends on the prompt alone. It waits before its second while $DRILL_FOLDER/hold-JOB exists."""

    def __init__(self, name, steps):
        super().__init__(model_id=name)
        self.steps = steps

    def generate(self, messages, **options):
        job = int(re.search(r"job (\d+)", str(messages[1].content))[1])
        step = sum(message.role in ("assistant", "tool-call") for message in messages)
        note(job, "asked", f"{self.model_id}-{step}")
        while step == 1 and Path(os.environ["DRILL_FOLDER"], f"hold-{job}").exists():
            time.sleep(0.02)
        time.sleep(float(os.environ.get("DRILL_MODEL_SECONDS", 0.01)))
        steps, usage = self.steps(job, messages), TokenUsage(100, 10)
        reply = steps[min(step, len(steps) - 1)]
        if isinstance(reply, str):
            return ChatMessage("assistant", f"<code>\n{reply}\n</code>", token_usage=usage)
        calls = [
            {"id": f"c{step}{at}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for at, (name, arguments) in enumerate(reply)
        ]
        return ChatMessage("assistant", None, calls, token_usage=usage)


def clerk():
    def steps(job, _):
        return [
            f"fee = pay({job}, 'fee', 7)",
            f"final_answer(f'receipt {{fee + pay({job}, \"tax\", {job})}}')",
            GIVE_UP,
        ]

    return CodeAgent([pay], Script("clerk", steps), name="clerk", description="Pays fees.", verbosity_level=-1)


def coder():
    """Its answer is right only if variables, a function, a random number and a file all come back as they were."""

    def steps(job, _):
        return [
            f"import random\ndef settle(account, amount):\n    paid = pay({job}, account, amount)\n"
            "    with open('ledger', 'a') as ledger:\n        ledger.write(account)\n    return paid\n"
            "total = sum(settle(account, 10) for account in 'abc')",
            "tip = random.randrange(10**9)\ntotal += settle('d', tip) - tip",
            f"total += settle('e', 5)\nreport = clerk('Pay the fees of job {job}.')\ntotal += settle('f', 5)",
            "final_answer([total, open('ledger').read(), report.split('receipt')[1].split()[0]])",
            GIVE_UP,
        ]

    return CodeAgent([pay], Script("coder", steps), managed_agents=[clerk()], verbosity_level=-1)


def caller():
    """Its answer is made from what it was shown."""

    def steps(job, messages):
        def paying(accounts):
            return [("pay", {"job": job, "account": each, "amount": 7000 + ord(each)}) for each in accounts]

        shown = " ".join(str(message.content) for message in messages if message.role == "tool-response")
        answer = re.findall(r"7\d{3}(?!\d)|receipt \d+", shown)
        fees = [("clerk", {"task": f"Pay the fees of job {job}."})]
        return [paying("a"), paying("bcd"), fees, paying("ef"), [("final_answer", {"answer": answer})]]

    return ToolCallingAgent([pay], Script("caller", steps), managed_agents=[clerk()], verbosity_level=-1)


#: What a script does when a call of unknown outcome has spoilt its sums.
GIVE_UP = "final_answer('unsure')"
ACCOUNTS = {*"abcdef", "fee", "tax"}


def kind_of(job):
    return KINDS[job % 2]


def right_answer(job):
    if kind_of(job) == "coder":
        return [40, "abcdef", str(7 + job)]
    return ["7097", "7098", "7099", "7100", f"receipt {7 + job}", "7101", "7102"]


def read_log(folder):
    """Each line as (job, kind, what, pid)."""
    log = Path(folder, "log")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [(int(job), kind, what, int(pid)) for job, kind, what, pid in map(str.split, lines)]


def judge(job, answer, unknown_calls, log):
    """Counts how the job ended, and its repeated effects."""
    paid = Counter(what for each, kind, what, _ in log if (each, kind) == (job, "paid"))
    if unknown_calls:
        verdict = "unknown outcome reported"
    elif answer == right_answer(job) and set(paid) == ACCOUNTS:
        verdict = "right answer"
    else:
        print(f"job {job} ended with {answer!r}, having paid {sorted(paid)}")
        verdict = "wrong"
    return Counter({verdict: 1, "effects repeated": paid.total() - len(paid)})


def conclude(counts, *faults):
    """Prints the counts, and returns the exit code."""
    faults = ["wrong", *faults, "effects repeated"]
    print(
        ", ".join(f"{name}: {counts[name]}" for name in ["runs", "right answer", "unknown outcome reported", *faults])
    )
    return int(any(counts[name] for name in faults))
