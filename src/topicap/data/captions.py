"""Preparing the captions that were read: removing markup, limiting their length and adding their tokens."""

import html
import re
from html.parser import HTMLParser
from statistics import median

from topicap.data.dataset import Caption, problem
from topicap.data.names import image_key
from topicap.data.source import Source
from topicap.text.words import Language

MAX_CHARACTERS = 10_000  # of one caption. Detailed descriptions, as in DOCCI and ImageInWords, are well below
PUBLISHED = ("coco", "flickr8k", "flickr30k")
# What spreadsheets, R, pandas and databases write in a cell that has no value.
_NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "undefined", "\\n"}
_NO_VALUE |= {"#value!", "#ref!", "#name?", "#null!", "#error!"}

# The special tokens that other projects' preprocessing leaves in caption files.
_SPECIAL_TOKEN = re.compile(
    r"(?i)<\|?(start|end|[sbe]os|pad|image|(start|end)of(text|seq))\|?>|\[(start|end|cls|sep|[sbe]os)\]"
    r"|^startseq\b|\bendseq$"
)
_UNCLOSED_TAGS = {"br", "hr", "p", "li", "div", "ul", "tr", "td"}  # people often leave these open
_INLINE_TAGS = {"a", "b", "i", "u", "s", "em", "strong", "span", "font", "sub", "sup", "small", "mark"}
# A closing tag, a tag with an attribute, a comment, or a tag that is never closed. `I <3 cats` has none.
_HTML_TAG = re.compile(r"(?i)</[a-z][\w:]*>|<[a-z][\w:]*\s+[\w-]+=[^<>]*>|<!--|<(br|hr|p|li)\s*/?>")
_HTML_ENTITY = re.compile(r"&#?\w{1,32};")
# WooCommerce and database dumps write a line break as a backslash and `n`. LaTeX's `\nu` is not one.
_ESCAPED_LINE_BREAK = re.compile(r"(?:\\r)?\\n(?![a-z])|(?:(?<=\n)|(?<=\\n))\\n")
_CAMERA_MAKERS = (
    "olympus|sony|samsung|kodak|konica|minolta|konica minolta|sanyo|pentax|nikon|canon|casio|fujifilm|ricoh"
    "|panasonic|benq|ge|hp|vivitar|polaroid"
)
# The descriptions that cameras, phones and editors write into every photograph.
_STOCK_DESCRIPTION = re.compile(
    rf"(?i:({_CAMERA_MAKERS}) (digital (still )?camera|dsc|csc|camera pictures|techwin.*))"
    r"|(?i:exif_jpeg\w*|created with (the )?gimp|processed with vsco.*|lead technologies inc.*)"
    r"|DIGITAL CAMERA|<(Samsung|SAMSUNG|KENOX|Digimax|VLUU)[^<>]*>|DCIM[\\/]?\d+\S*|Maker:\S+,Date:.*"
    r"|default|cof|dav|sdr|mde|r?hdr|(oz)?nor"
)


def is_empty(text: str) -> bool:
    return text.strip().lower() in _NO_VALUE


