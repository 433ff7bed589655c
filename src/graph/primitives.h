// The primitives, their operands and their attributes. An operand marked ? may be absent; its slot is always there.
// `saved` is the saved activation of an Epilogue.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>

#include "base/dim.h"
#include "base/quantization.h"
#include "base/scalar_function.h"
#include "base/window.h"

namespace burnish {

class Graph;
class Sizes;
struct Chain;

struct Type {
  DType dtype = DType::Float32;
  Dims shape;
  bool operator==(const Type&) const = default;
};

enum class Op {
  Input,      ///< InputAttrs
  Constant,   ///< ConstantAttrs
  SizeTable,  ///< SizeTableAttrs: a constant but for open sizes. The host makes it once they are known.
  Random,     ///< (seed: int64 scalar), RandomAttrs → float32 in [0, 1)

  // Movement, of any type. Devices never see these: the schedule turns them into views and copies.
  Reshape,    ///< (x), ShapeAttrs
  Broadcast,  ///< (x), ShapeAttrs, by NumPy's rule
  Transpose,  ///< (x), AxesAttrs: axis i of the result is axis axes[i] of x
  Slice,      ///< (x), SliceAttrs
  Pad,        ///< (x, fill: scalar), SliceAttrs: that slice of the result is x, the rest `fill`. Slice's transpose.
  Concat,     ///< (x...), AxisAttrs
  Copy,       ///< (x). Only in a schedule.

  // Indexing, of any type. Indices are int64; negative ones count from the end, others out of range are an Error.
  Gather,   ///< (x, indices), AxisAttrs: the axis is replaced by the axes of `indices`
  Scatter,  ///< (x, indices, updates shaped as that Gather's result), CombineAttrs with one axis. In index order.

  // Arithmetic, of any type but float16.
  Map,        ///< (x...), MapAttrs, broadcasting by NumPy's rule
  Pointwise,  ///< (x...), PointwiseAttrs → one value for each result. Made by fusion; devices see it in place of Map.
  Reduce,     ///< (x), CombineAttrs. The axes stay, with size 1. Over nothing it gives the identity element.
  Cumulate,   ///< (x), CombineAttrs with one axis: the inclusive running sum or product
  TopK,       ///< (x), TopKAttrs → values, int64 indices. Along the last axis, sorted, stable; NaN is the largest.
  MatMul,     ///< (a [..., M, K], b [..., K, N], bias?, residual?, saved?), Epilogue. Leading axes broadcast.

  // Images: float32, x and y [N, H, W, C]. Filters keep ONNX's order, [O, C/groups, KH, KW], since kernels repack them.
  Conv,            ///< (x, filters, bias?, residual?, saved?), ConvAttrs → y
  ConvInputGrad,   ///< (dy, filters, bias?, residual?, saved?), ConvAttrs → dx. Also ConvTranspose.
  ConvFilterGrad,  ///< (x, dy), ConvAttrs → dfilters
  Pool,            ///< (x), PoolAttrs → y. The maximum also takes uint8, where there are integer kernels.
  PoolGrad,        ///< (dy, x? for Max), PoolAttrs → dx. Of equal maxima the first takes the gradient.

  // Norms and attention: float32. Scales, biases and their gradients are vectors along the last axis.
  /// (x, scale, bias, residual?), NormAttrs → activation(normalized + residual), mean, biased variance.
  /// The statistics are the batch's, over all axes but the last; no gradient flows through those two results.
  BatchNorm,
  /// (dy, x, scale, bias, mean, variance), NormAttrs → dx, dscale, dbias. With an activation, dy is first multiplied by
  /// its derivative, for which the forward pass (without a residual) is computed again.
  BatchNormGrad,
  LayerNorm,      ///< (x, scale?, bias?), NormAttrs → y. Over the last axis, or over groups.
  LayerNormGrad,  ///< (dy, x, scale?, residual?), NormAttrs → dx + residual, dscale, dbias
  Softmax,        ///< (x), SoftmaxAttrs. Over the last axis.
  /// (q [B, S, H, D], k [B, T, H, D], v [B, T, H, E], mask?), AttentionAttrs → softmax(scale·q·kᵀ + mask)·v as
  /// [B, S, H, E], and each row's log-sum-exp as [B, H, S], through which no gradient flows.
  /// The mask has four axes and broadcasts to [B, H, S, T].
  Attention,
  AttentionGrad,  ///< (dy, q, k, v, mask?, y, log-sum-exp), AttentionAttrs → dq, dk, dv

