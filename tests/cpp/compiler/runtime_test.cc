#include "compiler/graphs.h"
#include "runtime/schedule.h"
#include "runtime/view.h"

namespace burnish::testing {
namespace {

class Programs : public ::testing::Test, public Sample {
 protected:
  std::shared_ptr<const Program> compiled(const Values& outputs, const std::vector<InPlace>& in_place = {}) {
    graph->set_outputs(outputs);
    return engine::compile(*graph, *runtime, in_place);
  }

  /// Runs with output i over input i.
  std::vector<Tensor> updated(const Values& outputs) {
    std::vector<InPlace> pairs;
    std::vector<Tensor> state;
    std::vector<BufferPtr> buffers;
    std::vector<Address> addresses;
    for (const Tensor& feed : feeds) {
      pairs.push_back({state.size(), state.size()});
      addresses.push_back({buffers.emplace_back(runtime->device().upload(state.emplace_back(feed.clone()))).get()});
    }
    compiled(outputs, pairs)->run(addresses, addresses);
    return state;
  }

  std::shared_ptr<Runtime> runtime = engine::open_runtime({.threads = 2});
};

TEST_F(Programs, AChainRunsInTheMemoryOfTwoValues) {
  Value x = input({64, 64});
  for (int i = 0; i < 20; ++i) x = softmax(cumulate(x, Combine::Sum, 0), 1);
  EXPECT_LE(compiled({x})->arena_bytes(), 2 * feeds[0].bytes() + 4096);
}

TEST_F(Programs, AnUpdateInPlaceNeedsNoCopy) {
  const Value weight = input({300, 300});
  const Value velocity = input({300, 300}) * 0.9 + weight;
  expect_same_results(updated({weight - velocity * 0.1, velocity}), 1e-6);
  EXPECT_LT(compiled(graph->outputs(), {{0, 0}, {1, 1}})->arena_bytes(), feeds[0].bytes() / 4);
}

TEST_F(Programs, UpdatesInPlaceReadTheOldValues) {
  const Values state = {input({5, 5}), input({5, 5}), input({5, 5}), input({5, 5})};
  expect_same_results(updated({state[1], state[0], transposed(state[2]) + state[3], matmul(state[2], state[3])}), 1e-6);
}

TEST_F(Programs, InputsConstantsAndRepeatsMayBeOutputs) {
  const Value x = input({2, 3});
  const Value y = exp(x);
  expect_same_results(compiled({x, y, y, transposed(y), constant({4}), slice(y, 0, 0, 0)})->run(feeds), 1e-6);
}

TEST_F(Programs, AttentionWritesItsGradientsIntoTheirConcat) {
  // With an odd number of heads, the threads share a head's queries.
  for (const Shape& shape : {Shape{2, 9, 2, 8}, Shape{1, 40, 3, 7}, Shape{3, 1, 1, 5}}) {
    const AttentionAttrs attrs{0.5F};
    const Values x = {input(shape), input(shape), input(shape)};
    const Values y = graph->add(Op::Attention, attrs, x);
    Values parts = graph->add(Op::AttentionGrad, attrs, {input(shape), x[0], x[1], x[2], {}, y[0], y[1]});
    for (Value& part : parts) part = unsqueeze(part, 2);
    const auto program = compiled({concat(parts, 2)});
    expect_same_results(program->run(feeds), 1e-5);
    EXPECT_EQ(make_schedule(*graph, runtime->device(), {}).operations.size(), 2);
  }
}

TEST_F(Programs, AKernelsErrorNamesItsNode) {
  graph->set_origin(std::make_shared<const std::string>("Gather node \"lookup\""));
  const auto program = compiled({gather(input({3}), integers(*graph, {0, 3}), 0)});
  EXPECT_THAT([&] { program->run(feeds); }, FailsWith("lookup"));
}

TEST(Views, AReshapeKeepsStridesOnlyWhereItCan) {
  const OpenView columns = transposed_view(dense_view({DType::Float32, {4, 6}}), {1, 0});
  EXPECT_EQ(reshaped_view(columns, {2, 3, 2, 2})->strides.example(), (Shape{3, 1, 12, 6}));
  EXPECT_FALSE(reshaped_view(columns, {24}));
  EXPECT_FALSE(reshaped_view(columns, {4, 6}));
}

TEST(Graphs, OperandsThatDoNotFitAreRefused) {
  Sample sample;
  const Value x = sample.input({2, 3});
  EXPECT_THAT([&] { reshape(x, {4, -1}); }, FailsWith("cannot reshape [2, 3]"));
  EXPECT_THAT([&] { x + sample.input({2}); }, FailsWith("do not broadcast"));
  EXPECT_THAT([&] { slice(x, 1, 2, 2); }, FailsWith("outside"));
  EXPECT_THAT([&] { broadcast_to(x, {int64_t{1} << 62, 2, 3}); }, FailsWith("limit"));
}

}  // namespace
}  // namespace burnish::testing
