import jax
import pytest

import perfmodel as pm
from tests.graphs import models


@pytest.fixture(autouse=True)
def broadcasting_as_models_do():
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture(scope="session")
def from_jax():
    inputs = models.jax_weights(), models.shaped(models.BATCH, models.SIDE, models.SIDE, 3)
    with jax.numpy_rank_promotion("allow"):
        return pm.workload("graph", function=models.jax_network, inputs=inputs, dtype="bf16")


@pytest.fixture(scope="session")
def onnx_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "small.onnx"
    path.write_bytes(models.onnx_network().SerializeToString())
    return path


@pytest.fixture(scope="session")
def operations():
    """Of a workload at a batch, without compiling."""

    def count(work, batch=None):
        fixed, per_sample = work.plan(chip).geometry["operations"]
        return fixed + per_sample * (batch or int(work.batch))

    chip = pm.load_chip("rebel100")
    return count
