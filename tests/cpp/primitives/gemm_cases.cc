// MatMul and the convolutions.
#include <cmath>

#include "primitives/cases.h"

namespace burnish::testing {
namespace {

/// The product of `plain` again, with a bias, a gate, and a residual that it may or may not overwrite.
Values with_epilogues(Operands& o, Value plain, const Activation& activation) {
  const Node& node = plain.node();
  Values results;
  const auto add = [&](const Epilogue& epilogue, Value bias, Value residual, Value saved_activation) {
    Attributes attributes = node.attributes;
    (node.op == Op::MatMul ? std::get<Epilogue>(attributes) : std::get<ConvAttrs>(attributes).epilogue) = epilogue;
    const Values made =
        o.graph().add(node.op, attributes, {node.inputs[0], node.inputs[1], bias, residual, saved_activation});
    results.insert(results.end(), made.begin(), made.end());
  };
  const Value bias = o.weight({plain.dim(-1)});
  const Value saved_activation = o.input(plain.shape());
  add({activation}, bias, {}, {});
  add({{}, activation}, {}, o.temporary(plain.shape()), saved_activation);
  add({activation, {}, true}, bias, o.input(plain.shape()), {});
  return results;
}

constexpr Activation kRelu{Activation::Kind::Clamp, 0, INFINITY};

struct MatMulShapes {
  const char* name;
  Shape a;
  Shape b;
};

void add_matmuls(Cases& cases) {
  const MatMulShapes table[] = {{"single", {1, 1}, {1, 1}},
                                {"odd", {7, 13}, {13, 19}},
                                {"row", {1, 67}, {67, 45}},
                                {"column", {37, 29}, {29, 1}},
                                {"outer", {9, 1}, {1, 35}},
                                {"empty_sum", {3, 0}, {0, 5}},
                                {"shared_right", {2, 3, 5, 8}, {8, 17}},
                                {"shared_left", {6, 5}, {3, 5, 7}},
                                {"batched", {3, 9, 6}, {3, 6, 18}},
                                {"broadcast", {2, 1, 4, 5}, {1, 3, 5, 6}},
                                {"split", {5, 600}, {600, 17}},
                                {"few_rows", {2, 3, 301}, {2, 301, 10}},
                                {"blocks", {133, 20}, {20, 131}},
                                {"tiles_large", {101, 96}, {96, 150}},
                                {"deep_large", {13, 2101}, {2101, 35}},
                                {"long_sum_large", {7, 9001}, {9001, 9}},
                                {"many_batch_axes", {2, 1, 2, 1, 2, 3}, {1, 2, 1, 2, 3, 2}},
                                {"wide_large", {2, 70}, {70, 1100}}};
  for (const MatMulShapes& shapes : table) {
    const auto product = [=](Operands& o) { return matmul(o.input(shapes.a), o.weight(shapes.b)); };
    const std::string name = std::string("matmul_") + shapes.name;
    cases.push_back({name, Case::Smooth, [=](Operands& o) -> Values { return {product(o)}; }});
    if (shapes.a.back() < 2) continue;
    cases.push_back(
        {name + "_epilogues", Case::ForwardOnly, [=](Operands& o) { return with_epilogues(o, product(o), kRelu); }});
  }
  for (const NamedActivation& named : all_activations()) {
    cases.push_back({"matmul_" + named.name, Case::ForwardOnly, [=](Operands& o) {
                       return with_epilogues(o, matmul(o.input({8, 11}), o.weight({11, 21})), named.activation);
                     }});
  }
  cases.push_back({"matmul_views", Case::Smooth, [](Operands& o) -> Values {
                     return {matmul(transposed(o.input({11, 14})), transposed(o.weight({18, 11}))),
                             matmul(o.strided({2, 7, 9}), transposed(o.strided({2, 20, 9}))),
                             matmul(transpose(o.input({5, 3, 4}), {1, 0, 2}), transpose(o.input({6, 4, 3}), {2, 1, 0})),
                             matmul(flip(o.input({4, 6}), 1), slice(o.weight({6, 20}), 1, 1, 9, 2)),
                             matmul(o.strided({2, 70}), transposed(o.weight({5, 70}))),
                             matmul(o.weight({5, 6}), broadcast_to(o.input({6, 1}), {6, 4}))};
                   }});
  cases.push_back({"matmul_concatenated", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = o.input({2, 7, 5});
                     return {concat({matmul(x, o.weight({5, 19})), matmul(x, o.weight({5, 3}))}, 2)};
                   }});
  for (const DType dtype : {DType::Float64, DType::Int32, DType::UInt64}) {
    cases.push_back({"matmul_" + std::string(burnish::name_of(dtype)), Case::ForwardOnly, [=](Operands& o) -> Values {
                       return {matmul(o.input({2, 3, 5}, -99, 99, dtype), transposed(o.input({4, 5}, -99, 99, dtype)))};
                     }});
  }
}

struct ConvShapes {
  const char* name;
  Shape image;
  int64_t outputs;
  Window rows;
  Window columns;
  int64_t groups = 1;

