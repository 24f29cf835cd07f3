"""A reader for each format, and the program that runs one. Each yields the label and the text of every part."""

import base64
import contextlib
import gzip
import io
import itertools
import json
import re
import resource
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

CPU_SECONDS = 30
MEMORY_BYTES = 2 * 2**30
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_CHARACTERS = 16 * 2**20
LABEL_CHARACTERS = 80
GZIP_FILE = b"\x1f\x8b"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""Office's older formats start with this, and so do its newer ones when they are encrypted."""
ENCRYPTED = "it is encrypted, so a copy without a password is needed"
TOO_LARGE_UNPACKED = f"it unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB"
NO_TEXT = "[This page has no text. It may be a scan.]"
SCAN = "it has no text, and a scan needs OCR first"
PAGE_PIXELS = 1600
"""The longer side of a page's picture."""
CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f\ufeff\ufffe\ud800-\udfff]")
WEB_PAGES = (".html", ".htm", ".xhtml")
UNSHOWN = ("head", "script", "style", "template", "nav", "svg")
HEADINGS = ("h1", "h2", "h3", "h4")
BLOCKS = {
    *HEADINGS,
    *("h5", "h6", "p", "div", "br", "hr", "pre", "blockquote", "li", "dt", "dd", "tr", "table", "caption", "summary"),
    *("section", "article", "aside", "header", "footer", "main", "figcaption", "address", "option", "legend"),
}
SECTION = "\0"
"""This marks where a heading starts. The parser lets no such character through."""
Parts = Iterator[tuple[str, str]]


class Unreadable(Exception):
    """A document cannot be read. The message is a clause that says why, such as "it is damaged"."""


def _opened_pdf(data: bytes) -> Any:
    import pypdfium2

    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Unreadable(ENCRYPTED) from error
        raise


def _pdf(data: bytes) -> Parts:
    has_text = False
    for number, page in enumerate(_opened_pdf(data), 1):
        text = page.get_textpage().get_text_range().strip()
        page.close()
        has_text = has_text or bool(text)
        yield f"page {number}", text or NO_TEXT
    if not has_text:
        raise Unreadable(SCAN)


def _drawn_page(data: bytes, number: int) -> dict[str, object]:
    """Return a PDF's page as a PNG in base64, with its text and the number of pages."""
    document = _opened_pdf(data)
    if not 1 <= number <= len(document):
        raise Unreadable(f"it has no page {number}, and its last is page {len(document)}")
    document.init_forms()  # Otherwise what is filled in is not drawn.
    page = document[number - 1]
    page.render(scale=PAGE_PIXELS / max(page.get_size())).to_pil().save(png := io.BytesIO(), "png")
    text = _tidied(page.get_textpage().get_text_range())
    return {"png": base64.b64encode(png.getvalue()).decode(), "text": text, "pages": len(document)}


def _word(data: bytes) -> Parts:
    import docx
    from docx.oxml import parse_xml

    document = docx.Document(io.BytesIO(data))
    heading_styles = {style.style_id for style in document.styles if re.match(r"(?i)heading|title", style.name or "")}
    label = ""
    lines: list[str] = []
    for element, line in _office_lines(document.element.body):
        if getattr(element, "style", None) in heading_styles:
            yield label, "\n".join(lines)
            label = line
            lines = []
        lines.append(line)
    yield label, "\n".join(lines)
    for relation in document.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if kind in ("header", "footer", "footnotes", "endnotes", "comments"):
            yield kind, _office_text(parse_xml(relation.target_part.blob))


def _powerpoint(data: bytes) -> Parts:
    import pptx

    for number, slide in enumerate(pptx.Presentation(io.BytesIO(data)).slides, 1):
        yield f"slide {number}", _office_text(slide.element)
        if slide.has_notes_slide:
            yield f"notes of slide {number}", _office_text(slide.notes_slide.element)


def _office_text(root: Any) -> str:
    return "\n".join(line for _, line in _office_lines(root))


def _office_lines(root: Any) -> Iterator[tuple[Any, str]]:
    """Yield each paragraph and table row below an element of Word's or PowerPoint's XML, with its text.

    The libraries' own lists of paragraphs leave out tracked insertions, content controls, text boxes and groups.
    """
    for element in root.iterchildren("{*}*"):
        name = element.tag.rpartition("}")[2]
        if name == "tr":
            yield element, _row(_cells(element))
        elif name == "p":
            if line := _paragraph_text(element).strip():
                yield element, line
        else:
            yield from _office_lines(element)


def _cells(row: Any) -> Iterator[str]:
    """Yield a text for each column. Word has no cells for the columns that a row skips or a merged cell covers."""
    yield from [""] * _number_in(row, "{*}trPr/{*}gridBefore", 0)
    for cell in row.iter("{*}tc"):
        if next(cell.iterancestors("{*}tr")) is row:  # A table inside a cell is part of that cell's text.
            yield _office_text(cell)
            yield from [""] * (_number_in(cell, "{*}tcPr/{*}gridSpan", 1) - 1)


def _number_in(element: Any, path: str, default: int) -> int:
    found = element.find(path)
    return default if found is None else int(found.values()[0])


def _paragraph_text(element: Any) -> str:
    name = element.tag.rpartition("}")[2]
    if name == "t":
        return element.text or ""
    if name in ("Fallback", "moveFrom", "pPr"):  # A second copy, text that was moved away, and tab stops.
        return ""
    mark = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}.get(name, "")
    return mark + "".join(map(_paragraph_text, element.iterchildren("{*}*")))


