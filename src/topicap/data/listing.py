"""Reading a sheet that lists images to be captioned, with any known facts about them."""

from collections.abc import Sequence
from pathlib import Path

from topicap.data.discovery.image_files import ImageFiles
from topicap.data.formats import own
from topicap.data.source import Reading, Source
from topicap.io.errors import InputError

MAX_DEPTH = 6  # how many levels of folders below the sheet are searched for its images


def read_listing(
    sheet: Path, context_columns: Sequence[str], image_column: str | None = None, encoding: str | None = None
) -> dict[Path, str]:
    """Return each image that the sheet names, with its facts. The sheet needs no captions.

    An image that is not found keeps the path that the sheet gives, so that opening it reports the error.
    """
    if not sheet.is_file():
        raise InputError(f"There is no file {sheet}.")
    files = ImageFiles(sheet.parent, MAX_DEPTH)
    reading = Reading(
        image_column,
        encoding=encoding,
        has_image=files.has_image,
        find_files=files.matches_name,
        context_columns=context_columns,
    )
    records = own.read_records(sheet, reading)
    if isinstance(records, Source):
        raise InputError(f"{sheet} is in a published format, which has no columns. Name the images' folder.")
    entries = own.listed_images(sheet, records, reading)
    found = list(zip(entries, files.find(entries)[0], strict=True))
    files.check_unambiguous(sheet, found, None)
    return {sheet.parent / (paths[0] if paths else entry.name): entry.facts for entry, paths in found}
