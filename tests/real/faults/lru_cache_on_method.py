"""lru_cache on a method has `self` in its keys, so the cache on the class keeps the checkout of every
finished job, with all of its files. --fixed clears the cache after each job."""

import functools
import os
import sys

FIXED = "--fixed" in sys.argv


class Checkout:
    def __init__(self, commit):
        self.commit = commit
        self.files = {f"src/module_{i}.py": os.urandom(4000).hex() for i in range(400)}

    @functools.lru_cache(maxsize=128)  # noqa: B019
    def paths(self):
        return sorted(self.files)


def review(commit):
    checkout = Checkout(commit)
    return sum(checkout.files[path].count(word) for path in checkout.paths() for word in ("bad", "dead", "face"))


def main():
    remarks = 0
    for commit in range(120):
        remarks += review(commit)
        if FIXED:
            Checkout.paths.cache_clear()
    print(remarks)


main()
