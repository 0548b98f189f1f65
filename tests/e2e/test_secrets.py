"""Nothing that whoholds writes holds a secret of the program's, and only its owner can read it."""

import contextlib
import gzip
import json
import os
import re
import shutil
import stat
import struct
from pathlib import Path

import pytest
from harness import DEADLINE_S, TESTS, Whoholds, execute, gaps, read_report, started
from recordings import FINGERPRINT, records_of

HOST = TESTS / "programs/secrets_host.py"
# Made up, and none of them is in the program's source.
GIVEN = {"password": "plum-orchard", "token": "Zq8LmX3vTb7RkW2pYc9HdN4s", "number": 4_929_173_650_284_716}
ENVIRONMENT = {"DB_PASSWORD": "walnut bridge", "UNRELATED": "copper-lantern"}
IN_SOURCE = ["written-in-the-source", "medlar-tree", "damson-cheese", "5105105105105100"]
EXPORTS = ["torch-snapshot", "pprof", "perfetto", "dot"]


def preloaded(whoholds, tmp_path_factory):
    return {"LD_PRELOAD": shutil.copy(whoholds.library, tmp_path_factory.mktemp("library")), "WHOHOLDS_OUTPUT": "out"}


def no_umask():
    os.umask(0)


@pytest.fixture(scope="module", params=[[], ["--native-holders"]], ids=str)
def run(request, command, python, tmp_path_factory):
    """The output folder with every export and diff in it, and what the commands printed."""
    whoholds = Whoholds(command, tmp_path_factory.mktemp("secrets"))
    program = [python, HOST, "--anything", GIVEN["password"]]
    setting = {"env": ENVIRONMENT, "preexec_fn": no_umask}
    steps = [whoholds.run(*program, options=["--minor", *request.param], input=json.dumps(GIVEN), **setting)]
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
    secrets = [str(value)[:8] for value in (*GIVEN.values(), *ENVIRONMENT.values(), *IN_SOURCE)]
    forms = [text.encode(encoding) for text in secrets for encoding in ("utf-8", "utf-16-le", "utf-32-le")]
    forms += [text.encode().hex().encode() for text in secrets] + [struct.pack("<Q", GIVEN["number"])]
    assert [(name, form) for name, content in outputs.items() for form in forms if form in content] == []


def test_what_surrounds_the_secrets_is_reported(run):
    report = read_report(run[0])
    assert {"second_copy", "cycle", "retained"} <= {finding["kind"] for finding in report["findings"]}
    assert "[<str>] -> [<int>] -> ['weights'] -> bytes" in str(report["holders"])
    assert 'dict(token="***", copy=' in report["findings"][0]["sites"][0]["source"]
    assert '***""", os.urandom(9 * MIB), {***: 0}' in str(report["holders"])
    assert report["command"][-2:] == ["--anything", "***"]
    (child,) = (process["command"] for process in report["processes"] if process["command"][0] == "true")
    assert " ".join(child) == (
        "true --api-key *** --password=*** TOKEN=*** *** *** postgres://*** *** --epochs 3"
        " --any *** -p*** https://*** *** model.safetensors"
    )


def test_no_mask_shows_everything(whoholds, python):
    program = [python, HOST, "--anything", GIVEN["password"]]
    report = whoholds.watch(*program, options=["--no-mask"], input=json.dumps(GIVEN), env=ENVIRONMENT)
    assert report["command"][-1] == report["processes"][0]["command"][-1] == GIVEN["password"]
    assert f"['{GIVEN['token']}'] -> [{GIVEN['number']}]" in str(report["holders"])
    assert IN_SOURCE[0] in report["findings"][0]["sites"][0]["source"]


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def test_only_the_owner_can_read_the_output(run):
    assert (stat.S_IMODE(run[0].stat().st_mode), modes(run[0])) == (0o700, {0o600})


def test_only_the_owner_can_read_what_a_plain_preload_records(whoholds, copier, tmp_path, tmp_path_factory):
    env = preloaded(whoholds, tmp_path_factory)
    assert execute([copier], cwd=tmp_path, env=env, preexec_fn=no_umask).returncode == 0
    assert (stat.S_IMODE(whoholds.out.stat().st_mode), modes(whoholds.out)) == (0o700, {0o600})


