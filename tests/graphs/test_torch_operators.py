"""What PyTorch's exports really hold: batches on other axes, frozen weights, writes in place, and rarer products."""

import pytest

import perfmodel as pm
from perfmodel.studies.whatif.details import details_of

torch = pytest.importorskip("torch")
nn, functional, BF16 = torch.nn, torch.nn.functional, torch.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes", "ignore:.*LeafSpec")


@pytest.fixture(autouse=True)
def without_values():
    with torch.device("meta"):
        yield


class Net(nn.Module):
    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part if isinstance(part, nn.Module) else nn.Parameter(part, part.is_floating_point()))

    def forward(self, *inputs):
        return self.run(self, *inputs)


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


@pytest.fixture
def graph(tmp_path):
    """The workload of a model's file, which must be that of the live program too."""

    def build(module, *inputs, decomposed=False, **arguments):
        exported = torch.export.export(module.eval(), inputs)
        exported = exported.run_decompositions() if decomposed else exported
        torch.export.save(exported, path := tmp_path / f"{len(list(tmp_path.iterdir()))}.pt2")
        work = pm.workload("graph", file=path, **arguments)
        assert work.network == pm.workload("graph", function=exported, **arguments).network
        return work

    return build


def linears(count, inputs, outputs):
    return nn.Sequential(*(nn.Linear(inputs, outputs, bias=False) for _ in range(count)))


def moved_bytes(work, chip):
    kernels = (getattr(each.captured, "beside", each.captured) for each in work.plan(chip).kernels)
    return sum(each.size_bytes for each in kernels)


@pytest.mark.parametrize("decomposed", [False, True])
def test_steps_come_first_in_a_default_transformer(graph, operations, decomposed):
    work = graph(nn.TransformerEncoderLayer(256, 4, 512, 0.0), empty(128, 2, 256), decomposed=decomposed)
    assert (int(work.batch), operations(work, 8)) == (2, 1_207_959_552)
    assert "batch of 2 is taken from axis 1 of src" in work.notes()[-1]


def test_steps_come_first_in_a_default_lstm(graph, operations):
    work = graph(nn.LSTM(64, 128), empty(50, 4, 64))
    assert (int(work.batch), operations(work, 8)) == (4, 78_643_200)
    assert int(graph(nn.GRU(64, 128), empty(1, 4, 64)).batch) == 4


@pytest.mark.parametrize(
    ("make", "shape", "expected"),
    [
        (lambda: nn.Conv2d(3, 8, 3), (3, 10, 10), 2 * 64 * 8 * 27),
        (lambda: nn.LSTM(8, 16), (10, 8), 2 * 10 * 64 * 24),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32), (10, 16), 2 * 10 * 16 * (8 * 16 + 2 * 10)),
    ],
)
def test_an_input_without_a_batch_axis_is_one_sample(make, shape, expected, graph, operations):
    work = graph(make(), empty(*shape))
    assert (int(work.batch), operations(work, 5)) == (1, 5 * expected)
    assert "one sample" in work.notes()[-1]


@pytest.mark.parametrize("table", [(20, 16), (1, 20, 16)])
def test_a_table_of_positions_is_not_the_batch_and_does_not_grow(table, graph, operations):
    model = Net(lambda n, places, x: n.b(x + n.a(places)), a=linears(1, 16, 16), b=linears(1, 16, 16))
    work = graph(model, empty(*table), empty(4, 20, 16))
    assert (int(work.batch), operations(work, 9)) == (4, (1 + 9) * 2 * 20 * 16**2)


