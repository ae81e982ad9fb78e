"""Charts a spreadsheet export that has a title row, semicolons, decimal commas and gaps. Needs matplotlib.

python examples/jobs/spreadsheet_chart.py PROVIDER/ID
"""

import sys
from pathlib import Path

from smolith import CodeAgent, LiteLLMModel

export = Path(__file__).parent.parent / "data" / "energy export.csv"

agent = CodeAgent([], LiteLLMModel(sys.argv[1]), additional_authorized_imports=["matplotlib"])
answer = agent.run("Save a chart of kWh by site as chart.png. Then say how many kWh each site used.", files=[export])

Path("chart.png").write_bytes(agent.files["chart.png"])
print(answer)
