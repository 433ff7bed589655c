"""com.microsoft's operators against ONNX Runtime, or against their definitions where it has no kernel for the CPU."""

import numpy as np
import pytest
from onnx import helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

import burnish
from microsoft_cases import (
    FLOAT_CASES,
    INT4,
    LOW_BIT_CASES,
    QUANTIZED_CASES,
    RANDOM,
    UINT4,
    case,
    fixed,
    levels,
    scales,
)
from small_graphs import apply, assert_close, model, node, one_node, run, run_in_onnxruntime
from test_operator_cases import Weight, drawn
from test_operator_cases import test_gradient as assert_gradient_of_case

MICROSOFT = {"domain": "com.microsoft"}
SCHEMAS = {schema.name: schema for schema in get_all_operator_schema() if schema.domain == "com.microsoft"}


def assert_same_outputs(source, feeds):
    ours = run(source, feeds)
    # ONNX Runtime cannot infer the type of every output.
    for output, array in zip(source.graph.output, ours, strict=True):
        output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    for got, want in zip(ours, run_in_onnxruntime(source, feeds), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(("op_type", "operands", "options"), FLOAT_CASES + LOW_BIT_CASES + QUANTIZED_CASES)
def test_result(op_type, operands, options):
    assert_same_outputs(*one_node(op_type, *drawn(operands, np.float32), **options))


@pytest.mark.parametrize(("op_type", "operands", "options"), FLOAT_CASES)
def test_gradient(op_type, operands, options):
    assert_gradient_of_case(op_type, operands, options)


@pytest.mark.parametrize(("op_type", "operands", "options"), LOW_BIT_CASES)
def test_gradient_through_weights_of_a_few_bits(op_type, operands, options):
    """These have no form in float64, but they are smooth enough for wide differences."""
    x, *rest = drawn(operands, np.float32)
    single, _ = one_node(op_type, x, *rest, **options)
    zeros = np.zeros((1, run(single, {"x0": x})[0].size), np.float32)
    stored = {f"x{i}": array for i, array in enumerate([x, *rest]) if array is not None}
    nodes = [*single.graph.node, node("Flatten", "y", "row", axis=0), node("Add", "row zeros", "sum")]
    source = model(nodes, {"zeros": zeros}, {"sum": zeros}, **stored).SerializeToString()
    trainer = burnish.Trainer(source, loss="mse", unfreeze=["*"], threads=1)
    assert set(trainer.weights()) == {f"x{i}" for i, given in enumerate(operands) if isinstance(given, Weight)}
    direction = np.random.default_rng(1).normal(size=x.shape).astype(np.float32)
    losses = [np.mean(run(single, {"x0": x + step * direction})[0].astype(float) ** 2) for step in (1e-3, -1e-3)]
    terms = trainer.gradients({"zeros": zeros}, zeros)["x0"] * direction
    assert abs(terms.sum() - (losses[0] - losses[1]) / 2e-3) <= 2e-3 * np.abs(terms).sum()


@pytest.mark.parametrize(("op_type", "operands", "options"), LOW_BIT_CASES)
def test_weights_of_a_few_bits_that_are_fed_take_the_spelled_out_form(op_type, operands, options):
    arrays = drawn(operands, np.float32)
    single, first = one_node(op_type, *arrays, **options)
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays) if array is not None}
    assert_close(run(model(single.graph.node, feeds), feeds)[0], run(single, first)[0])


IDS, FAULTY_IDS = np.int32([[0, 1]]), np.int32([[0, -1]])
EMBEDDINGS = (fixed(5, 8), fixed(4, 8), fixed(2, 8), fixed(8), fixed(8), None)
PAIR, ROTATION = fixed(1, 2, 16), (fixed(4, 8), fixed(4, 8))
NEXT_TOKEN = (*[fixed(1, 1, 16)] * 3, *[fixed(1, 1, 1, 16)] * 2, np.int32([1]), np.int32(2))


