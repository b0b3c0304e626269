import json

import pytest
from PIL import Image

from topicap.cli import main
from topicap.inference.candidate import Candidate
from topicap.inference.matching import weigh_by_match
from topicap.inference.photo_captioner import Captioned
from topicap.io.base_model import locate
from topicap.io.errors import InputError
from topicap.metrics.scoring import score_captions
from topicap.metrics.siglip import MODEL


@pytest.mark.slow
def test_siglip_score_is_the_models_own_cosine_and_needs_only_a_sheet(tmp_path, capsys):
    import torch
    from transformers import AutoModel, AutoProcessor

    try:
        folder = locate(MODEL)
    except InputError as error:
        pytest.skip(str(error))
    files = [tmp_path / "red.png", tmp_path / "blue.png"]
    for file in files:
        Image.new("RGB", (80, 60), file.stem).save(file)
    captions = ["A plain RED background.", "A plain blue background."]

    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    texts, images = [caption.lower() for caption in captions], list(map(Image.open, files))
    with torch.inference_mode():
        output = model(
            **processor(text=texts, images=images, padding="max_length", max_length=64, return_tensors="pt")
        )
    expected = 100 * output.text_embeds @ output.image_embeds.T

    pairs = [(0, 0), (0, 1), (1, 0), (1, 1)]
    scores = score_captions(
        [captions[text] for text, _ in pairs] + ["red " * 100],
        [[]] * 5,
        ["siglip_score"],
        images=[files[image] for _, image in pairs] + files[:1],
    )
    assert scores.per_image["siglip_score"][:4] == pytest.approx(expected.flatten().tolist(), abs=1e-3)
    assert expected[0, 0] > expected[0, 1] and expected[1, 1] > expected[1, 0]
    assert scores.notes == ["captions of which siglip_score read only the first 64 tokens: 1"]

    (tmp_path / "sheet.csv").write_text(f"image,caption\nred.png,{captions[0]}\nblue.png,{captions[1]}\n")
    assert main(["score", str(tmp_path / "sheet.csv"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["siglip_score"] == pytest.approx(
        expected.trace().item() / 2, abs=1e-3
    )


@pytest.mark.slow
def test_a_caption_that_does_not_match_its_picture_loses_confidence(tmp_path):
    try:
        locate(MODEL)
    except InputError as error:
        pytest.skip(str(error))
    Image.new("RGB", (80, 60), "red").save(tmp_path / "red.png")
    written = [Candidate(text, 0.1, 0.5) for text in ("A plain red background.", "Two dogs run in the snow.")]
    unreadable = InputError("not an image")
    paths = [tmp_path / "bad.png", tmp_path / "red.png"]
    error, found = weigh_by_match(paths, [unreadable, Captioned(written, None)])
    right, wrong = found.candidates
    assert error is unreadable and wrong.confidence < 0.8 * right.confidence <= 0.4
