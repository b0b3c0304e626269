"""Topic models of captions: training LDA (`lda.py`), and reading its saved results (`stored.py`)."""
