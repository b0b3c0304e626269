"""SPICE (Anderson et al., 2016) from pycocoevalcap's jar, and the download of CoreNLP, which it needs."""

import hashlib
import json
import re
import shutil
import tempfile
from pathlib import Path
from zipfile import ZipFile

from topicap.io.download import fetch, unpack
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.metrics import java
from topicap.metrics.metric import Metric

CORENLP_URL = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"
CORENLP_JARS = {  # each file with its SHA-256
    "stanford-corenlp-3.6.0.jar": "d341d5863276f55782c5ef73212222d6b3b48e02ae1951ab6de7618d28b12742",
    "stanford-corenlp-3.6.0-models.jar": "d285157bd7887ee3018094b5dbae092e49088b023361ccdb550ee1daf9b2c9bd",
}
HEAP_MB = 4096
MAX_THREADS = 4  # each thread needs memory for its own parse chart
# The parser keeps the analysis of every caption in memory, so each Java process gets only some images.
# An image's score does not depend on the other images.
BATCH_WORDS = 35_000  # about 550 images of COCO
# Tokenized captions have no periods, so the parser takes each for one sentence, in time cubic in its length.
MAX_SENTENCE_WORDS = 80

_SCORER = "edu.anu.spice.SpiceScorer"
# The instructions `invokevirtual SpiceStats.toString` and `invokevirtual SpiceStats.toJSONString` in _SCORER.
_CALL_TO_STRING, _CALL_TO_JSON = b"\xb6\x00\x51", b"\xb6\x00\x57"


class Spice(Metric):
    name, scale, tokenized = "spice", 100.0, True

    def __init__(self, corenlp: Path | None = None) -> None:
        self._corenlp = corenlp
        self._long_texts = 0

    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        """Return the F-score between the scene graph of each caption and that of its references."""
        folder = find_corenlp(self._corenlp)
        if folder is None:
            raise java.JavaError("CoreNLP's jars are missing")
        images = [[caption, *texts] for caption, texts in zip(captions, references, strict=True)]
        self._long_texts = sum(len(text.split()) > MAX_SENTENCE_WORDS for texts in images for text in texts)

        scores: list[float] = []
        with tempfile.TemporaryDirectory() as scratch, progress_bar("SPICE", len(images), "image") as bar:
            _write_json_printing_scorer(Path(scratch))
            jars = [*(folder / jar for jar in CORENLP_JARS), java.bundled("spice/spice-1.0.jar")]
            for batch in _batches(images):
                scores += self._score_batch(batch, [Path(scratch), *jars], Path(scratch, "captions.json"))
                bar.update(len(batch))
        return scores

    def notes(self) -> list[str]:
        if not self._long_texts:
            return []
        return [f"captions that SPICE parsed in pieces of {MAX_SENTENCE_WORDS} words: {self._long_texts}"]

    def _score_batch(self, images: list[list[str]], classpath: list[Path], request: Path) -> list[float]:
        """Return the scores of some images, each given as its caption followed by its references.

        pycocoevalcap's `-cache` option is left out. It needs `--add-opens` from Java 16 on, and a native
        library that exists only for x86.
        """
        records = [
            {"image_id": index, "test": _as_sentences(caption), "refs": list(map(_as_sentences, texts))}
            for index, (caption, *texts) in enumerate(images)
        ]
        request.write_text(json.dumps(records), encoding="ascii")
        threads = str(min(self.threads, MAX_THREADS))
        options = (f"-Xmx{HEAP_MB}m", f"-XX:ParallelGCThreads={threads}")
        lines = java.run(classpath, *options, _SCORER, request, "-threads", threads)
        try:
            results = json.loads(next(line for line in lines if line.startswith("[{")))
            by_image = {result["image_id"]: float(result["scores"]["All"]["f"]) for result in results}
            return [by_image[index] for index in range(len(images))]
        except (StopIteration, KeyError, TypeError, ValueError) as error:
            raise java.JavaError("Java printed no score") from error


def _write_json_printing_scorer(folder: Path) -> None:
    """Write a copy of SPICE's main class that prints each image's exact scores as JSON.

    The original prints only the mean, to three decimals. Its `-out` option gives the exact scores, but
    indents them with a JavaScript engine that Java 15 removed. The copy differs in one method call, so it
    runs on every Java from 8 on and needs no compiler. It goes before the jar on the class path.
    """
    member = _SCORER.replace(".", "/") + ".class"
    with ZipFile(java.bundled("spice/spice-1.0.jar")) as jar:
        bytecode = jar.read(member)
    if bytecode.count(_CALL_TO_STRING) != 1 or bytecode.count(_CALL_TO_JSON) != 1:
        raise java.JavaError("spice-1.0.jar is not the file that comes with pycocoevalcap 1.2")
    (folder / member).parent.mkdir(parents=True)
    (folder / member).write_bytes(bytecode.replace(_CALL_TO_STRING, _CALL_TO_JSON))


def _as_sentences(text: str) -> str:
    """Return the text with a period after every MAX_SENTENCE_WORDS words. Shorter text is unchanged."""
    words = text.split(" ")
    starts = range(0, len(words), MAX_SENTENCE_WORDS)
    return " . ".join(" ".join(words[start : start + MAX_SENTENCE_WORDS]) for start in starts)


def _batches(images: list[list[str]]) -> list[list[list[str]]]:
    """Return the images in consecutive groups of about BATCH_WORDS words."""
    batches: list[list[list[str]]] = []
    words = BATCH_WORDS
    for texts in images:
        if words >= BATCH_WORDS:
            batches.append([])
            words = 0
        batches[-1].append(texts)
        words += sum(len(text.split()) for text in texts)
    return batches


def has_corenlp(folder: Path) -> bool:
    """Return whether the folder holds both CoreNLP jars."""
    return all((folder / jar).is_file() for jar in CORENLP_JARS)


def find_corenlp(folder: Path | None = None) -> Path | None:
    """Return `folder` if it holds the CoreNLP jars, else pycocoevalcap's folder if that does, else None."""
    for candidate in (folder, java.bundled("spice/lib")):
        if candidate and has_corenlp(candidate):
            return candidate
    return None


def corenlp_archive(folder: Path) -> Path:
    """Return where the archive is kept while it is downloaded for `folder`."""
    return folder.with_name(f"{folder.name}-download") / "corenlp.zip"


def download_corenlp(folder: Path, url: str) -> None:
    """Put CoreNLP 3.6.0's two jars into `folder`, after verifying their checksums, unless they are there."""
    if has_corenlp(folder):
        return
    archive = corenlp_archive(folder)
    fetch(url, archive)
    unpacked = unpack(archive, "|".join(map(re.escape, CORENLP_JARS)), archive.parent)
    checksums = {jar.name: _sha256(jar) for jar in unpacked}
    for jar, expected in CORENLP_JARS.items():
        if checksums.get(jar) != expected:
            raise InputError(
                f"{archive} should hold {jar} with the SHA-256 {expected}, but that file is missing or "
                "different. Delete the archive and run again, or set evaluation.corenlp to a folder that "
                "holds both of CoreNLP 3.6.0's jars."
            )
    folder.mkdir(exist_ok=True)
    for file in unpacked:
        file.replace(folder / file.name)
    shutil.rmtree(archive.parent)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
