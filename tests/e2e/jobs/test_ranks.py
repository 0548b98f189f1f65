"""Jobs of several ranks and hosts. Slurm is stood in for by the variables that srun sets."""

import contextlib
import socket

import needs
import pytest
from harness import DEADLINE_S, MIB, TESTS, execute, marked_lines, read_report, started
from real_packages import installed

SOURCE = TESTS / "programs/ranks.py"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]


def planted(report):
    (finding,) = (f for f in report["findings"] if {f["sites"][0]["line"]} == marked_lines(SOURCE))
    return finding


def assert_rank_one_is_named(report):
    finding = planted(report)
    assert (finding["kind"], finding["ranks"]) == ("second_copy", [1])
    assert finding["bytes"] == pytest.approx(96 * MIB, rel=0.02)
    assert finding["detail"].endswith("only in rank 1")
    assert {"rank 0", "rank 1"} <= {process["label"] for process in report["processes"]}
    assert [(rank["rank"], "above" in rank["differs"]) for rank in report["ranks"]] == [(0, False), (1, True)]


def srun(whoholds, *program, count=2, options=()):
    """Each task in a `whoholds run` of its own, all with one folder."""
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(
                started(
                    [whoholds.command, "run", "-o", whoholds.out, *options, "--", *program],
                    env={"SLURM_PROCID": rank, "SLURM_NTASKS": count},
                )
            )
            for rank in range(count)
        ]
        errors = [task.communicate("", timeout=DEADLINE_S)[1] for task in tasks]
    return [task.returncode for task in tasks], "".join(errors)


def torchrun(python):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    return [python, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]


@pytest.mark.slow
@pytest.mark.torch
def test_torchrun_wrapped_outside(whoholds, python):
    # As under srun, where the agent itself has a rank of Slurm's.
    env = {"GLOO_SOCKET_IFNAME": "lo", "SLURM_PROCID": 0, "SLURM_NTASKS": 1}
    done = whoholds.run(*torchrun(python), SOURCE, "gloo", env=env)
    assert done.returncode == 0, done.stderr
    report = read_report(whoholds.out)
    assert_rank_one_is_named(report)
    assert "Rank 1 on" in done.stderr
    assert (report["processes"][0]["label"], report["processes"][0]["rank"]) == ("launcher", None)
    # The ranks' weights are equal, as data parallelism wants them.
    assert [f["detail"] for f in report["findings"] if f["kind"] == "fork_copy"] == []


@pytest.mark.slow
@pytest.mark.torch
def test_torchrun_wrapped_per_rank(whoholds, python):
    done = execute([*torchrun(python), "--no-python", whoholds.command, "run", "-o", whoholds.out, python, SOURCE])
    assert done.returncode == 0, done.stderr
    assert_rank_one_is_named(read_report(whoholds.out))


@pytest.mark.slow
def test_mpirun_wrapped_outside(whoholds, python):
    assert_rank_one_is_named(whoholds.watch(*MPIRUN, python, SOURCE))


@pytest.mark.slow
def test_mpirun_wrapped_per_rank(whoholds, python):
    done = execute([*MPIRUN, whoholds.command, "run", "-o", whoholds.out, "--", python, SOURCE])
    assert done.returncode == 0, done.stderr
    assert_rank_one_is_named(read_report(whoholds.out))


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize(
    ("packages", "words"),
    [("everyday", ["with_lightning", "ddp"]), ("everyday", ["with_lightning", "ddp_spawn"]), ("ray", ["with_ray"])],
    ids=["lightning", "lightning_spawn", "ray"],
)
def test_a_library_that_starts_its_own_ranks(whoholds, python, packages, words):
    source = TESTS / "programs/versions/launchers.py"
    env = {"PYTHONPATH": installed(python, packages), "GLOO_SOCKET_IFNAME": "lo", "RAY_USAGE_STATS_ENABLED": 0}
    report = whoholds.watch(python, source, *words, whoholds.cwd, env=env)
    (finding,) = (f for f in report["findings"] if {f["sites"][0]["line"]} == marked_lines(source))
    assert finding["ranks"] == [1]
    assert {"rank 0", "rank 1"} <= {process["label"] for process in report["processes"]}


@pytest.mark.parametrize("shell", [{}, {"SLURM_PROCID": 0, "SLURM_NTASKS": 1}], ids=["plain", "in_one_task"])
def test_local_ranks_count_on_from_those_of_earlier_hosts(whoholds, copier, shell):
    script = "for rank in 0 1; do LOCAL_RANK=$rank NODE_RANK=3 WORLD_SIZE=8 $0; done"
    report = whoholds.watch("sh", "-c", script, copier, env=shell)
    assert {process["label"] for process in report["processes"]} == {"launcher", "rank 6", "rank 7"}


def test_a_fault_in_every_rank_is_reported_once(whoholds, python):
    statuses, _ = srun(whoholds, python, SOURCE, "all", count=3)
    assert statuses == [0, 0, 0]
    report = read_report(whoholds.out)
    finding = planted(report)
    assert (finding["ranks"], finding["bytes"]) == ([0, 1, 2], pytest.approx(288 * MIB, rel=0.02))
    assert finding["detail"].endswith("in all 3 ranks")
    assert [rank["differs"] for rank in report["ranks"]] == [""] * 3


def test_one_ranks_failure_is_the_jobs(whoholds, python):
    statuses, _ = srun(whoholds, python, SOURCE, "fail")
    assert statuses == [0, 3]
    first = read_report(whoholds.out)
    assert_rank_one_is_named(first)
    assert first["exit"] == {"code": 3, "signal": None}
    assert whoholds("report", "out").returncode == 0
    assert read_report(whoholds.out) == first


