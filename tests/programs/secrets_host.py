"""Keeps secrets beside, inside and on the way to faulty blocks. It reads them from standard input."""

import gc
import json
import mmap
import os
import struct
import subprocess
import sys
import threading
import time

MIB = 1 << 20
given = json.load(sys.stdin)
password, token, number = given["password"], given["token"], given["number"]
from_environment = os.environ["DB_PASSWORD"]
errors = []


class Session:
    def __init__(self):
        self.password = password
        self.data = bytearray(password.encode()) * (12 * MIB // len(password))
        self.owner = self

    def __repr__(self):
        return password


def buffers():
    header = {"__metadata__": {"note": password}, "w": {"dtype": "U8", "shape": [MIB], "data_offsets": [0, MIB]}}
    text = json.dumps(header).encode()
    with open("model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _ in range(16 * 256):
            file.write(password.encode() + os.urandom(4096))
    with open("model.safetensors", "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    return mapping, dict(token="written-in-the-source", copy=mapping[:])  # noqa: C408, medlar-tree


def inside_a_string():
    return """
        quince-jelly
        damson-cheese""", os.urandom(9 * MIB), {5105105105105100: 0}  # fmt: skip


def fail():
    scratch = os.urandom(10 * MIB)
    raise ValueError(password, len(scratch))


def idle(stop):
    last_job = os.urandom(9 * MIB)
    stop.wait()
    return last_job


def main():
    gc.disable()
    Session()
    gc.collect()
    loaded = buffers()
    keys = (from_environment, password, password.encode(), (password,), password * 8, str(number))
    keyed = [{key: os.urandom(MIB)} for key in keys]
    nested = {token: {number: {"weights": os.urandom(20 * MIB)}}}
    text = password * (4 * MIB // len(password))
    try:
        fail()
    except ValueError as error:
        errors.append(error)
    stop = threading.Event()
    threading.Thread(target=idle, args=[stop], name=token).start()
    words = ["--api-key", password, f"--password={password}", f"TOKEN={password}", token, from_environment]
    words += [f"postgres://me:{password}@db/x", f"Authorization: Bearer {password}", "--epochs", "3"]
    words += ["--any", password, f"-p{password}", f"https://host/{token}", str(number), "model.safetensors"]
    subprocess.run(["true", *words], check=True)
    subprocess.run(f"true --secret '{password}' && true -H 'Cookie: {password}'", shell=True, check=True)
    subprocess.run([sys.executable, "-c", f"len({password!r})  # {token}"], check=True)
    quoted = inside_a_string()
    time.sleep(0.4)
    stop.set()
    return loaded, keyed, text, nested, quoted


kept = main()
