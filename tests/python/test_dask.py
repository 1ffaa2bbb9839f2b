import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import einjit

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


def chunk_unevenly(array, rng):
    def pieces(extent):
        cuts = {0, extent, *rng.integers(0, extent + 1, size=rng.integers(3)).tolist()}
        return tuple(np.diff(sorted(cuts)).tolist()) or (0,)

    return da.from_array(array, chunks=tuple(map(pieces, array.shape)))


def check(equation, arrays, lazy, **keywords):
    result = einjit.einsum(equation, *lazy, **keywords)
    expected = np.einsum(equation, *arrays, **keywords)
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(result.compute(scheduler="synchronous"), expected, strict=True)
    return result


def task_count(array, prefix):
    return sum(key[0].startswith(prefix) for key in array.dask if isinstance(key, tuple))


@pytest.mark.parametrize("seed", range(60))
def test_random_equations_with_uneven_chunks(seed):
    rng = np.random.default_rng(seed)
    extents = dict(zip("abcde", rng.integers(1, 7, size=5), strict=True))
    terms = ["".join(rng.choice(list(extents), rng.integers(4))) for _ in range(1 + seed % 5)]
    used = sorted(set("".join(terms)))
    output = "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])
    dtype = ("float64", "int8", "complex64", "bool")[seed % 4]
    arrays = [rng.integers(0, 3, [extents[c] for c in term]).astype(dtype) for term in terms]
    lazy = [x if n and rng.random() < 0.3 else chunk_unevenly(x, rng) for n, x in enumerate(arrays)]
    check(f"{','.join(terms)}->{output}", arrays, lazy)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [(3, 1, 4, 5), (6, 5, 2)]),
        ("ij,ij->i", [(4, 1), (4, 6)]),
        ("ij,jk->ik", [(4, 0), (0, 5)]),
        ("ij,jk->ik", [(0, 4), (4, 5)]),
        ("ij,ij->i", [(4, 1), (4, 0)]),
        ("ii->i", [(7, 7)]),
        ("i,i", [(1,), (5,)]),
    ],
)
def test_broadcasting_diagonals_and_empty_axes(equation, shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(9, size=shape) for shape in shapes]
    check(equation, arrays, [da.from_array(x, chunks=2 + n) for n, x in enumerate(arrays)])


def test_sublist_form_with_lists_and_scalars():
    x = da.arange(6, chunks=4)
    assert einjit.einsum(x, [70], [1] * 6, [70], 2, [], []).compute() == 30


def test_nothing_is_computed_at_the_call():
    def fail(block):
        raise RuntimeError("computed")

    x = da.ones((4, 4), chunks=2).map_blocks(fail, meta=np.empty((0, 0)))
    result = einjit.einsum("ij,jk", x, x)
    with pytest.raises(RuntimeError, match="computed"):
        result.compute()


def test_the_order_is_chosen_unless_given():
    arrays = [np.ones((40, 40)), np.ones((40, 40)), np.ones(40)]
    lazy = [da.from_array(x, chunks=10) for x in arrays]
    chosen = check("ij,jk,k->i", arrays, lazy)
    given = check("ij,jk,k->i", arrays, lazy, optimize=["einsum_path", (0, 1), (0, 1)])
    assert task_count(chosen, "einjit-einsum") == 16 + 16
    assert task_count(given, "einjit-einsum") == 64 + 16


def test_steps_on_the_same_blocks_share_a_task():
    x, w = np.arange(400.0).reshape(100, 4), np.eye(4)
    lazy = da.from_array(x, chunks=(20, 4))
    assert task_count(check("ni,ij,nj->n", [x, w, x], [lazy, w, lazy]), "einjit") == 5


def test_a_product_with_no_sum_is_not_stored():
    arrays = [np.ones((40, 400, 40)), np.ones((40, 30)), np.ones((40, 30))]
    lazy = [da.from_array(arrays[0], chunks=(20, 200, 40)), *arrays[1:]]
    assert task_count(check("abc,ar,cr->br", arrays, lazy), "einjit-einsum") == 4


def test_partial_results_are_summed_as_a_tree():
    x = da.ones(64, chunks=1)
    result = einjit.einsum("i,i", x, x)
    assert max(map(len, dask.core.get_deps(dict(result.dask))[0].values())) <= 4
    assert result.compute() == 64


def test_blocks_stay_within_the_configured_size():
    x = np.arange(100.0)
    with dask.config.set({"array.chunk-size": "8 KiB"}):
        result = check("i,j", [x, x], [da.from_array(x), x])
    assert np.prod(list(map(max, result.chunks))) * 8 <= 8192


