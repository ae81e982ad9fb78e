"""What every area's tests share."""

import os
from pathlib import Path

import pytest

# The programs that tests start import this checkout too.
PACKAGE = str(Path(__file__).parent.parent / "python")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE, os.environ.get("PYTHONPATH")]))


def forbid_skip(report):
    """With SMOLITH_NO_SKIP=1 a missing program fails its tests, so that CI cannot pass without running them."""
    if os.environ.get("SMOLITH_NO_SKIP") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"SMOLITH_NO_SKIP=1 forbids this skip: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))
