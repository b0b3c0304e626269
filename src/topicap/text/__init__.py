"""Splitting captions into words (`words.py`), and turning words into token ids (`tokenizers.py`)."""
