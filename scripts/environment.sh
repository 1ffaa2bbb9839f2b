# Sourced by the other scripts: enters the checkout, and a virtual environment with the build tools.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

work=${EINJIT_WORK_DIR:-$PWD/build-checks}
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}
export CMAKE_GENERATOR=Ninja
export CTEST_OUTPUT_ON_FAILURE=1
export PATH=$work/venv/bin:$PATH
export VIRTUAL_ENV=$work/venv
unset PYTHONPATH

pip_install() { python -m pip install --quiet --disable-pip-version-check "$@"; }

if [ ! -e "$work/venv/ready" ]; then
  "${PYTHON:-python3}" -m venv "$work/venv"
  pip_install --requirement <(sed -n '/^requires = \[/,/^\]/s/^ *"\(.*\)",$/\1/p' pyproject.toml)
  touch "$work/venv/ready"
fi
