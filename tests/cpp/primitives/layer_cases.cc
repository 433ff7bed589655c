// Pools, norms, softmax and attention.
#include <cmath>

#include "primitives/cases.h"

namespace burnish::testing {
namespace {

void add_pools(Cases& cases) {
  struct PoolShapes {
    const char* name;
    Shape image;
    Window rows;
    Window columns;
  };
  const PoolShapes table[] = {{"2x2", {2, 6, 7, 19}, {2, 2}, {2, 2}},
                              {"3x3_padded", {2, 7, 8, 8}, {3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}},
                              {"overlapping", {1, 5, 6, 3}, {3, 1, 1, 2, 0}, {2, 1, 1, 0, 1}},
                              {"overhang", {1, 6, 5, 5}, {3, 2, 1, 1, 1, 1}, {2, 2, 1, 0, 0, 1}},
                              {"dilated", {1, 7, 9, 4}, {2, 1, 2}, {3, 2, 2, 1, 2}},
                              {"whole", {2, 5, 4, 17}, {5}, {4}},
                              {"large", {2, 23, 25, 40}, {3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}};
  constexpr const char* kNames[] = {"pool_max_", "pool_average_", "pool_padded_average_"};
  for (const PoolKind kind : {PoolKind::Max, PoolKind::Average, PoolKind::AverageWithPadding}) {
    for (const PoolShapes& shapes : table) {
      cases.push_back(
          {std::string(kNames[static_cast<int>(kind)]) + shapes.name, Case::Smooth, [=](Operands& o) -> Values {
             return {pool(o.input(shapes.image, -2, 1), {kind, shapes.rows, shapes.columns})};
           }});
    }
  }
  cases.push_back({"pool_max_ties", Case::Kinked, [](Operands& o) -> Values {
                     const Tensor zeros(DType::Float32, {1, 5, 5, 9});
                     return {pool(o.given(zeros), {PoolKind::Max, {3, 2, 1, 1, 1}, {2}})};
                   }});
}

/// Both primitives with an activation, on statistics that the forward one found.
Values fused_batch_norm(Operands& o, const Shape& shape, const Activation& activation) {
  const NormAttrs attrs{1e-3F, true, activation};
  const Value x = o.input(shape, -1, 3);
  const Value scale = o.weight({shape.back()});
  const Value bias = o.weight({shape.back()});
  Values results = o.graph().add(Op::BatchNorm, attrs, {x, scale, bias});
  const Values gradients =
      o.graph().add(Op::BatchNormGrad, attrs, {o.temporary(shape), x, scale, bias, results[1], results[2]});
  results.insert(results.end(), gradients.begin(), gradients.end());
  results.push_back(o.graph().add(Op::BatchNorm, attrs, {x, scale, bias, o.temporary(shape)})[0]);
  return results;
}

void add_norms(Cases& cases) {
  const std::pair<std::string, Shape> table[] = {{"odd", {2, 3, 5, 19}},
                                                 {"narrow", {37, 3}},
                                                 {"even", {9, 32}},
                                                 {"large", {3, 21, 23, 24}},
                                                 {"wide_large", {7, 1100}}};
  for (const auto& entry : table) {
    const std::string name = entry.first;
    const Shape shape = entry.second;
    const Shape vector = {shape.back()};
    cases.push_back({"batch_norm_" + name, Case::Smooth, [=](Operands& o) -> Values {
                       return {batch_norm(o.input(shape, -1, 3), o.weight(vector), o.weight(vector), 1e-5F)[0]};
                     }});
    cases.push_back({"batch_norm_silu_" + name, Case::ForwardOnly,
                     [=](Operands& o) { return fused_batch_norm(o, shape, {Activation::Kind::Silu}); }});
    cases.push_back({"layer_norm_" + name, Case::Smooth, [=](Operands& o) -> Values {
                       return {layer_norm(o.input(shape, -1, 3), o.weight(vector), o.weight(vector), 1e-3F),
                               layer_norm(o.input(shape, -1, 3), {}, {}, 1e-3F),
                               layer_norm(o.input(shape, -1, 3), o.weight(vector), {}, 1e-3F, false)};
                     }});
    cases.push_back({"layer_norm_residual_" + name, Case::ForwardOnly, [=](Operands& o) {
                       return o.graph().add(Op::LayerNormGrad, NormAttrs{1e-3F},
                                            {o.temporary(shape), o.input(shape), o.weight(vector), o.temporary(shape)});
                     }});
    cases.push_back({"softmax_" + name, Case::Smooth, [=](Operands& o) -> Values {
                       return {softmax(-o.input(shape, -5, 5), -1), log_softmax(o.input(shape, 80, 100), -1)};
                     }});
  }
  cases.push_back({"group_norm", Case::Smooth, [](Operands& o) -> Values {
                     return {group_norm(o.input({2, 3, 2, 6}, -1, 3), o.weight({6}), o.weight({6}), 1e-3F, 2),
                             group_norm(o.input({1, 5, 4}, -1, 3), {}, {}, 1e-3F, 1)};
                   }});
  for (const NamedActivation& named : all_activations()) {
    cases.push_back({"batch_norm_" + named.name, Case::ForwardOnly, [=](Operands& o) {
                       return fused_batch_norm(o, {3, 7, 11}, named.activation);
                     }});
  }
  // The mean of squares less the squared mean would lose the variance here.
  cases.push_back({"norms_far_from_zero", Case::ForwardOnly, [](Operands& o) -> Values {
                     const Value x = o.input({64, 64}, 60, 62);
                     return {batch_norm(x, o.weight({64}), o.weight({64}), 1e-5F)[2], layer_norm(x, {}, {}, 1e-5F)};
                   }});
  cases.push_back({"softmax_masked", Case::ForwardOnly, [](Operands& o) -> Values {
                     const Value x = o.given(Tensor({2, 3}, std::vector<float>{-INFINITY, 1, 2, -3e38F, -3e38F, 5}));
                     return {softmax(x, 1), softmax(o.input({4, 1}), 1), softmax(o.input({5, 3}), 0)};
                   }});
}

Values attend_with_log_sums(Value q, Value k, Value v, Value mask) {
  const AttentionAttrs attrs{1.5F / std::sqrt(static_cast<float>(q.dim(3)))};
  return q.graph().add(Op::Attention, attrs, {q, k, v, mask});
}

Value attend(Value q, Value k, Value v, Value mask = {}) { return attend_with_log_sums(q, k, v, mask)[0]; }

Tensor causal_mask(int64_t tokens, float hidden) {
  Tensor mask(DType::Float32, {1, 1, tokens, tokens});
  for (int64_t i = 0; i < mask.size(); ++i) mask.values<float>()[i] = i % tokens < i / tokens ? hidden : 0;
  return mask;
}

/// Its rows hide all keys, all but the last, all but the first, the first half, and none.
Tensor padding_mask(int64_t keys, float hidden) {
  Tensor mask(DType::Float32, {1, 1, 5, keys});
  const std::pair<int64_t, int64_t> spans[] = {{0, keys}, {0, keys - 1}, {1, keys}, {0, keys / 2}};
  float* row = mask.values<float>().data();
  for (const auto& [begin, end] : spans) {
    std::fill(row + begin, row + end, hidden);
    row += keys;
  }
  return mask;
}

/// Kernels that meet the keys in blocks may find whole blocks hidden, before or after the keys that count.
void add_padded_attentions(Cases& cases) {
  const auto padded = [](Operands& o, int64_t keys, const Tensor& mask) {
    const Value q = o.input({1, 5, 1, 4});
    const Value k = o.input({1, keys, 1, 4});
    return attend_with_log_sums(q, k, o.input({1, keys, 1, 3}), o.graph().constant(mask));
  };
  for (const int64_t keys : {70, 260}) {
    const std::string length = keys == 70 ? "" : "_long";
    cases.push_back(
        {"attention_hidden_rows" + length, Case::Kinked, [=](Operands& o) -> Values {
           return {padded(o, keys, padding_mask(keys, -INFINITY))[0], padded(o, keys, padding_mask(keys, -3.4e38F))[0]};
         }});
    cases.push_back({"attention_log_sums" + length, Case::ForwardOnly, [=](Operands& o) {
                       Tensor mask = padding_mask(keys, -INFINITY);
                       mask.values<float>()[3 * keys] = NAN;
                       return padded(o, keys, mask);
                     }});
  }
  cases.push_back({"attention_nan", Case::Kinked, [=](Operands& o) -> Values {
                     Tensor mask = padding_mask(70, -INFINITY);
                     mask.values<float>()[70] = NAN;
                     return {padded(o, 70, mask)[0]};
                   }});
}

void add_attentions(Cases& cases) {
  struct AttentionShapes {
    const char* name;
    int64_t batch, heads, queries, keys, depth, width;
    Shape mask;
  };
  const AttentionShapes table[] = {{"plain", 2, 3, 7, 7, 8, 8, {}},
                                   {"odd", 1, 2, 5, 19, 7, 3, {1, 2, 5, 19}},
                                   {"one_query", 2, 2, 1, 21, 16, 16, {2, 1, 1, 21}},
                                   {"mask_by_query", 2, 1, 4, 6, 4, 20, {1, 1, 4, 6}},
                                   {"many_keys", 1, 1, 1, 270, 8, 5, {1, 1, 1, 270}},
                                   {"two_blocks", 1, 1, 66, 65, 3, 5, {1, 1, 66, 65}},
                                   {"wide", 1, 1, 18, 19, 70, 37, {}},
                                   {"heads_of_128_large", 1, 2, 70, 75, 128, 128, {1, 2, 1, 75}},
                                   {"heads_of_256_large", 1, 2, 35, 21, 200, 256, {}},
                                   {"heads_of_260", 1, 1, 2, 3, 260, 4, {}},
                                   {"large", 1, 2, 67, 133, 32, 32, {1, 1, 1, 133}},
                                   {"long_large", 1, 1, 9, 600, 64, 64, {}}};
  for (const AttentionShapes& s : table) {
    cases.push_back({std::string("attention_") + s.name, Case::Smooth, [=](Operands& o) -> Values {
                       const Value q = o.input({s.batch, s.queries, s.heads, s.depth});
                       const Value k = o.input({s.batch, s.keys, s.heads, s.depth});
                       const Value v = o.input({s.batch, s.keys, s.heads, s.width});
                       return {attend(q, k, v, s.mask.empty() ? Value() : o.weight(s.mask, -3, 3))};
                     }});
  }
  cases.push_back({"attention_views", Case::Smooth, [](Operands& o) -> Values {
                     const Value joint = o.input({2, 9, 3, 2, 8});
                     const auto part = [&](int64_t i) { return squeeze(slice(joint, 2, i, 1), 2); };
                     const auto by_token = [&] { return transpose(o.input({1, 2, 6, 4}), {0, 2, 1, 3}); };
                     return {attend(part(0), part(1), part(2)),
                             attend(by_token(), broadcast_to(o.input({1, 6, 1, 4}), {1, 6, 2, 4}), by_token(),
                                    transposed(o.input({1, 1, 6, 6})))};
                   }});
  cases.push_back({"attention_causal", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = o.input({1, 37, 1, 4});
                     return {attend(x, x, x, o.graph().constant(causal_mask(37, -INFINITY))),
                             attend(x, x, x, o.graph().constant(causal_mask(37, -3.4e38F)))};
                   }});
}

}  // namespace

void add_layer_cases(Cases& cases) {
  add_pools(cases);
  add_norms(cases);
  add_attentions(cases);
  add_padded_attentions(cases);
}

}  // namespace burnish::testing
