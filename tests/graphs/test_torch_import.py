import pickle
import zipfile
from pathlib import Path

import pytest

import perfmodel as pm
from tests.graphs import models

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(scope="module")
def exported():
    with torch.device("meta"):
        return torch.export.export(models.torch_network(), (torch.empty(models.BATCH, 3, models.SIDE, models.SIDE),))


@pytest.fixture(scope="module")
def saved(exported, tmp_path_factory):
    torch.export.save(exported, path := tmp_path_factory.mktemp("torch") / "small.pt2")
    return path


def graph(module, *inputs, **arguments):
    return pm.workload("graph", function=module.eval(), inputs=inputs, **arguments)


def kernels(work, software):
    return [kernel.ops for kernel in work.plan(pm.load_chip("h200", software=software)).kernels]


def test_a_file_is_its_program_and_costs_what_the_jax_function_does(exported, saved, from_jax, chip):
    work = pm.workload("graph", file=saved, dtype="bf16")
    assert work.network == pm.workload("graph", function=exported).network
    prediction = pm.predict(chip, work)
    assert float(prediction.time_s) == pytest.approx(float(pm.predict(chip, from_jax).time_s), rel=0.01)
    assert "blocks.1.up" in prediction.time_by_operator_s


def test_a_decomposed_program_has_the_same_kernels(exported, chip):
    whole, pieces = (pm.workload("graph", function=each) for each in (exported, exported.run_decompositions()))
    assert [each.label for each in pieces.plan(chip).kernels] == [each.label for each in whole.plan(chip).kernels]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_code_in_a_file_runs(saved, tmp_path):
    marker, armed = tmp_path / "ran", tmp_path / "armed.pt2"
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(armed, "w") as out:
        for name in source.namelist():
            out.writestr(name, pickle.dumps(Payload(marker)) if "/data/" in name else source.read(name))
    assert pm.workload("graph", file=armed).network.parameters == models.PARAMETERS
    assert not marker.exists()


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(50, 16), nn.Linear(16, 50, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(self.table(tokens))


class WritesInPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(16, 4)

    def forward(self, x):
        wide = torch.zeros(len(x), 16)
        wide[:, :8] = self.first(x)
        with torch.no_grad():
            return torch.einsum("bi,bj->bij", self.second(wide), x)


@pytest.mark.parametrize(
    ("module", "example"),
    [
        (nn.Conv1d(6, 9, 3, stride=2, groups=3), torch.ones(2, 6, 31)),
        (nn.Conv3d(2, 4, 3, dilation=2), torch.ones(2, 2, 8, 8, 8)),
        (nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), torch.ones(2, 4, 5, 5)),
        (nn.GRU(8, 16, 2, batch_first=True, bidirectional=True), torch.ones(2, 5, 8)),
        (nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), torch.ones(2, 5, 16)),
        (Tied(), torch.ones(2, 5, dtype=torch.long)),
        (WritesInPlace(), torch.ones(2, 8)),
    ],
)
def test_counts_are_those_of_pytorchs_own_counter_at_another_batch(module, example, operations):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    work = graph(module, example)
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        module(torch.cat([example] * 3))
    outer_products = 2 * 6 * 4 * 8 * isinstance(module, WritesInPlace)  # which PyTorch runs element by element
    assert operations(work, 6) == counter.get_total_flops() + outer_products
    assert work.network.parameters == sum(each.numel() for each in module.parameters())
    assert not any(node.kind == "unknown" for node in work.network.nodes)


def test_each_profile_launches_its_own_kernels():
    layers = nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
    work = graph(layers, torch.ones(2, 8, 9, 9), layout="nhwc")
    assert kernels(work, "torch-eager") == [("convolution",), ("bias",), ("batch_norm",), ("relu",)]
    assert kernels(work, "torch-compile") == [("convolution",), ("bias", "batch_norm", "relu")]
    assert kernels(work, "tuned") == [("convolution", "relu")]


def test_autocast_casts_around_a_layer_norm():
    layers = nn.Sequential(nn.Linear(8, 8, bias=False), nn.LayerNorm(8), nn.Linear(8, 8, bias=False))
    plan = graph(layers, torch.ones(2, 8), dtype="amp_fp16").plan(pm.load_chip("h200", software="torch-eager"))
    written = [(kernel.ops[0], kernel.writes[0].dtype) for kernel in plan.kernels]
    product = [("cast", "fp16"), ("cast", "fp16"), ("matmul", "fp16")]
    assert written == [*product, ("cast", "fp32"), ("layer_norm", "fp32"), *product]


class Reshapes(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(x.relu()).relu()


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.transpose(1, 2).flatten(2),
        lambda x: x.transpose(1, 2).flatten(0, 1),
        lambda x: x.transpose(1, 2).unflatten(3, (2, 3)),
        lambda x: x[:, :, :2].flatten(2),
        lambda x: x[..., :2].flatten(2),
        lambda x: x.permute(0, 2, 3, 1).flatten(1, 2),
    ],
)
def test_a_reshape_copies_just_when_pytorchs_does_at_a_real_batch(change, batch):
    x = torch.ones(3, 4, 5, 6)
    copies = change(x).untyped_storage().data_ptr() != x.untyped_storage().data_ptr()
    assert (("contiguous",) in kernels(graph(Reshapes(change), x[:batch]), "torch-eager")) == copies


def test_a_shape_that_depends_on_the_data_is_refused():
    with pytest.raises(pm.InputError, match="shape of nonzero depends on the data"):
        graph(Reshapes(torch.nonzero), torch.ones(2, 3))
