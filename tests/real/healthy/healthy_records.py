"""pydantic and sqlite3: parse a file of JSON lines into models, store them, and query them."""

import json
import sqlite3
import tempfile

from pydantic import BaseModel


class Order(BaseModel):
    id: int
    customer: str
    items: list[int]


with tempfile.TemporaryFile("w+") as file:
    for number in range(150_000):
        print(json.dumps({"id": number, "customer": f"c{number % 977}", "items": [number, number + 1]}), file=file)
    file.seek(0)
    orders = []
    for line in file:
        orders.append(Order(**json.loads(line)))
database = sqlite3.connect(":memory:")
database.execute("create table sold (id, customer, item)")
for order in orders:
    database.executemany("insert into sold values (?, ?, ?)", [(order.id, order.customer, i) for i in order.items])
print(len(database.execute("select customer, count(*) from sold group by customer").fetchall()), len(orders))
