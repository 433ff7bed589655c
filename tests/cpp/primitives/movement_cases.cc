#include "base/numbers.h"
#include "primitives/cases.h"

namespace burnish::testing {
namespace {

void add_copies(Cases& cases) {
  for (const DType dtype : {DType::Float32, DType::UInt8, DType::Float16, DType::Int64}) {
    const std::string type(burnish::name_of(dtype));
    const Case::Kind kind = dtype == DType::Float32 ? Case::Smooth : is_float(dtype) ? Case::Kinked : Case::ForwardOnly;
    cases.push_back({"copy_transposed_" + type, kind, [=](Operands& o) -> Values {
                       return {transposed(o.input({37, 21}, 0, 99, dtype)),
                               transpose(o.input({2, 19, 3, 5}, 0, 99, dtype), {0, 2, 3, 1}),
                               transpose(o.input({2, 3, 2, 3, 2, 3, 2}, 0, 99, dtype), {6, 4, 2, 0, 5, 3, 1})};
                     }});
    cases.push_back({"copy_parts_" + type, kind, [=](Operands& o) -> Values {
                       const Value x = o.input({5, 7, 9}, 0, 99, dtype);
                       return {slice(x, {{4, 1, 0}, {-2, 1, 3}, {3, 4, 3}}), reshape(flip(x, 2), {35, 9}),
                               pad(x, {1, 0, 2}, {0, -2, 1}, o.input({}, 0, 99, dtype)),
                               broadcast_to(o.input({3, 1, 5}, 0, 99, dtype), {2, 3, 4, 5}),
                               concat({x, o.input({5, 2, 9}, 0, 99, dtype), x}, 1)};
                     }});
    cases.push_back({"gather_" + type, kind, [=](Operands& o) -> Values {
                       const Value x = o.input({6, 5, 19}, 0, 99, dtype);
                       return {gather(x, o.indices({2, 7}, 6), 0), gather(x, o.indices({}, 5), 1),
                               gather(x, o.indices({23}, 19), 2)};
                     }});
  }
  cases.push_back({"copy_transposed_large", Case::Smooth, [](Operands& o) -> Values {
                     return {transpose(o.input({2, 67, 31, 17}), {0, 2, 3, 1})};
                   }});
  cases.push_back({"copy_transposed_tiles", Case::ForwardOnly, [](Operands& o) -> Values {
                     return {transpose(o.strided({2, 33, 3, 40}), {2, 3, 0, 1}), transposed(flip(o.input({17, 64}), 0)),
                             concat({transposed(o.input({2, 16, 35})), o.input({2, 35, 3})}, 2)};
                   }});
  cases.push_back({"copy_spread", Case::Smooth, [](Operands& o) -> Values {
                     return {embed(o.input({3, 4}), o.input({}), {{5, 1}, {-2, 3}, {7, 12}})};
                   }});
  cases.push_back({"copy_split", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = o.input({3, 12, 5});
                     return {slice(x, 1, 8, 3),
                             slice(x, 1, 1, 2),
                             slice(x, 1, 3, 4),
                             slice(x, 1, 2, 4),
                             slice(x, 0, 1, 1),
                             slice(x, 1, 0, 4, 2),
                             x};
                   }});
  cases.push_back({"copy_nothing", Case::Smooth, [](Operands& o) -> Values {
                     const Value empty = o.input({3, 0});
                     return {transposed(empty), concat({empty, o.input({3, 2})}, 1),
                             pad(empty, {0, 1}, {0, 1}, o.input({})), gather(o.input({4, 2}), o.indices({0}, 4), 0)};
                   }});
}

void add_scatters(Cases& cases) {
  for (const Combine combine : {Combine::Sum, Combine::Product, Combine::Min, Combine::Max, Combine::Replace}) {
    const auto build = [=](DType dtype, double reach) {
      return [=](Operands& o) -> Values {
        const auto numbers = [&](const Shape& shape) { return o.input(shape, -reach, reach, dtype); };
        return {scatter(numbers({5, 19}), o.indices({3, 4}, 5), numbers({3, 4, 19}), 0, combine),
                scatter(-numbers({3, 6, 2}), o.indices({9}, 6), numbers({3, 9, 2}), 1, combine),
                scatter(numbers({7}), o.indices({}, 7), numbers({}), 0, combine)};
      };
    };
    cases.push_back({"scatter_" + name_of(combine), Case::Smooth, build(DType::Float32, 1)});
    cases.push_back({"scatter_int32_" + name_of(combine), Case::ForwardOnly, build(DType::Int32, 9)});
  }
  cases.push_back({"scatter_product_of_zeros", Case::Smooth, [](Operands& o) -> Values {
                     return {scatter(o.given(Tensor({4}, std::vector<float>{0, 2, 0, 3})),
                                     o.given(Tensor({6}, std::vector<int64_t>{0, 1, 1, 2, 3, 3})),
                                     o.given(Tensor({6}, std::vector<float>{5, 0, 7, 0, 2, 4})), 0, Combine::Product)};
                   }});
  cases.push_back({"gather_embeddings_large", Case::Smooth, [](Operands& o) -> Values {
                     return {gather(o.weight({301, 48}), o.indices({8, 128}, 301), 0)};
                   }});
  cases.push_back({"gather_elements_large", Case::Smooth,
                   [](Operands& o) -> Values { return {gather(o.input({3001}), o.indices({20011}, 3001), 0)}; }});
}

}  // namespace

void add_movement_cases(Cases& cases) {
  add_copies(cases);
  add_scatters(cases);
  cases.push_back({"random", Case::ForwardOnly, [](Operands& o) -> Values {
                     const Value seed = o.input({}, -1e15, 1e15, DType::Int64);
                     return {random_uniform(seed, {3, 7}, 0), random_uniform(seed, {20011}, 0x9000000000000005U)};
                   }});
}

}  // namespace burnish::testing
