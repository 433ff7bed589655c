// Live heap bytes before and after long use. The margin is for the blocks that malloc itself holds on to.
#include <malloc.h>

#include "burnish/session.h"
#include "burnish/trainer.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

/// How much more of the heap is in use after `count` calls, once 200 others have filled the caches.
int64_t heap_growth(int count, const std::function<void(int)>& call) {
  const auto in_use = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  for (int i = 0; i < 200; ++i) call(i);
  const int64_t before = in_use();
  for (int i = 0; i < count; ++i) call(i);
  return in_use() - before;
}

Model one_layer() {
  return Model::from_text(R"(
    ir_version: 8 opset_import { version: 17 }
    graph {
      node { op_type: "MatMul" input: ["x", "w"] output: "h" }
      node { op_type: "Tanh" input: "h" output: "y" }
      initializer { name: "w" data_type: 1 dims: [2, 2] float_data: [1, 2, 3, 4] }
      input { name: "x" type { tensor_type { elem_type: 1 shape { dim { dim_param: "N" } dim { dim_value: 2 } } } } }
      output { name: "y" type { tensor_type { elem_type: 1 } } }
    })");
}

TensorMap rows(int64_t count) { return {{"x", Tensor(DType::Float32, {count, 2})}}; }

TEST(Leaks, NoneInAMillionRuns) {
  const Session session(one_layer());
  const TensorMap feeds = rows(3);
  EXPECT_LT(heap_growth(1'000'000, [&](int) { session.run(feeds); }), 64 << 10);
}

TEST(Leaks, NoneOverMoreShapesThanASessionKeeps) {
  const Session session(one_layer());
  EXPECT_LT(heap_growth(2000, [&](int i) { session.run(rows(1 + i % 100)); }), 64 << 10);
}

TEST(Leaks, NoneInTenThousandSteps) {
  Trainer trainer(one_layer(), {.optimizer = AdamW{}});
  const Tensor classes({3}, std::vector<int64_t>{0, 1, 1});
  EXPECT_LT(heap_growth(10'000, [&](int) { trainer.step(rows(3), classes); }), 64 << 10);
}

}  // namespace
}  // namespace burnish::testing
