"""Solves a task with no key and no server. The model, or the one named as an argument, is downloaded once."""

import sys

from smolith import CodeAgent, LocalModel

agent = CodeAgent(tools=[], model=LocalModel(*sys.argv[1:], max_tokens=200), max_steps=3)
print(agent.run("What is the sum of 12, 30 and 45?"))
