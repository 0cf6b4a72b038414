"""Preconditions. One that is not met skips the test and says why; in CI it fails the test."""
import os
import shutil

import pytest

IN_CI = os.environ.get("CI") == "true"


def need(condition, what):
    __tracebackhide__ = True  # the report then names the test's line
    if not condition:
        (pytest.fail if IN_CI else pytest.skip)(f"needs {what}")


def need_reference(config):
    """Gives the folder. It is not the project's to hand out, so CI too skips without it."""
    __tracebackhide__ = True
    if not config.getoption("reference"):
        pytest.skip("needs --reference=FOLDER, with perf's catalogs and answers")
    return config.getoption("reference")


def need_conda_tools(*names):
    """Programs that only conda-forge has. Debian has nothing to fetch them with, so CI too skips without that."""
    __tracebackhide__ = True
    if not all(map(shutil.which, names)) and not shutil.which("micromamba"):
        pytest.skip(f"needs {', '.join(names)}; with micromamba installed, tests/fetch-tools gets them")
    need_tools(*names)


def need_root():
    __tracebackhide__ = True
    need(os.geteuid() == 0, "root, to count events on every CPU")


def need_tools(*names):
    __tracebackhide__ = True
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    missing = [name for name in names if not shutil.which(name, path=path)]
    need(not missing, ", ".join(missing))
