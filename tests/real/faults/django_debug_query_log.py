"""With DEBUG on, Django's connection logs the text of its last 9,000 statements and only a new request clears
the log, so a batch import keeps a copy of all that it inserts. --fixed clears the log after each batch."""

import os
import sys
import tempfile

import django
from django.conf import settings
from django.db import connection, models, reset_queries


def main(folder):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": os.path.join(folder, "filings.db")}
    settings.configure(DEBUG=True, DATABASES={"default": database})
    django.setup()

    class Filing(models.Model):
        company = models.IntegerField(db_index=True)
        text = models.TextField()

        class Meta:
            app_label = "registry"

    connection.cursor().execute("PRAGMA synchronous = OFF")
    with connection.schema_editor() as editor:
        editor.create_model(Filing)
    for _ in range(250):
        batch = [Filing(company=company, text=os.urandom(500).hex() * 10) for company in range(100)]
        Filing.objects.bulk_create(batch)
        if "--fixed" in sys.argv:
            reset_queries()
    print(Filing.objects.count())


with tempfile.TemporaryDirectory() as temporary:
    main(temporary)
