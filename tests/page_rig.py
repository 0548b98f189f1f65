"""Helpers that the tests of the page share."""

PHONE = {"width": 390, "height": 800}
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def page_of(run):
    return run.folder / "report.html"


def texts(locator):
    return locator.all_text_contents()


def size_of(text):
    """The bytes of a text that ends in a size."""
    number, unit = text.split()[-2:]
    return float(number) * UNITS[unit]
