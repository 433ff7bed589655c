#include <cmath>

#include "base/numbers.h"
#include "primitives/cases.h"

namespace burnish::testing {
namespace {

constexpr DType kF32 = DType::Float32;
constexpr DType kAllTypes[] = {kF32,          DType::Float64, DType::Float16, DType::Bool,
                               DType::UInt8,  DType::Int8,    DType::UInt16,  DType::Int16,
                               DType::UInt32, DType::Int32,   DType::UInt64,  DType::Int64};

std::string type_name(DType dtype) { return std::string(burnish::name_of(dtype)); }

/// Builds one Pointwise node whose every instruction is a result, so that a case is one kernel on any device.
class OneKernel {
 public:
  explicit OneKernel(Values inputs) : inputs_(std::move(inputs)) {
    for (const Value input : inputs_) attrs_.shape = broadcast_shapes(attrs_.shape, input.shape());
  }

  /// Returns the result's register.
  int add(const Formula::Instruction& instruction) {
    attrs_.formula.results.push_back(static_cast<int>(inputs_.size() + attrs_.formula.instructions.size()));
    attrs_.formula.instructions.push_back(instruction);
    return attrs_.formula.results.back();
  }

  Values finish(int summed_results = 0, int64_t sum_begin = 0, int64_t sum_end = 0) {
    return inputs_[0].graph().add(
        Op::Pointwise, PointwiseAttrs{attrs_.shape, attrs_.formula, summed_results, sum_begin, sum_end}, inputs_);
  }

