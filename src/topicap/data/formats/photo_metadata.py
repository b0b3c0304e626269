"""Reading the captions that photo software stores inside photographs, or in an `.xmp` file beside each."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree
from PIL import ExifTags, Image, IptcImagePlugin

from topicap.data.captions import caption_text
from topicap.data.dataset import problem
from topicap.data.formats import sidecars
from topicap.data.images import open_undecoded
from topicap.data.names import is_image
from topicap.data.source import NoCaptions, Reading, Source
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar

DESCRIPTION = "the photographs' metadata"
# The standards' fields for a picture's description. `--caption-column` chooses one by these names.
FIELDS = ("xmp", "iptc", "exif", "png")
COMMENT = "comment"  # EXIF's comments hold captions as well as software's notes, so they are read on request
_XMP_DESCRIPTION = "{http://purl.org/dc/elements/1.1/}description"
_XMP_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_IPTC_CAPTION = (2, 120)


def read(root: Path, files: list[str], reading: Reading) -> Source | None:
    """Return the captions in the photographs' metadata, or None if no photograph has one.

    A description in an `.xmp` sidecar replaces those inside the photograph, as it does in photo software.
    """
    asked = [name.strip().lower() for name in reading.caption_columns]
    if not set(asked) <= {*FIELDS, COMMENT}:
        return None
    xmp_files = dict(sidecars.pairs(files, ["xmp"]))
    images = [file for file in files if is_image(file)]
    captions: dict[str, dict[str, str]] = {}
    unreadable, stock = [], []
    comment = ""
    with progress_bar("reading metadata", len(images), "image", quiet_for=2) as bar:
        for image in images:
            bar.update()
            fields: dict[str, str | bytes] = {}
            if image in xmp_files and (not asked or "xmp" in asked):
                fields = _sidecar_fields(root / xmp_files[image])
            try:
                fields = fields or _embedded_fields(root / image)
            except Exception:  # Pillow raises errors of any type on damaged metadata
                unreadable.append(image)
            texts = _decoded(
                root / image, {f: v for f, v in fields.items() if f in (asked or FIELDS)}, reading
            )
            described = {field: text for field, text in texts.items() if caption_text(text)}
            if not comment and caption_text(str(fields.get(COMMENT, ""))):
                comment = f"{image} has {fields[COMMENT][:70]!r}"
            if described:
                captions[image] = described
            elif texts:
                stock.append(image)
    if not captions:
        if comment:
            raise NoCaptions(
                f"{root}: the photographs have no descriptions, but they have comments: {comment}. "
                f"To read those as captions, give --caption-column {COMMENT}."
            )
        if stock:
            raise NoCaptions(f"{root}: the photographs hold only their cameras' stock descriptions.")
        return None
    if not asked:
        _check_fields_agree(root, captions)
    by_image = {image: {"caption": _distinct(texts)} for image, texts in captions.items()}
    options = replace(reading, caption_columns=["caption"])
    source = sidecars.from_images(root, by_image, options, DESCRIPTION)
    problems = problem("photographs whose metadata cannot be read", unreadable)
    problems += problem("cameras' stock descriptions left out", stock)
    used = tuple(field for field in (*FIELDS, COMMENT) if any(field in texts for texts in captions.values()))
    return replace(source, caption_columns=used, problems=[*source.problems, *problems])


def _sidecar_fields(path: Path) -> dict[str, str | bytes]:
    try:
        description = _xmp_description(path.read_bytes())
    except (OSError, ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise InputError(f"{path} cannot be read as XMP: {error}") from error
    return {"xmp": description} if description else {}


def _embedded_fields(path: Path) -> dict[str, str | bytes]:
    """Return the descriptions inside a photograph. IPTC and EXIF give bytes in no stated encoding."""
    with open_undecoded(path) as image:
        exif = image.getexif().get(ExifTags.Base.ImageDescription)
        iptc = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_CAPTION)
        xmp = image.info.get("xmp")
        fields = {
            "xmp": _xmp_description(xmp) if xmp else None,
            "iptc": b" ".join(iptc) if isinstance(iptc, list) else iptc,
            "exif": exif.encode("latin-1") if isinstance(exif, str) else exif,  # undoes Pillow's decoding
            "png": image.info.get("Description"),
            COMMENT: _comment(image.getexif()),
        }
    return {field: value for field, value in fields.items() if value and isinstance(value, str | bytes)}


def _comment(exif: Image.Exif) -> str:
    """Return the comment that Windows Explorer writes, or else EXIF's UserComment."""
    windows = exif.get(ExifTags.Base.XPComment)
    user = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
    text = ""
    if isinstance(windows, bytes):
        text = windows.decode("utf-16-le", "replace")
    elif isinstance(user, bytes):  # The first 8 bytes name the encoding.
        utf16 = "utf-16-le" if exif.endian == "<" else "utf-16-be"
        text = user[8:].decode(utf16 if user.startswith(b"UNICODE") else "utf-8", "replace")
    return text.partition("\0")[0].strip()


def _xmp_description(packet: bytes | str) -> str:
    """Return `dc:description` in the default language. defusedxml refuses XML that defines entities."""
    root = ElementTree.fromstring(packet.rstrip(b"\0 \n") if isinstance(packet, bytes) else packet)
    for element in root.iter():
        if _XMP_DESCRIPTION in element.attrib:
            return str(element.attrib[_XMP_DESCRIPTION]).strip()
        if element.tag == _XMP_DESCRIPTION:
            items = list(element.iter(_XMP_ITEM))
            defaults = [item for item in items if item.get(_XML_LANGUAGE) == "x-default"]
            return str((defaults or items or [element])[0].text or "").strip()
    return ""


def _decoded(path: Path, fields: dict[str, str | bytes], reading: Reading) -> dict[str, str]:
    """Return the fields as text, without those that hold only padding."""
    texts = {}
    for field, value in fields.items():
        try:
            text = value if isinstance(value, str) else value.decode(reading.encoding or "utf-8")
        except UnicodeError:
            if "xmp" in fields:  # this is an older copy of the XMP description, which is always Unicode
                continue
            raise InputError(
                f"{path}: its {field.upper()} description, {value[:70]!r}, is not in "
                f"{reading.encoding or 'UTF-8'}. Name the encoding with --encoding, or with dataset.encoding "
                "in the config. Usual ones are cp1252 and mac-roman."
            ) from None
        text = text.partition("\0")[0].strip()
        if text:
            texts[field] = text
    return texts


def _distinct(texts: dict[str, str]) -> list[str]:
    return list(dict.fromkeys(" ".join(text.split()) for text in texts.values()))


def _check_fields_agree(root: Path, captions: dict[str, dict[str, str]]) -> None:
    """Raise an error that asks for a field, if any photograph has two different descriptions."""
    differing = [image for image, texts in captions.items() if len(_distinct(texts)) > 1]
    if differing:
        lines = [
            f"{root}: the descriptions inside {len(differing):,} of the photographs differ from each other. "
            f"{differing[0]} has:",
            *(
                f"  {field:4}  {' '.join(text.split())[:70]}"
                for field, text in captions[differing[0]].items()
            ),
            "Name the one to read with --caption-column NAME, or with dataset.caption_column in the config.",
        ]
        raise InputError("\n".join(lines))
