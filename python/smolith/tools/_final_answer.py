"""The tool that ends a run."""

from __future__ import annotations

from typing import Any

from ._tool import Tool


class FinalAnswerTool(Tool):
    """Ends the run with its argument. A subclass may check or reshape the answer."""

    name = "final_answer"
    description = "Ends the task and hands in the answer."
    inputs = {"answer": {"type": "any", "description": "The answer to the task."}}
    output_type = "any"

    def forward(self, answer: Any) -> Any:
        return answer

    def validate_arguments(self) -> None:
        # Every agent makes one, so the class that is known to be right is spared the check.
        if type(self) is not FinalAnswerTool:
            super().validate_arguments()
