"""Nodes of com.microsoft in their many forms, for test_microsoft_operators.py."""

import numpy as np
import onnx
import pytest
from onnx import helper

from test_operator_cases import positive, w

RANDOM = np.random.default_rng(0)
INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(kind) for kind in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4))
i32, f32, u8 = np.int32, np.float32, np.uint8


def case(op_type, *operands, **options):
    return pytest.param(op_type, operands, {"domain": "com.microsoft"} | options, id=op_type)


def levels(*shape, dtype=np.uint8):
    return RANDOM.integers(0, 256, shape).astype(np.uint8).view(dtype)


def small_levels(*shape):
    """ONNX Runtime's sums of larger ones saturate on processors without VNNI."""
    return RANDOM.integers(-60, 60, shape).astype(np.int8)


def fixed(*shape, low=-1.0, high=1.0):
    """A float operand without a gradient."""
    return RANDOM.uniform(low, high, shape).astype(f32)


def scales(*shape):
    return fixed(*shape, low=0.01, high=0.05)


def nbits(x, columns, bits=4, block=32, zeros=None, groups=None, bias=None, **options):
    depth = x.shape[-1]
    blocks = -(-depth // block)
    zero_points = {"packed": levels(columns, -(-blocks * bits // 8)), "float": fixed(columns, blocks, low=0, high=3)}
    return case(
        "MatMulNBits", x, levels(columns, blocks, block * bits // 8), scales(columns, blocks), zero_points.get(zeros),
        groups, bias, K=depth, N=columns, bits=bits, block_size=block, **options,
    )  # fmt: skip


def grouped(new, past, lengths, total=None, *rest, packed=False, keys=None, **options):
    """GroupQueryAttention with 4 query heads and 2 others, of 16 features each."""
    batch, keys = len(lengths), new if keys is None else keys
    fresh = (w(batch, new, 128), None, None) if packed else (w(batch, new, 64), w(batch, keys, 32), w(batch, keys, 32))
    cache = None if past is None else w(batch, 2, past, 16)
    return case(
        "GroupQueryAttention", *fresh, cache, cache, i32(lengths) - 1, i32(total or max(lengths)), *rest,
        **{"num_heads": 4, "kv_num_heads": 2, "outputs": "y keys values"} | options,
    )  # fmt: skip


TOKENS = w(2, 3, 8)
PROJECTION = (TOKENS, w(8, 24), w(24))
PADDING = i32([[1, 1, 0], [0, 1, 1]])
PAIRS = i32(RANDOM.random((2, 3, 3)) < 0.6) | np.eye(3, dtype=i32)
IMAGE = w(2, 4, 5, 6)
IDS = i32([[0, 4, 2], [1, 1, 3]])
ANGLES = (fixed(12, 8), fixed(12, 8))
CACHE = w(2, 2, 4, 4)
EXPERTS = {"k": 2, "normalize_routing_weights": 1, "activation_type": "swiglu", "swiglu_fusion": 1}

# ONNX Runtime runs these on the CPU, and they have gradients.
FLOAT_CASES = [
    *(case(name, TOKENS) for name in ("Gelu", "FastGelu", "QuickGelu")),
    *(case(name, TOKENS, w(8)) for name in ("BiasGelu", "FastGelu")),
    case("QuickGelu", TOKENS, alpha=1.0),
    case("GatedAdd", TOKENS, TOKENS, w(2, 3, 1)),
    case("LinearAttentionGate", TOKENS, w(8), w(8), TOKENS, outputs="y beta"),
    # Norms.
    case("SkipLayerNormalization", TOKENS, TOKENS, w(8)),
    case("SkipLayerNormalization", TOKENS, w(3, 8), w(8), w(8), w(8), epsilon=0.1, outputs="y mean inverse all"),
    case("SkipSimplifiedLayerNormalization", TOKENS, w(1, 3, 8), w(8), w(8), epsilon=0.1, outputs="y mean inverse all"),
    case("SimplifiedLayerNormalization", TOKENS, w(8), domain="", opset=11, epsilon=0.1, outputs="y inverse"),
    case("SimplifiedLayerNormalization", TOKENS, w(3, 8), domain="", axis=1, stash_type=1),
    case("LayerNormalization", TOKENS, w(8), w(8), domain="", opset=11, axis=-1, epsilon=0.1),
    case("GatedRMSNorm", TOKENS, w(4), TOKENS),
    case("GatedRMSNorm", TOKENS, w(8), TOKENS, activation="sigmoid", epsilon=0.1),
    case("EmbedLayerNormalization", IDS, IDS % 2, w(5, 8), w(4, 8), w(2, 8), w(8), w(8), PADDING, outputs="y n all"),
    case("EmbedLayerNormalization", IDS, None, w(5, 8), w(5, 8), None, w(8), w(8), None, IDS[:1], outputs="y n"),
    # Layers.
    case("FusedConv", IMAGE, w(6, 2, 3, 3), w(6), group=2, pads=[1, 0, 1, 0], activation="Relu"),
    case("FusedConv", IMAGE, w(3, 4, 1, 1), w(3), w(2, 3, 5, 6), activation="Clip", activation_params=[-0.5, 0.7]),
    case("FusedConv", IMAGE, w(3, 4, 2, 2), strides=[2, 1], activation="HardSigmoid", activation_params=[0.3, 0.4]),
    case("FusedConv", w(2, 4, 9), w(3, 4, 2), dilations=[2], activation="LeakyRelu", activation_params=[0.2]),
    *(case("FusedConv", IMAGE, w(3, 4, 1, 1), activation=name) for name in ("Tanh", "Sigmoid")),
    *(case("FusedGemm", w(3, 4), w(4, 5), activation=name) for name in ("Relu", "Softplus", "Softsign")),
    *(
        case("FusedGemm", w(4, 3), w(5, 4), w(5), transA=1, transB=1, alpha=0.5, beta=2.0, activation=name,
             activation_alpha=0.3, activation_beta=0.6, activation_gamma=1.5)
        for name in ("Elu", "Selu", "HardSigmoid", "LeakyRelu", "ThresholdedRelu", "ScaledTanh", "ParametricSoftplus")
    ),
    case("FusedMatMul", w(2, 4, 3), w(5, 4), transA=1, transB=1, alpha=0.5),
    case("FusedMatMul", w(3, 2, 4), w(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    case("FusedMatMul", w(4, 2, 3, 5), w(2, 3, 4, 2), transBatchA=1, transA=1),
    case("TransposeMatMul", w(4), w(2, 3, 4), transA=1, transB=1),
    case("CausalConvWithState", w(2, 4, 5), w(4, 1, 3), w(4), w(2, 4, 2), activation="silu", ndim=1, outputs="y state"),
    # Attention.
    *(
        case("Attention", *PROJECTION, mask, num_heads=2, unidirectional=causal)
        for mask in (None, i32([2, 3]), i32([3, 2, 1, 0]), PADDING, PAIRS)
        for causal in (0, 1) if not causal or mask is None or mask.ndim == 3
    ),
    case("Attention", *PROJECTION, i32([2, 3, 0, 3, 6, 0, 2, 5]), num_heads=2),
    case("Attention", *PROJECTION, PADDING, num_heads=2, unidirectional=1, mask_filter_value=-2.0, scale=0.3),
    case("Attention", TOKENS, w(8, 20), w(20), None, None, w(1, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[4, 4, 12]),
    case("Attention", *PROJECTION, np.tile(PADDING[:1], (2, 2))[:, :5], w(2, 2, 2, 2, 4), num_heads=2, unidirectional=1,
         outputs="y present"),
    case("Attention", *PROJECTION, num_heads=4, unidirectional=1, outputs="y present"),
    case("MultiHeadAttention", TOKENS, TOKENS, TOKENS, num_heads=2),
    case("MultiHeadAttention", TOKENS, w(2, 5, 8), w(2, 5, 6), w(22), i32([4, 2]), num_heads=2, scale=0.7),
    case("MultiHeadAttention", TOKENS, TOKENS, TOKENS, None, PADDING, w(2, 1, 3, 3), num_heads=2,
         mask_filter_value=-3.0),
    case("MultiHeadAttention", TOKENS, CACHE, CACHE, num_heads=2),
    case("MultiHeadAttention", TOKENS, CACHE, CACHE, w(24), num_heads=2),
    case("MultiHeadAttention", TOKENS, TOKENS, TOKENS, w(24), None, w(1, 2, 3, 7), CACHE, CACHE, num_heads=2,
         unidirectional=1, outputs="y keys values"),
    case("MultiHeadAttention", TOKENS, w(2, 5, 8), w(2, 5, 8), None, None, w(1, 2, 3, 5), num_heads=2,
         outputs="y keys values qk"),
    case("RotaryEmbedding", w(2, 3, 32), np.int64(IDS), *ANGLES),
    case("RotaryEmbedding", w(2, 3, 32), [4], *ANGLES, interleaved=1, scale=1.0),
    case("RotaryEmbedding", w(2, 2, 3, 16), np.int64(IDS), *ANGLES),
    case("RotaryEmbedding", w(2, 3, 48), np.int64(IDS), *ANGLES, num_heads=2, rotary_embedding_dim=16),
    *(
        case("MRotaryEmbedding", w(2, 3, 32), RANDOM.integers(0, 12, (3, 2, 3)), *ANGLES, num_heads=2, scale=1.5,
             mrope_section=[4, 2, 2], mrope_layout=layout, interleaved=layout)
        for layout in (0, 1)
    ),
    *(
        case("LinearAttention", w(2, 3, 4 * queries), w(2, 3, 4 * keys), w(2, 3, 12), w(2, 4, 4, 3),
             fixed(2, 3, 4, high=0), positive(2, 3, 4), q_num_heads=queries, kv_num_heads=4, outputs="y state")
        for queries, keys in ((4, 4), (8, 4), (2, 2), (2, 4))
    ),
    # Prompts, growing caches and fixed ones, of equal lengths and of unequal ones.
    grouped(4, None, [4, 4]),
    grouped(4, 0, [4, 2], packed=True),
    grouped(4, 7, [4, 3], scale=0.1),
    grouped(1, 4, [5, 5]),
    grouped(1, 4, [5, 3]),
    grouped(1, 7, [4, 4]),
    grouped(1, 7, [2, 5], 7),
    grouped(3, 4, [7]),
    grouped(3, 9, [7], 8),
    grouped(3, 4, [7], causal=0),
    grouped(3, 0, [3, 2], causal=0),
    grouped(1, 5, [5], keys=0, outputs="y"),
    *(
        grouped(*sizes, None, *ANGLES, do_rotary=1, rotary_interleaved=interleaved, packed=bool(interleaved))
        for interleaved in (0, 1) for sizes in ((4, 0, [4, 3]), (1, 4, [5, 3]), (2, 4, [6]))
    ),
    grouped(3, 0, [3, 3], None, *ANGLES, np.int64(IDS + 2), do_rotary=1),
    grouped(3, 2, [5], None, *ANGLES, np.int64(IDS[:1]), do_rotary=1),
    *(grouped(*sizes, local_window_size=2) for sizes in ((5, 0, [5, 5]), (1, 4, [5]), (1, 4, [5, 2]), (3, 4, [7]))),
    grouped(3, 2, [5], softcap=0.5),
    grouped(3, 2, [5], smooth_softmax=1),
    grouped(5, 0, [5, 5], None, None, None, None, None, w(4), local_window_size=2),
    grouped(1, 4, [5, 3], None, None, None, None, w(2, 4, 1, 5)),
    grouped(3, 4, [7], None, None, None, None, w(1, 1, 3, 7), local_window_size=3),
    *(
        grouped(2, 4, [6], None, None, None, None, w(1, 4, 2, 6), softcap=0.5, local_window_size=3, qk_output=stage,
                outputs="y keys values qk")
        for stage in (1, 2)
    ),
    # Experts.
    case("MoE", TOKENS, w(6, 4), w(4, 10, 8), w(4, 10), w(4, 8, 5), w(4, 8), **EXPERTS, swiglu_limit=0.8,
         activation_alpha=1.7, activation_beta=1.0),
    *(case("MoE", w(2, 8), w(2, 4), w(4, 5, 8), None, w(4, 8, 5), k=1, activation_type=name)
      for name in ("relu", "gelu", "silu", "identity")),
]  # fmt: skip

# The same, but only some operands have a gradient, and they have no form in float64.
LOW_BIT_CASES = [
    *(
        nbits(w(rows, 80), 20, bits, block, zeros)
        for rows, block in ((1, 16), (5, 32), (20, 128)) for bits in (2, 4, 8) for zeros in (None, "packed")
    ),
    nbits(w(2, 3, 64), 40, zeros="float", bias=w(40)),
    nbits(w(64), 5, accuracy_level=1),
    nbits(w(3, 64), 9, block=16, zeros="float", groups=i32(RANDOM.permutation(64) // 16)),
    nbits(w(3, 64), 9, block=16, groups=i32(RANDOM.integers(0, 4, 64))),
    *(case("MatMulBnb4", w(3, 21), levels(53), scales(7), K=21, N=5, block_size=16, quant_type=kind)
      for kind in (0, 1)),
    case("QMoE", w(2, 3, 32), w(6, 4), levels(4, 64, 16), scales(4, 64), w(4, 64), levels(4, 32, 16), scales(4, 32),
         w(4, 32), **EXPERTS),
    case("QMoE", w(1, 32), w(1, 4), levels(4, 64, 32), scales(4, 64) / 9, None, levels(4, 32, 32), scales(4, 32) / 9,
         **EXPERTS, expert_weight_bits=8),
    *(
        case("QMoE", w(5, 64), w(5, 4), levels(4, 128, 32), scales(4, 128, 2), None, levels(4, 64, 32),
             scales(4, 64, 2), None, None, None, None, levels(4, 128, 1), levels(4, 64, 1), None, positive(5, 4),
             **EXPERTS | {"normalize_routing_weights": normalize}, block_size=32)
        for normalize in (0, 1)
    ),
]  # fmt: skip

SCALE, ZERO = f32(0.02), u8(120)
QUANTIZED_CASES = [
    *(nbits(w(rows, 96), 20, bits, block, zeros, accuracy_level=4)
      for rows, bits, block, zeros in ((1, 4, 32, None), (9, 4, 64, "packed"), (3, 4, 16, None))),
    case("MatMulNBits", w(2, 32), levels(0, 1, 16), scales(0), None, None, w(3), K=32, N=3, block_size=32),
    *(
        case("GatherBlockQuantized", levels(6, 8 * bits), [[5, -1], [0, 2]], scales(6, 4), zeros, bits=bits,
             block_size=16)
        for bits in (2, 4, 8) for zeros in (None, levels(6, bits // 2))
    ),
    case("GatherBlockQuantized", levels(6, 24), [1, 6, -7], scales(6, 3), levels(6, 2), block_size=16),
    case("DynamicQuantizeMatMul", TOKENS, small_levels(8, 5), SCALE),
    case("DynamicQuantizeMatMul", TOKENS, levels(8, 5), scales(5), levels(5), w(5)),
    case("MatMulIntegerToFloat", levels(2, 3, 8), small_levels(8, 5), SCALE, scales(5), ZERO, small_levels(5), w(5)),
    case("MatMulIntegerToFloat", levels(2, 3, 8), levels(2, 8, 5), SCALE, SCALE),
    case("QLinearConv", levels(2, 5, 6, 4), SCALE, ZERO, small_levels(3, 4, 2, 2), scales(3), np.int8([0] * 3),
         f32(0.5), ZERO, i32([100, 0, -70]), channels_last=1, pads=[1, 0, 0, 1]),
    case("NhwcMaxPool", levels(2, 5, 6, 4), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=1),
    case("QAttention", levels(2, 3, 8), small_levels(8, 24), w(24), SCALE, scales(24), PADDING, ZERO, np.int8([0] * 24),
         num_heads=2),
    case("QAttention", levels(2, 3, 8), levels(8, 24), w(24), SCALE, f32(0.005), None, ZERO, ZERO, w(2, 2, 2, 2, 4),
         num_heads=2, unidirectional=1, outputs="y present"),
    case("QEmbedLayerNormalization", IDS, IDS % 2, levels(5, 8), levels(4, 8), levels(2, 8), levels(8), levels(8),
         PADDING, *scales(5), *levels(5), epsilon=1e-5, outputs="y lengths"),
    case("DynamicQuantizeLSTM", w(4, 1, 3), small_levels(1, 3, 20), small_levels(1, 5, 20), w(1, 40), None, None, None,
         None, scales(1), np.int8([0]), scales(1), np.int8([0]), hidden_size=5, outputs="y h c"),
    case("DynamicQuantizeLSTM", w(4, 2, 3), small_levels(2, 3, 20), small_levels(2, 5, 20), w(2, 40), None, w(2, 2, 5),
         w(2, 2, 5), w(2, 15), scales(2, 20), np.zeros((2, 20), np.int8), scales(2, 20), np.zeros((2, 20), np.int8),
         hidden_size=5, direction="bidirectional", outputs="y h c"),
]  # fmt: skip
