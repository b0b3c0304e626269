"""Putting a caption into an XMP packet, as its description and its alt text. All else in it is kept."""

from lxml import etree

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_DEFAULT = "x-default"
# The usual prefix, the namespace and the name of the two properties.
_PROPERTIES = (
    ("dc", "http://purl.org/dc/elements/1.1/", "description"),
    ("Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "AltTextAccessibility"),
)
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


class Packet:
    """An XMP document, which is empty unless its bytes are given. Bad ones raise `ValueError`."""

    def __init__(self, content: bytes = b"") -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True)
        try:
            self._tree = etree.fromstring(content.strip(b"\0 \r\n") or _EMPTY, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise ValueError(error.msg) from error
        self._rdf = next(self._tree.iter(f"{{{_RDF}}}RDF"), None)
        if self._tree.docinfo.doctype or self._rdf is None:
            raise ValueError("it is XML of another kind")
        self._descriptions = self._rdf.findall(f"{{{_RDF}}}Description")

    def texts(self) -> list[str]:
        """Return the description and the alt text in the default language. A missing one is ""."""
        return [self._text(f"{{{namespace}}}{name}") for _, namespace, name in _PROPERTIES]

    def _text(self, tag: str) -> str:
        for description in self._descriptions:
            if tag in description.attrib:
                return description.get(tag).strip()
            for element in description.iterchildren(tag):
                items = list(element.iter(f"{{{_RDF}}}li"))
                defaults = [item for item in items if item.get(_LANGUAGE) == _DEFAULT]
                return ((defaults or items or [element])[0].text or "").strip()
        return ""

    def with_caption(self, caption: str) -> bytes:
        """Return the document with the caption in the default language. Other languages are kept."""
        for prefix, namespace, name in _PROPERTIES:
            alternatives = self._alternatives(prefix, namespace, name)
            defaults = [item for item in alternatives if item.get(_LANGUAGE, _DEFAULT) == _DEFAULT]
            for item in defaults:
                alternatives.remove(item)
            item = etree.SubElement(alternatives, f"{{{_RDF}}}li", {_LANGUAGE: _DEFAULT})
            item.text = caption
            alternatives.insert(0, item)  # the standard puts the default language first
        return etree.tostring(self._tree, encoding="utf-8") + b"\n"

    def _alternatives(self, prefix: str, namespace: str, name: str) -> etree._Element:
        """Return the property's list of languages. It is added if the property is missing or plain text."""
        tag = f"{{{namespace}}}{name}"
        for description in self._descriptions:
            description.attrib.pop(tag, None)
            for element in description.findall(tag):
                alternatives = element.find(f"{{{_RDF}}}Alt")
                if alternatives is not None:
                    return alternatives
                description.remove(element)
        about = f"{{{_RDF}}}about"  # all descriptions in a packet must be about the same resource
        resource = self._descriptions[0].get(about, "") if self._descriptions else ""
        description = etree.SubElement(
            self._rdf, f"{{{_RDF}}}Description", {about: resource}, {prefix: namespace}
        )
        description.tail = "\n "
        return etree.SubElement(etree.SubElement(description, tag), f"{{{_RDF}}}Alt")
