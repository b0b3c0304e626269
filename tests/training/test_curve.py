"""Which epoch of a curve was kept."""

import pytest

from topicap.training.curve import best_epoch, was_still_improving


def curve(**columns):
    epochs = zip(*columns.values(), strict=True)
    return [{"epoch": n} | dict(zip(columns, values, strict=True)) for n, values in enumerate(epochs, 1)]


@pytest.mark.parametrize(
    ("columns", "best", "improving"),
    [
        ({"val_cider": [2, 5, 4], "saved": [1, 1, 0]}, 2, False),
        ({"val_cider": [2, 5, 5], "saved": [1, 1, 1]}, 3, False),
        ({"val_loss": [3, 1, 2], "saved": [1, 1, 0]}, 2, False),
        ({"val_loss": [3, 2, 1], "saved": [1, 1, 1]}, 3, True),
        ({"val_loss": [3, 1, 2], "val_cider": [1, 2, 9], "saved": [1, 1, 0]}, 2, False),
        ({"val_cider": [2, 5, 4]}, 2, False),  # as topicap 0.1 wrote it
        ({"val_cider": [2, 4, 5]}, 3, True),
    ],
)
def test_the_best_epoch_is_the_one_that_training_saved(columns, best, improving):
    assert best_epoch(curve(**columns))["epoch"] == best
    assert was_still_improving(curve(**columns)) == improving
