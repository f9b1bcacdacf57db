"""The text of a reply that was saved as HTML."""

from html.parser import HTMLParser

_BLOCKS = frozenset("p div br li ul ol pre tr table blockquote hr h1 h2 h3 h4 h5 h6".split())
_UNSEEN = ("script", "style")


def text_of_html(html: str) -> str:
    parser = _Text()
    parser.feed(html)
    parser.close()
    return "\n".join(line.rstrip() for line in "".join(parser.pieces).split("\n") if line.strip())


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_unseen = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._is_unseen = tag in _UNSEEN
        if tag in _BLOCKS:
            self.pieces.append("\n")
        elif tag == "sup":
            self.pieces.append("^")

    def handle_endtag(self, tag: str) -> None:
        self._is_unseen = False
        if tag in _BLOCKS:
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append("\t")

    def handle_data(self, data: str) -> None:
        if not self._is_unseen:
            self.pieces.append(data)