  // Quantized models; see graph/quantized.h. No gradient flows through these. For a device without integer kernels,
  // `fuse` spells out the first three, and makes none of the others.
  DynamicQuantize,  ///< (x: float32) → uint8, and the scalar scale and zero point that just cover x and 0
  /// (x: uint8, weights: bytes, then see IntegerSlot), IntegerAttrs → the int32 sums of products, or what the epilogue
  /// makes of them. Shapes are as for Conv, and as for a MatMul whose B is one matrix.
  IntegerConv,
  IntegerMatMul,
  Lookup,   ///< (x: uint8, table: a constant of 256 uint8) → table[x]
  ByteMap,  ///< (a, b: uint8 of one shape), ByteArithmeticAttrs → uint8
  /// (a [outer, length, inner], factor?, term?, last_factor?: float32 [outer, 1, inner]), ByteArithmeticAttrs →
  /// activation(a·factor + term)·last_factor. One of a and the result may be float32.
  Requantize,
  ByteSum,  ///< (a: uint8 [outer, length, inner]), ByteArithmeticAttrs → float32 [outer, 1, inner]

  /// (x [..., K], levels, bias?, residual?, saved?, then see LowBitSlot), LowBitAttrs → [..., N]: x times a constant
  /// matrix of a few bits, with a gradient for x alone. See graph/low_bit.h. It too is spelled out on other devices.
  LowBitMatMul,

  /// (x...), HostCallAttrs → results, through which no gradient flows. For work that is no arithmetic on whole
  /// tensors, such as matching a detector's candidates to objects.
  HostCall,

  Chain,  ///< (x...), ChainAttrs → the chain's outputs. Made by fusion, for the CPU.

  Scan,  ///< (carries..., sequences..., invariants...), ScanAttrs → final carries..., stacked results...
};

/// Operand slots that MatMul, LowBitMatMul, Conv and ConvInputGrad share.
enum EpilogueSlot { kBiasSlot = 2, kResidualSlot = 3, kSavedActivationSlot = 4 };

/// The elementwise work that a GEMM or a convolution does before it stores its result:
/// z = a·b + bias + residual; result = activation(z)·backward_activation'(saved_activation).
/// Float32 only. The bias is a vector along the last axis; the residual and the saved activation have the result's
/// shape. Only `fuse_epilogues`, which runs after differentiation, fills in any of it.
struct Epilogue {
  Activation activation;
  /// In the backward pass: the activation whose derivative multiplies the result.
  Activation backward_activation;
  /// Whether z is a second result, because the activation's derivative needs it.
  bool saves_preactivation = false;
};

/// The operands of IntegerConv and IntegerMatMul after x and the weights. The last four are the epilogue's, which only
/// `fuse_requantization` fills in; there is none without a scale.
enum IntegerSlot {
  kInputZeroSlot = 2,    ///< a uint8 scalar
  kWeightZerosSlot,      ///< a vector of the weights' type, along the result's last axis
  kScaleSlot,            ///< such a vector of float32
  kIntegerBiasSlot,      ///< the same
  kIntegerResidualSlot,  ///< float32 or uint8, of the result's shape
  kTableSlot,            ///< as for Lookup, which is applied last
};

/// The operands of LowBitMatMul beside x and the epilogue's. With choices, the first three have one more axis in front,
/// which counts matrices, and there is no epilogue.
enum LowBitSlot {
  kLevelsSlot = 1,       ///< uint8 [N, blocks, block·bits/8], with the first level of a byte in its lowest bits
  kBlockScalesSlot = 5,  ///< float32 or float16 [N, blocks]
  kBlockZerosSlot,       ///< uint8 or float32 [N, blocks]; without it, each is 2^(bits − 1)
  kChoicesSlot,          ///< int64 [...]: the matrix for each row of x, which must exist; optional
};

struct InputAttrs {
  std::string name;
  DType dtype;
  Dims shape;
};

struct ConstantAttrs {
  Tensor tensor;
};

/// See graph/sizes.h.
struct SizeTableAttrs {
  using Function = std::function<Tensor(const Shape& arguments)>;

