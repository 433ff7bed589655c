// Rotary embeddings that look their angles up by position.
#include "base/function_ref.h"
#include "lower/arrays.h"
#include "lower/attending.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

/// `angles` makes [batch or 1, length, pairs] of the cosines' or the sines' table.
Value rotate_heads(const Context& node, FunctionRef<Value(Value table)> angles) {
  const Value given = node.input(0);
  const Dim width = node.integer("rotary_embedding_dim", 0) != 0 ? Dim(node.count("rotary_embedding_dim")) : Dim(0);
  const auto table = [&](size_t index) {
    const Value whole = node.input(index, 2);
    // ONNX Runtime reads a wider table as if its rows had this width, and so takes other positions' angles.
    require(width == 0 || 2 * whole.dim(1) == width, "its caches must be half as wide as rotary_embedding_dim");
    return unsqueeze(angles(whole), given.rank() == 4 ? 1 : 2);
  };
  const Value cos = table(2);
  Value x = given;
  if (given.rank() != 4) {
    const bool has_heads = node.integer("num_heads", 0) != 0;
    require(has_heads || (width == 0 && cos.dim(3) > 0), "rotary_embedding_dim needs num_heads");
    x = split_axis(node.input(0, 3), 2, has_heads ? Dims{node.count("num_heads"), -1} : Dims{-1, 2 * cos.dim(3)});
  }
  require(2 * cos.dim(3) == (width == 0 ? x.dim(3) : width), "its caches must have an angle for each pair of features");
  return reshape(rotate_pairs(x, cos, table(3), node.flag("interleaved")), given.shape());
}

Value lower_positional_rotation(const Context& node) {
  const Value ids = checked_ids(node.input(1));
  // One number is the position of the first token.
  const Value places = ids.rank() == 2 ? ids : unsqueeze(iota(node.graph(), node.input(0).dim(-2)) + as_scalar(ids), 0);
  require(places.dim(1) == node.input(0).dim(-2), "it needs a position for each token");
  return rotate_heads(node, [&](Value table) { return gather(table, places, 0); });
}

/// A token has a position in time, height and width, and each pair of features follows one of them.
Value lower_multimodal_rotation(const Context& node) {
  const Value ids = checked_ids(node.input(1, 3));
  const Shape& sections = node.integers("mrope_section");
  const int64_t layout = node.integer("mrope_layout", 0);
  require(ids.dim(0) == 3 && sections.size() == 3, "it needs three positions for each token, and three sections");
  require(layout == 0 || layout == 1, "mrope_layout cannot be {}", layout);
  check_sizes(sections);
  return rotate_heads(node, [&](Value table) {
    const int64_t pairs = table.dim(1);
    require(sections[0] + sections[1] + sections[2] == pairs, "mrope_section must add up to {}", pairs);
    const Value pair = iota(node.graph(), pairs);
    Value chosen = gather(table, entry(ids, 0, 0), 0);
    for (int64_t stream = 1, first = sections[0]; stream < 3; first += sections[stream++]) {
      const Value follows = layout == 0
                                ? greater_equal(pair, first)
                                : logical_and(equal(pair - pair / 3 * 3, stream), less(pair, 3 * sections[stream]));
      chosen = select(follows, gather(table, entry(ids, 0, stream), 0), chosen);
    }
    return chosen * node.real("scale", 1);
  });
}

/// The definition has a scale, which ONNX Runtime's kernels leave out. Neither reading is safe.
std::string unsupported_in_rotation(const NodeInfo& node) {
  return node.real("scale", 1) != 1 ? "attribute scale of com.microsoft.RotaryEmbedding" : "";
}

// is_packed_batching only lets the input be longer than the tables.
const Family kRotaryFamily(
    "Attention",
    {
        {"RotaryEmbedding",
         lower_positional_rotation,
         {.settings = inputs_at(2, 3),
          .unsupported_form = unsupported_in_rotation,
          .note = "A `scale` other than 1 is refused.",
          .max_inputs = 4,
          .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale"}},
        {"MRotaryEmbedding",
         lower_multimodal_rotation,
         {.settings = inputs_at(2, 3),
          .max_inputs = 4,
          .attributes =
              "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale"}},
    },
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
