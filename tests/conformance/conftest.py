"""Comparisons with the real perf: pytest tests/conformance --build=build --reference=FOLDER

perf's answers derive from the kernel's sources, so they are not kept in this repository.
"""
import json

import pytest
from harness.needs import need


@pytest.fixture(scope="session")
def folder(pytestconfig):
    folder = pytestconfig.getoption("reference")
    need(folder, "--reference=FOLDER, with perf's answers")
    return folder


@pytest.fixture(scope="session")
def catalog(build, folder, tmp_path_factory):
    """The catalog that the answers belong to."""
    catalog = tmp_path_factory.mktemp("kernel") / "catalog"
    build.run("perfstatctl", "catalog", "import", folder / "catalog-6.12.tar.xz", catalog)
    return catalog


@pytest.fixture(scope="session")
def reference(folder):
    """reference(name) gives the rows of a JSON Lines file in the reference folder."""

    def rows(name):
        with (folder / name).open(encoding="utf-8") as lines:
            parsed = [json.loads(line) for line in lines]
        assert parsed, f"{name} is empty"
        return parsed

    return rows
