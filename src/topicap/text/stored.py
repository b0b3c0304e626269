"""Opening the vocabulary that a model's folder holds."""

from pathlib import Path

from topicap.io.files import read_stored_json
from topicap.text.tokenizer import Tokenizer
from topicap.text.vocabulary import FILE, FORMAT, Vocabulary
from topicap.text.whole_captions import WholeCaptions


def load_tokenizer(folder: Path) -> Tokenizer:
    stored = read_stored_json(folder / FILE, FORMAT)
    return (WholeCaptions if stored.get("kind") == WholeCaptions.kind else Vocabulary)(stored["words"])
