"""Small documents, made in memory."""

import io
import zipfile

import docx
import pptx
import xlsxwriter


def pdf(*pages, trailer=""):
    """Return a PDF with one text on each page. Readers rebuild the table of offsets that it lacks."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for text in pages:
        stream = "BT /F 9 Tf 12 TL 20 700 Td " + " ".join(f"({line}) Tj T*" for line in text.splitlines()) + " ET"
        page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources{font}/Contents {len(objects) + 2} 0 R>>"
        objects += [page, f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream"]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF\n".encode()


def encrypted_pdf():
    key = "ab" * 32
    return pdf("x", trailer=f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{key}>/U<{key}>>>")


def saved(document):
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def word(*paragraphs):
    """Return a Word file. A paragraph that starts with # is a heading."""
    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text.removeprefix("# "), "Heading 1" if text.startswith("# ") else None)
    return saved(document)


def excel(**sheets):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()


def powerpoint(*titles, notes=""):
    deck = pptx.Presentation()
    for title in titles:
        slide = deck.slides.add_slide(deck.slide_layouts[0])
        slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = notes
    return saved(deck)


def zip_bomb():
    with (
        zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        for _ in range(257):
            member.write(bytes(2**20))
    return stream.getvalue()
