"""GPUs and limits, with stand-ins for torch.cuda and for the kernel's cgroup files."""

import json
import multiprocessing
import os
import tempfile
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from conftest import plan_of

from crlmaze.agent.cards import Card, usable_cards
from crlmaze.agent.hardware import choose_hardware
from crlmaze.errors import InputError
from crlmaze.grid import gpus, limits, resources, scheduling

BUILT = ["sm_75", "sm_80", "sm_90a", "compute_90"]


def cuda(*cards):
    """Each card is its capability and its free MB."""
    return mock.patch.multiple(
        torch.cuda,
        is_available=lambda: bool(cards),
        device_count=lambda: len(cards),
        get_arch_list=lambda: BUILT,
        get_device_name=lambda n: "Card",
        get_device_capability=lambda n: cards[getattr(n, "index", n) or 0][0],
        mem_get_info=lambda n: (cards[n][1] << 20, 0),
        get_device_properties=lambda n: SimpleNamespace(uuid=f"id{n}"),
    )


def test_old_and_busy_cards_are_passed_over_with_one_line_each(capsys):
    with cuda(((7, 0), 16000), ((8, 6), 500), ((7, 5), 12000), ((8, 9), 9000), ((12, 0), 8000)):
        assert list(usable_cards()) == [
            Card(2, "id2", 12000, False),
            Card(3, "id3", 9000, True),
            Card(4, "id4", 8000, True),
        ]
        old, busy = capsys.readouterr().err.splitlines()
        assert "GPU 0" in old and "no kernels for capability 7.0" in old and "500 MB free" in busy
        assert choose_hardware().device == torch.device("cuda:2")
        with pytest.raises(InputError, match="no kernels"):
            choose_hardware("cuda:0")


def test_a_card_that_torch_cannot_see_is_passed_over(tmp_path, monkeypatch, capfd):
    (tmp_path / "nvidia-smi").symlink_to("/bin/true")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-none-such")
    assert gpus.find_cards() == []
    assert (
        capfd.readouterr().err == f"The GPU is passed over: torch {torch.__version__} finds none.\n"
    )


def hold(cards, need, found, done):
    with gpus.claimed_device(cards, lambda card: need, wait=False) as device:
        found.put((device, need))
        done.wait(60)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("sizes", [[12000], [12000, 7000]])
def test_every_job_starts_at_once_and_no_card_is_overcommitted(sizes, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cards = [Card(n, f"id{n}", size, True) for n, size in enumerate(sizes)]
    context = multiprocessing.get_context("fork")
    found, done = context.Queue(), context.Event()
    jobs = [
        context.Process(target=hold, args=(cards, need, found, done)) for need in [2000, 3000] * 6
    ]
    for job in jobs:
        job.start()
    used = Counter()
    for device, need in (found.get(timeout=60) for _ in jobs):
        used[device] += need
    for job in jobs:
        job.kill()
        job.join()
    assert all(size - 3000 < used[f"cuda:{n}"] <= size for n, size in enumerate(sizes))
    assert used["cpu"] >= 30_000 - sum(sizes)
    # The claims of jobs that were killed are free again.
    with gpus.claimed_device(cards, lambda card: 12000, wait=True) as device:
        assert device == "cuda:0"
    with (
        pytest.raises(InputError, match="no usable GPU"),
        gpus.claimed_device(cards, lambda card: 12001, wait=True),
    ):
        pass


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(os.cpu_count()))
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=2**37))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({"own": "0::/", "memory.max": "max", "cpu.max": "max 100000"}, {}, (131072, None)),
        (
            {
                "own": "0::/a/b",
                "a/memory.max": 6 << 30,
                "a/b/memory.max": "max",
                "a/b/cpu.max": "350000 100000",
            },
            {},
            (6144, 4),
        ),
        (
            {
                "own": "5:memory:/docker/x\n3:cpu,cpuacct:/docker/x",
                "memory/memory.limit_in_bytes": 6 << 30,
                "cpu,cpuacct/cpu.cfs_quota_us": 200000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
            {},
            (6144, 2),
        ),
        ({}, {"SLURM_MEM_PER_CPU": "1000", "SLURM_CPUS_ON_NODE": "8"}, (8000, 8)),
        ({}, {"SLURM_MEM_PER_NODE": "0"}, (131072, None)),
    ],
)
def test_a_containers_or_a_jobs_limits(cgroups, monkeypatch, files, variables, expected):
    cgroups(files)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (limits.memory_mb(), limits.cores()) == expected


def scheduled(**granted):
    workflow = SimpleNamespace(
        is_main_process=True,
        non_local_exec=False,
        resource_settings=SimpleNamespace(cores=32, nodes=None),
        register_resource=granted.__setitem__,
        global_resources=SimpleNamespace(get=lambda name: SimpleNamespace(value=granted.get(name))),
    )
    made = scheduling.Scheduling(plan_of(), workflow)
    made.set_limits()
    return made, granted


def test_few_jobs_fit_in_little_memory_and_each_gets_more_threads(working_copy, cgroups):
    run = plan_of().runs[0]
    assert scheduled()[0].threads(run) == 1
    cgroups({"own": "0::/", "memory.max": 6 << 30, "cpu.max": "900000 100000"})
    made, granted = scheduled()
    assert granted["mem_mb"] // made.memory_mb(run, True) == 3
    assert (granted["allotted_cores"], made.threads(run)) == (9, 3)


@pytest.mark.parametrize(
    ("granted", "expected"), [({}, [3]), ({"gpu": 2}, [3, 1]), ({"gpu": 0}, [])]
)
def test_the_gpu_resource_says_how_many_cards_to_share(
    working_copy, monkeypatch, granted, expected
):
    monkeypatch.setattr(
        scheduling, "find_cards", lambda: [Card(n, "id", 9000, True) for n in (3, 1, 2)]
    )
    assert [card[0] for card in json.loads(scheduled(**granted)[0].cards())] == expected


def test_agem_asks_for_a_rollout_of_each_task(working_copy):
    job = plan_of().job("texture", "agem")
    rollout_mb = 400 * 120 * 160 * 3 / 1e6
    assert (
        resources.memory_mb(job, True, 100) > resources.memory_mb(job, True, 0) + 200 * rollout_mb
    )


def test_a_larger_network_asks_for_more(working_copy):
    wide = "training: {network: impala, network_settings: {channels: [64, 64, 64]}}"
    paper, larger = (plan_of(given=given).job("texture", "naive") for given in ("", wide))
    # The first convolution's output alone is 60 x 80 x 64 floats for each of 400 frames.
    assert resources.memory_mb(larger, True, 3) > resources.memory_mb(paper, True, 3) + 490
    assert resources.runtime_minutes(larger.training, 10**6) > 4 * resources.runtime_minutes(
        paper.training, 10**6
    )
