"""perfstatctl catalog import SOURCE DIR"""
import tarfile

import pytest
from harness import metric
from harness.catalog import write_catalog
from harness.simhost import Simhost

ARCH = "tools/perf/pmu-events/arch"


@pytest.fixture
def kernel(tmp_path):
    """A kernel tree, whose own arch/ is not the catalog."""
    tree = tmp_path / "linux-9.9"
    write_catalog(tree / ARCH, [metric("answer", "42")])
    (tree / "arch/x86").mkdir(parents=True)
    (tree / "arch/x86/other.json").write_text("[]")
    (tree / "Makefile").write_text("all:\n")
    return tree


def pack(folder, tarball):
    with tarfile.open(tarball, f"w:{tarball.suffix[1:]}") as archive:
        archive.add(folder, folder.name)
    return tarball


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("part", ["", ARCH])
@pytest.mark.parametrize("tarball", [None, "source.tar.xz", "source.tar.gz"])
def test_the_catalog_and_nothing_else_is_taken(build, ctl, kernel, tmp_path, part, tarball):
    source = pack(kernel / part, tmp_path / tarball) if tarball else kernel / part
    build.run("perfstatctl", "catalog", "import", source, tmp_path / "catalog")
    assert files(tmp_path / "catalog") == files(kernel / ARCH)
    assert ctl(Simhost(), catalog=tmp_path / "catalog").stat("-M", "answer")[0]["value"] == 42


def test_a_second_import_leaves_no_file_of_the_first(build, kernel, tmp_path):
    build.run("perfstatctl", "catalog", "import", kernel, tmp_path / "catalog")
    (kernel / ARCH / "x86/tiny/all.json").rename(kernel / ARCH / "x86/tiny/renamed.json")
    build.run("perfstatctl", "catalog", "import", kernel, tmp_path / "catalog")
    assert files(tmp_path / "catalog") == files(kernel / ARCH)


@pytest.mark.parametrize("name", ["missing", "linux-9.9/arch", "linux-9.9/Makefile", "other.tar.gz", "cut.tar.xz"])
def test_a_source_without_a_catalog_fails_and_spares_the_old_one(build, kernel, tmp_path, name):
    pack(kernel / "arch", tmp_path / "other.tar.gz")
    cut = pack(kernel, tmp_path / "cut.tar.xz")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    old = write_catalog(tmp_path / "catalog", [metric("old", "1")])
    before = files(old)
    assert name in build.run("perfstatctl", "catalog", "import", tmp_path / name, old, status=1).stderr
    assert files(old) == before


def test_a_destination_that_cannot_be_made_is_named(build, kernel):
    result = build.run("perfstatctl", "catalog", "import", kernel, kernel / "Makefile/catalog", status=1)
    assert "Makefile" in result.stderr


def test_both_operands_are_needed(build, kernel):
    assert "SOURCE DIR" in build.run("perfstatctl", "catalog", "import", kernel, status=2).stderr