def _excel(data: bytes) -> Parts:
    import python_calamine

    try:
        workbook = python_calamine.load_workbook(io.BytesIO(data))
    except python_calamine.PasswordError as error:
        raise Unreadable(ENCRYPTED) from error
    for name in workbook.sheet_names:
        rows = (_row(map(_cell_text, row)) for row in workbook.get_sheet_by_name(name).to_python())
        yield f"sheet {name}", "\n".join(filter(None, rows))


def _cell_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)  # Excel itself shows 15 digits.


def _row(cells: Iterable[str]) -> str:
    return " | ".join(" ".join(cell.split()) for cell in cells).rstrip(" |")


def _web_page(data: bytes) -> Parts:
    import lxml.etree

    is_utf8 = data.decode(errors="ignore").encode() == data  # Otherwise the page's own declaration holds.
    parser = lxml.etree.HTMLParser(encoding="utf-8" if is_utf8 else None, huge_tree=True)
    tree = lxml.etree.HTML(re.sub(rb"(?i)</html\s*>", b"", data), parser)  # It would drop what follows that tag.
    if any("depth" in error.message for error in parser.error_log):
        raise Unreadable("its tags are nested too deeply")
    if tree is None:
        return
    for element in tree.xpath("//*[@role='navigation'] | //a[@class='headerlink']"):
        element.clear(keep_tail=True)
    lxml.etree.strip_elements(tree, *UNSHOWN, lxml.etree.Comment, lxml.etree.PI, with_tail=False)
    pieces = []
    around: Counter[str] = Counter()
    for event, element in lxml.etree.iterwalk(tree, ("start", "end")):
        is_start = event == "start"
        around[element.tag] += 1 if is_start else -1
        if element.tag in HEADINGS and is_start:
            pieces.append(SECTION)
        elif element.tag in ("td", "th"):
            pieces.append(" | " if is_start and element.getprevious() is not None else "")
        elif element.tag in BLOCKS:
            is_in_cell = around["td"] + around["th"] >= max(1, around["tr"]) and element.tag in ("p", "div")
            pieces.append(" " if is_in_cell else "\n")
        text = (element.text if is_start else element.tail) or ""
        pieces.append(text.replace(" ", "\xa0") if around["pre"] else re.sub(r"\s+", " ", text))
    for number, section in enumerate("".join(pieces).split(SECTION)):
        lines = [re.sub(" +", " ", line).strip(" ") for line in section.split("\n") if line.strip()]
        yield lines[0] if number and lines else "", "\n".join(lines)


def _plain_text(data: bytes) -> Parts:
    yield "", data.decode(errors="replace")


def _unsupported(data: bytes) -> Parts:
    raise Unreadable("its format is not supported, so a copy as PDF, .docx or .pptx is needed")


READERS: dict[str, Callable[[bytes], Parts]] = {
    ".pdf": _pdf,
    ".docx": _word,
    **dict.fromkeys((".pptx", ".pptm"), _powerpoint),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _excel),
    **dict.fromkeys(WEB_PAGES, _web_page),
    **dict.fromkeys((".doc", ".docm", ".ppt", ".odt", ".odp", ".epub"), _unsupported),
}


def read_parts(suffix: str, data: bytes) -> list[tuple[str, str]]:
    """Return the parts that have any text, within the limits on size."""
    if data.startswith(COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable(ENCRYPTED)
    if suffix not in WEB_PAGES and zipfile.is_zipfile(io.BytesIO(data)):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise Unreadable(TOO_LARGE_UNPACKED)
    parts = []
    size = 0
    for label, text in READERS.get(suffix, _plain_text)(data):
        size += len(text)
        if size > MAX_CHARACTERS:
            raise Unreadable(f"its text is over {MAX_CHARACTERS // 2**20} MiB")
        if text := _tidied(text):
            parts.append((" ".join(_tidied(label).split())[:LABEL_CHARACTERS], text))
    return parts


def _tidied(text: str) -> str:
    """Return the text with plain spaces and line endings, and without control characters or runs of empty lines."""
    lines = (CONTROLS.sub("", line).rstrip() for line in text.replace("\xa0", " ").splitlines())
    runs = (list(run) if has_text else [""] for has_text, run in itertools.groupby(lines, bool))
    return "\n".join(itertools.chain.from_iterable(runs)).strip("\n")


def _decompressed(data: bytes) -> bytes:
    """Return what gzip has compressed, and any other data as it is."""
    if data.startswith(GZIP_FILE):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_UNPACKED_BYTES + 1)
    if len(data) > MAX_UNPACKED_BYTES:
        raise Unreadable(TOO_LARGE_UNPACKED)
    return data


def main() -> None:
    """Convert the standard input, whose suffix is the argument, and print the parts or the refusal as JSON.

    With a page's number as a second argument, print that page of a PDF.
    """
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: CPU_SECONDS, resource.RLIMIT_AS: MEMORY_BYTES}
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError, OSError):  # A lower limit is in force, or macOS refuses one on memory.
            resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))
    try:
        data = _decompressed(sys.stdin.buffer.read())
        answer = _drawn_page(data, int(sys.argv[2])) if sys.argv[2:] else {"parts": read_parts(sys.argv[1], data)}
        print(json.dumps(answer))
    except Unreadable as error:
        print(json.dumps({"refusal": str(error)}))


if __name__ == "__main__":
    main()
