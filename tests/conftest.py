import csv
import gc
import json
import os
import sys
from pathlib import Path

import jax
import pytest
from click.testing import CliRunner
from hypothesis import settings
from jaxtyping import install_import_hook

import perfmodel as pm
from perfmodel.cli import main
from perfmodel.tape.fallback import QUICK_TO_COMPILE

# Compiling is most of the tests' time, and these flags cut it to a fifth. XLA aborts on a flag that it has dropped.
if jax.__version_info__ < (0, 11):
    flags = (f"--{name}={str(value).lower()}" for name, value in QUICK_TO_COMPILE.items())
    os.environ.setdefault("XLA_FLAGS", " ".join(flags))
os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # for the workers, whose threads would each keep memory of their own
if sys.version_info < (3, 15):  # jaxtyping's hook does not work with later versions
    install_import_hook(["perfmodel.parts", "perfmodel.studies.fitting.unconstrained"], "beartype.beartype")
jax.config.update("jax_enable_compilation_cache", False)
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_compile_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERFMODEL_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        yield


def pytest_collection_finish():
    """Tracing makes millions of objects, and searching them for cycles would take much of the time."""
    gc.freeze()
    gc.set_threshold(500_000)


@pytest.fixture(scope="module", autouse=True)
def bounded_memory():
    """What survives a module is mostly imports, so later collections need not search it."""
    yield
    jax.clear_caches()
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def chip():
    return pm.load_chip("rebel100", software="tuned")


@pytest.fixture(scope="session")
def preset():
    """Rebel100 as its name alone gives it."""
    return pm.load_chip("rebel100")


@pytest.fixture(scope="session")
def unthrottled(chip):
    return chip.replace({"power.limit_w": 1e5})


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("PERFMODEL_REFERENCE")
    if not folder:
        pytest.skip("needs the reference tables: set PERFMODEL_REFERENCE to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def reference_rows(reference):
    def read(name):
        with (reference / name).open(newline="") as file:
            rows = list(csv.DictReader(file))
        assert rows
        return rows

    return read


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_file


class Cli:
    def run(self, *words):
        return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)

    def text(self, *words):
        result = self.run(*words)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def json(self, *words):
        return json.loads(self.text(*words, "--json"))

    def refusal(self, *words):
        result = self.run(*words)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr


@pytest.fixture
def cli():
    return Cli()
