"""Collects what the code draws with matplotlib."""

from __future__ import annotations

import sys

from .hooks import on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_CHARTS = 20


class Charts:
    def __init__(self) -> None:
        self._drawn: list[bytes] = []
        on_import("matplotlib.pyplot", self._replace_show)

    def take(self) -> list[bytes]:
        """The figures shown or changed since the last call, as PNG. Open ones stay open for later steps."""
        self._capture()
        drawn, self._drawn = self._drawn, []
        return drawn

    def _replace_show(self, pyplot: Any) -> None:
        def show(*args: Any, **kwargs: Any) -> None:
            self._capture()
            pyplot.close("all")

        pyplot.show = show
        pyplot.Figure.show = lambda *args, **kwargs: None

    def _capture(self) -> None:
        if "matplotlib.pyplot" not in sys.modules:
            return
        from .arrays import render

        for manager in sys.modules["matplotlib._pylab_helpers"].Gcf.get_all_fig_managers():
            figure = manager.canvas.figure
            is_new = figure.stale or not hasattr(figure, "_smolith_png")
            if is_new and figure.axes and len(self._drawn) < _MAX_CHARTS:
                last, figure._smolith_png = getattr(figure, "_smolith_png", None), None
                try:
                    png = render(figure)
                finally:
                    figure.stale = False
                figure._smolith_png = hash(png)
                if hash(png) != last:
                    self._drawn.append(png)