def test_shared_folder_is_refused_or_replaced_whole(whoholds):
    def ranks():
        return [rank["rank"] for rank in read_report(whoholds.out)["ranks"]]

    assert srun(whoholds, "true", count=3)[0] == [0, 0, 0]
    statuses, errors = srun(whoholds, "true")
    assert statuses == [125, 125]
    assert "already holds a recording" in errors
    assert whoholds.run("true").returncode == 125
    assert ranks() == [0, 1, 2]

    assert srun(whoholds, "true", options=["--force"])[0] == [0, 0]
    assert ranks() == [0, 1]
    whoholds.watch("true")
    assert ranks() == []
    assert not [path for path in whoholds.out.iterdir() if path.is_dir()]
    assert srun(whoholds, "true")[0] == [125, 125]


def test_restarted_rank_keeps_both_attempts(whoholds):
    for attempt, program in enumerate(["false", "true"]):
        done = whoholds.run(program, env={"RANK": 0, "WORLD_SIZE": 2, "TORCHELASTIC_RESTART_COUNT": attempt})
        assert done.returncode == 1 - attempt
    report = read_report(whoholds.out)
    assert (len(report["processes"]), report["exit"]["code"]) == (2, 0)


def test_a_restart_that_torchrun_does_not_count_keeps_both_attempts(whoholds):
    place = {"RANK": 0, "WORLD_SIZE": 2, "TORCHELASTIC_RESTART_COUNT": 0}
    statuses = [whoholds.run("true", env={**place, "TORCHELASTIC_RUN_ID": job}).returncode for job in "aab"]
    assert statuses == [0, 0, 125]
    assert len(read_report(whoholds.out)["processes"]) == 2


def programs(whoholds):
    return [process["command"][0] for process in read_report(whoholds.out)["processes"]]


@pytest.mark.parametrize(
    "env",
    [
        {"SLURM_PROCID": 0, "SLURM_JOB_ID": 77},
        {"SLURM_PROCID": 0, "SLURM_JOB_ID": 77, "SLURM_NTASKS": 4},
        {"SLURM_PROCID": 0, "SLURM_JOB_ID": 77, "SLURM_NTASKS": 4, "SLURM_STEP_ID": 4294967290},
        {"SLURM_PROCID": 0, "SLURM_JOB_ID": 77, "SLURM_NTASKS": 4, "SLURM_STEP_ID": 0},
        {"RANK": 0, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": "same"},
    ],
    ids=["batch script", "batch script of four tasks", "shell of salloc", "task of srun", "torchrun"],
)
def test_force_replaces_a_run_of_the_same_job(whoholds, env):
    assert [whoholds.run(program, options=["-f"], env=env).returncode for program in ("false", "true")] == [1, 0]
    assert programs(whoholds) == ["true"]


def test_a_batch_script_is_no_rank(whoholds):
    report = whoholds.watch("true", env={"SLURM_PROCID": 0, "SLURM_JOB_ID": 77, "SLURM_NTASKS": 4})
    assert report["processes"][0]["rank"] is None
    assert not list(whoholds.out.glob("rank-*"))


def test_force_keeps_the_attempt_before_a_requeue(whoholds):
    task = {"SLURM_PROCID": 0, "SLURM_JOB_ID": 77, "SLURM_NTASKS": 2, "SLURM_STEP_ID": 0}
    whoholds.run("false", options=["-f"], env=task)
    whoholds.run("true", options=["-f"], env={**task, "SLURM_RESTART_COUNT": 1})
    assert programs(whoholds) == ["false", "true"]


def test_force_keeps_an_attempt_that_torchrun_stopped(whoholds):
    rank = {"RANK": 0, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": "elastic"}
    whoholds.run("sh", "-c", "kill $$", options=["-f"], env=rank)
    whoholds.run("true", options=["-f"], env=rank)
    assert programs(whoholds) == ["sh", "true"]


def test_a_launcher_that_has_its_nodes_rank_is_no_rank(whoholds):
    script = "for rank in 2 3; do RANK=$rank WORLD_SIZE=4 /bin/true; done; true"
    assert whoholds("run", "--", "sh", "-c", script, env={"RANK": 1, "WORLD_SIZE": 2}).returncode == 0
    (folder,) = whoholds.cwd.glob("whoholds-*")
    assert [rank["rank"] for rank in read_report(folder)["ranks"]] == [2, 3]


def test_two_hosts_merge(whoholds, python):
    needs.host_names()
    unshare = ["unshare", "--uts", "--user", "--map-root-user"]
    rename = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
    for rank, host in enumerate(["alpha", "beta"]):
        run = [whoholds.command, "run", "-o", host, "--", python, SOURCE]
        env = {"RANK": rank, "WORLD_SIZE": 2}
        assert execute([*unshare, python, "-c", rename, host, *run], env=env, cwd=whoholds.cwd).returncode == 0
    assert whoholds("report", "-o", "out", "alpha", "beta").returncode == 0
    report = read_report(whoholds.out)
    assert_rank_one_is_named(report)
    assert [rank["host"] for rank in report["ranks"]] == ["alpha", "beta"]


def test_rank_that_the_program_sets_itself(whoholds, python):
    report = whoholds.watch(python, "-c", "import os; os.environ['RANK'] = '5'")
    assert [(process["rank"], process["label"]) for process in report["processes"]] == [(5, "rank 5")]


@pytest.mark.parametrize("value", ["", "captain", "-1", "1x", "9" * 60])
def test_variable_that_is_no_rank(whoholds, value):
    report = whoholds.watch("true", env={"RANK": value})
    assert (report["ranks"], report["processes"][0]["label"]) == ([], "main")
    assert list(whoholds.out.glob("*.whoholds"))
