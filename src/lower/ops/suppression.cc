// NonMaxSuppression, which runs on the host.
#include <algorithm>

#include "base/box.h"
#include "graph/sizes.h"
#include "lower/arrays.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

/// Corners come with y first, and centres with x. Overlaps are the same either way.
Box read_box(const float* numbers, bool is_centred) {
  const float a = numbers[0], b = numbers[1], c = numbers[2], d = numbers[3];
  if (is_centred) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

bool overlaps(const Box& a, const Box& b, float threshold) { return overlap(a, b) > std::max(threshold, 0.F); }

struct Suppression {
  int64_t most = 0;
  float overlap = 0;
  std::optional<float> min_score;
  bool is_centred = false;

  /// The boxes that stay, the best first.
  std::vector<int64_t> select(const float* boxes, std::span<const float> scores) const {
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (min_score ? scores[i] > *min_score : !std::isnan(scores[i])) candidates.push_back(i);
    }
    const auto is_worse = [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] < scores[b] : a > b; };
    std::make_heap(candidates.begin(), candidates.end(), is_worse);
    std::vector<int64_t> selected;
    std::vector<Box> kept;
    for (; !candidates.empty() && std::ssize(kept) < most; candidates.pop_back()) {
      std::pop_heap(candidates.begin(), candidates.end(), is_worse);
      const Box box = read_box(boxes + 4 * candidates.back(), is_centred);
      if (std::any_of(kept.begin(), kept.end(), [&](const Box& other) { return overlaps(box, other, overlap); }))
        continue;
      kept.push_back(box);
      selected.push_back(candidates.back());
      if (kept.size() % 1024 == 0) poll_interrupt();
    }
    return selected;
  }
};

/// The operands are the boxes, the scores, the most boxes for each class, the overlap, and perhaps the least score. The
/// results are rows of image, class and box, and how many of the rows are used.
template <bool kIsCentred>
void suppress(std::span<const Tensor> operands, std::span<Tensor> results) {
  Suppression rule{operands[2].values<int64_t>()[0], operands[3].values<float>()[0], {}, kIsCentred};
  if (operands.size() > 4) rule.min_score = operands[4].values<float>()[0];
  const Shape& shape = operands[1].shape();
  const std::span<int64_t> triples = results[0].values<int64_t>();
  size_t used = 0;
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const int64_t image = row / shape[1];
    const float* boxes = operands[0].values<float>().data() + image * shape[2] * 4;
    for (const int64_t box : rule.select(boxes, operands[1].values<float>().subspan(row * shape[2], shape[2]))) {
      for (const int64_t index : {image, row % shape[1], box}) triples[used++] = index;
    }
  }
  results[1].values<int64_t>()[0] = static_cast<int64_t>(used / 3);
}

Value lower_non_max_suppression(const Context& node) {
  Graph& graph = node.graph();
  const Dims shape = node.input(1, 3).shape();  // images, classes, boxes
  require(node.input(0).shape() == Dims{shape[0], shape[2], 4}, "it needs 4 numbers for each box that has a score");
  const auto is_given = [&](size_t index) { return node.has_input(index) && node.input(index).size() > 0; };
  const auto real = [&](size_t index) { return cast(as_scalar(node.input(index)), DType::Float32); };
  const Dim most = std::min(is_given(2) ? node.host_size(2) : Dim(0), shape[2]);
  if (most <= 0 || element_count(shape) == 0) return full(graph, DType::Int64, {0, 3}, 0);

  Values operands = {cast(node.input(0), DType::Float32), cast(node.input(1), DType::Float32),
                     sizes_tensor(graph, DType::Int64, {}, {most}),
                     is_given(3) ? real(3) : scalar(graph, DType::Float32, 0)};
  if (is_given(4)) operands.push_back(real(4));
  const std::vector<Type> types = {{DType::Int64, {shape[0] * shape[1] * most, 3}}, {DType::Int64, {}}};
  const Values results =
      graph.add(Op::HostCall,
                node.flag("center_point_box") ? HostCallAttrs{"suppress centred boxes", suppress<true>, types}
                                              : HostCallAttrs{"suppress boxes", suppress<false>, types},
                operands);
  node.walker().hold({results[0]});
  return slice(results[0], 0, 0, node.host_size(results[1]));
}

const Family kSuppressionFamily("Regions", {{"NonMaxSuppression",
                                             lower_non_max_suppression,
                                             {.types = always<ElementType::Int64>, .differentiable = false}}});

}  // namespace
}  // namespace burnish::lower