 private:
  Values inputs_;
  PointwiseAttrs attrs_;
};

struct Domain {
  Fn fn;
  double low;
  double high;
};

constexpr Domain kFloatFunctions[] = {
    {Fn::Neg, -9, 9},      {Fn::Abs, -9, 9},      {Fn::Sign, -9, 9},      {Fn::Floor, -9, 9}, {Fn::Ceil, -9, 9},
    {Fn::Round, -9, 9},    {Fn::Sqrt, 0.1, 9},    {Fn::Exp, -9, 3},       {Fn::Expm1, -1, 1}, {Fn::Log, 0.1, 99},
    {Fn::Log1p, -0.9, 2},  {Fn::Erf, -4, 4},      {Fn::Sin, -9, 9},       {Fn::Cos, -9, 9},   {Fn::Tan, -1.4, 1.4},
    {Fn::Asin, -0.9, 0.9}, {Fn::Acos, -0.9, 0.9}, {Fn::Atan, -9, 9},      {Fn::Sinh, -4, 4},  {Fn::Cosh, -4, 4},
    {Fn::Asinh, -9, 9},    {Fn::Acosh, 1.1, 9},   {Fn::Atanh, -0.9, 0.9}, {Fn::Add, -9, 9},   {Fn::Sub, -9, 9},
    {Fn::Mul, -9, 9},      {Fn::Div, 0.5, 9},     {Fn::Rem, 0.5, 9},      {Fn::Pow, 0.2, 3},  {Fn::Min, -9, 9},
    {Fn::Max, -9, 9}};

void add_comparisons(OneKernel& kernel, DType dtype) {
  kernel.add({Fn::Equal, DType::Bool, {0, 1}});
  kernel.add({Fn::LessEqual, DType::Bool, {0, 1}});
  kernel.add({Fn::Select, dtype, {kernel.add({Fn::Less, DType::Bool, {0, 1}}), 0, 1}});
}

/// Every function on every pair of awkward numbers.
Values float_edges(Operands& o, DType dtype) {
  const std::vector<double> numbers = {0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -3, 2, HUGE_VAL, -HUGE_VAL, NAN};
  const auto count = static_cast<int64_t>(numbers.size());
  OneKernel kernel({o.given(Tensor({count, 1}, numbers).as(dtype)), o.given(Tensor({count}, numbers).as(dtype))});
  for (const Domain& domain : kFloatFunctions) kernel.add({domain.fn, dtype, {0, 1}});
  add_comparisons(kernel, dtype);
  return kernel.finish();
}

Values integer_functions(Operands& o, DType dtype) {
  const int64_t top = int64_t{1} << (8 * size_of(dtype) - 1);
  const std::vector<int64_t> numbers = {0, 1, -1, 2, -2, 7, -7, 8, 31, 64, 100, top, ~top};
  const auto count = static_cast<int64_t>(numbers.size());
  OneKernel kernel({o.given(Tensor({count, 1}, numbers).as(dtype)), o.given(Tensor({count}, numbers).as(dtype)),
                    o.input({count}, 0, 6, dtype)});
  for (const Fn fn : {Fn::Not, Fn::And, Fn::Or, Fn::Xor}) kernel.add({fn, dtype, {0, 1}});
  add_comparisons(kernel, dtype);
  if (dtype == DType::Bool) return kernel.finish();
  for (const Fn fn : {Fn::Neg, Fn::Abs, Fn::Sign, Fn::Add, Fn::Sub, Fn::Mul, Fn::Div, Fn::Rem, Fn::Min, Fn::Max,
                      Fn::ShiftLeft, Fn::ShiftRight}) {
    kernel.add({fn, dtype, {0, 1}});
  }
  kernel.add({Fn::Pow, dtype, {0, 2}});
  kernel.add({Fn::Add, dtype, {0, kernel.add({Fn::Literal, dtype, {}, {}, 100})}});
  return kernel.finish();
}

Values casts(Operands& o, DType from) {
  OneKernel kernel({o.input({67}, -300, 300, from)});
  for (const DType to : kAllTypes) {
    if (to != from) kernel.add({Fn::Cast, to, {0}});
    if (to != from && size_of(to) == size_of(from) && to != DType::Bool && !is_float(to))
      kernel.add({Fn::BitCast, to, {0}});
  }
  return kernel.finish();
}

void add_fused(Cases& cases) {
  for (const DType dtype : kAllTypes) {
    cases.push_back(
        {"pointwise_cast_" + type_name(dtype), Case::ForwardOnly, [=](Operands& o) { return casts(o, dtype); }});
    if (dtype == DType::Float16) continue;
    cases.push_back({"pointwise_edges_" + type_name(dtype), Case::ForwardOnly, [=](Operands& o) {
                       return is_float(dtype) ? float_edges(o, dtype) : integer_functions(o, dtype);
                     }});
  }
  cases.push_back({"pointwise_activations", Case::ForwardOnly, [](Operands& o) {
                     OneKernel kernel({o.input({333}, -9, 9), o.input({333}), o.input({333}, -120, 120),
                                       o.given(Tensor({}, std::vector<float>{NAN}))});
                     for (const auto& [name, activation] : all_activations()) {
                       for (const int x : {0, 2, 3}) kernel.add({Fn::Activate, kF32, {x}, activation});
                       for (const int x : {0, 2}) kernel.add({Fn::ActivateGrad, kF32, {1, x}, activation});
                     }
                     return kernel.finish();
                   }});
  // Rows that are aligned to a vector or not, with and without tails, of elements of every size.
  for (const auto& [name, shape] :
       {std::pair<std::string, Shape>{"short", {5, 16}}, {"tails", {9, 263}}, {"large", {3, 40'002}}}) {
    cases.push_back({"pointwise_rows_" + name, Case::ForwardOnly, [shape = shape](Operands& o) {
                       const Value shifted =
                           reshape(slice(o.input({element_count(shape) + 1}), 0, 1, element_count(shape)), shape);
                       Values results;
                       for (const Value x : {o.temporary(shape), shifted}) {
                         OneKernel kernel({x, o.input({shape[0], 1}), o.input(shape, -9, 9, DType::Float16),
                                           o.input(shape, -9, 9, DType::Int64)});
                         const int scaled = kernel.add({Fn::Mul, kF32, {0, 1}});
                         kernel.add({Fn::Less, DType::Bool, {scaled, kernel.add({Fn::Cast, kF32, {2}})}});
                         kernel.add({Fn::Neg, DType::Int64, {3}});
                         std::ranges::copy(kernel.finish(), std::back_inserter(results));
                       }
                       return results;
                     }});
  }
  struct Sum {
    const char* name;
    Shape shape;
    int64_t begin;
    int64_t end;
  };
  for (const Sum& sum :
       {Sum{"none", {5, 7, 19}, 0, 0}, Sum{"columns", {5, 7, 19}, 0, 2}, Sum{"middle", {5, 7, 19}, 1, 2},
        Sum{"rows", {5, 7, 19}, 2, 3}, Sum{"all", {5, 7, 19}, 0, 3}, Sum{"columns_large", {9, 171, 24}, 0, 2},
        Sum{"middle_large", {2, 401, 40}, 1, 2}, Sum{"all_large", {3, 7, 1601}, 0, 3}}) {
    cases.push_back({std::string("pointwise_sum_") + sum.name, Case::ForwardOnly, [=](Operands& o) {
                       OneKernel kernel({o.temporary(sum.shape), o.input({sum.shape[2]}), o.strided(sum.shape),
                                         o.input({sum.shape[0], 1, 1})});
                       const int shifted = kernel.add({Fn::Add, kF32, {0, 1}});
                       kernel.add({Fn::Mul, kF32, {shifted, shifted}});
                       kernel.add({Fn::Max, kF32, {2, 3}});
                       return kernel.finish(sum.end > 0 ? 2 : 0, sum.begin, sum.end);
                     }});
  }
}

void add_maps(Cases& cases) {
  for (const Domain& domain : kFloatFunctions) {
    cases.push_back({std::string("map_") + burnish::name_of(domain.fn), Case::Smooth, [=](Operands& o) -> Values {
                       Values operands = {o.input({3, 1, 13}, domain.low, domain.high)};
                       if (arity(domain.fn) == 2) operands.push_back(o.input({4, 1}, domain.low, domain.high));
                       return {map(domain.fn, operands)};
                     }});
  }
  for (const NamedActivation& named : all_activations()) {
    cases.push_back({"map_activate_" + named.name, Case::Smooth,
                     [=](Operands& o) -> Values { return {activate(o.input({67}, -5, 5), named.activation)}; }});
  }
  cases.push_back({"map_select_by_one_flag", Case::Smooth, [](Operands& o) -> Values {
                     const Value flag = o.input({}, 0, 1, DType::Bool);
                     const Value a = o.input({3, 7});
                     const Value b = o.input({7});
                     return {select(flag, a, b), select(logical_not(flag), a, b)};
                   }});
  cases.push_back({"map_select", Case::Smooth, [](Operands& o) -> Values {
                     return {select(o.input({3, 7}, 0, 1, DType::Bool), o.input({7}), o.input({2, 1, 1}))};
                   }});
  cases.push_back({"map_fixed_powers", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = o.given(Tensor({4}, std::vector<float>{0, -2, 0.5, 3}));
                     return {power(x, 0.0), power(x, 1), power(x, 2), power(x, 3), power(2, x)};
                   }});
  cases.push_back({"map_float64", Case::Smooth, [](Operands& o) -> Values {
                     return {
                         cast(tanh(cast(o.input({9}), DType::Float64) * o.input({9}, -1, 1, DType::Float64)), kF32)};
                   }});
  cases.push_back({"map_through_float16", Case::Kinked, [](Operands& o) -> Values {
                     const Value half = cast(o.input({4, 4}), DType::Float16);
                     return {cast(half, kF32) * cast(transposed(half), kF32)};
                   }});
  cases.push_back({"chain_of_views", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = transpose(o.input({7, 3, 5}), {1, 2, 0});
                     const Value y = x * flip(o.input({3, 5, 7}), 2) + o.weight({7});
                     return {concat({y * y, y}, 2)};
                   }});
  cases.push_back({"chain_large", Case::Smooth, [](Operands& o) -> Values {
                     return {o.input({3, 331, 37}) * sigmoid(o.input({3, 1, 37})) + o.weight({37})};
                   }});
}

void add_reductions(Cases& cases) {
  for (const Combine combine : {Combine::Sum, Combine::Product, Combine::Min, Combine::Max}) {
    const auto build = [=](DType dtype, double low, double high) {
      return [=](Operands& o) -> Values {
        const Value x = o.input({3, 4, 2, 19}, low, high, dtype);
        return {reduce(x, combine, {3}),    reduce(x, combine, {0, 1, 2}),
                reduce(x, combine, {1}),    reduce(x, combine, {0, 2}),
                reduce(x, combine, {1, 3}), reduce(o.input({3, 0}, 0, 1, dtype), combine, {1})};
      };
    };
    cases.push_back({"reduce_" + name_of(combine), Case::Smooth, build(kF32, 0.5, 1.5)});
    cases.push_back({"reduce_int64_" + name_of(combine), Case::ForwardOnly, build(DType::Int64, -99, 99)});
    cases.push_back({"reduce_nan_" + name_of(combine), Case::ForwardOnly, [=](Operands& o) -> Values {
                       const Value x = o.given(Tensor({3, 3}, std::vector<float>{1, 2, 3, 4, NAN, 6, 7, 8, 9}));
                       return {reduce(x, combine, {0}), reduce(x, combine, {1})};
                     }});
  }
  cases.push_back({"reduce_large", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = o.input({2, 613, 33}, 0, 1);
                     return {sum(x, {0, 1, 2}), sum(x, {0, 1}), sum(x, {1}), reduce(x, Combine::Max, {2})};
                   }});
  cases.push_back({"reduce_ties", Case::Kinked, [](Operands& o) -> Values {
                     return {reduce(floor(o.input({4, 9}, 0, 3)) + o.input({4, 1}), Combine::Max, {1})};
                   }});
  cases.push_back({"reduce_products_of_zeros", Case::Smooth, [](Operands& o) -> Values {
                     const Value x = o.given(Tensor({3, 4}, std::vector<float>{2, 3, 4, 5, 2, 0, 3, 4, 3, 0, 2, 0}));
                     return {reduce(x, Combine::Product, {1}), cumulate(x, Combine::Product, 1)};
                   }});
  for (const Combine combine : {Combine::Sum, Combine::Product}) {
    for (const DType dtype : {kF32, DType::Int32}) {
      cases.push_back({"cumulate_" + type_name(dtype) + "_" + name_of(combine),
                       dtype == kF32 ? Case::Smooth : Case::ForwardOnly, [=](Operands& o) -> Values {
                         const Value x = o.input({3, 5, 11}, -2.5, 2.5, dtype);
                         return {cumulate(x, combine, 0), cumulate(x, combine, 1), cumulate(x, combine, 2)};
                       }});
    }
  }
  for (const bool largest : {true, false}) {
    const std::string name = largest ? "top_k_largest" : "top_k_smallest";
    cases.push_back({name, Case::Smooth, [=](Operands& o) { return top_k(o.input({3, 41, 2}), 5, 1, largest); }});
    cases.push_back({name + "_one", Case::Smooth, [=](Operands& o) { return top_k(o.input({7, 33}), 1, 1, largest); }});
    cases.push_back({name + "_ties", Case::ForwardOnly, [=](Operands& o) {
                       return top_k(o.input({2, 30}, -4, 4, DType::Int32), 30, 1, largest);
                     }});
    cases.push_back(
        {name + "_nan", Case::ForwardOnly, [=](Operands& o) {
           return top_k(o.given(Tensor({6}, std::vector<float>{1, NAN, HUGE_VALF, -2, NAN, 1})), 5, 0, largest);
         }});
  }
}

}  // namespace

void add_arithmetic_cases(Cases& cases) {
  add_fused(cases);
  add_maps(cases);
  add_reductions(cases);
}

}  // namespace burnish::testing