@pytest.mark.parametrize(
    ("run", "part", "shapes"),
    [
        (lambda n, q, k: n.part(q, k, k), lambda: nn.MultiheadAttention(16, 2), [(5, 3, 16), (9, 3, 16)]),
        (lambda n, q, k: n.part(q, k, k), lambda: nn.MultiheadAttention(16, 2), [(1, 3, 16), (9, 3, 16)]),
        (lambda n, state, x: n.part(x, state), lambda: nn.GRU(8, 16), [(1, 3, 16), (12, 3, 8)]),
        (lambda n, mask, x: n.part(x, mask), lambda: nn.TransformerEncoderLayer(16, 2, 32), [(9, 9), (9, 3, 16)]),
        (lambda n, links, x: links @ n.part(x), lambda: nn.Linear(8, 4), [(12, 12), (3, 12, 8)]),
        (lambda n, table, x: n.part(table[x.long()]), lambda: nn.Linear(8, 4), [(99, 8), (3, 12)]),
        (lambda n, x: n.part(x.long()) @ n.part.weight.T, lambda: nn.Embedding(50, 8), [(3,)]),
    ],
)
def test_the_operators_show_a_batch_of_three(run, part, shapes, graph):
    samples = graph(Net(run, part=part()), *(empty(*each) for each in shapes)).network.samples
    assert (samples.size, samples.doubt) == (3, "")


def test_an_ambiguous_axis_is_asked_for_only_when_the_batch_changes(graph, operations, write, chip):
    model = Net(lambda n, x: n.rows(n.mix(x.permute(1, 2, 0))), mix=linears(1, 6, 8), rows=linears(1, 8, 8))
    work, whole = graph(model, empty(6, 4, 10)), 2 * 40 * 8 * (6 + 8)
    assert operations(work) == whole
    with pytest.raises(pm.InputError, match=r"axes 1 and 2 .* batch_axis"):
        work.replace({"batch": 20})
    assert operations(work.replace({"batch": 20, "batch_axis": 2})) == 2 * whole
    assert operations(work.replace({"batch": 20, "batch_axis": 1})) == 5 * whole
    assert int(graph(model, empty(6, 4, 10), batch_axis=2).batch) == 10
    with pytest.raises(pm.InputError, match="has no such axis"):
        graph(model, empty(6, 4, 10), batch_axis=3)
    with pytest.raises(pm.InputError, match=r"line 3.*batch_axis"):
        pm.validate(chip, "graph", write("runs.csv", "batch,time_ms\n4,1\n8,2\n"), arguments={"file": work.network})


def test_training_differentiates_only_the_adapters(graph, operations, chip):
    def adapted(net, x):
        for base, down, up in zip(net.base, net.down, net.up, strict=True):
            x = torch.relu(base(x) + up(down(x)))
        return x

    frozen = linears(4, 1024, 1024).requires_grad_(False)
    model = Net(adapted, base=frozen, down=linears(4, 1024, 8), up=linears(4, 8, 1024))
    work = graph(model, empty(512, 1024), phase="training", optimizer="adam")
    assert operations(work) == 7_709_130_752
    assert work.plan(chip).geometry["weight_bytes"] == 4 * (work.network.parameters + 2 * 65_536)
    assert "trains 65,536 of the 4,259,840 parameters" in work.notes()[-1]
    with pytest.raises(pm.InputError, match="nothing to train"):
        graph(frozen, empty(512, 1024), phase="training")


def without_gradients(net, x):
    with torch.no_grad():
        features = net.body(x)
    return net.head(features)


@pytest.mark.parametrize("run", [lambda n, x: n.head(n.body(x).detach()), without_gradients])
def test_no_gradient_reaches_what_is_detached(run, graph, operations):
    model = Net(run, body=linears(4, 1024, 1024), head=linears(1, 1024, 1024))
    assert operations(graph(model, empty(512, 1024), phase="training")) == 6_442_450_944


def assigned(cache, place, new):
    cache[:, :, place] = new


@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize(
    "write_into",
    [
        lambda cache, place, new: cache.index_copy_(2, place, new),
        lambda cache, place, new: cache.scatter_(2, place.expand(new.shape), new),
        lambda cache, place, new: cache[:, :, 5:6].copy_(new),
        assigned,
    ],
)
def test_a_write_in_place_moves_only_what_it_writes(write_into, decomposed, graph, chip):
    def decode(net, new, place, keys, values):
        write_into(keys, place, new)
        write_into(values, place, new)
        return functional.scaled_dot_product_attention(new, keys, values) if not decomposed else new.relu()

    caches = [empty(8, 8, 8192, 128, dtype=BF16) for _ in range(2)]
    work = graph(
        Net(decode), empty(8, 8, 1, 128, dtype=BF16), empty(1, dtype=torch.long), *caches, decomposed=decomposed
    )
    assert moved_bytes(work, chip) == pytest.approx(0 if decomposed else 268.5e6, abs=0.2e6)


