import json

import pytest
from click.testing import CliRunner

from tieline.cli import main


def run(stdin, *arguments):
    return CliRunner().invoke(main, ["render", *arguments], input=stdin)


def test_json_is_a_list_of_strings():
    result = run("**first one**\n\nsecond one", "--format", "telegram_html", "--max-len", "16", "--json")
    assert json.loads(result.stdout) == ["<b>first one</b>", "second one"]
    assert json.loads(run(" \n", "--json").stdout) == []


def test_parts_are_labelled_only_if_there_are_several():
    assert run("# Hi").stdout == "# Hi\n"
    assert "part 2 of 2" in run("first one\n\nsecond one", "--max-len", "16").stdout


def test_ops_hold_the_further_fields():
    [op] = json.loads(run("*a*", "--format", "styled", "--ops").stdout)
    assert op == {"text": "a", "plain": False, "styles": [{"start": 0, "length": 1, "style": "ITALIC"}]}


def test_a_file_saved_on_windows(tmp_path):
    file = tmp_path / "answer.md"
    file.write_bytes(b"\xef\xbb\xbf# Hi\r\n\r\nthere\r\n")
    assert run("", str(file), "--format", "plain").stdout == "Hi\n\nthere\n"


@pytest.mark.parametrize(
    ("stdin", "arguments", "status", "cause"),
    [
        (b"caf\xe9", [], 1, "not UTF-8"),
        ("a", ["--format", "rtf"], 2, "telegram_html"),
        ("a", ["--max-len", "0"], 2, "16"),
        ("a", ["--pings", "("], 2, "regular expression"),
    ],
)
def test_bad_input_is_named(stdin, arguments, status, cause):
    result = run(stdin, *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert cause in result.stderr
