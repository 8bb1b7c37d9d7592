"""A real dask scheduler and two worker processes, all on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest import mock

import psutil
import pytest
from distributed import Client, LocalCluster

from prostate_da import InputError, parallel
from prostate_da.parallel import map_exams
from prostate_da.store.cache import Store
from tests.workflow.cohorts import LAST, differing_files, same_maps


@pytest.fixture(scope="module")
def cluster():
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster:
        yield cluster


def worker_pids(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        return set(client.run(os.getpid).values())


@contextmanager
def on_workers_only():
    """The workers are other processes, which this patch does not reach."""
    with mock.patch("prostate_da.store.cache.prepare_exam", side_effect=AssertionError):
        yield


def test_a_cluster_gives_the_same_files(cohort, baseline, cluster, tmp_path, out):
    assert len(worker_pids(cluster) - {os.getpid()}) == 2
    with on_workers_only():
        cohort.run(out, scheduler=cluster.scheduler_address, cache=tmp_path / "cache")
    assert differing_files(out, baseline.out) == []


def test_the_comparisons_run_on_a_cluster_from_relative_paths(
    cohort, baseline, cluster, monkeypatch
):
    monkeypatch.chdir(cohort.folder)
    here = type(cohort)(cohort.folder.relative_to(cohort.folder))
    options = {"scheduler": cluster.scheduler_address, "cache": "cache"}
    result = here.run_for_maps("out", {"comparisons": True}, **options)
    assert same_maps(result.out, baseline.out)


def test_a_worker_killed_midway_changes_nothing(cohort, baseline, cluster, tmp_path, out):
    cache, pids = tmp_path / "cache", worker_pids(cluster)
    stored_at_kill = []

    def kill_once_work_has_begun():
        deadline = time.monotonic() + 120
        while not list(cache.glob("exam-*.npz")) and time.monotonic() < deadline:
            time.sleep(0.005)
        os.kill(min(pids), signal.SIGKILL)
        stored_at_kill.extend(cache.glob("exam-*.npz"))

    killer = threading.Thread(target=kill_once_work_has_begun)

    def freeze_the_victim(store):
        """Just before the features are handed out, so that it surely dies holding some."""
        os.kill(min(pids), signal.SIGSTOP)
        killer.start()

    with mock.patch.object(Store, "prepare", freeze_the_victim):
        cohort.run_for_maps(out, scheduler=cluster.scheduler_address, cache=cache)
    killer.join()
    assert 0 < len(stored_at_kill) < len(cohort.rows())
    assert min(pids) not in worker_pids(cluster)
    assert same_maps(out, baseline.out)


def test_a_workers_input_error_arrives_whole(cohort, baseline, cluster, out):
    cohort.path(LAST, "adc").write_bytes(b"not an image")
    with pytest.raises(InputError, match=rf"{LAST}.*adc\.nii\.gz"):
        cohort.run(out, scheduler=cluster.scheduler_address)


def test_a_worker_of_another_version_is_refused(cluster):
    with (
        mock.patch.object(parallel, "__version__", "0.0.0"),
        pytest.raises(InputError, match=r"expected 0\.0\.0"),
    ):
        map_exams(abs, [1], None, cluster.scheduler_address)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as ours:  # Bound, so that nothing else has the port, but not listening.
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no dask scheduler answers at {address}"):
            map_exams(abs, [1], None, address)


def test_by_default_no_socket_is_opened_and_no_process_started(cohort, tmp_path, out):
    children = set(psutil.Process().children())
    with mock.patch.multiple(socket.socket, bind=mock.DEFAULT, connect=mock.DEFAULT) as calls:
        cohort.run(out, {"sequences": "t2"}, cache=tmp_path / "cache")
    assert not calls["bind"].called
    assert not calls["connect"].called
    assert set(psutil.Process().children()) <= children


THREADS_IN_TASKS = """
import sklearn.ensemble
from threadpoolctl import threadpool_info
from prostate_da.parallel import map_exams

pools = sum(map_exams(lambda _: threadpool_info(), range(4), None), [])
print(sorted({(pool["user_api"], pool["num_threads"]) for pool in pools}))
"""


def test_blas_and_openmp_get_one_thread_inside_each_task():
    environment = os.environ | {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"}
    printed = subprocess.check_output([sys.executable, "-c", THREADS_IN_TASKS], env=environment)
    assert printed.strip() == b"[('blas', 1), ('openmp', 1)]"


@pytest.fixture
def empty_cluster():
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **on_loopback) as cluster:
        yield cluster


def test_a_run_says_that_it_waits_for_workers_and_stops_if_the_scheduler_goes(
    empty_cluster, capsys
):
    scheduler = empty_cluster.scheduler

    def close_once_there_is_work():
        deadline = time.monotonic() + 60
        while not scheduler.tasks and time.monotonic() < deadline:
            time.sleep(0.01)
        empty_cluster.close()

    closer = threading.Thread(target=close_once_there_is_work)
    closer.start()
    with (
        mock.patch.object(parallel, "CONNECT_TIMEOUT_S", 2),
        pytest.raises(InputError, match="its scheduler was lost"),
    ):
        map_exams(abs, [1, 2], None, scheduler.address)
    closer.join()
    assert "Waiting for a worker" in capsys.readouterr().err


def test_an_exam_that_kills_its_workers_stops_the_run(cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(InputError, match="every worker that took one exam died"):
        map_exams(os._exit, [1], None, cluster.scheduler_address)