  Value input(Operands& o) const { return o.input(image); }
  Value filters(Operands& o) const {
    return o.weight({outputs, image[3] / groups, rows.size, columns.size}, -0.5, 0.5);
  }
  Value result(Operands& o) const {
    return o.input({image[0], rows.output_size(image[1]), columns.output_size(image[2]), outputs});
  }
  ConvAttrs attrs() const { return {rows, columns, groups, image[1], image[2]}; }
};

constexpr Window same(int64_t size, int64_t stride = 1, int64_t dilation = 1) {
  return {size, stride, dilation, size / 2 * dilation, size / 2 * dilation};
}

void add_convs(Cases& cases) {
  const ConvShapes table[] = {{"conv_1x1", {2, 5, 7, 13}, 19, {}, {}},
                              {"conv_1x1_strided", {2, 7, 6, 8}, 16, {1, 2}, {1, 2}},
                              {"conv_1x1_padded", {1, 3, 4, 5}, 6, {1, 1, 1, 2, 1}, {1, 1, 1, 0, 3}},
                              {"conv_3x3", {2, 6, 7, 5}, 9, same(3), same(3)},
                              {"conv_3x3_strided", {2, 8, 7, 8}, 20, same(3, 2), same(3, 2)},
                              {"conv_3x3_one_pixel", {3, 1, 1, 8}, 8, same(3), same(3)},
                              {"conv_3x3_tiles", {2, 13, 7, 8}, 12, {3, 1, 1, 3, 0}, same(3)},
                              {"conv_dilated", {1, 9, 10, 4}, 7, same(3, 1, 2), same(3, 2, 3)},
                              {"conv_strided_and_dilated", {1, 9, 9, 4}, 4, same(3, 2, 2), same(3, 2, 2)},
                              {"conv_uneven", {2, 7, 9, 3}, 5, {2, 1, 1, 0, 1}, {4, 3, 1, 2, 0}},
                              {"conv_stride_past_window", {1, 8, 9, 2}, 3, {2, 3}, {1, 4}},
                              {"conv_line", {2, 1, 23, 6}, 10, {}, same(5, 2)},
                              {"conv_gray", {2, 8, 8, 1}, 6, {5}, {5}},
                              {"conv_one_output", {1, 5, 6, 9}, 1, same(3), same(3)},
                              {"conv_stem", {1, 13, 14, 3}, 16, same(7, 2), same(7, 2)},
                              {"conv_patches", {2, 8, 12, 3}, 18, {4, 4}, {4, 4}},
                              {"conv_grouped", {2, 5, 6, 12}, 15, same(3), same(3, 2), 3},
                              {"conv_grouped_1x1", {1, 4, 5, 16}, 32, {}, {}, 2},
                              {"conv_multiplier", {1, 6, 5, 5}, 10, same(3), same(3), 5},
                              {"conv_1x1_large", {2, 15, 14, 96}, 72, {}, {}},
                              {"conv_1x1_deep_large", {1, 4, 5, 1100}, 40, {}, {}},
                              {"conv_3x3_strided_large", {2, 17, 16, 32}, 48, same(3, 2), same(3, 2)},
                              {"conv_stem_large", {2, 41, 38, 3}, 32, same(3, 2), same(3, 2)},
                              {"conv_winograd_large", {2, 15, 18, 32}, 48, same(3), same(3)},
                              {"conv_winograd_odd_large", {1, 23, 21, 35}, 27, {3, 1, 1, 0, 0}, {3, 1, 1, 2, 1}},
                              {"conv_winograd_few_pixels_large", {2, 7, 7, 96}, 80, same(3), same(3)},
                              {"conv_winograd_grouped_large", {1, 16, 16, 64}, 64, same(3), same(3), 2},
                              {"depthwise_3x3", {2, 7, 9, 19}, 19, same(3), same(3), 19},
                              {"depthwise_3x3_strided", {2, 8, 9, 24}, 24, same(3, 2), same(3, 2), 24},
                              {"depthwise_5x5", {1, 6, 11, 16}, 16, same(5), same(5), 16},
                              {"depthwise_5x5_strided", {1, 10, 7, 9}, 9, {5, 2, 1, 1, 2}, {5, 2, 1, 1, 2}, 9},
                              {"depthwise_7x7", {1, 4, 9, 8}, 8, same(7), same(7), 8},
                              {"depthwise_dilated", {1, 9, 8, 3}, 3, same(3, 1, 2), {2, 3, 2, 1, 0}, 3},
                              {"depthwise_one_channel", {2, 5, 5, 1}, 1, same(3), {2}},
                              {"depthwise_large", {3, 19, 21, 72}, 72, same(3), same(3), 72}};
  for (const ConvShapes& shapes : table) {
    const auto forward = [=](Operands& o) { return conv(shapes.input(o), shapes.filters(o), shapes.attrs()); };
    const auto transposed = [=](Operands& o) {
      return conv_input_grad(shapes.result(o), shapes.filters(o), shapes.attrs());
    };
    const std::string name = shapes.name;
    const Activation activation = all_activations()[cases.size() % 2 == 0 ? 0 : 5].activation;
    cases.push_back({name, Case::Smooth, [=](Operands& o) -> Values { return {forward(o)}; }});
    cases.push_back({name + "_epilogues", Case::ForwardOnly,
                     [=](Operands& o) { return with_epilogues(o, forward(o), activation); }});
    cases.push_back({name + "_transposed_epilogues", Case::ForwardOnly,
                     [=](Operands& o) { return with_epilogues(o, transposed(o), activation); }});
    if (name.ends_with("large")) continue;
    cases.push_back({name + "_transposed", Case::Smooth, [=](Operands& o) -> Values { return {transposed(o)}; }});
  }
  cases.push_back(
      {"conv_concatenated_large", Case::Smooth, [](Operands& o) -> Values {
         const Value x = o.input({1, 14, 13, 32});
         return {concat({conv(x, o.weight({19, 32, 1, 1}), {}), conv(x, o.weight({32, 32, 3, 3}), {same(3), same(3)}),
                         conv(x, o.weight({32, 1, 3, 3}), {same(3), same(3), 32})},
                        3)};
       }});
}

}  // namespace

void add_gemm_cases(Cases& cases) {
  add_matmuls(cases);
  add_convs(cases);
}

}  // namespace burnish::testing