@pytest.mark.parametrize(
    ("op_type", "operands", "options"),
    [
        case("EmbedLayerNormalization", FAULTY_IDS, IDS, *EMBEDDINGS, IDS, outputs="y n"),
        case("EmbedLayerNormalization", IDS, FAULTY_IDS, *EMBEDDINGS, IDS, outputs="y n"),
        case("EmbedLayerNormalization", IDS, IDS, *EMBEDDINGS, FAULTY_IDS, outputs="y n"),
        case("RotaryEmbedding", PAIR, np.int64(FAULTY_IDS), *ROTATION),
        case("RotaryEmbedding", PAIR, np.int64([-1]), *ROTATION),
        case("RotaryEmbedding", PAIR, *ROTATION, np.int64(FAULTY_IDS), num_heads=1, domain="", opset=23),
        case(
            "MRotaryEmbedding", PAIR, np.int64([IDS, IDS, FAULTY_IDS]), *ROTATION, num_heads=1, mrope_section=[4, 2, 2]
        ),
        case("GroupQueryAttention", *NEXT_TOKEN, *ROTATION, [[-1]], num_heads=1, kv_num_heads=1, do_rotary=1),
    ],
)
def test_a_negative_id_does_not_count_from_the_end(op_type, operands, options):
    single, first = one_node(op_type, *operands, **options)
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(operands) if array is not None}
    for source, given in ((single, first), (model(single.graph.node, feeds, opset=23), feeds)):
        with pytest.raises(burnish.Error, match=rf"{op_type} node .*index -1 is out of range"):
            run(source, given)


@pytest.mark.parametrize("accuracy", [0, 4])
def test_float16_scales_and_an_epilogue_over_changing_rows(accuracy):
    stored = {"levels": levels(130, 17, 16), "bias": fixed(130)}
    halves = scales(130, 17).astype(np.float16)
    product = node("MatMulNBits", "x levels wide", "h", K=544, N=130, block_size=32, accuracy_level=accuracy)
    product.domain = "com.microsoft"
    nodes = [product, node("Add", "h bias", "z"), node("Gelu", "z", **MICROSOFT)]
    inputs = [helper.make_tensor_value_info("x", 1, ["rows", 544])]
    source = model([node("Cast", "halves", "wide", to=1), *nodes], inputs, halves=halves, **stored)
    reference = model(nodes, inputs, wide=halves.astype(np.float32), **stored)
    session = burnish.InferenceSession(source.SerializeToString(), threads=2)
    for rows in (1, 3, 40, 0, 7):
        feeds = {"x": fixed(rows, 544)}
        assert_close(session.run(None, feeds)[0], run_in_onnxruntime(reference, feeds)[0])


@pytest.mark.parametrize("dtype", [INT4, UINT4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (1, 1), (0, 2)])
def test_gathering_from_tensors_of_four_bits(dtype, gather_axis, quantize_axis):
    def nibbles(shape):
        return (RANDOM.integers(0, 16, shape) - (8 if dtype == INT4 else 0)).astype(dtype)

    shape = [20, 18, 33]
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    lookup = node("GatherBlockQuantized", "data ids scales zeros", block_size=16, **axes, **MICROSOFT)
    feeds = {"ids": np.int32([[17, 0], [-1, 3]])}
    source = model([lookup], feeds, data=nibbles(shape), scales=scales(*blocks), zeros=nibbles(blocks))
    assert_same_outputs(source, feeds)


WINDOW, SLIDING = {"local_window_size": 4}, {"sliding_window_cache": 1}
ANGLES = {"cos": fixed(40, 8), "sin": fixed(40, 8)}


def decoder_layer(**options):
    def tensor(name, *shape, kind=1):
        return helper.make_tensor_value_info(name, kind, shape)

    inputs = [tensor("x", "batch", "new", 128), *(tensor(name, "batch", 2, "past", 16) for name in ("k", "v"))]
    inputs += [tensor("last", "batch", kind=6), tensor("total", kind=6)]
    heads = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    layer = node(
        "GroupQueryAttention", "x - - k v last total cos sin", "y keys values", **heads, **options, **MICROSOFT
    )
    return model([layer], inputs, "y keys values", **ANGLES)


