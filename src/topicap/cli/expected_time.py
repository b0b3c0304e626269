"""About how long `config/photos.yaml` takes on this machine, without downloading or training anything."""

from collections.abc import Sequence

from topicap.data.dataset import Image

# The arithmetic of its four rows, in GFLOP, nearly all of it the pretrained model's.
EXTRACTION, TUNING, EACH_CAPTION, DECODING = 225, 70, 15, 75
SHARE_OF_PEAK, START_SECONDS = 0.55, 120  # set by the run in docs/results.md
LONG_MINUTES = 45


def expected_time(images: Sequence[Image]) -> str:
    train = [image for image in images if image.split == "train"]
    work = EXTRACTION * len(images) + DECODING * (len(images) - len(train))
    work += sum(TUNING + EACH_CAPTION * min(5, len(image.captions)) for image in train)
    minutes = (START_SECONDS + 1e9 * work / (SHARE_OF_PEAK * _product_rate())) / 60
    span = f"{minutes:.0f} minutes" if minutes < 100 else f"{minutes / 60:.0f} hours"
    said = f"On this machine, training will take about {span}, after a download of 600 MB."
    if minutes < LONG_MINUTES:
        return said
    return (
        f"{said}\nA few hundred photographs are enough to tune the pretrained model, so a smaller folder "
        "is the quickest way to train less. Or set `rows: [aoanet-xe, nearest]` in config/photos.yaml, "
        "which leaves that model out and saves most of the time. `topicap estimate` times each job."
    )


def _product_rate() -> float:
    """Operations a second in a large matrix product, on the 2 cores of the command that `init` suggests."""

    from topicap.runtime.devices import choose_device, inference_precision, product_rate, use_threads

    use_threads(2)
    return product_rate(
        device := choose_device("auto"),
        inference_precision("auto", device),
        1024 if device.type == "cpu" else 4096,
    )
