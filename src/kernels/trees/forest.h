// Ensembles of decision trees. See docs/contributing/tree-kernel.md.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/scalar_function.h"
#include "base/thread_pool.h"

namespace burnish::kernels {

/// Trees as a file describes them. Every index must be in range. Subtrees may be shared.
struct Trees {
  /// In the order of TreeEnsemble's `nodes_modes`.
  enum class Test { LessEqual, Less, GreaterEqual, Greater, Equal, NotEqual, Member };
  /// The index of a branch, or the complement of a leaf's.
  using Link = std::int32_t;

  struct Branch {
    Test test = Test::LessEqual;
    /// Whether NaN passes the test. It always passes NotEqual.
    bool passes_missing = false;
    std::int32_t feature = 0;
    /// For Member, the index of its set.
    std::int32_t set = 0;
    Link if_true = 0;
    Link if_false = 0;
    double threshold = 0;
  };

  struct Weight {
    std::int32_t leaf = 0;
    std::int32_t target = 0;
    double value = 0;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<double>> sets;
  std::int32_t leaves = 0;
  std::vector<Weight> weights;
  std::int32_t targets = 1;
  /// Sum, Min or Max. A target that gets no weight is 0.
  Combine combine = Combine::Sum;
};

/// Trees in the form in which they run. Safe from many threads.
class Forest {
 public:
  /// `dtype` is float32 or float64, and must hold the thresholds exactly. Throws Error for a cycle.
  static std::shared_ptr<const Forest> build(const Trees& trees, DType dtype);
  virtual ~Forest() = default;

  /// How many a row must have at least.
  virtual std::int64_t features() const = 0;
  /// From x [rows, features] to scores [rows, targets]. The trees count in their order, whatever the batch or the pool.
  virtual void score(const Tensor& x, Tensor& scores, ThreadPool& pool) const = 0;
};

}  // namespace burnish::kernels
