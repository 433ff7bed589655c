#include <cstring>
#include <random>

#include "base/numbers.h"
#include "passes/passes.h"
#include "primitives/cases.h"
#include "support/reference.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

constexpr int64_t kCount = 3;

/// Another sample with the same range of values: the elements, rotated.
Tensor rotated(const Tensor& tensor, int64_t by) {
  Tensor result = tensor.clone();
  auto* bytes = static_cast<std::byte*>(result.data());
  if (tensor.size() > 0)
    std::rotate(bytes, bytes + by % tensor.size() * size_of(tensor.dtype()), bytes + tensor.bytes());
  return result;
}

Tensor merged(const std::vector<Tensor>& samples) {
  Shape shape = samples[0].shape().empty() ? Shape{1} : samples[0].shape();
  shape[0] *= static_cast<int64_t>(samples.size());
  Tensor result(samples[0].dtype(), shape);
  for (size_t i = 0; i < samples.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(result.data()) + i * samples[0].bytes(), samples[i].data(), samples[0].bytes());
  }
  return result;
}

void expect_stacked_samples(const Graph& graph, const std::vector<Tensor>& feeds, const std::vector<bool>& batched) {
  std::vector<std::vector<Tensor>> inputs(feeds.size());
  std::vector<std::vector<Tensor>> outputs(graph.outputs().size());
  for (int64_t sample = 0; sample < kCount; ++sample) {
    std::vector<Tensor> own;
    for (size_t i = 0; i < feeds.size(); ++i)
      inputs[i].push_back(own.emplace_back(rotated(feeds[i], batched[i] ? sample : 0)));
    const std::vector<Tensor> results = reference_run(graph, own);
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i]);
  }
  std::vector<Tensor> together;
  for (size_t i = 0; i < feeds.size(); ++i) together.push_back(batched[i] ? merged(inputs[i]) : feeds[i]);
  const std::vector<Tensor> results = reference_run(*passes::vectorize(graph, batched, kCount), together);
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_shared = results[i].shape() == outputs[i][0].shape();
    for (int64_t sample = 0; sample < (is_shared ? kCount : 1); ++sample) {
      EXPECT_TRUE(is_close(results[i], is_shared ? outputs[i][sample] : merged(outputs[i]), 1e-12)) << "output " << i;
    }
  }
}

TEST(Vectorize, EveryCaseEqualsItsSamplesStacked) {
  std::mt19937 random(1);
  for (const Case& entry : all_cases()) {
    if (entry.kind == Case::ForwardOnly || entry.name.ends_with("large") || entry.name.starts_with("batch_norm"))
      continue;
    Operands operands(false);
    operands.graph().set_outputs(entry.build(operands));
    for (int round = 0; round < 5; ++round) {
      std::vector<bool> batched;
      for (size_t i = 0; i < operands.feeds().size(); ++i) batched.push_back(round == 0 || random() % 2 == 0);
      SCOPED_TRACE(entry.name + " with " + ::testing::PrintToString(batched));
      expect_stacked_samples(operands.graph(), operands.feeds(), batched);
    }
  }
}

/// One more node on `x`, along a random axis.
Value random_step(Operands& o, Value x, std::mt19937& random) {
  if (x.rank() == 0) return broadcast_to(x, {2, 3});
  const int64_t axis = random() % x.rank();
  switch (random() % 14) {
    case 0: return move_axis(x, axis, random() % x.rank());
    case 1: return reshape(x, random() % 2 == 0 ? Shape{1, -1} : Shape{-1});
    case 2: return unsqueeze(x, axis);
    case 3: return squeeze(reduce(x, Combine::Max, {axis}), axis);
    case 4: return x - sum(x, {axis});
    case 5: return concat({x, o.input(x.shape())}, axis);
    case 6: return slice(x, axis, x.dim(axis) - 1, (x.dim(axis) + 1) / 2, -2);
    case 7: return pad(x, Shape(x.rank(), 0), Shape(x.rank(), x.size() < 50 ? 1 : 0), scalar_like(x, 2));
    case 8: return gather(x, o.indices(Shape(random() % 2, 2), x.dim(axis)), axis);
    case 9: return softmax(x, axis);
    case 10: return cumulate(x, Combine::Sum, axis);
    case 11: return x.rank() < 2 ? x : matmul(x, o.input({x.dim(-1), 3}));
    case 12: return top_k(x, 1, axis, true)[0];
    default: return x * o.input(Shape(x.shape().begin() + axis, x.shape().end()));
  }
}

TEST(Vectorize, RandomGraphsEqualTheirSamplesStacked) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Operands operands(false);
    Value x = operands.input({1 + seed % 2, 3, 2});
    for (int step = 0; step < 6; ++step) x = random_step(operands, x, random);
    operands.graph().set_outputs({x});
    std::vector<bool> batched = {true};
    while (batched.size() < operands.feeds().size()) batched.push_back(random() % 3 == 0);
    expect_stacked_samples(operands.graph(), operands.feeds(), batched);
  }
}

TEST(Vectorize, BatchNormSeesTheWholeBatch) {
  const auto build = [](Operands& o, int64_t batch) -> Graph& {
    const Value x = o.input({batch, 2, 2, 3});
    o.graph().set_outputs(batch_norm(x, o.weight({3}), o.weight({3}), 1e-5F));
    return o.graph();
  };
  Operands one(true);
  Operands all(true);
  const GraphPtr vectorized = passes::vectorize(build(one, 1), {true}, kCount);
  const std::vector<Tensor> want = reference_run(build(all, kCount), {random_tensor({kCount, 2, 2, 3}, 1)});
  const std::vector<Tensor> got = reference_run(*vectorized, all.feeds());
  for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(is_close(got[i], want[i], 1e-12));
}

TEST(Vectorize, SamplesDrawTheirOwnRandomNumbers) {
  Operands o(false);
  o.graph().set_outputs({random_uniform(o.input({}, 0, 99, DType::Int64), {1, 4}, 0)});
  const std::vector<double> drawn =
      to_doubles(reference_run(*passes::vectorize(o.graph(), {false}, kCount), o.feeds())[0]);
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 4 * kCount);
}

TEST(Vectorize, AddsNoNodeToAPlainNetwork) {
  Operands o(false);
  const Value image = o.input({1, 4, 4, 3});
  const Value features = relu(conv(image, o.input({5, 3, 1, 1}), {}) + o.input({5}));
  o.graph().set_outputs({softmax(matmul(reshape(sum(features, {1, 2}), {1, 5}), o.input({5, 2})) + o.input({2}), 1)});
  const GraphPtr vectorized = passes::vectorize(o.graph(), {true, false, false, false, false}, kCount);
  EXPECT_EQ(vectorized->nodes().size(), o.graph().nodes().size()) << to_string(*vectorized);
}

}  // namespace
}  // namespace burnish::testing
