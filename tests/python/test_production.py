"""Threads, fork, Ctrl-C, exit, bounded memory and refused executable memory."""

import ctypes.util
import os
import platform
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import einjit

PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
import einjit

def product_is_right(n=300, dtype="float32", **options):
    a = (np.arange(n * n).reshape(n, n) % 5).astype(dtype)
    total = einjit.einsum("ij,jk->ik", a, a, **options).sum(dtype="float64")
    return total == (a.sum(0, dtype="float64") * a.sum(1, dtype="float64")).sum()

def bytes_are_right(n=128):
    a = (np.arange(n * n).reshape(n, n) % 251).astype("int8")
    total = einjit.einsum("ij,jk->ik", a, a, dtype="int32").sum(dtype="int64")
    return total == (a.sum(0, dtype="int64") * a.sum(1, dtype="int64")).sum()

def workers():
    tasks = [f"/proc/self/task/{task}" for task in os.listdir("/proc/self/task")]
    return [task for task in tasks if open(task + "/comm").read() == "einjit\\n"]

def mappings():
    return open("/proc/self/maps").read().splitlines()

def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()
"""

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="no code is generated here")


def run(code, before="", **variables):
    """Runs code in a new interpreter, with just these of einjit's variables set."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("EINJIT_", "OMP_"))}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(before) + PRELUDE + textwrap.dedent(code)],
        env=inherited | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    if done.returncode == 77:
        pytest.skip(done.stdout)
    assert done.returncode == 0, done.stderr
    return done


def test_threads_call_compile_and_clear_at_once():
    def work(seed):
        rng = np.random.default_rng(seed)
        for call in range(40):
            m, k, n = rng.integers(1, 160, 3)
            a, b = rng.integers(-3, 4, (m, k)), rng.integers(-3, 4, (k, n))
            got = einjit.einsum("ij,jk->ik", a.astype("float32"), b.astype("float32"))
            assert np.array_equal(got, a @ b)
            if call % 8 == seed:
                einjit.cache_clear()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.parametrize("equation", ["ij,ij->", "ij,ik->jk", "ij,ij->j"])
def test_bits_do_not_depend_on_who_does_the_work(equation):
    a = np.random.default_rng(0).standard_normal((40000, 24)).astype("float32")
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda _: einjit.einsum(equation, a, a).tobytes(), range(24))
    assert set(results) == {einjit.einsum(equation, a, a).tobytes()}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"EINJIT_NUM_THREADS": 3, "OMP_NUM_THREADS": 5}, 3),
        ({"OMP_NUM_THREADS": "5,2"}, 5),
        ({"OMP_NUM_THREADS": "many"}, 1),
    ],
)
def test_default_thread_count(variables, expected):
    one_cpu = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert int(run("print(einjit.get_num_threads())", one_cpu, **variables).stdout) == expected


@pytest.mark.parametrize("variable", ["NUM_THREADS", "ISA", "BACKEND", "CACHE_BYTES", "DEBUG"])
def test_a_bad_variable_is_named(variable):
    code = """
        try:
            product_is_right()
        except ValueError as error:
            print(error)
    """
    assert f"EINJIT_{variable} must" in run(code, **{f"EINJIT_{variable}": "lots"}).stdout


@pytest.mark.parametrize("before", ["", "import threadpoolctl"])
def test_threadpoolctl_sees_and_limits_the_pool(before):
    code = """
        from threadpoolctl import threadpool_info, threadpool_limits
        (pool,) = [pool for pool in threadpool_info() if pool["user_api"] == "einjit"]
        assert pool["num_threads"] == 3
        with threadpool_limits(1):
            assert einjit.get_num_threads() == 1 and product_is_right() and not workers()
        assert einjit.get_num_threads() == 3
    """
    run(code, before, EINJIT_NUM_THREADS=3)


def test_idle_workers_sleep():
    code = """
        assert product_is_right(600) and soon(workers)
        state = lambda task: open(task + "/stat").read().split()[2]
        assert soon(lambda: all(state(task) == "S" for task in workers()))
    """
    run(code, EINJIT_NUM_THREADS=3)


KEEP_BUSY = """
        def keep_busy(first):
            for call in range(10**9):
                product_is_right(first + call % 50)
                bytes_are_right(first + call % 50)
                if call % 5 == 0:
                    einjit.cache_clear()
        for first in (10, 200):
            threading.Thread(target=keep_busy, args=(first,), daemon=True).start()
        assert product_is_right()
"""


