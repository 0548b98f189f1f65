"""An importer needs one article at a time but parses the whole XML file first, and libxml2's tree is many
times the size of the file. --fixed streams the file and drops each article once it is counted."""

import collections
import os
import sys
import tempfile

from lxml import etree


def write_dump(path):
    with open(path, "w") as file:
        file.write("<articles>")
        for number in range(60_000):
            authors = "".join(f'<author rank="{i}"><name>Author {number + i}</name></author>' for i in range(10))
            file.write(f'<article id="{number}"><year>{1980 + number % 45}</year>{authors}</article>\n')
        file.write("</articles>")


def load_articles(path):
    tree = etree.parse(path)
    yield from tree.iter("article")


def stream_articles(path):
    for _, article in etree.iterparse(path, tag="article"):
        yield article
        article.getparent().remove(article)


def main():
    read = stream_articles if "--fixed" in sys.argv else load_articles
    authors_by_year = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "articles.xml")
        write_dump(path)
        for article in read(path):
            authors_by_year[article.findtext("year")] += len({a.findtext("name") for a in article.findall("author")})
    print(authors_by_year.most_common(1))


main()
