"""Times whole programs on other libraries with and without einjit.patch(), and compares results."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import einjit
from einjit._bench.race import Judge, Race
from einjit._bench.timing import Call, Fingerprint, fingerprint
from einjit._bench.workers import Workers

from . import harness

# The solvers iterate, which magnifies differences in rounding.
_TOLERANCE = 1e-7


def _elasticity_assembly() -> np.ndarray:
    import skfem
    from skfem.models.elasticity import linear_elasticity

    mesh = skfem.MeshTet().refined(4)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()))
    stiffness = linear_elasticity(Lambda=2.0, Mu=1.0).assemble(basis)
    return stiffness @ np.cos(np.arange(stiffness.shape[1]))


def _hyperelastic_solve() -> np.ndarray:
    import felupe

    region = felupe.RegionHexahedron(felupe.Cube(n=9))
    field = felupe.FieldContainer([felupe.Field(region, dim=3)])
    _, loadcase = felupe.dof.uniaxial(field, move=0.3, clamped=True, return_loadcase=True)
    solid = felupe.SolidBody(felupe.NeoHooke(mu=1.0, bulk=5.0), field)
    return felupe.newtonraphson(items=[solid], verbose=False, **loadcase).x[0].values


def _cp_decomposition() -> np.ndarray:
    import tensorly
    from tensorly.decomposition import parafac

    tensorly.tenalg.set_backend("einsum")
    tensor = np.random.default_rng(0).random((60, 60, 60))
    _, factors = parafac(tensor, 12, n_iter_max=20, init="random", tol=0, random_state=0)
    return np.concatenate(factors)


def _coupled_cluster() -> np.ndarray:
    from pyscf import gto, lib, scf
    from pyscf.cc import rccsd

    # As in a plain install: PySCF would otherwise take pytblis, which is here only as a peer.
    lib.numpy_helper.EINSUM_BACKEND = None
    water = gto.M(atom="O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587", basis="cc-pvdz", verbose=0)
    return np.array(rccsd.RCCSD(scf.RHF(water).run()).run(conv_tol=1e-9).e_corr)


_PROGRAMS: dict[str, tuple[str, Callable[[], Any]]] = {
    "scikit-fem assembly": ("skfem", _elasticity_assembly),
    "FElupe solve": ("felupe", _hyperelastic_solve),
    "TensorLy CP": ("tensorly", _cp_decomposition),
    "PySCF CCSD": ("pyscf", _coupled_cluster),
}


def _prepare(program: Call, patched: bool) -> Call:
    if patched:
        einjit.patch()  # Before the program's imports, some of which bind numpy.einsum.
    return program


def _expected(program: Call) -> Fingerprint:
    return fingerprint(program())


def _race(threads: int, program: Call) -> Race:
    with Workers(threads, timeout=300) as workers:
        judge = Judge(workers, workers.run("numpy", _expected, program), _TOLERANCE)
        judge.enter("einjit", functools.partial(_prepare, program, patched=True))
        judge.enter("numpy", functools.partial(_prepare, program, patched=False))
        return judge.race


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    options = parser.parse_args(arguments)
    programs = {}
    for name, (module, program) in _PROGRAMS.items():
        if not importlib.util.find_spec(module):
            print(f"{name}: skipped, as {module} is not installed", file=sys.stderr)
        elif options.name.search(name):
            programs[name] = program
    races = harness.run_races(programs, functools.partial(_race, options.threads))
    return harness.finish(options, races, ["einjit", "numpy"])


if __name__ == "__main__":
    raise SystemExit(main())
