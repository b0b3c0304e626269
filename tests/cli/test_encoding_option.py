"""Every command that reads users' captions has the option that the message about encodings names."""

import json

import pytest

from topicap.cli import main

CAPTIONS = {"a.jpg": "A red bus waits by the café.", "b.jpg": "A dog lies on the grass."}


@pytest.mark.parametrize("command", ["init", "inspect", "score", "compare"])
def test_the_option_exists(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "--encoding" in capsys.readouterr().out


def test_results_in_utf_8_are_scored_against_a_sheet_in_another_encoding(tmp_path, capsys, without_java):
    sheet = "image,caption\n" + "".join(f"{image},{caption}\n" for image, caption in CAPTIONS.items())
    (tmp_path / "true.csv").write_bytes(sheet.encode("mac-roman"))
    (tmp_path / "results.json").write_text(json.dumps(CAPTIONS, ensure_ascii=False), encoding="utf-8")
    command = ["score", str(tmp_path / "results.json"), str(tmp_path / "true.csv"), "--metrics", "bleu"]

    assert main(command) == 1
    assert "MacRoman: café" in capsys.readouterr().err
    assert main([*command, "--json", "--encoding", "mac-roman"]) == 0
    assert json.loads(capsys.readouterr().out)["bleu4"] == pytest.approx(100)