def test_a_bag_reads_only_its_rows(graph, chip):
    work = graph(nn.EmbeddingBag(1_000_000, 128), empty(64, 20, dtype=torch.long))
    assert moved_bytes(work, chip) == pytest.approx((1280 + 64) * 512 + 1280 * 8, rel=0.01)


def experts(tokens):
    model = Net(lambda n, x, ends: torch._grouped_mm(x, n.w, offs=ends), w=empty(8, 1024, 2048, dtype=BF16))
    return model, empty(tokens, 1024, dtype=BF16), empty(8, dtype=torch.int32)


def test_each_token_meets_one_expert_and_idle_experts_are_not_read(graph, operations, chip):
    work = graph(*experts(4096))
    assert operations(work) == 17_179_869_184
    assert operations(work.replace({"phase": "training"})) == 2 * 17_179_869_184
    for tokens, busy in ((2, 2), (16, 8)):
        (layer,) = details_of(chip, work.replace({"batch": tokens}))["layers"]
        assert layer["bytes"] == pytest.approx(busy * 1024 * 2048 * 2, rel=0.01)


def efficient_attention(q):
    return torch.ops.aten._efficient_attention_forward(q, q, q, None, None, None, None, None, 0.0, 0)[0]


@pytest.mark.parametrize(
    ("run", "shape", "weights", "expected"),
    [
        (torch.linalg.matmul, (64, 512), [(512, 512)], 33_554_432),
        (torch.inner, (4, 8), [(6, 8)], 2 * 4 * 6 * 8),
        (lambda x, a, b: torch.addbmm(b, x, a), (3, 4, 8), [(3, 8, 6), (6,)], 2 * 3 * 4 * 8 * 6),
        (lambda x, w: functional.bilinear(x, x, w), (4, 8), [(6, 8, 8)], 2 * 4 * 6 * 8 * (8 + 1)),
        (lambda x, a, b: torch.linalg.multi_dot([x, a, b]), (64, 8), [(8, 32), (32, 2)], 2 * 8 * 2 * (32 + 64)),
        (lambda x, a: torch.linalg.solve_triangular(a, x, upper=True), (3, 8, 5), [(8, 8)], 3 * 8 * 8 * 5),
        (torch.cdist, (4, 8), [(6, 8)], 2 * 4 * 6 * 8),
        (lambda x, w, b: torch.conv_tbc(x, w, b), (10, 2, 4), [(3, 4, 6), (6,)], 2 * 8 * 2 * 6 * 12),
        (efficient_attention, (2, 32, 4, 16), [], 4 * 2 * 4 * 32**2 * 16),
        (lambda x, u, v: torch.einsum("or,ri,bi->bo", u, v, x), (8, 4096), [(4096, 16), (16, 4096)], 2_097_152),
    ],
)
def test_rarer_products_count(run, shape, weights, expected, graph, operations):
    model = Net(lambda n, x: run(x, *n.parameters()), **{f"w{at}": empty(*each) for at, each in enumerate(weights)})
    assert operations(graph(model, empty(*shape))) == expected


def test_products_with_packed_weights_count_and_stay_narrow(graph, operations, chip):
    x = empty(4, 256, dtype=BF16)
    eight = Net(
        lambda n, x: torch._weight_int8pack_mm(x, n.w, n.s), w=empty(64, 256, dtype=torch.int8), s=empty(64, dtype=BF16)
    )
    four = Net(
        lambda n, x: torch._weight_int4pack_mm_for_cpu(x, n.w, 256, n.s),
        w=empty(64, 128, dtype=torch.uint8),
        s=empty(1, 64, 2, dtype=BF16),
    )
    for model, weight_bytes in ((eight, 64 * (256 + 2)), (four, 64 * (128 + 4))):
        work = graph(model, x)
        assert (operations(work), work.plan(chip).geometry["weight_bytes"]) == (2 * 4 * 256 * 64, weight_bytes)


