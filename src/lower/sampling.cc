#include "lower/sampling.h"

#include "base/error.h"
#include "lower/arrays.h"

namespace burnish::lower {
namespace {

// Cubic interpolation along five axes.
constexpr size_t kMaxTerms = 1024;

}  // namespace

Taps linear_taps(Value position) {
  const Value before = floor(position);
  const Value fraction = position - before;
  return {{before, 1 - fraction}, {before + 1, fraction}};
}

Taps with_zeros_outside(Taps taps, Dim size) {
  for (auto& [index, weight] : taps) {
    weight = select(logical_and(greater_equal(index, 0.0), less(index, size)), weight, 0.0);
  }
  return taps;
}

Sampler::Sampler(Value images, Value image) : images_(images), image_(image) {
  require(element_count(images.shape(), 1, images.rank() - 1) > 0, "its images have no pixels");
}

Value Sampler::pixels(const Values& indices) const {
  Value row = image_;
  for (int64_t axis = 1; const Value index : indices) {
    const Dim size = images_.dim(axis++);
    row = row * size + minimum(maximum(cast(index, DType::Int64), 0.0), size - 1);
  }
  return gather(merge_axes(images_, 0, images_.rank() - 1), row, 0);
}

Values Sampler::terms(const std::vector<Taps>& axes) const {
  size_t count = 1;
  for (const Taps& taps : axes) {
    count *= taps.size();
    require(count <= kMaxTerms, "it may read {} pixels for one position at most", kMaxTerms);
  }
  Values terms;
  for (size_t term = 0; term < count; ++term) {
    Values indices;
    Value weight;
    for (size_t choice = term; const Taps& taps : axes) {
      const Tap& tap = taps[choice % taps.size()];
      choice /= taps.size();
      indices.push_back(tap.index);
      weight = weight ? weight * tap.weight : tap.weight;
    }
    terms.push_back(pixels(indices) * unsqueeze(cast(weight, images_.dtype()), -1));
  }
  return terms;
}

Value Sampler::interpolate(const std::vector<Taps>& axes) const {
  Value total;
  for (const Value term : terms(axes)) total = total ? total + term : term;
  return total;
}

}  // namespace burnish::lower
