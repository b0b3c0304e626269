"""The pretrained decoder, against the library's own pass and search."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_base import write_tiny_base

from topicap.cli.caption import BASE
from topicap.inference.photo_captioner import PhotoCaptioner
from topicap.io.base_model import locate, pin_revision
from topicap.io.errors import InputError
from topicap.models.decoder import Images
from topicap.models.kernels.captions import Captions
from topicap.runtime import processor

CPU = torch.device("cpu")
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).resize((32, 32))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_tiny_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setattr(processor, "has_bf16", lambda: False)
    monkeypatch.setattr(processor, "has_avx2", lambda: False)  # nor in int8


def library_caption(folder, photo, tokens):
    reader = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Give a brief caption."}]}
    text = reader.apply_chat_template([turn], add_generation_prompt=True)
    inputs = reader(text=text, images=[photo], do_image_splitting=False, return_tensors="pt")
    end = reader.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    found = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, eos_token_id=end)
    return found[0, inputs.input_ids.shape[1] :].tolist()


def test_untuned_it_writes_what_the_library_writes(base):
    model = PhotoCaptioner.pretrained(str(base), CPU)
    # Random weights never finish a caption, and the library does not remove what is unfinished.
    model = replace(model, captioner=replace(model.captioner, max_words=60, endings=None))
    expected = library_caption(base, PHOTO, model.captioner.max_words)
    assert len(set(expected)) > 5 and model.caption(PHOTO) == model.captioner.tokenizer.decode(expected)


@pytest.mark.slow
def test_so_does_the_real_model(real_data):
    try:
        model = PhotoCaptioner.pretrained(BASE, CPU)
    except InputError as error:
        pytest.skip(str(error))
    photo = Image.open(min((real_data / "flickr8k/images").iterdir()))
    expected = library_caption(locate(pin_revision(BASE)), photo, model.captioner.max_words)
    # On this photograph the library repeats a sentence, which topicap removes from the end.
    text = model.captioner.tokenizer.decode(expected)
    assert replace(model, captioner=replace(model.captioner, endings=None)).caption(photo) == text
    caption = model.caption(photo)
    assert caption.endswith(".") and text.startswith(caption)


def test_one_pass_equals_steps_and_only_the_adapters_learn_and_are_saved(base):
    model = PhotoCaptioner.pretrained(str(base), CPU)
    decoder, tokenizer = model.captioner.decoder, model.captioner.tokenizer
    assert decoder.state_dict().keys() == {name for name, w in decoder.named_parameters() if w.requires_grad}
    assert len(decoder.state_dict()) == 2 * 3 * 2 and all("lora" in name for name in decoder.state_dict())
    decoder.load_state_dict({name: torch.randn_like(w) / 9 for name, w in decoder.state_dict().items()})
    features = [found.features for found in model.each([PHOTO, PHOTO.rotate(90)], 1)]
    texts = [["A red square.", "Blue"], ["A circle, and more."]]
    captions = Captions.pack(
        [[tokenizer.target(t.split(), 9) for t in own] for own in texts], tokenizer.start
    )
    memory = decoder.encode(Images.stack(features).to(CPU))
    torch.testing.assert_close(
        decoder(memory, captions).logits, decoder._step_through(memory, captions, 0).logits, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    "text", ["Zoë's CAFÉ, at 5 p.m.!", "一只狗在跑。", "Собака бежит", "a <image> <end_of_utterance> b"]
)
def test_a_caption_keeps_its_case_its_punctuation_and_its_script(base, text):
    tokenizer = PhotoCaptioner.pretrained(str(base), CPU).captioner.tokenizer
    *tokens, end = tokenizer.target(text.split(), 30)
    assert tokenizer.decode(tokens) == text and end not in tokens


def test_another_family_is_refused_by_name(tmp_path):
    transformers.BlipConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=f"{tmp_path} is a blip model.*idefics3"):
        PhotoCaptioner.pretrained(str(tmp_path), CPU)


def test_with_no_network_and_no_copy_it_says_what_to_fetch_and_where_to_put_it(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=f"hf download {BASE} --revision {'a' * 40}.* into {tmp_path}"):
        locate({"name": BASE, "revision": "a" * 40})


def test_long_captions_in_groups_give_the_same_logits_and_gradients(base):
    model = PhotoCaptioner.pretrained(str(base), CPU)
    decoder, rng = model.captioner.decoder, np.random.default_rng(0)
    images = Images.stack([found.features for found in model.each([PHOTO, PHOTO.rotate(90)], 1)]).to(CPU)
    targets = [[rng.integers(5, 200, size).tolist() for size in sizes] for sizes in [(7, 1100), (300, 40)]]
    captions = Captions.pack(targets, model.captioner.tokenizer.start)
    inputs = captions.padded(torch.where(captions.position == 0, decoder.prompt_end, captions.inputs))
    at_once = captions.packed(decoder._hidden_states(decoder.encode(images), captions.active, inputs))
    both = decoder(decoder.encode(images), captions).logits, decoder.logits(at_once)
    torch.testing.assert_close(*both, atol=1e-4, rtol=0)
    adapters = [weight for weight in decoder.parameters() if weight.requires_grad]
    gradients = [torch.autograd.grad(logits.square().mean(), adapters) for logits in both]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