@pytest.mark.parametrize("prompts", [[5], [3, 3], [5, 2, 4], [9], [9, 3]])
@pytest.mark.parametrize(
    ("capacity", "options"),
    [
        (0, {}),
        (24, {}),
        (0, WINDOW),
        (4, WINDOW | SLIDING),
        (6, WINDOW | SLIDING),
    ],
)
def test_generation_in_one_session(prompts, capacity, options):
    """Each engine is fed its own caches, whose unused rows are unspecified."""
    source = decoder_layer(**options)
    session = burnish.InferenceSession(source.SerializeToString(), threads=1)
    ours = theirs = [np.zeros((len(prompts), 2, capacity, 16), np.float32)] * 2
    # ONNX Runtime takes no padded prompt into a sliding cache.
    has_same_caches = "sliding_window_cache" not in options or len(set(prompts)) == 1
    if not has_same_caches:
        source, theirs = decoder_layer(**WINDOW), [ours[0][:, :, :0]] * 2
    lengths = np.int32(prompts)
    for step, new in enumerate([max(prompts), 1, 1, 1, 1, *([3, 7] if len(prompts) == 1 else []), 1]):
        lengths += new if step > 0 else 0
        feeds = {"x": fixed(len(prompts), new, 128), "last": lengths - 1, "total": np.array(lengths.max())}
        got, *ours = session.run(None, feeds | dict(zip("kv", ours, strict=True)))
        want, *theirs = run_in_onnxruntime(source, feeds | dict(zip("kv", theirs, strict=True)))
        is_token = np.arange(new) < lengths[:, None]
        assert_close(got[is_token], want[is_token])
        if has_same_caches:
            filled = min(lengths.min(), options.get("local_window_size", 99))
            assert ours[0].shape == theirs[0].shape
            assert_close(np.stack(ours)[..., :filled, :], np.stack(theirs)[..., :filled, :])


@pytest.mark.parametrize("prompts", [[7], [7, 7], [7, 4]])
@pytest.mark.parametrize(("capacity", "options"), [(0, {}), (64, {}), (0, WINDOW), (6, WINDOW | SLIDING)])
def test_later_tokens_need_no_lowering(prompts, capacity, options):
    session = burnish.InferenceSession(decoder_layer(**options).SerializeToString(), threads=1)
    caches = [fixed(len(prompts), 2, capacity or max(prompts), 16)] * 2
    for step in range(1, 33):
        last = np.int32(prompts) + step - 1
        feeds = {"x": fixed(len(prompts), 1, 128), "last": last, "total": np.array(last.max() + 1)}
        _, *caches = session.run(None, feeds | dict(zip("kv", caches, strict=True)))
    # A length may cross a threshold of a pass, and a sliding cache has a few states. A pinned one would give 32.
    assert session._session.lowerings() <= (8 if "sliding_window_cache" in options else 3)


@pytest.mark.parametrize(("last", "total", "words"), [(5, 5, "seqlens_k"), (-3, 5, "seqlens_k"), (4, 9, "total_seq")])
def test_lengths_that_do_not_fit_the_cache_are_refused(last, total, words):
    session = burnish.InferenceSession(decoder_layer().SerializeToString(), threads=1)
    feeds = {"x": fixed(1, 1, 128), "k": fixed(1, 2, 4, 16), "v": fixed(1, 2, 4, 16)}
    session.run(None, feeds | {"last": np.int32([4]), "total": np.array(5, np.int32)})
    with pytest.raises(burnish.Error, match=words):
        session.run(None, feeds | {"last": np.int32([last]), "total": np.array(total, np.int32)})


