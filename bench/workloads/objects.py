"""Pure Python: many calls, small objects and collections over a large live heap."""

import json

from sections import repeat


class Node:
    def __init__(self, parent: "Node | None") -> None:
        self.parent = parent
        self.children: list[Node] = []
        if parent is not None:
            parent.children.append(self)


def grow(parent: Node | None, depth: int) -> Node:
    node = Node(parent)
    if depth:
        for _ in range(3):
            grow(node, depth - 1)
    return node


live = [{"id": i, "tags": [str(i)]} for i in range(300_000)]
buffer = bytearray(64 << 20)


def step() -> None:
    grow(None, 8)
    json.loads(json.dumps(live[:2000]))


repeat(step, 100)
