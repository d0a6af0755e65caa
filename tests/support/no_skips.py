"""A pytest plugin for CI, where all that a test needs is installed: a skip fails."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_a_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_a_skip((yield))


def _refuse_a_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI. {report.longrepr[2]}"
    return report
