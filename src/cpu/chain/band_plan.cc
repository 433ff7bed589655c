#include "cpu/chain/band_plan.h"

#include <functional>
#include <numeric>

namespace burnish::cpu {
namespace {

using StepKind = ChainStep::Kind;

bool makes_only_inner_images(const Chain& chain, const ChainStep& step) {
  return std::ranges::all_of(step.results,
                             [&](int value) { return value == ChainStep::kAbsent || chain.is_inner(value); });
}

bool is_dense_convolution(const ChainStep& step) { return step.is_convolution() && step.groups == 1; }

/// Whether a segment begins by multiplying rows that the one before it multiplies too.
bool repeats_products(const Chain& chain) {
  const auto product = std::ranges::find_if(chain.steps, is_dense_convolution);
  return product != chain.steps.end() &&
         std::any_of(product + 1, chain.steps.end(), std::mem_fn(&ChainStep::has_window));
}

/// As many as let a band stay in the cache, but leave a GEMM enough rows to repay reading its weights. Inputs and
/// outputs only pass through, and count half.
int64_t wanted_bands(const Chain& chain) {
  constexpr int64_t kWeightsPerPixel = 256;
  std::vector<int64_t> floats(chain.values.size());
  int64_t most = INT64_MAX;
  for (const ChainStep& step : chain.steps) {
    const auto count = [&](int value) {
      floats[value] = element_count(chain.values[value], 1, 4) / (chain.is_inner(value) ? 1 : 2);
    };
    for (size_t slot = 0; slot < step.operands.size(); ++slot) {
      if (step.reads_image(slot)) count(step.operands[slot]);
    }
    if (step.writes_image(0)) count(step.results[0]);
    if (!is_dense_convolution(step)) continue;
    const int64_t pixels = element_count(chain.domain_of(step), 1, 3);
    most = std::min(most, ceil_div(pixels * kWeightsPerPixel, element_count(chain.filters_of(step))));
  }
  return std::clamp<int64_t>(ceil_div(std::reduce(floats.begin(), floats.end()), chain.band_floats), 1, most);
}

Range hull(Range a, Range b) {
  if (a.size() <= 0 || b.size() <= 0) return a.size() > 0 ? a : b;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

/// Goes from the last step to the first. One that writes to memory takes its even share of the rows; any other computes
/// what its readers need and its buffer lacks. `held` is what the buffers have from the band before.
BandPlan::Band plan_band(const Chain& chain, int64_t index, int64_t count, const std::vector<Range>& held) {
  BandPlan::Band band{std::vector<Range>(chain.steps.size()), held, {}};
  for (const Range rows : held) band.kept.push_back(rows.size());
  std::vector<Range> needed(held.size());
  for (size_t i = chain.steps.size(); i-- > 0;) {
    const ChainStep& step = chain.steps[i];
    Range rows = kernels::share_of(chain.domain_of(step)[1], index, count);
    Range holds = rows;
    if (makes_only_inner_images(chain, step)) {
      const Range old = held[step.results[0]];
      rows = holds =
          hull(needed[step.results[0]],
               step.is_convolution() && step.results[1] != ChainStep::kAbsent ? needed[step.results[1]] : Range{});
      if (rows.size() <= 0) continue;
      if (old.begin <= rows.begin && rows.begin < old.end) {
        holds.end = std::max(old.end, rows.end);
        rows = {old.end, holds.end};
      }
    }
    band.computed[i] = rows;
    for (const int value : step.results) {
      if (!chain.is_inner(value)) continue;
      band.held[value] = holds;
      band.kept[value] = holds.size() - rows.size();
    }
    for (size_t slot = 0; slot < step.operands.size() && rows.size() > 0; ++slot) {
      if (!step.reads_image(slot)) continue;
      Range& need = needed[step.operands[slot]];
      need = hull(need, slot == 0 ? source_rows(chain, step, rows) : rows);
    }
  }
  return band;
}

}  // namespace

Range source_rows(const Chain& chain, const ChainStep& step, Range rows) {
  const Window& window = step.rows;
  const int64_t height = chain.values[step.operands[0]][1];
  if (step.kind == StepKind::ConvInputGrad) {
    const int64_t lowest = std::max<int64_t>(rows.begin + window.pad_before - window.span() + 1, 0);
    return {ceil_div(lowest, window.stride), std::min(height, (rows.end - 1 + window.pad_before) / window.stride + 1)};
  }
  return {std::max<int64_t>(rows.begin * window.stride - window.pad_before, 0),
          std::min(height, (rows.end - 1) * window.stride - window.pad_before + window.span())};
}

BandPlan::BandPlan(const Chain& chain, int threads) : batch(chain.domain_of(chain.steps[0])[0]) {
  int64_t height = INT64_MAX;
  for (const ChainStep& step : chain.steps) height = std::min(height, chain.domain_of(step)[1]);
  // Spare tasks let a slow thread be helped, but each repeats some rows.
  const int64_t tasks = threads == 1 ? 1 : threads * (repeats_products(chain) ? 1 : 4);
  const int64_t wanted = wanted_bands(chain);
  segments = std::max(ceil_div(threads, batch), std::min(wanted, ceil_div(tasks, batch)));
  while (batch * segments % threads != 0 && batch * segments < 4 * threads) ++segments;
  segments = std::min(segments, height);
  parts = std::min(batch * segments, threads == 1 ? int64_t{1} : int64_t{8} * threads);

  const int64_t each = std::min(ceil_div(wanted, segments), height / segments);
  const std::vector<Range> nothing(chain.values.size());
  for (int64_t index = 0; index < segments * each; ++index) {
    bands.push_back(plan_band(chain, index, segments * each, index % each == 0 ? nothing : bands.back().held));
  }
}

}  // namespace burnish::cpu