  Type type;
  Dims arguments;
  uint64_t function_key = 0;
  /// Without it, the elements are the arguments.
  Function make;
};

/// Element i is the top 24 bits of mix_bits(hash_combine(seed, stream) + i·0x9e3779b97f4a7c15), over 2^24.
struct RandomAttrs {
  Dims shape;
  uint64_t stream = 0;
};

struct ShapeAttrs {
  Dims shape;
};

struct AxisAttrs {
  int64_t axis = 0;
};

struct AxesAttrs {
  Axes axes;
};

/// Index i of the part is index starts + i·steps of the whole, on every axis. `shape` is the result's.
struct SliceAttrs {
  Dims starts;
  Shape steps;
  Dims shape;
};

struct CombineAttrs {
  Combine combine = Combine::Sum;
  /// Ascending.
  Axes axes;
};

struct MapAttrs {
  Fn fn;
  /// The result's type.
  DType dtype;
  Activation activation{};
};

struct PointwiseAttrs {
  /// What every input broadcasts to.
  Dims shape;
  Formula formula;
  /// The last `summed_results` results, all float32, are summed over axes [sum_begin, sum_end), which stay with size 1.
  int summed_results = 0;
  int64_t sum_begin = 0;
  int64_t sum_end = 0;
};

struct TopKAttrs {
  Dim k = 1;
  bool largest = true;
};

struct ConvAttrs {
  Window rows;
  Window columns;
  int64_t groups = 1;
  /// The height and width of x, which dy alone leaves open. Only ConvInputGrad reads them.
  Dim height = 0;
  Dim width = 0;
  Epilogue epilogue{};
};

struct IntegerAttrs {
  Window rows;
  Window columns;
  int64_t groups = 1;
  IntegerEpilogue epilogue{};
};

struct LowBitAttrs {
  /// 2, 4 or 8.
  int bits = 4;
  /// So many levels along K share a scale: a power of two from 16 on. The last block may reach past K.
  int64_t block = 32;
  /// Whether a kernel may round each block of x to int8.
  bool may_round_input = false;
  Epilogue epilogue{};
};

struct ByteArithmeticAttrs {
  /// Each is set if that tensor is uint8.
  std::optional<Quantization> a{};
  std::optional<Quantization> b{};
  std::optional<Quantization> result{};
  /// For ByteMap, None or Clamp.
  Activation activation{};
  /// ByteMap: whether it multiplies or adds.
  bool multiplies = false;
};

enum class PoolKind {
  Max,
  Average,             ///< over the window's positions inside the image
  AverageWithPadding,  ///< over those inside the image or its padding
};

struct PoolAttrs {
  PoolKind kind = PoolKind::Max;
  Window rows;
  Window columns;
  /// The height and width of x. Only PoolGrad reads them.
  Dim height = 0;
  Dim width = 0;
};

struct NormAttrs {
  float epsilon = 1e-5F;
  /// LayerNorm: false leaves the mean in, which is the RMS norm.
  bool centered = true;
  /// BatchNorm: set by fusion.
  Activation activation{};
  /// LayerNorm, centered: if not 0, x is [N, pixels..., C], and each sample's channels fall into so many groups. A mean
  /// and a variance cover one group at all pixels.
  int64_t groups = 0;
};

struct SoftmaxAttrs {
  bool log = false;
};

struct AttentionAttrs {
  float scale = 1;
};

struct HostCallAttrs {
  /// Tells it from the other functions of one graph. It must outlive the graph.
  const char* name = "";
  /// Fills the results, from the operands alone. Neither outlives the call.
  std::function<void(std::span<const Tensor> operands, std::span<Tensor> results)> function;
  std::vector<Type> results;
};

/// See base/chain.h.
struct ChainAttrs {
  std::shared_ptr<const Chain> chain;
};

/// Runs `body` `length` times. Its inputs are the carries, one entry along axis 0 of each sequence, and the invariants;
/// its outputs are the next carries and the results to stack along a new axis 0.
struct ScanAttrs {
  std::shared_ptr<const Graph> body;
  Dim length = 0;
  int carries = 0;
  int sequences = 0;
  /// Visits the entries last to first. Results stay at the index of their entry.
  bool reverse = false;
  /// The body takes one of so many equal shares of the rows, along axis 0 of the carries, entries and results. Only
  /// the last passes see more than one.
  int shares = 1;
  /// Whether it takes a share of the invariants too, as of the weights of a layer's two directions.
  bool splits_invariants = false;
};

using Attributes = std::variant<std::monostate, InputAttrs, ConstantAttrs, SizeTableAttrs, RandomAttrs, ShapeAttrs,
                                AxisAttrs, AxesAttrs, SliceAttrs, CombineAttrs, MapAttrs, PointwiseAttrs, TopKAttrs,
                                Epilogue, ConvAttrs, PoolAttrs, NormAttrs, SoftmaxAttrs, AttentionAttrs, IntegerAttrs,
                                ByteArithmeticAttrs, LowBitAttrs, HostCallAttrs, ChainAttrs, ScanAttrs>;

bool has_open_sizes(const Attributes& attributes);
/// With every Dim fixed, but for those in a Scan's body.
Attributes with_sizes(Attributes attributes, const Sizes& sizes);

const char* name_of(Op op);
const char* name_of(Fn fn);

}  // namespace burnish
