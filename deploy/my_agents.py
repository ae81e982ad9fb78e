"""The agents that the workers serve, each under the name of its variable. Put your own here."""

import os

from smolith import CodeAgent, LocalModel, OpenAIModel

model_id = os.environ.get("OPENAI_MODEL")
analyst = CodeAgent([], OpenAIModel(model_id) if model_id else LocalModel(), verbosity_level=0)