LOAD = "import sys, time; block = open('block', 'rb').read(); print(flush=True); sys.stdin.read(); time.sleep(0.3)"


def as_rank(whoholds, rank):
    """Of a job that no other test is in."""
    return {"RANK": rank, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": whoholds.cwd.name}


def hashes_in(folder):
    """Of the one large block of each process."""
    records = (each for path in folder.rglob("*.whoholds") for each in records_of(path.read_bytes()))
    return [set(struct.unpack_from("<16I", fixed, 48)) - {0} for kind, fixed, _ in records if kind == FINGERPRINT]


@pytest.mark.parametrize("how", ["run", "rank", "preload"])
def test_hashes_cannot_confirm_even_the_right_guess(whoholds, python, tmp_path_factory, how):
    (whoholds.cwd / "block").write_bytes(os.urandom(4 << 20))

    def hashes():
        if how == "preload":
            execute([python, "-c", LOAD], cwd=whoholds.cwd, env=preloaded(whoholds, tmp_path_factory))
        else:
            whoholds.run(python, "-c", LOAD, env=as_rank(whoholds, 0) if how == "rank" else {})
        (found,) = hashes_in(whoholds.out)
        shutil.rmtree(whoholds.out)
        return found

    first, second = hashes(), hashes()
    assert len(first) == len(second) > 1
    assert not first & second


def load_together(whoholds, commands):
    (whoholds.cwd / "block").write_bytes(os.urandom(16 << 20))
    with contextlib.ExitStack() as stack:
        tasks = [stack.enter_context(started(words, env=env, cwd=whoholds.cwd)) for words, env in commands]
        assert [task.stdout.readline() for task in tasks] == ["\n"] * len(tasks)
        for task in tasks:
            task.stdin.close()
        assert [task.wait(DEADLINE_S) for task in tasks] == [0] * len(tasks)


def test_ranks_under_separate_launchers_compare_their_buffers(whoholds, python):
    run = [whoholds.command, "run", "-q", "-o", "out", python, "-c", LOAD]
    load_together(whoholds, [(run, as_rank(whoholds, rank)) for rank in range(2)])
    report = read_report(whoholds.out)
    assert [finding["kind"] for finding in report["findings"]] == ["fork_copy"]
    assert "repeated loads" not in gaps(report)


def test_the_key_of_ranks_is_private_and_goes_with_the_run(whoholds):
    script = 'grep -o "/dev/shm/.*" /proc/$PPID/maps | xargs stat -c "%a %n"'
    mode, path = whoholds.run("sh", "-c", script, env=as_rank(whoholds, 0)).stdout.split()
    assert (mode, Path(path).exists()) == ("600", False)


def test_processes_with_different_keys_are_said_not_to_be_compared(whoholds, python, tmp_path_factory):
    load_together(whoholds, [([python, "-c", LOAD], preloaded(whoholds, tmp_path_factory))] * 2)
    assert whoholds("report", "out").returncode == 0
    assert "repeated loads: " in gaps(read_report(whoholds.out))


def test_the_key_is_in_no_output_even_unmasked(whoholds, python, tmp_path_factory):
    """The outer shell of system() has the key among its words, and with a plain preload it is watched too."""
    env = {**preloaded(whoholds, tmp_path_factory), "WHOHOLDS_NO_MASK": 1}
    done = execute([python, "-c", "import os; os.system('cat /proc/$$/environ; :')"], cwd=whoholds.cwd, env=env)
    (letters,) = set(re.findall("hash-key=32:([a-p]{32})", done.stdout))
    key = bytes.fromhex("".join(f"{ord(letter) - 97:x}" for letter in reversed(letters)))[::-1]
    assert whoholds("report", "out").returncode == 0
    forms = [letters[:16].encode(), key[:8], key[8:]]
    assert [path.name for path in whoholds.out.iterdir() for form in forms if form in path.read_bytes()] == []


def test_a_name_that_a_process_gives_itself_is_masked(whoholds, python):
    code = "import os, time; open('/proc/self/comm', 'w').write(os.environ['TITLE']); time.sleep(0.5)"
    whoholds.watch(python, "-c", code, env={"TITLE": "pw=Xk9qZ7vT2mLp"})
    assert [path.name for path in whoholds.out.iterdir() if b"Xk9qZ7vT2mLp" in path.read_bytes()] == []
