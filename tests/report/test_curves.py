"""The report's charts of curves that lack a column, or have few epochs."""

from types import SimpleNamespace

from topicap.io.files import write_csv
from topicap.report.page_curves import chosen_epochs, row_charts


def row_with(folder, curve):
    write_csv(folder / "curve.csv", curve)
    return SimpleNamespace(training="xe", seeds=[1], captioners=[folder])


def chosen_points(row):
    return {
        chart.title: [(point.epoch, point.value) for point in chart.lines[0].points if point.is_chosen]
        for chart in row_charts(row)
    }


def test_a_curve_without_cider_marks_the_epoch_that_its_loss_chose(tmp_path):
    start = {"epoch": 0, "val_loss": 3.0, "saved": 1}
    epochs = [
        {"epoch": epoch, "loss": loss, "val_loss": val_loss, "saved": saved}
        for epoch, loss, val_loss, saved in [(1, 2.5, 2.0, 1), (2, 1.0, 1.5, 1), (3, 0.5, 1.7, 0)]
    ]
    row = row_with(tmp_path, [start, *epochs])
    assert chosen_points(row) == {"Validation loss": [(2, 1.5)], "Training loss": [(2, 1.0)]}
    assert chosen_epochs(row) == "epoch 2 of 3"


def test_a_single_epoch_is_drawn_with_one_tick(tmp_path):
    row = row_with(tmp_path, [{"epoch": 1, "val_cider": 0.0, "saved": 1}])
    assert chosen_points(row) == {"Validation CIDEr": [(1, 0.0)]}
    (chart,) = row_charts(row)
    assert chart.x_ticks == [(chart.lines[0].points[0].x, "1")]