@pytest.mark.parametrize("op_type", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
@pytest.mark.parametrize("beams", [1, 2])
def test_a_shared_buffer_with_beams(op_type, beams):
    q, k, v = (fixed(4, 1, 64) for _ in range(3))
    keys, values = (np.pad(fixed(4, 2, 3, 32), [(0, 0), (0, 0), (0, 3), (0, 0)]) for _ in range(2))
    sources, length = np.int32(RANDOM.integers(0, beams, (4 // beams, beams, 6))), np.int32([3])
    if op_type == "MultiHeadAttention":
        operands, options = (fixed(192), None, None, keys, values, length, sources), {}
    else:
        mask = np.int32(RANDOM.random((4, 4)) < 0.8)
        operands = (mask, None, keys, values, length, np.int32([beams]), sources, fixed(192))
        options = {"past_present_share_buffer": 1}
    source, feeds = one_node(op_type, q, k, v, *operands, num_heads=2, outputs="y keys values", **options, **MICROSOFT)
    for got, want in zip(run(source, feeds), run_in_onnxruntime(source, feeds), strict=True):
        assert_close(*((got, want) if got.ndim == 3 else (got[:, :, :4], want[:, :, :4])))


def test_cross_attention_of_a_decoder_gives_its_scores():
    operands = (fixed(2, 1, 64), fixed(2, 2, 5, 32), fixed(2, 2, 5, 32))
    options = {"num_heads": 2, "output_qk": 1, "outputs": "y - - qk"}
    source, feeds = one_node("DecoderMaskedMultiHeadAttention", *operands, **options, **MICROSOFT)
    del source.graph.output[1:3]
    assert_same_outputs(source, feeds)


# What ONNX Runtime runs only on a GPU.


def gelu(x):
    return apply("Gelu", x.astype(np.float64))


def softmax_attention(q, k, v, allowed=True):
    """On [batch, length, heads, size], in float64."""
    scores = np.einsum("bqhd,bkhd->bhqk", q.astype(float), k) / np.sqrt(q.shape[-1])
    weights = np.exp(scores) * allowed
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v).reshape(*q.shape[:2], -1)


def assert_defined_as(want, op_type, *operands, **options):
    assert_close(apply(op_type, *operands, **options, **MICROSOFT), want.astype(np.float32))


def test_fusions_of_diffusion_models():
    x, skip, bias = fixed(2, 3, 8), fixed(2, 3, 8), fixed(8)
    assert_defined_as(x + bias + skip, "BiasAdd", x, bias, skip)
    assert_defined_as((x + bias)[..., :4] * gelu((x + bias)[..., 4:]), "BiasSplitGelu", x, bias)
    matrix = fixed(8, 8)
    assert_defined_as(apply("FastGelu", x @ matrix + bias, **MICROSOFT), "GemmFastGelu", x, matrix, bias)
    image, filters, window = fixed(2, 4, 5, 6), fixed(8, 2, 3, 2), {"group": 2, "pads": [1, 0, 1, 1], "strides": [1, 2]}
    want = np.moveaxis(run_in_onnxruntime(*one_node("Conv", image, filters, bias, **window))[0], 1, -1)
    operands = (np.moveaxis(image, 1, -1), np.moveaxis(filters, 1, -1), bias)
    assert_defined_as(want, "NhwcConv", *operands, **window)
    assert_defined_as(np.maximum(2 * want, 0), "NhwcFusedConv", *operands, want, activation="Relu", **window)


@pytest.mark.parametrize("is_last", [0, 1])
@pytest.mark.parametrize("skip_shape", [None, (2, 6), (2, 1, 1, 6), (2, 3, 4, 6)])
def test_group_norms(is_last, skip_shape):
    def laid_out(image):
        return image if is_last or image.ndim < 4 else np.moveaxis(image, -1, 1)

    x, gamma, beta, bias = fixed(2, 3, 4, 6), fixed(6), fixed(6), fixed(6)
    skip = fixed(*skip_shape or ())
    total = x + skip.reshape(2, *(skip.shape[1:-1] or (1, 1)), 6) + bias if skip_shape else x
    groups = total.astype(float).reshape(2, 12, 2, 3)
    y = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 0.1)
    y = y.reshape(x.shape) * gamma + beta
    options = {"groups": 2, "epsilon": 0.1, "channels_last": is_last}
    if not skip_shape:
        assert_defined_as(
            laid_out(y / (1 + np.exp(-y))), "GroupNorm", laid_out(x), gamma, beta, activation=1, **options
        )
        return
    operands = (laid_out(x), gamma, beta, laid_out(skip), bias)
    got = run(*one_node("SkipGroupNorm", *operands, activation=0, outputs="y sum", **options, **MICROSOFT))
    assert_close(got[0], laid_out(y).astype(np.float32))
    assert_close(got[1], laid_out(total))


def test_packed_heads():
    packed = fixed(2, 3, 2, 3, 4)
    q, k, v = np.moveaxis(packed, 3, 0)
    want = softmax_attention(q, k, v)
    assert_defined_as(want, "MultiHeadAttention", packed, num_heads=2)
    assert_defined_as(want, "MultiHeadAttention", q.reshape(2, 3, 8), packed[:, :, :, 1:], num_heads=2)


def test_attention_with_rotation_a_shared_buffer_and_megatrons_mask():
    x, matrix, buffer = fixed(1, 2, 8), fixed(8, 48), fixed(2, 1, 2, 7, 8)
    q, k, v = np.moveaxis((x @ matrix).reshape(1, 2, 3, 2, 8), 2, 0)
    turns = np.exp(1j * np.outer([3, 4], [1, 1e4**-0.5]))[:, None]

    def rotated(heads):
        pairs = (heads[..., :2] + 1j * heads[..., 2:4]) * turns
        return np.concatenate([pairs.real, pairs.imag, heads[..., 4:]], -1)

    present = buffer.copy()
    present[:, :, :, 3:5] = np.stack([rotated(k), v]).swapaxes(2, 3)
    mask = np.tril(np.ones((1, 1, 7, 7), np.int32))
    want = softmax_attention(rotated(q), *present[:, :, :, :5].swapaxes(2, 3), mask[..., 3:5, :5])
    options = {"num_heads": 2, "do_rotary": 1, "rotary_embedding_dim": 4, "past_present_share_buffer": 1}
    operands = (x, matrix, None, mask, buffer, None, np.int32([3]))
    got = run(*one_node("Attention", *operands, outputs="y present", **options, **MICROSOFT))
    assert_close(got[0], want.astype(np.float32))
    assert_close(got[1], present)


def test_norms_of_queries_and_keys():
    q, k, v, scale = fixed(1, 3, 2, 4), fixed(1, 3, 1, 4), fixed(1, 3, 1, 4), fixed(2, 4)
    normal_q = q / np.sqrt((q * q).mean(-1, keepdims=True) + 0.1) * scale[0]
    normal_k = k / np.sqrt((k * k).mean(-1, keepdims=True) + 0.3) * scale[1]
    want = softmax_attention(normal_q, normal_k.repeat(2, 2), v.repeat(2, 2), np.tri(3))
    operands = (*(x.reshape(1, 3, -1) for x in (q, k, v)), None, None, np.int32([2]), np.int32(3), *[None] * 7, *scale)
    options = {"num_heads": 2, "kv_num_heads": 1, "qk_norm_epsilon": 0.1, "k_norm_epsilon": 0.3}
    assert_defined_as(want, "GroupQueryAttention", *operands, **options)


@pytest.mark.parametrize("both_ways", [0, 1])
def test_relative_position_bias(both_ways):
    table, ahead = fixed(3, 16), np.arange(40) - np.arange(40)[:, None]
    count, distance = (8, np.abs(ahead)) if both_ways else (16, np.maximum(-ahead, 0))
    exact = count // 2
    far = exact + (np.log(np.maximum(distance, 1) / exact) / np.log(29 / exact) * (count - exact)).astype(int)
    buckets = np.where(distance < exact, distance, np.minimum(far, count - 1)) + both_ways * count * (ahead > 0)
    operands = (table.reshape(16, 3), np.int64(40), np.int64(40))
    assert_defined_as(
        table[None, :, buckets], "RelativePositionBias", *operands, max_distance=29, is_bidirectional=both_ways
    )


def test_experts_with_a_third_layer_or_with_halves():
    x, router, first, second, third = fixed(3, 4), fixed(3, 2), fixed(2, 5, 4), fixed(2, 4, 5), fixed(2, 5, 4)
    best = router.argmax(1)
    gate, linear = (np.einsum("td,tnd->tn", x, layer[best]) for layer in (first, third))
    want = np.einsum("tn,tdn->td", gate / (1 + np.exp(-gate)) * linear, second[best])
    options = {"k": 1, "normalize_routing_weights": 1}
    for name in ("silu", "swiglu"):
        assert_defined_as(want, "MoE", x, router, first, None, second, None, third, activation_type=name, **options)
    halves = np.concatenate([first, third], 1)
    assert_defined_as(
        want, "MoE", x, router, halves, None, second, activation_type="swiglu", swiglu_fusion=2, **options
    )


# Where ONNX Runtime's kernels for the CPU leave the definition.


def test_packed_zero_points_count_beside_scattered_blocks():
    zeros, groups = levels(3, 2), np.int32(RANDOM.permutation(64) // 16)
    operands = (fixed(2, 64), levels(3, 4, 8), scales(3, 4))
    unpacked = np.float32(np.stack([zeros % 16, zeros // 16], -1).reshape(3, 4))
    sizes = {"K": 64, "N": 3, "block_size": 16}
    want = run_in_onnxruntime(*one_node("MatMulNBits", *operands, unpacked, groups, **sizes, **MICROSOFT))[0]
    assert_defined_as(want, "MatMulNBits", *operands, zeros, groups, **sizes)


def test_bnb4_weights_that_are_not_transposed():
    weights, sizes, x = (levels(32), scales(2)), {"K": 16, "N": 4, "block_size": 32, "quant_type": 1}, fixed(3, 4)
    identity = np.eye(16, dtype=np.float32)
    matrix = run_in_onnxruntime(*one_node("MatMulBnb4", identity, *weights, **sizes, **MICROSOFT))[0]
    assert_defined_as(x @ matrix.T, "MatMulBnb4", x, *weights, transB=0, **sizes)


def test_quantized_experts_whose_shares_are_not_normalized():
    x, router, first, second = fixed(3, 24), fixed(3, 4), levels(4, 20, 24), levels(4, 24, 20)
    steps = scales(4, 20) / 9, scales(4, 24)
    floats = [np.float32((layer - 128.0) * step[..., None]) for layer, step in zip((first, second), steps, strict=True)]
    want = run_in_onnxruntime(*one_node("MoE", x, router, floats[0], None, floats[1], k=2, **MICROSOFT))[0]
    assert_defined_as(want, "QMoE", x, router, first, steps[0], None, second, steps[1], k=2, expert_weight_bits=8)


# Refusals.


def refusal(*nodes):
    with pytest.raises(burnish.ModelError) as caught:
        burnish.InferenceSession(model(nodes, {"x": fixed(2)}, "x").SerializeToString())
    return str(caught.value)


def test_exactly_the_attributes_and_inputs_of_onnx_runtime_are_known():
    for name, schema in SCHEMAS.items():
        attributes = dict.fromkeys([*schema.attributes, "mystery"], 1)
        inputs = min(schema.max_input + 1, 30)
        message = refusal(node(name, "x " * inputs, **attributes, **MICROSOFT))
        if f"operator com.microsoft.{name}" not in message:
            assert message.count(f", which {name} does not have") == 1, message
            assert inputs == 30 or f"takes {schema.max_input} at most" in message, message


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (node("GroupQueryAttention", "x " * 13, **MICROSOFT), "input k_scale"),
        (node("GroupQueryAttention", "x" + " -" * 15 + " x", **MICROSOFT), "input query_seqlens"),
        (node("GroupQueryAttention", "x", v_quant_type="PER_TENSOR", **MICROSOFT), "attribute v_quant_type"),
        (node("MatMulNBits", "x x x", weight_prepacked=1, **MICROSOFT), "attribute weight_prepacked"),
        (node("RotaryEmbedding", "x", scale=2.0, **MICROSOFT), "attribute scale"),
        (node("QMoE", "x", use_sparse_mixer=1, **MICROSOFT), "attribute use_sparse_mixer"),
        (node("CausalConvWithState", "x", state_window=2, **MICROSOFT), "attribute state_window"),
        (node("BeamSearch", "x", **MICROSOFT), "export the decoder alone"),
        (node("Conv", "x", domain="com.microsoft.nchwc"), "ORT_ENABLE_EXTENDED"),
    ],
)
def test_what_does_not_run_is_refused_by_name(refused, words):
    assert words in refusal(refused)


@pytest.mark.parametrize(
    ("op_type", "operands", "options"), FLOAT_CASES[::3] + LOW_BIT_CASES[::3] + QUANTIZED_CASES[::2]
)
def test_damaged_operands_give_a_result_or_an_error(op_type, operands, options):
    arrays = drawn(operands, np.float32)
    refused = 0
    for index, array in enumerate(arrays):
        if array is None:
            continue
        array = np.asarray(array)
        for damaged in (None, array.ravel()[:0], array[None], np.atleast_1d(array)[..., 1:], array.astype(np.int16)):
            if index == 0 and damaged is None:
                continue
            try:
                run(*one_node(op_type, *arrays[:index], damaged, *arrays[index + 1 :], **options))
            except burnish.Error:
                refused += 1
    assert refused > 0


def test_caches_wider_than_the_rotation_are_refused():
    """ONNX Runtime takes them, and reads other rows than the positions name."""
    operands = fixed(1, 3, 16), np.int64([0]), fixed(8, 4), fixed(8, 4)
    with pytest.raises(burnish.Error, match="half as wide as rotary_embedding_dim"):
        apply("RotaryEmbedding", *operands, num_heads=2, rotary_embedding_dim=4, **MICROSOFT)
