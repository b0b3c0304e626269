"""The pretrained decoder, against the library's own pass and search."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_base import TEMPLATE, library_inputs, write_tiny_base

from topicap.cli.caption import BASE
from topicap.inference.photo_captioner import PhotoCaptioner
from topicap.io.base_model import locate, pin_revision
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty
from topicap.models.decoder import Images
from topicap.models.kernels.captions import Captions
from topicap.models.vlm.base import unobtainable
from topicap.models.vlm.checkpoint import Checkpoint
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
    inputs = library_inputs(folder, photo)
    end = reader.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    found = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, eos_token_id=end)
    return found[0, inputs.input_ids.shape[1] :].tolist()


def test_untuned_it_writes_what_the_library_writes(base):
    model = PhotoCaptioner.pretrained(str(base), CPU)
    # Random weights never finish a caption, and the library does not remove what is unfinished.
    model = replace(model, captioner=replace(model.captioner, max_words=60, endings=None))
    expected = library_caption(base, PHOTO, model.captioner.max_words)
    assert len(set(expected)) > 5 and model.caption(PHOTO) == model.captioner.tokenizer.decode(expected)


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.mark.parametrize("variant", ["shards", "tied", "llama3", "bf16"])
def test_variants_of_the_family_give_the_librarys_probabilities(base, tmp_path, variant):
    config = transformers.AutoConfig.from_pretrained(base)
    config.tie_word_embeddings = variant == "tied"
    if variant == "llama3":
        config.text_config.rope_parameters = LLAMA3_ROPE
    torch.manual_seed(0)
    network = transformers.Idefics3ForConditionalGeneration(config)
    network.to(torch.bfloat16 if variant == "bf16" else torch.float32)
    network.save_pretrained(tmp_path, max_shard_size="30KB" if variant == "shards" else "1GB")
    reader = transformers.AutoProcessor.from_pretrained(base)
    reader.save_pretrained(tmp_path)

    model = PhotoCaptioner.pretrained(str(tmp_path), CPU)
    (found,) = model.each([PHOTO], 1, max_words=1)
    ours = model.captioner.explain(found.features, "A red square.").logits
    library = transformers.AutoModelForImageTextToText.from_pretrained(tmp_path, dtype=torch.float32)
    theirs = library(**library_inputs(tmp_path, PHOTO, " A red square.")).logits
    torch.testing.assert_close(ours, theirs[0, -len(ours) :], atol=0.02, rtol=0)  # features are in fp16


def test_a_variant_that_is_built_differently_is_refused(base, tmp_path):
    config = transformers.AutoConfig.from_pretrained(base)
    config.text_config.hidden_act = "relu"
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="has hidden_act relu, which topicap cannot run"):
        PhotoCaptioner.pretrained(str(tmp_path), CPU)


def test_captioning_imports_neither_transformers_nor_peft(base, tmp_path):
    PHOTO.save(tmp_path / "photo.png")
    arguments = ["caption", str(tmp_path / "photo.png"), "--base", str(base), "--max-words", "1"]
    program = f"import sys, topicap.cli; topicap.cli.main({arguments}); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "photo.png\t" in printed and not {"transformers", "peft", "torchvision"} & set(printed.split())


@pytest.mark.parametrize("limit", [0, 10**9])
def test_cached_prompts_give_the_same_logits_as_fresh_ones(base, monkeypatch, limit):
    monkeypatch.setattr("topicap.models.vlm.decoder.MAX_PROMPT_CACHE_BYTES", limit)
    model = PhotoCaptioner.pretrained(str(base), CPU)
    decoder, tokenizer = model.captioner.decoder, model.captioner.tokenizer
    decoder.load_state_dict({name: torch.randn_like(w) / 9 for name, w in decoder.state_dict().items()})
    found = model.each([PHOTO, PHOTO, PHOTO.rotate(90)], 1, facts=["", "name: Zing", ""], max_words=1)
    images = Images.stack([own.features for own in found]).to(CPU)
    captions = Captions.pack([[tokenizer.target(["A", "square."], 9)]] * 3, tokenizer.start)
    fresh = decoder(decoder.encode(images), captions).logits
    decoder.enable_encoder_cache()
    first, again = (decoder(decoder.encode(images), captions).logits for _ in range(2))
    assert torch.equal(first, again) and len(decoder.prompt_cache) == (3 if limit else 0)
    torch.testing.assert_close(first, fresh, atol=0.02, rtol=0)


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


@pytest.mark.parametrize("file", ["chat_template.json", "processor_config.json"])
def test_a_chat_template_is_read_as_the_library_reads_it(base, tmp_path, file):
    folder = shutil.copytree(base, tmp_path / "base")
    template = "{{ pad_token }} {%- generation %}{% endgeneration -%} " + TEMPLATE
    (folder / "chat_template.jinja").unlink()
    (folder / file).write_text(json.dumps(read_json_or_empty(folder / file) | {"chat_template": template}))
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Hello"}]}
    reader = transformers.AutoProcessor.from_pretrained(folder)
    expected = reader.apply_chat_template([turn], add_generation_prompt=True)
    assert expected.startswith("<pad>user:")
    assert Checkpoint(pin_revision(str(folder))).chat_prompt("Hello") == expected


@pytest.mark.parametrize(
    ("file", "message"),
    [("tokenizer.json", "is missing or damaged"), ("chat_template.jinja", "cannot be used")],
)
def test_a_damaged_base_is_reported_before_a_project_is_made(base, tmp_path, file, message):
    folder = shutil.copytree(base, tmp_path / "base")
    (folder / file).write_text("{% half")
    assert message in unobtainable(str(folder))
