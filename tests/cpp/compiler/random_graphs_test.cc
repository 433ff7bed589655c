// Whatever graph is built, the passes, the schedule and the memory plan must not change its results.
#include <random>

#include "autodiff/autodiff.h"
#include "compiler/graphs.h"
#include "passes/passes.h"

namespace burnish::testing {
namespace {

class RandomGraph : public Sample {
 public:
  explicit RandomGraph(unsigned number) : random_(number) {
    values_ = {input({size(), size(), size(), size()})};
    for (int steps = 3 + below(14); steps > 0; --steps) {
      const Value next = step(below(3) > 0 ? values_.back() : any());
      if (next.size() <= 2000 && next.rank() >= 1 && next.rank() <= 6) values_.push_back(next);
    }
    const int axis = below(values_.back().rank());
    if (below(2) == 0) values_.back() = slice(values_.back(), axis, below(values_.back().dim(axis)), 1);
    graph->set_outputs({values_.back(), any()});
  }

  /// The offset keeps results that cancel to zero from being judged by their rounding errors alone.
  void finish(Graph& target, bool with_gradients) const {
    Values outputs = target.outputs();
    if (with_gradients) {
      const Values seeds = {target.constant(random_tensor(outputs[0].shape(), 1)), outputs[1]};
      for (const Value gradient : autodiff::gradients(outputs, seeds, target.inputs())) {
        if (gradient)
          outputs.insert(outputs.end(), concat({reshape(gradient, {-1}), full(target, DType::Float32, {1}, 1)}, 0));
      }
    }
    target.set_outputs(outputs);
  }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  int64_t size() { return std::array{1, 2, 3, 4, 6}[below(5)]; }
  Value any() { return values_[below(values_.size())]; }
  Value stored(const Shape& shape) { return below(2) == 0 ? input(shape) : constant(shape); }

  Value partner(Value x) {
    for (int tries = 0; tries < 3; ++tries) {
      if (const Value other = any(); other.shape() == x.shape()) return other;
    }
    Shape shape(x.shape().begin() + below(x.rank() + 1), x.shape().end());
    for (int64_t& length : shape) length = below(3) == 0 ? 1 : length;
    return stored(shape);
  }

  Value regrouped(Value x) {
    Shape shape = x.shape();
    const int axis = below(shape.size());
    if (axis > 0 && below(2) == 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      const int64_t factor = std::gcd(shape[axis], size());
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis, factor);
    }
    return reshape(x, shape);
  }

  Value layer(Value x) {
    const int64_t channels = x.dim(-1);
    const Window window{.size = 3, .pad_before = 1, .pad_after = 1};
    const int64_t width = below(2) == 0 ? channels : size();
    Value y = x.rank() == 4 ? conv(x, stored({width, channels, 3, 3}) * 0.3, {window, window})
              : x.rank() >= 2
                  ? matmul(x, below(2) == 0 ? stored({channels, width}) : transposed(stored({width, channels})))
                  : x;
    if (below(2) == 0) y = y * stored({y.dim(-1)});
    if (below(2) == 0) y = y + stored({y.dim(-1)});
    if (below(4) == 0) y = batch_norm(y, input({y.dim(-1)}), input({y.dim(-1)}), 0.1F)[0];
    if (below(2) == 0) y = y + partner(y);
    return below(2) == 0 ? tanh(y) : y * sigmoid(y);
  }

  Value step(Value x) {
    const int axis = below(x.rank());
    switch (below(15)) {
      case 0:
      case 1: {
        Axes order = axis_range(0, x.rank());
        for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[below(i + 1)]);
        return transpose(x, order);
      }
      case 2:
      case 3: return regrouped(x);
      case 4:
        return below(2) == 0 ? flip(x, axis)
                             : slice(x, axis, x.dim(axis) > 1 ? 1 : 0, std::max<int64_t>(x.dim(axis) / 2, 1), 2);
      case 5: return concat({tanh(x), broadcast_to(partner(x), x.shape()), x}, axis);
      case 6: {
        Shape before(x.rank(), 0);
        before[axis] = 1;
        return pad(x, before, before, scalar_like(x, below(2)));
      }
      case 7: return gather(x, integers(*graph, {-1, 0, 0}), axis);
      case 8: return sum(x * x, {axis, below(x.rank())}) * 0.1;
      case 9: return x * partner(x);
      case 10: return x - mean(x * partner(x), {axis}) + 1;
      case 11: return softmax(x, axis);
      case 12: return layer_norm(x, {}, {}, 0.1F) * stored({x.dim(-1)}) + stored({x.dim(-1)}) + x;
      default: return layer(x);
    }
  }

  std::mt19937 random_;
  Values values_;
};

TEST(RandomGraphs, CompiledProgramsFollowTheReference) {
  const std::shared_ptr<Runtime> runtime = engine::open_runtime({.threads = 2});
  for (unsigned number = 0; number < 1500 && !HasFailure(); ++number) {
    const RandomGraph sample(number);
    SCOPED_TRACE("graph " + std::to_string(number));
    const GraphPtr simple = passes::simplify(*sample.graph);
    sample.finish(*simple, number % 2 == 1);
    sample.finish(*sample.graph, number % 2 == 1);
    sample.expect_same_results(engine::compile(*simple, *runtime)->run(sample.feeds), 2e-4);
    if (HasFailure()) ADD_FAILURE() << to_string(*sample.graph) << to_string(*passes::fuse(*simple));
  }
}

}  // namespace
}  // namespace burnish::testing
