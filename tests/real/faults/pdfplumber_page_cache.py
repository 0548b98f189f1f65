"""pdfplumber caches each page's parsed characters on the Page, and the PDF keeps every Page, so memory
grows with the pages read. --fixed closes each page after use."""

import os
import sys
import tempfile

import pdfplumber

FIXED = "--fixed" in sys.argv


def write_report(path, pages):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(pages))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {pages} /Kids [{kids}] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for n in range(pages):
        lines = " ".join(f"(Page {n} row {r}: revenue rose in the north and fell in the south) '" for r in range(45))
        text = f"BT /F1 10 Tf 14 TL 50 760 Td {lines} ET"
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {5 + 2 * n} 0 R "
            "/Resources << /Font << /F1 3 0 R >> >> >>"
        )
        objects.append(f"<< /Length {len(text)} >>\nstream\n{text}\nendstream")
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{item}\nendobj\n"
    size = len(objects) + 1
    with open(path, "w") as f:
        f.write(f"{body}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF")


def extract(path):
    texts = []
    with pdfplumber.open(path) as pdf:
        for page in pdf.pages:
            texts.append(page.extract_text())
            if FIXED:
                page.close()
    return "\n".join(texts)


with tempfile.TemporaryDirectory() as folder:
    report = os.path.join(folder, "report.pdf")
    write_report(report, 60)
    print(len(extract(report)))