@pytest.mark.parametrize("backend", ["", "onednn"])
def test_a_child_forked_mid_call_works_and_uses_threads(backend):
    code = """
        for _ in range(6):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if product_is_right(400) and bytes_are_right() and soon(workers) else 1)
            assert os.waitpid(child, 0)[1] == 0
    """
    run(KEEP_BUSY + code, EINJIT_NUM_THREADS=2, EINJIT_BACKEND=backend)


@pytest.mark.parametrize("backend", ["", "onednn"])
def test_exit_is_clean_while_daemon_threads_are_mid_call(backend):
    assert run(KEEP_BUSY, EINJIT_NUM_THREADS=2, EINJIT_BACKEND=backend).stderr == ""


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_calls_that_would_take_hours(threads):
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        wide = np.lib.stride_tricks.sliding_window_view(np.ones(2 * 10**7, "float32"), 10**7)
        for equation, operands in [
            ("ij->", [wide]),
            ("ij,ij->", [wide, wide]),
            ("ij,kj->ik", [wide[:3000], wide[:3000]]),
        ]:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                einjit.einsum(equation, *operands)
            except KeyboardInterrupt:
                assert product_is_right(100)
            else:
                sys.exit("not interrupted")
    """
    run(code, EINJIT_NUM_THREADS=threads)


@pytest.mark.parametrize("cap", [4 << 20, ""])
def test_memory_and_mappings_are_flat_over_distinct_shapes(cap):
    code = """
        source = np.ones((40, 40), "float32")
        def usage_after(shapes):
            for shape in shapes:
                m, k, n = 1 + shape % 23, 1 + shape // 23 % 29, 1 + shape % 31
                einjit.einsum("ij,jk->ik", source[:m, :k], source[:k, :n])
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
            return resident, len(mappings())
        resident, mapped = usage_after(range(7000))
        later_resident, later_mapped = usage_after(range(7000, 14000))
        assert einjit.cache_info().misses >= 3000  # The larger shapes share plans.
        assert einjit.cache_info().bytes <= int(os.environ["EINJIT_CACHE_BYTES"] or 1 << 30)
        assert later_resident - resident < max(resident // 10, 4 << 20), (resident, later_resident)
        assert later_mapped - mapped < 20, (mapped, later_mapped)
    """
    run(code, EINJIT_CACHE_BYTES=cap)


def test_nothing_needs_to_be_cached():
    run("assert product_is_right() and einjit.cache_info().bytes == 0", EINJIT_CACHE_BYTES=0)


def test_a_failed_allocation_is_a_memory_error():
    code = """
        import resource
        assert product_is_right()
        size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGESIZE")
        resource.setrlimit(resource.RLIMIT_AS, (size + (200 << 20), -1))
        for length in (10**4, 10**7):
            try:
                einjit.einsum("i,j->ij", *[np.broadcast_to(1.0, length)] * 2)
            except MemoryError as error:
                print(error)
        assert product_is_right()
    """
    first, second = run(code).stdout.splitlines()
    assert "MiB" in first
    assert "TiB" in second


@needs_x86
def test_no_mapping_is_writable_and_executable():
    code = """
        assert product_is_right(7) and product_is_right(300) and product_is_right(90, "complex128")
        assert einjit.cache_info().kernels > 0
        assert {line for line in mappings() if " rwx" in line} <= others
    """
    # Some builds of ctypes, which NumPy imports, have one.
    before = "import numpy; others = set(open('/proc/self/maps').read().splitlines())"
    run(code, before, EINJIT_BACKEND="xbyak")


@needs_x86
@pytest.mark.parametrize(("backend", "warm"), [("", False), ("", True), ("onednn", False)])
def test_refused_executable_memory_costs_one_warning(backend, warm):
    code = f"""
        import ctypes
        assert not {warm} or (product_is_right(20) and bytes_are_right())
        PR_SET_MDWE = 65
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
            print("this kernel cannot refuse executable memory")
            sys.exit(77)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert all(product_is_right(n) and bytes_are_right(n) for n in (7, 90, 300))
        assert ["portable" in str(warning.message) for warning in caught] == [True], caught
        plan = einjit.explain("ij,jk->ik", (300, 300), (300, 300))
        assert {{step.backend for step in plan.steps}} == {{"portable"}}
    """
    run(code, EINJIT_BACKEND=backend)


@needs_x86
def test_onednn_then_torch():
    pytest.importorskip("torch")
    code = """
        plan = einjit.explain("ij,jk->ik", *[np.ones((300, 300), "float32")] * 2)
        assert "onednn" in [step.backend for step in plan.steps] and product_is_right()
        import torch
        torch.set_num_threads(3)
        assert product_is_right(310) and torch.get_num_threads() == 3
        assert (torch.ones(300, 300) @ torch.ones(300, 300)).eq(300).all()
    """
    run(code, EINJIT_BACKEND="onednn")


@pytest.mark.parametrize(
    "variables", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=lambda x: next(iter(x))
)
@pytest.mark.parametrize("einjit_first", [False, True])
def test_openmp_pinning_the_main_thread_does_not_pin_the_pool(variables, einjit_first):
    if len(os.sched_getaffinity(0)) < 2 or not ctypes.util.find_library("gomp"):
        pytest.skip("this needs two CPUs and libgomp")
    # It is what importing PyTorch does.
    load = "import ctypes; ctypes.CDLL('libgomp.so.1')\n"
    code = f"""
        assert len(os.sched_getaffinity(0)) == 1
        assert einjit.get_num_threads() == {int(run("print(einjit.get_num_threads())").stdout)}
        einjit.set_num_threads(2)
        assert product_is_right(600) and soon(workers)
        for worker in workers():
            assert os.sched_getaffinity(int(os.path.basename(worker))) == {os.sched_getaffinity(0)}
        assert len(os.sched_getaffinity(0)) == 1
    """
    run(code, before="import einjit; einjit.get_num_threads(); " * einjit_first + load, **variables)


@pytest.mark.parametrize(
    ("name", "value", "folder"),
    [
        ("EINJIT_CACHE_DIR", "~/x", "/x"),
        ("EINJIT_CACHE_DIR", " ~\r", ""),
        ("XDG_CACHE_HOME", "~/.c", "/.c/einjit"),
    ],
)
def test_variables_as_a_file_of_settings_gives_them(tmp_path, name, value, folder):
    others = {"EINJIT_ISA": "Portable \r", "EINJIT_NUM_THREADS": "3\r", "HOME": tmp_path}
    rows = run("einjit.show_config()", **others, **{name: value}).stdout.splitlines()
    assert {f"tuning folder  {tmp_path}{folder}", "threads        3"} <= set(rows)


TUNE = """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert product_is_right(40, gopt_level=3) and product_is_right(50, gopt_level=-3)
    print(len(caught))
"""


def test_tuning_is_remembered_and_survives_corruption(tmp_path):
    def files():
        return {path: path.stat().st_ino for path in tmp_path.iterdir()}

    assert run(TUNE, EINJIT_CACHE_DIR=tmp_path).stdout == "0\n"
    written = files()
    assert len(written) == 2
    assert run(TUNE, EINJIT_CACHE_DIR=tmp_path).stdout == "0\n"
    assert files() == written
    for path in written:
        path.write_bytes(path.read_bytes()[:30])
    assert run(TUNE, EINJIT_CACHE_DIR=tmp_path).stdout == "1\n"
    assert all("checksum" in path.read_text() for path in written)


def test_an_unwritable_tuning_folder_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    assert run(TUNE, EINJIT_CACHE_DIR=tmp_path / "file" / "folder").stdout == "1\n"


def test_tuning_leaves_arrays_alone_and_can_be_interrupted(tmp_path):
    code = """
        base = np.arange(700.0 * 1400).reshape(700, 1400) % 7
        a, out = base[::-1, ::2], np.full((700, 700), np.nan)
        before = base.copy()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            einjit.einsum("ij,jk->ik", a, a, out=out, gopt_level=3)
        except KeyboardInterrupt:
            assert np.isnan(out).all() and not os.listdir(os.environ["EINJIT_CACHE_DIR"])
        else:
            sys.exit("not interrupted")
        a = a[:60, :60]
        assert np.array_equal(einjit.einsum("ij,jk->ik", a, a, gopt_level=3), a @ a)
        assert np.array_equal(base, before)
    """
    run(code, EINJIT_CACHE_DIR=tmp_path)
