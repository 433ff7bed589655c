#include "train/optimizer/update_guard.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "graph/ops.h"

namespace burnish::training {
namespace {

enum Flag { kHasBatch, kMarksStatistics, kChecks, kFlagCount };
enum Term { kScale, kScaleOnFailure, kClipNorm, kTermCount };

/// The squares of a finite gradient can overflow. At this scale they cannot, in a tensor of any size.
constexpr double kShrink = 0x1p-85;
/// Added first, so that no shrunken square is subnormal, which is slow. It is negligible in a sum that overflows.
constexpr double kLift = 0x1p23;

Value is_finite(Value x) { return less(abs(x), std::numeric_limits<double>::infinity()); }

}  // namespace

UpdateGuard::UpdateGuard(Runtime& runtime, const std::vector<Gradient>& gradients, const RunningStatistics& statistics)
    : device_(runtime.device()),
      count_(std::ssize(gradients)),
      controls_(runtime, {DType::Float32, {kFlagCount + count_ * kTermCount}}),
      fault_(runtime, {DType::Int32, {}}),
      sums_(runtime, {DType::Float32, {2, count_}}),
      passed_(runtime, {DType::Bool, {}}),
      moves_(runtime, {DType::Bool, {count_}}),
      scales_(runtime, {DType::Float32, {count_}}),
      first_non_finite_(runtime, {DType::Float32, {}}),
      measurement_(runtime, "the optimizer's norm"),
      decision_(runtime, "the step's checks") {
  if (gradients.empty()) return;
  sums_.clear();
  add_measurement(gradients);
  add_decision(gradients, statistics);
}

void UpdateGuard::add_measurement(const std::vector<Gradient>& gradients) {
  for (int64_t i = 0; i < count_; ++i) {
    const DeviceTensor& values = gradients[i].values;
    if (values.size() == 0) continue;
    const Value gradient = cast(measurement_.read(values.part(0, {values.size()})), DType::Float32);
    if (gradients[i].clip_group < 0) {
      measurement_.write(sums_.part(i), sum(gradient * 0, {0}));
      continue;
    }
    // With a first step in common, both sums are fused into one pass.
    const Value magnitude = abs(gradient);
    const Value shrunken = (magnitude + kLift) * kShrink;
    measurement_.write(sums_.part(i), sum(shrunken * shrunken, {0}));
    measurement_.write(sums_.part(count_ + i), sum(magnitude * magnitude, {0}));
  }
}

void UpdateGuard::add_decision(const std::vector<Gradient>& gradients, const RunningStatistics& statistics) {
  const auto flag = [&](Flag which) { return cast(decision_.read(controls_.part(which)), DType::Bool); };
  const auto term = [&](Term which) { return decision_.read(controls_.part(kFlagCount + which * count_, {count_})); };
  const Value sums = reshape(decision_.read(sums_), {2, count_});
  const Value live = decision_.read(statistics.live());
  const Value candidates = select(flag(kHasBatch), decision_.read(statistics.proposed()), live);
  const Value number = select(flag(kChecks), find_non_finite(gradients, statistics, sums, candidates), 0);
  const Value is_clean = equal(number, 0);
  const Value has_no_fault = equal(decision_.read(fault_), 0);
  decision_.write(first_non_finite_, number);
  decision_.write(passed_, logical_and(is_clean, has_no_fault));

  const Value marked = select(flag(kMarksStatistics), live, decision_.read(statistics.before_group()));
  decision_.write_if(has_no_fault, statistics.live(), select(is_clean, candidates, marked));
  decision_.write(statistics.before_group(), marked);

  const Value scales = select(is_clean, term(kScale), term(kScaleOnFailure));
  decision_.write(moves_, logical_and(has_no_fault, greater(scales, 0)));
  const Value limits = clipping_limits(gradients, sums, term(kClipNorm));
  decision_.write(scales_, limits ? minimum(scales, limits) : scales);
}

// A NaN spreads forward through the statistics and backward through the gradients. So the first statistic and the last
// gradient that have one are nearest to its source. Tensors are numbered so that the highest number is the one to name.
Value UpdateGuard::find_non_finite(const std::vector<Gradient>& gradients, const RunningStatistics& statistics,
                                   Value sums, Value candidates) {
  std::vector<float> numbers;
  const auto name = [&](std::string non_finite, int64_t elements) {
    numbers.insert(numbers.end(), elements, static_cast<float>(tensor_names_.size()));
    tensor_names_.push_back(std::move(non_finite));
  };
  for (auto part = statistics.parts().rbegin(); part != statistics.parts().rend(); ++part) {
    name(fmt::format("the statistic \"{}\"", part->first), element_count(part->second.shape));
  }
  std::ranges::reverse(numbers);
  for (const Gradient& gradient : gradients) name(fmt::format("the gradient of \"{}\"", gradient.weight), 1);

  const Value checked = concat({candidates, reshape(slice(sums, 0, 0, 1), {count_})}, 0);
  const Value found = select(is_finite(checked), 0, decision_.constant(Tensor(checked.shape(), numbers)));
  return reshape(reduce(found, Combine::Max, {0}), {});
}

/// For each weight, the greatest scale that keeps its group within its norm. Absent if nothing is clipped.
Value UpdateGuard::clipping_limits(const std::vector<Gradient>& gradients, Value sums, Value clip_norms) {
  const int groups = std::ranges::max_element(gradients, {}, &Gradient::clip_group)->clip_group + 1;
  if (groups == 0) return {};
  Tensor members(DType::Bool, {groups, count_});
  for (int64_t i = 0; i < count_; ++i) {
    if (gradients[i].clip_group >= 0) members.values<bool>()[gradients[i].clip_group * count_ + i] = true;
  }
  const Value is_member = decision_.constant(members);
  const Value by_group = sum(select(is_member, unsqueeze(sums, 1), 0), {2});
  // A weight in no group gets 0 here, and so no limit.
  const Value norms = sqrt(sum(select(is_member, by_group, 0), {1}));
  const Value shrunken = reshape(slice(norms, 0, 0, 1), {count_});
  const Value plain = reshape(slice(norms, 0, 1, 1), {count_});
  return select(is_finite(plain), clip_norms / plain, clip_norms * kShrink / shrunken);
}

void UpdateGuard::compile() {
  measurement_.compile();
  decision_.compile();
}

void UpdateGuard::start(const Controls& controls, Transfers& transfers, const RunHooks& hooks) {
  Tensor table(DType::Float32, controls_.type().shape);
  const std::span<float> flags = table.values<float>();
  flags[kHasBatch] = controls.has_batch ? 1 : 0;
  flags[kMarksStatistics] = controls.marks_statistics ? 1 : 0;
  flags[kChecks] = controls.checks ? 1 : 0;
  const std::span<float> terms = flags.subspan(kFlagCount);
  for (size_t i = 0; i < controls.terms.size(); ++i) {
    terms[kScale * count_ + i] = controls.terms[i].scale;
    terms[kScaleOnFailure * count_ + i] = controls.terms[i].scale_on_failure;
    terms[kClipNorm * count_ + i] = controls.terms[i].clip_norm;
  }
  transfers.write(controls_, table);
  device_.write_fault(fault_.address());
  if (controls.checks) measurement_.run(hooks);
  decision_.run(hooks);
}

const std::string& UpdateGuard::name_of(const Tensor& number) const {
  return tensor_names_.at(static_cast<size_t>(number.values<float>().front()));
}

}  // namespace burnish::training
