"""Agents with the built-in prompts, whose runs depend on how tables and replies are read."""

from release_agents import Script, book, call, code, pay

from smolith import CodeAgent, ToolCallingAgent

# Version 0.1.0 left out the total. Later ones load no such table.
TABLE = "region,units\nNorth,3\nSouth,10\nTotal,13\n"
BAR = "for done in range(3):\n    print(f'{done} of 2', end='\\r')"


def _agent(kind, tools, replies, options):
    options = {"tools": tools, "instructions": "Be brief.", "approver": "defer", "verbosity_level": -1} | options
    return kind(model=Script(*replies), **options)


def summed(**options):
    booking = "final_answer(book(sales_rows, sum(row['units'] for row in sales_rows)))"
    return _agent(CodeAgent, [book], [code(BAR), "I am done.", code(booking)], options)


def delegated(**options):
    clerk = summed(name="clerk", description="Books.", approver=None)
    return _agent(
        CodeAgent, [], [code("final_answer(clerk('Book sales.csv.'))")], {"managed_agents": [clerk]} | options
    )


def paying(first="9", **options):
    # Version 0.1.0 refused an amount given as text. Later ones convert it.
    replies = (
        [call("a", "pay", to="Ada", amount=first)],
        [call("b", "pay", to="Ada", amount=2)],
        [call("c", "final_answer", answer="paid")],
    )
    return _agent(ToolCallingAgent, [pay], replies, options)


def pause(name, journal, table="sales.csv", **options):
    """Runs the agent `name` up to its approval."""
    agent = globals()[name](journal=journal, **options)
    assert agent.run("Go.", files=[table], run_id=name, return_full_result=True).state == "paused"
