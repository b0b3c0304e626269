"""Deciding which of a folder's caption files make the dataset.

Files that caption different pictures are joined, and files with the same contents count as one. If two give
different captions for one picture, the error shows both and says how to choose.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from topicap.data.captions import caption_text, is_empty
from topicap.data.dataset import Split, problem
from topicap.data.discovery.image_files import ImageFiles
from topicap.data.discovery.layout import Layout, captions_above, not_a_dataset, unread_tables
from topicap.data.formats import PUBLISHED_FORMATS, aligned, own, photo_metadata, sidecars
from topicap.data.formats.sheets import WORKBOOKS
from topicap.data.names import image_key, posix
from topicap.data.sheet_journal import superseded_files
from topicap.data.source import (
    SPLIT_WORD,
    SPLIT_WORDS,
    Entry,
    NoCaptions,
    Partition,
    Reading,
    Source,
)
from topicap.io.errors import InputError, some_of

Contents = dict[str, list[str]]  # each picture's captions, in a form in which two sources can be compared
_SHARD = re.compile(r"(\d+-of-\d+(-[0-9a-f]+)?|\b\d{4,5})(?=\.parquet$)")
_GIVE_THE_FILE = "Give the path of the file to read as the dataset, or move the other one out of the folder."


def read_sources(
    layout: Layout, path: Path, files: ImageFiles, outside: list[Source], reading: Reading
) -> list[Source]:
    """Return the source that gives the captions, followed by any that give tokens for the same images.

    `path` is what the user named, and `outside` holds Karpathy's JSON if `dataset.splits` names it.
    """
    sources: list[Source] = []
    for each in PUBLISHED_FORMATS:
        paths = [file for file in layout.annotations if each.pattern.fullmatch(file.name.lower())]
        if paths:
            sources += each.read(paths, reading)
    if not layout.annotations and (layout.tables or not outside):
        sources.append(_own_source(layout, path, files, reading))
    sources += outside

    # Karpathy's three files are often unpacked together, beside the images of only one of them.
    named = sources if len(sources) == 1 else [source for source in sources if source.origin == path]
    folder = path if path.is_dir() else path.parent
    inside = [source for source in sources if source.origin.is_relative_to(folder)]
    if layout.root != folder.parent or not inside:
        inside = sources
    first, *rivals = named or [source for source in inside if _names_a_present_image(source, files)] or inside
    if not first.entries:
        raise InputError(f"{first.origin} describes no images")
    others = [source for source in sources if source is not first and source.has_tokens]
    keys = {image_key(entry.name) for entry in first.entries} if others else set()
    related = [source for source in others if any(image_key(e.name) in keys for e in source.entries)]
    for rival in rivals:
        if not any(rival is source for source in related + outside):
            raise _two_sources(layout.root, first, rival, files, _GIVE_THE_FILE)
    if layout.annotations and path.is_dir():
        first = _with_unread(first, [table.name for table in unread_tables(layout)])
    return [first, *related]


def _own_source(layout: Layout, path: Path, files: ImageFiles, reading: Reading) -> Source:
    """Return the captions of a dataset that is not in a published format."""
    root = layout.root
    if path.is_file():
        return _read_table(path, files, reading)
    prefix = f"{path.name}/" if root == path.parent else ""
    # `--caption-column txt` or `xmp` may ask for the very sidecars that were exported from a sheet.
    asks_for_sidecars = any(name.strip().lower() in ("txt", "xmp") for name in reading.caption_columns)
    superseded = set() if asks_for_sidecars else superseded_files(layout.tables)
    ignored = {_relative(file, root) for file in superseded}
    inside = [file for file in files.paths if file.startswith(prefix) and file not in ignored]
    tables, refusals = _read_tables([t for t in layout.tables if t not in superseded], files, reading)
    table = _one_table(tables, files) if tables else None
    text_files = [sidecar for _, sidecar in sidecars.pairs(inside)]
    metadata_files = [sidecar for _, sidecar in sidecars.pairs(inside, ["json", "xmp"])]

    if table and table.is_under_review and metadata_files and not text_files:
        source = _with_metadata_files(table, inside, files, reading)
    elif table and (not (text_files or metadata_files) or _names_a_present_image(table, files)):
        source = _compared_with_text_files(table, inside, files, reading)
    else:
        # A download tool leaves its table of web addresses, and puts each caption beside the saved picture.
        readers = [sidecars.read_text_files, sidecars.read_json_files, sidecars.read_text_folders]
        if not table:
            readers.append(aligned.read)
            # If the path is one folder too deep, a few EXIF descriptions must not pass for the dataset.
            if reading.caption_columns or metadata_files or not captions_above(path):
                readers.append(photo_metadata.read)
        found = None
        for read in readers:
            try:
                found = found or read(root, inside, reading)
            except NoCaptions as refusal:
                # A text file that is not a table may be line-aligned, and that error says more about it.
                says_more = read is aligned.read and all(file.suffix == ".txt" for file in layout.tables)
                refusals.insert(0 if says_more else len(refusals), refusal)
        found = found or table
        if not found:
            raise refusals[0] if refusals else not_a_dataset(path)
        source = found

    used = {source.origin, *source.files, *superseded}
    source = _with_unread(source, [_relative(file, root) for file in layout.tables if file not in used])
    problems = list(source.problems)
    if not source.description.endswith(sidecars.TEXT_FILES):
        problems += problem("text files beside the images that are not read", text_files)
    if source.description != sidecars.TEXT_FOLDER:
        in_folders = {text for _, text, _ in sidecars.pairs_across_folders(inside)}
        problems += problem("text files in other folders that are not read", sorted(in_folders))
    if not source.description.endswith((sidecars.JSON_FILES, photo_metadata.DESCRIPTION)):
        problems += problem("JSON and XMP files beside the images that are not read", metadata_files)
    return replace(source, problems=problems)


def _with_metadata_files(table: Source, paths: list[str], files: ImageFiles, reading: Reading) -> Source:
    """Return the table, joined with the JSON or XMP sidecars of the pictures that it has no caption for."""
    captioned = _contents(table, files)
    pairs = [pair for pair in sidecars.pairs(paths, ["json", "xmp"]) if pair[0] not in captioned]
    for read in (sidecars.read_json_files, photo_metadata.read) if pairs else ():
        with suppress(NoCaptions):
            found = read(files.root, list(dict.fromkeys(file for pair in pairs for file in pair)), reading)
            if found:
                return _with_sidecars(table, found, files)
    return table


def _with_sidecars(table: Source, in_sidecars: Source, files: ImageFiles) -> Source:
    """Return a sheet that is under review, joined with the sidecars of the pictures that it leaves open."""
    captioned = _contents(table, files)
    entries = [entry for entry in in_sidecars.entries if _picture_of(entry, files) not in captioned]
    parts = _without_needless_drafts([table, replace(in_sidecars, entries=entries)], files)
    return replace(_joined(parts, files), description=f"{table.title} and {in_sidecars.title}")


def _with_unread(source: Source, names: list[str]) -> Source:
    return replace(source, problems=[*source.problems, *problem("tables that are not read", names)])


def _relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _names_a_present_image(source: Source, files: ImageFiles) -> bool:
    return any(files.matches(entry) for entry in source.entries)


# Reading the tables


def _read_table(path: Path, files: ImageFiles, reading: Reading) -> Source:
    """Read one table. If it lies in a subfolder with its images, its names refer to that folder."""
    source = own.read_file(path, reading)
    folder = _relative(path.parent, files.root)

    def starts_at_table(entry: Entry) -> bool:
        if entry.name.startswith("../"):
            return os.path.isfile(path.parent / entry.name)  # noqa: PTH113 (pathlib's raises for a long name)
        return bool(entry.embedded) or files.is_inside(folder, entry.name)

    if folder != "." and any(map(starts_at_table, source.entries)):
        for entry in source.entries:
            entry.folder = folder
    return source


def _read_tables(
    paths: Sequence[Path], files: ImageFiles, reading: Reading
) -> tuple[list[Source], list[NoCaptions]]:
    """Return the tables that hold captions, and for each of the others the reason why it does not."""
    sources: list[Source] = []
    refusals: list[NoCaptions] = []
    advice = "Move the one that is out of date elsewhere, or give the path of the right one as the dataset."
    # Workbooks come last, because one that cannot be read may be the master copy of a sheet that can.
    for path in sorted(paths, key=lambda path: path.suffix.lower() in WORKBOOKS):
        is_workbook = path.suffix.lower() in WORKBOOKS
        try:
            sources.append(_read_table(path, files, reading))
        except NoCaptions as refusal:
            refusals.append(refusal)
            for export in (source.origin for source in sources if is_workbook):
                is_namesake = export.with_suffix("") == path.with_suffix("")
                if is_namesake and path.stat().st_mtime > export.stat().st_mtime:
                    raise InputError(
                        f"{path} was saved after {export.name}, and may hold corrections. {advice}\n{refusal}"
                    ) from refusal
        except InputError as error:
            if len(paths) == 1:
                raise
            others = some_of([other.name for other in paths if other != path], 3)
            raise InputError(
                f"{error}\nThe folder also has {others}. To read one file, give its path as the dataset."
            ) from error
    return sources, refusals


def _one_table(tables: list[Source], files: ImageFiles) -> Source:
    """Return the tables as one source, or raise an error if two of them disagree about a picture."""
    # Files whose names differ only in the split or the shard are parts of one table.
    families: dict[str, list[Source]] = defaultdict(list)
    for table in tables:
        name = _relative(table.origin, files.root).lower()
        families[_SHARD.sub("", SPLIT_WORD.sub("", name))].append(table)
    sources = [_joined(family, files) for family in families.values()]
    if len(sources) == 1:
        return sources[0]
    sources = [source for source in sources if _names_a_present_image(source, files)] or sources

    kept: list[tuple[Source, Contents]] = []
    captioned_by: dict[str, int] = {}  # for each picture, the index in `kept` of its source
    for source in sorted(sources, key=lambda source: source.partition is None):  # a copy may lack the split
        contents = _contents(source, files)
        shared = next((picture for picture in contents if picture in captioned_by), None)
        if shared is None:
            captioned_by |= dict.fromkeys(contents, len(kept))
            kept.append((source, contents))
            continue
        earlier, earlier_contents = kept[captioned_by[shared]]
        if contents != earlier_contents or _splits_differ(earlier, source, files):
            raise _two_sources(files.root, earlier, source, files, _GIVE_THE_FILE)
    read = [source for source, contents in kept if contents or source.is_under_review] or [kept[0][0]]
    return _joined(_without_needless_drafts(read, files), files)


def _without_needless_drafts(sources: list[Source], files: ImageFiles) -> list[Source]:
    """Return the sources without the entries that await review, if another has the same picture."""
    if not any(source.is_under_review for source in sources):
        return sources
    known = {_picture_of(e, files) for source in sources for e in source.entries if not e.awaits_review}
    reduced = []
    for source in sources:
        entries = [e for e in source.entries if not (e.awaits_review and _picture_of(e, files) in known)]
        known.update(_picture_of(entry, files) for entry in entries)
        reduced.append(replace(source, entries=entries))
    return reduced


def _joined(sources: list[Source], files: ImageFiles) -> Source:
    """Return one source with the entries of all. The names of their files or folders may give the split."""
    if len(sources) == 1:
        return sources[0]
    first = sources[0]
    in_several_folders = len({source.origin.parent for source in sources}) > 1
    id_counts = Counter(entry.id for source in sources for entry in source.entries)
    ids_are_usable = max(id_counts.values(), default=1) == 1 and len(set(map(type, id_counts))) == 1
    has_split = any(source.partition or _split_in_name(source.origin) for source in sources)
    partition = Partition(first.origin, {})
    entries: dict[str, Entry] = {}
    for source in sources:
        stated = source.partition.splits if source.partition else {}
        default = _split_in_name(source.origin) or ("train" if has_split and not stated else None)
        folder = _relative(source.origin.parent, files.root)
        for entry in source.entries:
            split = stated.get(entry.name, default)
            is_known_by_name = entry.id == entry.name
            if in_several_folders and entry.folder == folder:
                entry.name, entry.folder = posix(os.path.normpath(entry.path)), ""
            elif split:
                entry.name = _name_within_split(entry, split, files)
            if is_known_by_name or not ids_are_usable:
                entry.id = entry.name
            if split:
                partition.add(entry.name, split)
            earlier = entries.setdefault(entry.name, entry)
            if earlier is not entry:
                earlier.captions += entry.captions
                earlier.groups += entry.groups
                earlier.facts = earlier.facts or entry.facts
    paths = tuple(path for source in sources for path in source.files or [source.origin])
    return replace(
        first,
        entries=list(entries.values()),
        partition=partition if partition.splits else None,
        problems=list(dict.fromkeys(line for source in sources for line in source.problems)),
        description=some_of([_relative(path, files.root) for path in paths]),
        files=paths,
        is_under_review=any(source.is_under_review for source in sources),
    )


def _split_in_name(file: Path) -> Split | None:
    word = SPLIT_WORD.search(file.name.lower())
    return SPLIT_WORDS[word[1]] if word else SPLIT_WORDS.get(file.parent.name.lower())


def _name_within_split(entry: Entry, split: Split, files: ImageFiles) -> str:
    """Return `test/1.jpg` for the `1.jpg` of `test.csv` if `train/` has a `1.jpg` too. Other names stay."""
    matches = files.matches(entry)
    if len(matches) < 2:
        return entry.name
    in_split = [file for file in matches if split in map(SPLIT_WORDS.get, file.lower().split("/"))]
    return in_split[0] if len(in_split) == 1 else entry.name


# Comparing two sources


def _compared_with_text_files(table: Source, paths: list[str], files: ImageFiles, reading: Reading) -> Source:
    """Return the table, unless the text files beside the images give other captions for the same pictures."""
    text_files = None
    with suppress(InputError):  # they are then not captions, and are reported as not read
        text_files = sidecars.read_text_files(files.root, paths, replace(reading, encodings={}))
    if not text_files:
        return table
    in_table, in_files = _contents(table, files), _contents(text_files, files)
    if any(in_table.get(picture, texts) != texts for picture, texts in in_files.items()):
        advice = (
            f"To read the table, give {table.origin} as the dataset. To read the text files, give "
            f"--caption-column {text_files.caption_columns[0]}, or move the table out of the folder."
        )
        raise _two_sources(files.root, table, text_files, files, advice)
    if table.is_under_review and not in_files.keys() <= in_table.keys():
        return _with_sidecars(table, text_files, files)
    return _without_failed_downloads(table, in_files.keys(), paths, files)


def _without_failed_downloads(
    table: Source, with_text_file: Set[str], paths: list[str], files: ImageFiles
) -> Source:
    """Return the table without the names that have no file at all, if each saved picture has a text file.

    A download tool lists every address that it tried, and writes a text file for each picture that it saved.
    """
    saved = [entry for entry in table.entries if files.matches(entry)]
    if not with_text_file >= {_picture_of(entry, files) for entry in saved}:
        return table
    stems = {image_key(path.rpartition(".")[0]) for path in paths}
    failed = {e.name for e in table.entries if image_key(e.name) not in stems and not files.matches(e)}
    lines = problem("names left out, as they have neither a picture nor a text file", sorted(failed))
    entries = [entry for entry in table.entries if entry.name not in failed]
    return replace(table, entries=entries, problems=[*table.problems, *lines])


def _picture_of(entry: Entry, files: ImageFiles) -> str:
    return next(iter(files.matches(entry)), image_key(entry.name))


def _contents(source: Source, files: ImageFiles) -> Contents:
    contents: Contents = defaultdict(list)
    for entry in source.entries:
        texts = (" ".join(caption_text(caption.text).split()) for caption in entry.captions)
        contents[_picture_of(entry, files)] += [text for text in texts if not is_empty(text)]
    return {picture: sorted(texts) for picture, texts in contents.items() if texts}


def _splits_differ(first: Source, second: Source, files: ImageFiles) -> bool:
    splits = [
        {_picture_of(entry, files): source.partition.splits.get(entry.name) for entry in source.entries}
        for source in (first, second)
        if source.partition
    ]
    return len(splits) == 2 and splits[0] != splits[1]


def _two_sources(root: Path, first: Source, second: Source, files: ImageFiles, advice: str) -> InputError:
    """Return the error for two sources that cannot both be read, with what each says about one picture."""
    one, other = _contents(first, files), _contents(second, files)
    differing = [picture for picture in one | other if one.get(picture) != other.get(picture)]
    differing.sort(key=lambda picture: picture not in one or picture not in other)
    titles = [source.description or _relative(source.origin, root) for source in (first, second)]
    lines = [f"{root} has captions in both {titles[0]} and {titles[1]}."]
    if differing:
        lines[0] += f" They disagree about {len(differing):,} of the images. For {differing[0]}:"
        for title, contents in zip(titles, (one, other), strict=True):
            texts = [repr(text[:70]) for text in contents.get(differing[0], [])]
            lines.append(f"  {title:{max(map(len, titles))}}  {some_of(texts, 2) or 'nothing'}")
    return InputError("\n".join([*lines, advice]))