def test_partial_results_are_not_rounded():
    values = np.array([2048, 1, 1, 1, 1], np.float16)
    assert einjit.einsum("i->", da.from_array(values, chunks=1)).compute() == np.float16(2052)
    values = da.from_array(np.array([2**24, 1, 1, 1, 1], np.float32), chunks=1)
    result = einjit.einsum("i->", values, precision="highest").compute()
    assert (result, result.dtype) == (2**24 + 4, np.float32)


def test_operands_are_cast_to_the_dtype():
    x = np.full(6, 1.75)
    check("i,i", [x, x], [da.from_array(x, chunks=2), x], dtype="int32", casting="unsafe")


def test_equal_calls_have_one_name_and_different_ones_do_not():
    x = da.ones((4, 4), chunks=2)
    assert einjit.einsum("ij,jk", x, x).name == einjit.einsum("ij,jk", x, x).name
    assert einjit.einsum("ij,jk", x, x).name != einjit.einsum("ij,kj", x, x).name


def test_mistakes_raise_at_the_call():
    x = da.ones((4, 6), chunks=2)
    with pytest.raises(ValueError, match="'j'"):
        einjit.einsum("ij,jk", x, x)
    with pytest.raises(TypeError, match="out="):
        einjit.einsum("ij->i", x, out=np.empty(4))
    with pytest.raises(TypeError, match="safe"):
        einjit.einsum("ij->i", x, dtype="int8")
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        einjit.einsum("ij->", x.map_blocks(np.copy, chunks=((np.nan,) * 2, (2,) * 3)))


def test_all_this_holds_with_query_planning():
    """Dask reads the setting once, as it is imported."""
    chosen = "not (planning or cluster or killed)"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen],
        env=os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout


@pytest.fixture
def threads_in_tasks(monkeypatch):
    seen = set()
    einsum = einjit.einsum

    def spy(*arguments, **keywords):
        seen.add(einjit.get_num_threads())
        return einsum(*arguments, **keywords)

    x = da.ones((8, 8), chunks=4)
    result = einsum("ij,jk", x, x)
    monkeypatch.setattr(einjit._core, "einsum", spy)
    before = einjit.get_num_threads()
    einjit.set_num_threads(3)
    yield lambda scheduler: (result.compute(scheduler=scheduler), seen)[1]
    assert einjit.get_num_threads() == 3
    einjit.set_num_threads(before)


@pytest.mark.parametrize(("scheduler", "threads"), [("threads", 1), ("synchronous", 3)])
def test_local_schedulers_are_not_oversubscribed(threads_in_tasks, scheduler, threads):
    assert threads_in_tasks(scheduler) == {threads}


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            env={"EINJIT_NUM_THREADS": "2"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def chain():
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(5, size=(600, 600)).astype(float) for _ in range(3))
    lazy = [da.from_array(x, chunks=size) for x, size in ((a, 300), (b, (250, 400)), (c, 200))]
    return lazy, a @ b @ c


def test_on_a_cluster_with_no_threads_of_our_own(client, chain):
    def thread_names():
        tasks = "/proc/self/task"
        return [open(f"{tasks}/{task}/comm").read() for task in os.listdir(tasks)]

    lazy, expected = chain
    result = client.compute(einjit.einsum("ij,jk,kl", *lazy)).result(timeout=120)
    np.testing.assert_array_equal(result, expected)
    for names in client.run(thread_names).values():
        assert not any(name.startswith("einjit") for name in names)


def test_a_worker_is_killed_midway(client, chain, tmp_path):
    def wait_for_the_kill(block, block_id=None):
        while block_id == (0, 0) and not (tmp_path / "killed").exists():
            time.sleep(0.01)
        return block

    def holder_of_a_product():
        for worker, keys in client.has_what().items():
            if any("einjit" in str(key) for key in keys):
                return worker
        return None

    (a, b, c), expected = chain
    gated = b.map_blocks(wait_for_the_kill, meta=np.empty((0, 0)))
    processes = client.run(os.getpid)
    future = client.compute(einjit.einsum("ij,jk,kl", a, gated, c))
    deadline = time.monotonic() + 120
    try:
        while not (victim := holder_of_a_product()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert not future.done()
        os.kill(processes[victim], signal.SIGKILL)
    finally:
        (tmp_path / "killed").touch()
    np.testing.assert_array_equal(future.result(timeout=120), expected)
    assert victim not in client.nthreads()
