from tieline.terminal.files import keep


def test_a_file_never_replaces_another(tmp_path):
    source = tmp_path / "logs.tar.gz"
    kept = []
    for content in ("first", "second"):
        source.write_text(content)
        kept.append(keep(source, tmp_path / "received"))
    assert {path.name: path.read_text() for path in kept} == {
        "logs.tar.gz": "first",
        "logs-2.tar.gz": "second",
    }
