"""The agents whose runs the fixtures hold. A run resumes only with the agent that began it: do not change them."""

import enum
import json

from smolith import ChatMessage, CodeAgent, Model, TokenUsage, ToolCallingAgent, tool

#: Each call that reached a tool, as its name and the arguments that it got.
calls = []

TABLES = {
    "sales.csv": "region,units,price\nNorth,3,2.5\nSouth,10,1234.75\n",
    "umsatz.csv": "Umsatz im März;;\r\n;;\r\nregion;units;price\r\nNord;3;2,5\r\nSüd;10;1.234,75\r\n",
}


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@tool
def reserve(item: str) -> str:
    """Sets an item aside.

    Args:
        item: Which one.
    """
    calls.append(("reserve", item))
    return f"reserved {item}"


@tool(needs_approval=True)
def ship(speed: Speed, size: tuple[int, int], note: str = "none") -> str:
    """Sends a parcel.

    Args:
        speed: How fast.
        size: Its width and height.
        note: For the driver.
    """
    calls.append(("ship", speed, size, note))
    return "shipped"


@tool(needs_approval=True)
def pay(to: str, amount: float) -> str:
    """Pays.

    Args:
        to: Whom.
        amount: How much.
    """
    calls.append(("pay", to, amount))
    return f"paid {to}"


@tool(needs_approval=True)
def book(rows: list[dict], total: float) -> str:
    """Enters rows in the books.

    Args:
        rows: The rows.
        total: Their sum.
    """
    calls.append(("book", rows, total))
    return f"booked {len(rows)}"


class Script(Model):
    """Gives the reply that follows those in its prompt, so any process can take over."""

    def __init__(self, *replies):
        super().__init__(model_id="script")
        self.replies, self.asked = replies, 0

    def generate(self, messages, **options):
        self.asked += 1
        reply = self.replies[sum(message.role == "assistant" for message in messages)]
        text, tool_calls = (reply, None) if isinstance(reply, str) else (None, reply)
        return ChatMessage("assistant", text, tool_calls, token_usage=TokenUsage(10, 5))


def code(source):
    return f"<code>\n{source}\n</code>"


def call(id, name, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


# A replay compares prompts, and the wording of the built-in ones is free to change.
_TEMPLATES = {"system_prompt": "Do the task.", "managed_agent": {"task": "{{task}}", "report": "{{final_answer}}"}}


def _agent(kind, tools, replies, **options):
    return kind(tools, Script(*replies), _TEMPLATES, verbosity_level=-1, **options)


def _coder(tools, *steps, **options):
    return _agent(CodeAgent, tools, map(code, steps), **options)


_FIRST_TURN = """import datetime, decimal, os, random
revenue = sum(row["units"] * row["price"] for row in sales_rows) * rate
kept = {"day": datetime.date(2024, 5, 6), "pair": (1, 2), "tags": {"a"}, "cents": decimal.Decimal("0.10")}
same = kept
random.seed(7)
os.mkdir("out")
open("out/report.txt", "w").write("first")
open("raw.bin", "wb").write(bytes([0, 255]))
print(reserve("bolt"))"""
_SECOND_TURN = """open("out/report.txt", "a").write(", second")
def double(n):
    return 2 * n
final_answer((revenue, kept["day"]))"""
_THIRD_TURN = """files = [open(name, "rb").read() for name in ("sales.csv", "out/report.txt", "raw.bin")]
twice = double(21) if "double" in globals() else None
final_answer([revenue, rate, kept, same is kept, sales_rows, files, random.randrange(1000), twice])"""


def conversation(**options):
    return _coder([reserve], _FIRST_TURN, "final_answer(revenue)", _SECOND_TURN, _THIRD_TURN, **options)


def mid_code(**options):
    shipping = 'final_answer([reserve("nut"), ship("fast", (width, 4)), reserve("washer")])'
    return _coder([reserve, ship], "width = 3", shipping, **options)


def _table(name, **options):
    total = f'sum(row["units"] * row["price"] for row in {name}_rows)'
    return _coder([book], f"final_answer(book({name}_rows, {total}))", **options)


def clean_table(**options):
    return _table("sales", **options)


def awkward_table(**options):
    return _table("umsatz", **options)


def approve_code(**options):
    return _coder([reserve], 'final_answer(reserve("gear"))', approve_code=True, **options)


def parallel(**options):
    both = [call("a", "pay", to="Ada", amount=12.5), call("b", "pay", to="Bo", amount=7)]
    return _agent(ToolCallingAgent, [pay], [both, [call("c", "final_answer", answer="both paid")]], **options)


def managed(**options):
    steps = 'owed = 40\nprint(reserve("cog"))', 'final_answer(pay("Cy", owed + 0.5))'
    clerk = _coder([reserve, pay], *steps, name="clerk", description="Pays.")
    return _coder([], 'final_answer(clerk("Pay Cy."))', managed_agents=[clerk], **options)


def decided(**options):
    return _coder([pay], 'final_answer(pay("Di", 5))', **options)


def edited(**options):
    return _coder([pay], 'final_answer(pay("Ed", 900))', **options)
