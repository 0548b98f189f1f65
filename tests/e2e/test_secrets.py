"""Nothing that whoholds writes holds a secret of the program's, and only its owner can read it."""

import gzip
import json
import os
import shutil
import stat
import struct

import pytest
from harness import TESTS, Whoholds, execute, read_report
from recordings import FINGERPRINT, records_of

HOST = TESTS / "programs/secrets_host.py"
# Made up, and none of them is in the program's source.
GIVEN = {"password": "plum-orchard", "token": "Zq8LmX3vTb7RkW2pYc9HdN4s", "number": 4_929_173_650_284_716}
ENVIRONMENT = {"DB_PASSWORD": "walnut bridge", "UNRELATED": "copper-lantern"}
IN_SOURCE = "written-in-the-source"
EXPORTS = ["torch-snapshot", "pprof", "perfetto", "dot"]


def no_umask():
    os.umask(0)


@pytest.fixture(scope="module", params=[[], ["--native-holders"]], ids=str)
def run(request, command, python, tmp_path_factory):
    """The output folder with every export and diff in it, and what the commands printed."""
    whoholds = Whoholds(command, tmp_path_factory.mktemp("secrets"))
    program = [python, HOST, "--hf-token", GIVEN["password"]]
    setting = {"env": ENVIRONMENT, "preexec_fn": no_umask}
    steps = [whoholds.run(*program, options=request.param, input=json.dumps(GIVEN), **setting)]
    steps += [whoholds("export", name, "out", **setting) for name in EXPORTS]
    steps += [whoholds("diff", "-o", f"out/diff.{kind}", "out", "out", **setting) for kind in ("txt", "json", "html")]
    assert [step.returncode for step in steps] == [0] * len(steps), [step.stderr for step in steps]
    return whoholds.out, "".join(step.stdout + step.stderr for step in steps)


def test_no_output_holds_a_secret(run):
    folder, printed = run
    outputs = {"what was printed": printed.encode()}
    for path in folder.iterdir():
        outputs[path.name] = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    # A part is enough, since a secret may have been cut.
    secrets = [str(value)[:8] for value in (*GIVEN.values(), *ENVIRONMENT.values(), IN_SOURCE)]
    forms = [text.encode(encoding) for text in secrets for encoding in ("utf-8", "utf-16-le", "utf-32-le")]
    forms += [text.encode().hex().encode() for text in secrets] + [struct.pack("<Q", GIVEN["number"])]
    assert [(name, form) for name, content in outputs.items() for form in forms if form in content] == []


def test_what_surrounds_the_secrets_is_reported(run):
    report = read_report(run[0])
    assert {"second_copy", "cycle", "retained"} <= {finding["kind"] for finding in report["findings"]}
    assert "[<str>] -> [<int>] -> ['weights'] -> bytes" in str(report["holders"])
    assert 'dict(token="***", copy=' in report["findings"][0]["sites"][0]["source"]
    assert report["command"][-2:] == ["--hf-token", "***"]
    (child,) = (process["command"] for process in report["processes"] if process["command"][0] == "true")
    assert " ".join(child) == (
        "true --api-key *** --password=*** TOKEN=*** *** *** postgres://me:***@db/x Authorization: *** --epochs 3"
    )


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def test_only_the_owner_can_read_the_output(run):
    assert (stat.S_IMODE(run[0].stat().st_mode), modes(run[0])) == (0o700, {0o600})


def test_only_the_owner_can_read_what_a_plain_preload_records(whoholds, copier, tmp_path, tmp_path_factory):
    env = {"LD_PRELOAD": shutil.copy(whoholds.library, tmp_path_factory.mktemp("library")), "WHOHOLDS_OUTPUT": "out"}
    assert execute([copier], cwd=tmp_path, env=env, preexec_fn=no_umask).returncode == 0
    assert (stat.S_IMODE(whoholds.out.stat().st_mode), modes(whoholds.out)) == (0o700, {0o600})


def test_hashes_cannot_confirm_a_guess(whoholds, python):
    """A block that is blank but for a password has the same hashes as one with nearly any other."""

    def hashes(password):
        program = "import sys, time; block = bytearray(b' ') * (4 << 20); block[40:48] = sys.stdin.buffer.read(8)"
        whoholds.watch(python, "-c", f"{program}; time.sleep(0.2)", input=password)
        (recording,) = whoholds.out.glob("*.whoholds")
        (record,) = (fixed for kind, fixed, _ in records_of(recording.read_bytes()) if kind == FINGERPRINT)
        return record[48:]

    assert hashes("abcdefgh") == hashes("AbCDEFGH") != hashes("aBcdefgh")
