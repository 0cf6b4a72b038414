"""Comparisons with the real perf: pytest tests/conformance --build=build --reference=FOLDER

perf's answers derive from the kernel's sources, so they are not kept in this repository.
"""
import functools
import json

import pytest
from harness.needs import need_reference


@pytest.fixture(scope="session")
def folder(pytestconfig):
    return need_reference(pytestconfig)


@pytest.fixture(scope="session")
def catalog_of(build, folder, tmp_path_factory):
    """catalog_of(release) gives the catalog of that Linux release."""

    @functools.cache
    def catalog_of(release):
        catalog = tmp_path_factory.mktemp("kernel") / "catalog"
        build.run("perfstatctl", "catalog", "import", folder / f"catalog-{release}.tar.xz", catalog)
        return catalog

    return catalog_of


@pytest.fixture(scope="session")
def catalog(catalog_of):
    """The catalog that perf's answers belong to."""
    return catalog_of("6.12")


@pytest.fixture(scope="session", params=["6.12", "7.3.8"])
def each_catalog(catalog_of, request):
    return catalog_of(request.param)


@pytest.fixture(scope="session")
def reference(folder):
    """reference(name) gives the rows of a JSON Lines file in the reference folder."""

    def rows(name):
        with (folder / name).open(encoding="utf-8") as lines:
            parsed = [json.loads(line) for line in lines]
        assert parsed, f"{name} is empty"
        return parsed

    return rows
