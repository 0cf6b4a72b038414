"""The kernel's files of metrics, copied into conf.d as they are."""
import tarfile


def test_the_kernels_files_of_metrics_are_taken_as_they_are(build, folder, tmp_path):
    settings, pasted = tmp_path / "perfstatd.json", tmp_path / "conf.d/pasted.json"
    settings.write_text("{}")
    pasted.parent.mkdir()

    def check(status):
        return build.run("perfstatd", "--check", "--config", settings, status=status).stderr

    taken = 0
    with tarfile.open(folder / "catalog-6.12.tar.xz", "r|xz") as archive:
        for member in archive:
            content = archive.extractfile(member).read() if member.name.endswith(".json") else b""
            if b'"MetricExpr"' not in content:
                continue
            pasted.write_bytes(content)
            if "imx95" in member.name:  # it gives one name to two formulas
                assert "is already defined" in check(2)
            else:
                check(0)
                taken += 1
    assert taken > 50
