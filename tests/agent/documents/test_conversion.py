import gzip
import io

import docx
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from inhouse.agent.documents.conversion import MAX_BYTES, parts_of
from inhouse.agent.documents.formats import COMPOUND_FILE, NO_TEXT, Unreadable
from tests import documents


@pytest.fixture
def convert(tmp_path):
    def converted(name, data):
        (tmp_path / name).write_bytes(data)
        return [(part.label, part.text) for part in parts_of(tmp_path / name)]

    return converted


def test_a_pdf_has_pages(convert):
    parts = convert("A.PDF", documents.pdf("One\nTwo", "", "Three"))
    assert parts == [("page 1", "One\nTwo"), ("page 2", NO_TEXT), ("page 3", "Three")]


def test_a_workbook_has_sheets(convert):
    parts = convert("a.xlsx", documents.excel(Costs=[["Größe", 35], [], ["", 0.1 + 0.2]], Empty=[], Last=[["x"]]))
    assert parts == [("sheet Costs", "Größe | 35\n | 0.3"), ("sheet Last", "x")]


def test_a_presentation_has_slides_and_notes(convert):
    parts = convert("a.pptx", documents.powerpoint("One", "二", notes="Say it"))
    assert parts == [("slide 1", "One"), ("slide 2", "二"), ("notes of slide 2", "Say it")]


def test_a_word_file_has_sections_with_tables_and_tracked_changes(convert):
    document = docx.Document(io.BytesIO(documents.word("Draft", "# Backups")))
    changes = "<w:del><w:r><w:delText>7</w:delText></w:r></w:del><w:ins><w:r><w:t>35</w:t></w:r></w:ins>"
    document.add_paragraph("Days: ")._p.extend(parse_xml(f"<w:p {nsdecls('w')}>{changes}</w:p>"))
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, "ab", strict=True):
        cell.text = text
    document.sections[0].footer.paragraphs[0].text = "Internal"
    parts = convert("a.docx", documents.saved(document))
    assert parts == [("", "Draft"), ("Backups", "Backups\nDays: 35\na | b"), ("footer", "Internal")]


def test_a_word_table_keeps_its_columns_past_merged_cells_and_inner_tables(convert):
    document = docx.Document()
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "both"
    table.cell(1, 1).add_table(1, 1).cell(0, 0).text = "inner"
    table.cell(0, 2).text = table.cell(1, 2).text = "third"
    assert convert("a.docx", documents.saved(document)) == [("", "both |  | third\n | inner | third")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_a_web_page_has_sections_without_markup(convert, encoding):
    page = f"""<meta charset="{encoding}"><script>x()</script><nav>Home</nav>
        <h2>\n<a>Café</a></h2><p>a &lt; <b>b</b></p><pre>if a:\n    b</pre><!-- e -->
        <table><tr><td><p>c</p></td><td>d</td></tr></table>"""
    assert convert("a.html", page.encode(encoding)) == [("Café", "Café\na < b\nif a:\n    b\nc | d")]


def test_a_web_page_loses_no_text_to_careless_markup(convert):
    assert convert("a.html", b"PKI<p>one</p></body></html><p>two") == [("", "PKI\none\ntwo")]


def far_apart_cells():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.pdf", lambda: b"%PDF-1.4 and no more", "damaged"),
        ("a.pdf", documents.encrypted_pdf, "encrypted"),
        ("a.pdf", lambda: documents.pdf(""), "OCR"),
        ("a.docx", lambda: documents.word("x")[:900], "damaged"),
        ("a.docx", documents.zip_bomb, "unpacks to over"),
        ("a.xlsx", lambda: COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.xlsx", far_apart_cells, "too large"),
        ("a.html", lambda: b"<b>" * 3000 + b"x", "nested too deeply"),
        ("a.txt.gz", lambda: gzip.compress(bytes(2**20)) * 257, "unpacks to over"),
        ("a.txt.gz", lambda: gzip.compress(b"some text")[:-9], "damaged"),
        ("a.pptx", lambda: b"", "damaged"),
        ("a.doc", lambda: COMPOUND_FILE, "not supported"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_reason(convert, name, make, reason):
    with pytest.raises(Unreadable, match=reason):
        convert(name, make())


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.pdf").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(Unreadable, match="over 128 MiB"):
        parts_of(tmp_path / "a.pdf")
