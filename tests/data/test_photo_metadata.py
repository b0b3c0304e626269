"""Captions inside photographs, and in .xmp files beside them."""

import pytest
from data.dataset_folders import captions_of, write
from PIL import ExifTags, Image

from topicap.data.read import read_dataset
from topicap.io.errors import InputError

TEXT = "A café by the river"


def xmp(text, doctype=""):
    return (
        f'{doctype}<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:RDF><rdf:Description>'
        '<dc:description><rdf:Alt><rdf:li xml:lang="de">Ein Lokal</rdf:li>'
        f'<rdf:li xml:lang="x-default">{text}</rdf:li></rdf:Alt></dc:description>'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    )


def photo(path, exif=None, iptc=None, packet=None):
    options = {"xmp": packet.encode()} if packet else {}
    if exif:
        options["exif"] = Image.Exif()
        options["exif"][270] = exif
    if iptc:  # Photoshop's JPEG segment, with one IPTC record in it
        record = b"\x1c\x02\x78" + len(iptc).to_bytes(2) + iptc
        segment = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(record).to_bytes(4) + record + b"\0"
        options["extra"] = b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment
    Image.new("RGB", (8, 8)).save(path, **options)


def read(root, **options):
    return read_dataset(root, open_images=False, **options)


def test_each_photograph_gives_the_description_that_it_has(tmp_path):
    photo(tmp_path / "exif.jpg", exif=TEXT.encode())
    photo(tmp_path / "iptc.jpg", iptc=TEXT.encode(), exif="SONY DSC")
    photo(tmp_path / "xmp.webp", packet=xmp(TEXT))
    photo(tmp_path / "all.jpg", exif=TEXT.encode(), iptc=TEXT.encode("cp1252"), packet=xmp(TEXT))
    photo(tmp_path / "sidecar.jpg", exif="An outdated description")
    write(tmp_path / "sidecar.xmp", xmp(TEXT))
    photo(tmp_path / "stock.jpg", exif="OLYMPUS DIGITAL CAMERA    ")
    dataset = read(tmp_path)
    names = ["all.jpg", "exif.jpg", "iptc.jpg", "sidecar.jpg", "xmp.webp"]
    assert captions_of(dataset) == {name: [TEXT] for name in names}
    assert "cameras' stock descriptions left out: 1 (stock.jpg)" in dataset.problems


def test_descriptions_that_differ_need_a_choice(tmp_path):
    photo(tmp_path / "a.jpg", exif="An older text", packet=xmp(TEXT))
    with pytest.raises(InputError, match=f"(?s)xmp +{TEXT}\n +exif +An older text.*--caption-column"):
        read(tmp_path)
    assert captions_of(read(tmp_path, caption_column=["exif"])) == {"a.jpg": ["An older text"]}


def test_a_description_that_is_not_utf8_needs_its_encoding(tmp_path):
    photo(tmp_path / "a.jpg", iptc=TEXT.encode("mac-roman"))
    with pytest.raises(InputError, match=r"a\.jpg: its IPTC description.*--encoding"):
        read(tmp_path)
    assert captions_of(read(tmp_path, encoding="mac-roman")) == {"a.jpg": [TEXT]}


def test_xml_entities_are_never_expanded(tmp_path):
    packet = xmp("&word;", '<!DOCTYPE x [<!ENTITY word "Text from an entity">]>')
    photo(tmp_path / "a.jpg", exif=TEXT.encode())
    photo(tmp_path / "b.jpg", packet=packet)
    assert "photographs whose metadata cannot be read: 1 (b.jpg)" in read(tmp_path).problems
    write(tmp_path / "a.jpg.xmp", packet)
    with pytest.raises(InputError, match=r"a\.jpg\.xmp cannot be read as XMP"):
        read(tmp_path)


def test_descriptions_do_not_hide_that_the_path_is_one_folder_too_deep(tmp_path):
    (tmp_path / "images").mkdir()
    photo(tmp_path / "images/a.jpg", exif=TEXT.encode())
    write(tmp_path / "c.csv", "image,caption\na.jpg,A dog runs\n")
    with pytest.raises(InputError, match=r"parent folder has c\.csv"):
        read(tmp_path / "images")
    assert captions_of(read(tmp_path / "images", caption_column=["exif"])) == {"a.jpg": [TEXT]}
    assert captions_of(read(tmp_path)) == {"images/a.jpg": ["A dog runs"]}


def test_comments_are_read_only_on_request(tmp_path):
    windows, camera = Image.Exif(), Image.Exif()
    windows[ExifTags.Base.XPComment] = f"{TEXT}\0".encode("utf-16-le")
    camera[ExifTags.IFD.Exif] = {ExifTags.Base.UserComment: b"ASCII\0\0\0A boat on a lake"}
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=windows)
    Image.new("RGB", (8, 8)).save(tmp_path / "b.jpg", exif=camera)
    with pytest.raises(InputError, match=f"{TEXT}.*--caption-column comment"):
        read(tmp_path)
    expected = {"a.jpg": [TEXT], "b.jpg": ["A boat on a lake"]}
    assert captions_of(read(tmp_path, caption_column=["comment"])) == expected
