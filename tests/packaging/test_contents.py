"""What is in the packages."""
from container import run
from harness.needs import need_tools
from test_install import FILES, SETTINGS, ZSH


def rpm_query(package, *options):
    return run("rpm", "--query", "--package", "--dbpath", package.parent / "rpmdb", *options, package)


def test_lintian_has_no_errors(deb, catalog_deb):
    need_tools("lintian")
    report = run("lintian", "--fail-on", "error", deb, catalog_deb)
    print(f"\nlintian: {report or 'no errors and no warnings'}")
    assert "E: " not in report


def test_the_deb_adds_the_drop_in_and_has_no_catalog(deb):
    names = [line.split()[-1] for line in run("dpkg-deb", "--contents", deb).splitlines() if line[0] != "d"]
    files = {name.removeprefix("./").removeprefix("usr/").removesuffix(".gz") for name in names}
    assert files == FILES - {ZSH} | {
        SETTINGS,
        "lib/systemd/system/perfstatd.service.d/cap-sys-admin.conf",
        "share/doc/perfstatd/changelog",
        "share/doc/perfstatd/copyright",
        "share/zsh/vendor-completions/_perfstatd",
    }
    assert run("dpkg-deb", "--info", deb, "conffiles").split() == [f"/{SETTINGS}"]


def test_the_rpm(rpm):
    rows = rpm_query(rpm, "--queryformat", r"[%{FILEMODES:perms}\t%{FILENAMES}\t%{FILEFLAGS:fflags}\n]")
    flags = {name: flag for mode, name, flag in (row.split("\t") for row in rows.splitlines()) if mode[0] != "d"}
    (licence,) = [name for name in flags if flags[name] == "l"]
    files = {name.removesuffix(".gz") for name in flags}
    assert files == {f"/usr/{name}" for name in FILES} | {f"/{SETTINGS}", licence}
    assert flags[f"/{SETTINGS}"] == "cn"  # %config(noreplace)
    assert "libsystemd.so.0" in rpm_query(rpm, "--requires")


def test_the_catalog_has_the_version_and_licence_of_the_kernel(catalog_deb, catalog_rpm, tmp_path):
    assert run("dpkg-deb", "--show", catalog_deb).split() == ["perfstatd-catalog", "6.99.1"]
    run("dpkg-deb", "--extract", catalog_deb, tmp_path)
    assert "License: GPL-2\n" in (tmp_path / "usr/share/doc/perfstatd-catalog/copyright").read_text()

    assert rpm_query(catalog_rpm, "--queryformat", "%{VERSION} %{LICENSE} %{ARCH}") == "6.99.1 GPL-2.0-only noarch"
    assert rpm_query(catalog_rpm, "--licensefiles").strip().endswith("/NOTICE")
