"""Saving, loading and borrowing tools. The work is in modules that are imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from ._tool import Tool

_Self = TypeVar("_Self", bound="ToolSharing")


class ToolSharing:
    """The methods of `Tool` that move it between programs."""

    _made_with: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls: type[_Self], /, *args: Any, **kwargs: Any) -> _Self:
        made = super().__new__(cls)
        # Saving writes them down, so that loading can make the same tool.
        made._made_with = args, kwargs
        return made

    def to_dict(self) -> dict[str, Any]:
        """The tool's `name`, `code` and `requirements`. Raises ValueError, with the reason, if it cannot be saved."""
        from .._sharing import tools

        return tools.to_dict(self)

    @classmethod
    def from_dict(cls, tool_dict: dict[str, Any], **kwargs: Any) -> Tool:
        """The reverse of `to_dict`. The keywords are those of `from_code`."""
        from .._sharing import tools

        return tools.from_dict(tool_dict, **kwargs)

    @classmethod
    def from_code(cls, tool_code: str, **kwargs: Any) -> Tool:
        """The tool that this source defines. It runs in this process, unless `trust_remote_code=False`.

        `executor_kwargs` widens the sandbox of an untrusted tool. Other keywords go to the tool's constructor.
        """
        from .._sharing import tools

        return tools.from_code(tool_code, **kwargs)

    def save(self, output_dir: str | Path, tool_file_name: str = "tool", make_gradio_app: bool = True) -> None:
        """Writes the tool's code to a folder and, for a Space, `app.py` and `requirements.txt`."""
        from .._sharing import folder, tools

        folder.write(output_dir, tools.files(self, tool_file_name, make_gradio_app))

    def push_to_hub(
        self,
        repo_id: str,
        commit_message: str = "Upload tool",
        private: bool | None = None,
        token: bool | str | None = None,
        create_pr: bool = False,
    ) -> str:
        """Publishes the tool as a Space on the Hugging Face Hub. Returns the commit's URL."""
        from .._sharing import hub, tools

        return hub.push(repo_id, tools.files(self, "tool", True), "tool", commit_message, private, token, create_pr)

    @classmethod
    def from_hub(cls, repo_id: str, token: str | None = None, trust_remote_code: bool = False, **kwargs: Any) -> Tool:
        """The tool in a Space. Unless it is trusted, all of its code runs in the sandbox.

        `revision`, `subfolder`, `cache_dir`, `force_download` and `local_files_only` steer the download.
        Other keywords are those of `from_code`.
        """
        from .._sharing import hub, tools

        code = hub.tool_code(repo_id, token, kwargs)
        return tools.from_code(code, trust_remote_code=bool(trust_remote_code), **kwargs)

    @staticmethod
    def from_space(
        space_id: str,
        name: str = "",
        description: str = "",
        api_name: str | None = None,
        token: str | None = None,
        *,
        allow_paths: Iterable[str | Path] = (),
    ) -> Tool:
        """A tool that calls a Gradio app, given as a Space's id or a URL, at `api_name` or else its first endpoint.

        A model can upload only the files that its agent was given or made, and those under `allow_paths`.
        """
        from ._gradio import SpaceTool

        return SpaceTool(space_id, name, description, api_name, token, allow_paths)

    @staticmethod
    def from_gradio(gradio_tool: Any) -> Tool:
        """A tool from an object with `name`, `description` and `run`, as in the `gradio_tools` package."""
        from ._adapters import GradioTool

        return GradioTool(gradio_tool)

    @staticmethod
    def from_langchain(langchain_tool: Any) -> Tool:
        """A tool from a LangChain tool, sync or async."""
        from ._adapters import LangChainTool

        return LangChainTool(langchain_tool)