class _TextOfHtml(HTMLParser):
    """Collects the text that a browser would show."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._html_tags = _INLINE_TAGS | _UNCLOSED_TAGS | set(re.findall(r"</([\w:]+)", text.lower()))
        self._is_code = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag not in self._html_tags and not attrs:  # a placeholder, such as <num> or <PERSON>
            self.parts.append(self.get_starttag_text() or "")
            return
        self.handle_endtag(tag)
        self._is_code = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        self._is_code = False
        if tag not in _INLINE_TAGS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_code:
            self.parts.append(data)


def _without_html(text: str) -> str:
    if not _HTML_TAG.search(text):
        return _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    parser = _TextOfHtml(text)
    try:
        parser.feed(text)
        parser.close()
    except AssertionError:  # html.parser's reaction to a malformed `<![`
        return text
    return "".join(parser.parts)


def caption_text(text: str) -> str:
    """Return the text without HTML or tokens such as `<start>`, or "" if it is a camera's stock description.

    A text that has none of these is returned exactly as it was.
    """
    cleaned = text
    if "<" in text or "&" in text or "[" in text or "seq" in text or "\\" in text:
        cleaned = _ESCAPED_LINE_BREAK.sub(" ", cleaned)
        for _ in range(2):  # shops' exports often escape their HTML a second time
            cleaned = _without_html(_SPECIAL_TOKEN.sub(" ", cleaned.strip()))
        cleaned = text if cleaned == text.strip() else " ".join(cleaned.split())
    return "" if _STOCK_DESCRIPTION.fullmatch(cleaned.strip()) else cleaned


def clean_captions(source: Source) -> list[str]:
    """Apply `caption_text` to the source's captions in place, and return the problem lines that count them.

    COCO's and Flickr's captions lose only special tokens, so that scores compare with published ones.
    """
    with_markup, stock = [], []
    for entry in source.entries:
        for index, caption in enumerate(entry.captions):
            text = caption_text(caption.text)
            if text == caption.text or (source.name in PUBLISHED and not _SPECIAL_TOKEN.search(caption.text)):
                continue
            entry.captions[index] = Caption(text)
            if _STOCK_DESCRIPTION.fullmatch(caption.text.strip()):
                stock.append(entry.name)
            else:
                with_markup.append(entry.name)
    return [
        *problem("captions from which HTML or tokens such as <start> were removed", with_markup),
        *problem("cameras' stock descriptions left out", stock),
    ]


def limit_captions(source: Source) -> list[str]:
    """Cut the captions that exceed the limit in place, and return the problem lines that count long ones."""
    lengths = [len(caption.text) for entry in source.entries for caption in entry.captions]
    if max(lengths, default=0) <= MAX_CHARACTERS // 5:
        return []
    unusual_length = max(MAX_CHARACTERS // 5, 10 * median(lengths))
    cut, unusual = [], []
    for entry in source.entries:
        for index, caption in enumerate(entry.captions):
            if len(caption.text) > MAX_CHARACTERS:
                start = caption.text[: MAX_CHARACTERS + 1]
                last_space = start.rfind(" ", MAX_CHARACTERS - 100)
                entry.captions[index] = Caption(
                    start[:last_space]
                )  # with no space, -1 drops the extra letter
                cut.append(entry.name)
            elif len(caption.text) > unusual_length:
                unusual.append(entry.name)
    return [
        *problem(f"captions cut to the limit of {MAX_CHARACTERS:,} characters", cut),
        *problem("captions that are over ten times as long as most, and are kept whole", unusual),
    ]


def adopt_tokens(source: Source, tokenized: Source) -> None:
    """Copy `imgid` and the tokens from Karpathy's JSON into the source, for the captions that are in both."""
    by_key = {image_key(entry.name): entry for entry in tokenized.entries}
    for entry in source.entries:
        match = by_key.get(image_key(entry.name))
        if not match:
            continue
        entry.imgid = match.imgid
        tokens = {"".join(caption.text.split()): caption.tokens for caption in match.captions}
        entry.captions = [
            Caption(c.text, tokens.get("".join(c.text.split()), c.tokens)) for c in entry.captions
        ]


def add_tokens(source: Source) -> Language:
    """Tokenize the captions in place, and return the dataset's language."""
    texts = [" ".join(c.tokens) or c.text for entry in source.entries for c in entry.captions]
    language = Language.detect(texts, published=source.name in PUBLISHED)

    def tokens(caption: Caption) -> tuple[str, ...]:
        if caption.tokens:
            return tuple(language.split(language.lower(" ".join(caption.tokens))))
        if is_empty(caption.text) and not language.karpathy:
            return ()
        return tuple(language.tokenize(caption.text))

    for entry in source.entries:
        entry.captions = [Caption(caption.text, tokens(caption)) for caption in entry.captions]
    return language
