"""Captioning photographs with a pretrained model, against plain transformers with `generate`.

Both decode greedily with the same model, on the same files, in turns. transformers gets its fastest precision
and batch size, and sees each picture as one tile, as topicap does. It does not quantise, so with
`--references` the two CIDEr scores also show what int8 costs.
"""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from time import perf_counter, process_time

import peft
import torch
import transformers

import topicap
from benchmarks import corpus
from topicap.cli.caption import BASE
from topicap.data.images import open_image
from topicap.data.names import is_image
from topicap.inference.peft_adapter import FOLDER
from topicap.inference.photo_captioner import PhotoCaptioner
from topicap.io.base_model import locate
from topicap.io.text import read_json
from topicap.metrics.comparison import compare
from topicap.metrics.validation import Validation
from topicap.runtime.devices import choose_device, choose_precision, tune_for_steps, use_threads
from topicap.text.words import Language

PICTURES, TURN = 100, 16  # in all, and in one turn
BATCH_SIZES = (4, 16)


class Library:
    """The same model in transformers, with its adapter in peft."""

    def __init__(self, model: PhotoCaptioner, dtype: torch.dtype) -> None:
        decoder, self.device, self.dtype = model.captioner.decoder, model.device, dtype
        assert decoder.sizes.base
        folder = locate(decoder.sizes.base)
        self.processor = transformers.AutoProcessor.from_pretrained(folder)
        self.network = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
        if model.folder:
            self.network = peft.PeftModel.from_pretrained(self.network, model.folder / FOLDER)
        self.network.to(self.device).eval()
        content = [{"type": "image"}, {"type": "text", "text": decoder.instruction}]
        turn = {"role": "user", "content": content}
        self.prompt = self.processor.apply_chat_template([turn], add_generation_prompt=True)
        self.limit, self.end = model.captioner.max_words, model.captioner.tokenizer.end

    def caption(self, files: Sequence[Path], batch_size: int) -> list[str]:
        captions = []
        for first in range(0, len(files), batch_size):
            images = [[open_image(file)] for file in files[first : first + batch_size]]
            inputs = self.processor(
                text=[self.prompt] * len(images),
                images=images,
                do_image_splitting=False,
                size=self.processor.image_processor.max_image_size,
                return_tensors="pt",
            ).to(self.device, self.dtype)
            written = self.network.generate(
                **inputs, max_new_tokens=self.limit, do_sample=False, eos_token_id=self.end
            )
            captions += self.processor.batch_decode(
                written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True
            )
        return captions


def run(options: Namespace) -> None:
    tune_for_steps()
    threads, device = use_threads(options.threads), choose_device(options.device)
    # CPU time is steady beside other work, but it means nothing for a GPU or for several threads.
    clock = process_time if threads == 1 and device.type == "cpu" else perf_counter
    if options.model:
        model = topicap.load(options.model, options.device)
    else:
        model = PhotoCaptioner.pretrained(BASE, device)
    with tempfile.TemporaryDirectory() as scratch:
        if options.photos:
            files = sorted(file for file in options.photos.iterdir() if is_image(file.name))[:PICTURES]
        else:
            files = list(corpus.photographs(Path(scratch), PICTURES).values())
        sides: dict[str, Callable[[list[Path]], list[str]]] = {
            "topicap": lambda some: model.caption(some, beam=1),
            "transformers": _fastest_library(model, files[:TURN], clock),
        }
        model.caption(files[0])  # the first call converts the weights
        captions: dict[str, list[str]] = {name: [] for name in sides}
        times = dict.fromkeys(sides, 0.0)
        for first, (name, caption) in product(range(0, len(files), TURN), sides.items()):
            started = clock()
            captions[name] += caption(files[first : first + TURN])
            times[name] += clock() - started

    for name, seconds in times.items():
        print(f"{name}: {seconds / len(files):.2f} seconds a picture")
    print(f"topicap is {times['transformers'] / times['topicap']:.2f} times as fast on {len(files)} pictures")
    if options.references:
        known = read_json(options.references)
        _print_scores(captions, [known[file.name] for file in files])


def _fastest_library(
    model: PhotoCaptioner, files: Sequence[Path], clock: Callable[[], float]
) -> Callable[[Sequence[Path]], list[str]]:
    """Time transformers in each of the hardware's precisions and at each batch size. Return the best."""
    trials = []
    for dtype in {torch.float32, choose_precision("auto", model.device)}:
        library = Library(model, dtype)
        library.caption(files[:1], 1)
        for batch_size in BATCH_SIZES:
            started = clock()
            library.caption(files, batch_size)
            seconds = (clock() - started) / len(files)
            print(f"transformers in {dtype}, batches of {batch_size}: {seconds:.2f} seconds a picture")
            trials.append((seconds, partial(library.caption, batch_size=batch_size)))
    return min(trials, key=lambda trial: trial[0])[1]


def _print_scores(captions: dict[str, list[str]], references: list[list[str]]) -> None:
    cider = Validation(references, Language.detect([text for texts in references for text in texts]))
    ours, theirs = cider(captions["topicap"]), cider(captions["transformers"])
    gap = compare(theirs[None], ours[None], baseline_trained=False, method_trained=False)
    print(
        f"CIDEr: topicap {ours.mean():.1f}, transformers {theirs.mean():.1f}, "
        f"difference {gap.difference:+.1f} (95% interval {gap.low:+.1f} to {gap.high:+.1f})"
    )