def test_the_fast_path_of_an_encoder_layer_counts_as_its_parts_do(graph, operations):
    def fast(net, x):
        layer, attention = net.layer, net.layer.self_attn
        first = attention.in_proj_weight, attention.in_proj_bias, *attention.out_proj.parameters()
        last = (each for part in (layer.norm1, layer.norm2, layer.linear1, layer.linear2) for each in part.parameters())
        return torch._transformer_encoder_layer_fwd(x, 256, 4, *first, False, False, 1e-5, *last)

    work = graph(Net(fast, layer=nn.TransformerEncoderLayer(256, 4, 512, batch_first=True)), empty(2, 128, 256))
    assert operations(work, 8) == 1_207_959_552


def test_flex_attention_is_attention_and_its_mask_is_read(operations):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    with torch.device("cpu"):
        for mask, causal in (
            (None, False),
            (create_block_mask(lambda b, h, q, k: q >= k, 1, 1, 128, 128, "cpu"), True),
        ):
            model = Net(lambda n, q, mask=mask: flex_attention(q, q, q, block_mask=mask))
            work = pm.workload("graph", function=model, inputs=(torch.ones(2, 4, 128, 16),))
            assert operations(work) == 4 * 2 * 4 * 128**2 * 16
            assert [each.detail.causal for each in work.network.nodes if each.kind == "attention"] == [causal]


def test_products_inside_a_vmap_need_a_decomposed_program(graph, operations):
    model = Net(lambda n, x: torch.vmap(n.layer)(x), layer=linears(1, 8, 8))
    with pytest.raises(pm.InputError, match="run_decompositions"):
        graph(model, empty(3, 5, 8))
    assert operations(graph(model, empty(3, 5, 8), decomposed=True)) == 2 * 15 * 8 * 8
    after = Net(lambda n, x: n.layer(torch.vmap(torch.relu)(x)), layer=linears(1, 8, 8))
    assert operations(graph(after, empty(3, 5, 8))) == 2 * 15 * 8 * 8


def test_a_scan_counts_each_trip(graph, operations):
    from torch._higher_order_ops import scan

    model = Net(lambda n, h, xs: scan(lambda h, x: (n.cell(h) + x, h.clone()), h, xs), cell=linears(1, 8, 8))
    assert operations(graph(model, empty(2, 8), empty(5, 2, 8)), 3) == 5 * 2 * 3 * 8 * 8


@pytest.mark.parametrize(
    ("settings", "phase", "expected"),
    [
        ({"hidden_size": 512, "proj_size": 64}, "inference", 94_371_840),
        ({"hidden_size": 128, "bidirectional": True}, "training", 270_532_608),
        ({"hidden_size": 128}, "training", 103_809_024),
    ],
)
def test_recurrent_layers_have_the_counts_of_pytorchs_counter(settings, phase, expected, graph, operations):
    model = nn.LSTM(64, num_layers=2, batch_first=True, **settings)
    assert operations(graph(model, empty(4, 20, 64), phase=phase)) == expected


def test_an_operator_of_ones_own_is_refused_even_if_it_only_writes_into_an_argument(graph):
    @torch.library.custom_op("perfmodel_tests::product_into", mutates_args=("out",))
    def product_into(out: torch.Tensor, x: torch.Tensor, w: torch.Tensor) -> None: ...

    def run(net, x):
        product_into(out := torch.empty_like(x), x, net.w)
        return out.relu()

    for decomposed in (False, True):
        with pytest.raises(pm.InputError, match=r"product_into.*, which takes weights"):
            graph(Net(run, w=empty(64, 64)), empty(4, 64), decomposed=decomposed)
