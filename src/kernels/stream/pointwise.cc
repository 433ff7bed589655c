#include "kernels/stream/pointwise.h"

#include <numeric>
#include <utility>

#include "base/memory.h"
#include "kernels/stream/copy.h"

namespace burnish::kernels {
namespace {

/// Leaves room in the first-level cache for a few buffers.
constexpr int64_t kBufferedTile = 2048;
/// Without buffers, a tile is only the unit of work.
constexpr int64_t kPlainTile = kTaskElements;

size_t aligned(size_t bytes) { return round_up(static_cast<int64_t>(bytes), kAlignment); }

AroundAxis extent_of(const PointwiseProblem& problem) {
  const Shape& shape = problem.shape;
  const size_t begin = problem.reduced_results > 0 ? problem.reduce_begin : shape.size();
  const size_t end = problem.reduced_results > 0 ? problem.reduce_end : shape.size();
  return {element_count(shape, 0, begin), element_count(shape, begin, end), element_count(shape, end, shape.size())};
}

LoopNest loops_of(const PointwiseProblem& problem) {
  const Shape dense = dense_strides(problem.shape);
  Shape reduced;
  if (problem.reduced_results > 0) {
    reduced = problem.shape;
    std::fill(reduced.begin() + problem.reduce_begin, reduced.begin() + problem.reduce_end, 1);
    reduced = dense_strides(reduced);
    std::fill(reduced.begin() + problem.reduce_begin, reduced.begin() + problem.reduce_end, 0);
  }
  std::vector<const Shape*> strides = problem.input_strides;
  strides.insert(strides.end(), {&dense, problem.reduced_results > 0 ? &reduced : &dense});
  return {problem.shape, strides};
}

DType type_of(const PointwiseProblem& problem, int reg) {
  const int inputs = static_cast<int>(problem.input_types.size());
  return reg < inputs ? problem.input_types[reg] : problem.formula.instructions[reg - inputs].dtype;
}

/// With a transposed input, a tile needs enough rows to use the whole of each cache line that it reads.
int64_t min_tile(const LoopNest& loops, int inputs) {
  constexpr int64_t kRows = 16;
  constexpr int64_t kLongestRow = 4096;
  const int last = loops.rank() - 1;
  for (int k = 0; k < inputs && last > 0 && loops.size(last) <= kLongestRow; ++k) {
    if (loops.stride(last - 1, k) == 1 && loops.stride(last, k) > 1) return kRows * loops.size(last);
  }
  return 0;
}

/// Copies `entries` of `axis`, with all the axes inside it, to dense memory.
void gather_tile(const LoopNest& loops, int operand, int64_t size, int axis, int64_t entries, const std::byte* from,
                 std::byte* to) {
  const int last = loops.rank() - 1;
  const int64_t stride = loops.stride(axis, operand);
  if (axis == last) return copy_plane(size, from, to, {1, entries, 0, stride, 0, 1});
  const int64_t entry = loops.count(axis + 1, loops.rank());
  if (axis + 1 == last)
    return copy_plane(size, from, to, {entries, entry, stride, loops.stride(last, operand), entry, 1});
  for (int64_t i = 0; i < entries; ++i) {
    gather_tile(loops, operand, size, axis + 1, loops.size(axis + 1), from + i * stride * size, to + i * entry * size);
  }
}

}  // namespace

/// One task's state. Its memory starts with the slots; the rest is laid out by `lay_out_memory`.
class Pointwise::Worker {
 public:
  static size_t fixed_bytes(const Bytecode& code) {
    return aligned((code.ports - code.operands) * kSlotBytes + padding_bytes(code) + code.ports * sizeof(Port) +
                   code.inputs * sizeof(Buffered) + (code.inputs + 2) * sizeof(int64_t));
  }

  Worker(const Pointwise& kernel, std::span<std::byte* const> data, std::byte* memory)
      : kernel_(kernel),
        code_(kernel.code_),
        data_(data),
        memory_(memory),
        padding_(memory + (code_.ports - code_.operands) * kSlotBytes),
        ports_(reinterpret_cast<Port*>(padding_ + padding_bytes(code_))),
        buffered_(reinterpret_cast<Buffered*>(ports_ + code_.ports)),
        offsets_(reinterpret_cast<int64_t*>(buffered_ + code_.inputs)) {
    for (int k = 0; k < code_.operands; ++k) {
      const Operand& operand = kernel.operands_[k];
      const bool moves = operand.access == Access::Direct || operand.access == Access::Buffered;
      ports_[k] = {memory + operand.buffer, moves ? static_cast<int>(operand.size) : 0};
    }
    const auto inputs = data.first(code_.inputs);
    for (int k = code_.inputs; k < kernel.first_reduced_ && kernel.is_large_; ++k) {
      ports_[k].streams = std::find(inputs.begin(), inputs.end(), data[k]) == inputs.end();
    }
    for (int k = code_.operands; k < code_.ports; ++k) ports_[k] = {memory + (k - code_.operands) * kSlotBytes, 0};
    for (const auto& [port, size, bits] : code_.constants) fill_elements(size, &bits, ports_[port].base, kMaxStrip);
    std::fill_n(buffered_, code_.inputs, Buffered{});
  }

  /// Computes a tile, and returns the number of its elements.
  int64_t compute(int64_t tile) {
    const int64_t entries = locate(tile);
    for (int k = 0; k < code_.inputs; ++k) fetch(k, entries);
    for (int k = code_.inputs; k < kernel_.first_reduced_; ++k) {
      ports_[k].base = data_[k] + offsets_[code_.inputs] * ports_[k].step;
    }
    if (!code_.instructions.empty()) interpret(code_, ports_, entries * kernel_.entry_, padding_);
    return entries * kernel_.entry_;
  }

  /// Computes one part of the tiles that feed one set of accumulators.
  void reduce(int64_t task, std::byte* partials) {
    const auto [outer, length, inner] = kernel_.tiles_;
    const int64_t part = task / inner % kernel_.parts_;
    const int64_t first = task / inner / kernel_.parts_ * length * inner + task % inner;
    const Range steps = share_of(length, part, kernel_.parts_);
    const Reducer& reducer = *kernel_.reducer_;
    const int64_t totals = kernel_.extent_.outer * kernel_.extent_.inner;
    const auto total_size = static_cast<int64_t>(size_of(reducer.accumulator_type));
    for (int64_t step = steps.begin; step < steps.end; ++step) {
      const AroundAxis shape = shape_of_tile(compute(first + step * inner));
      const int64_t offset = offsets_[code_.inputs + 1];
      const int64_t count = shape.outer * shape.inner;
      for (int k = kernel_.first_reduced_; k < code_.operands; ++k) {
        const Operand& operand = kernel_.operands_[k];
        const int64_t row = (k - kernel_.first_reduced_) * kernel_.parts_ + part;
        std::byte* accumulators = memory_ + operand.accumulators;
        if (step == steps.begin) reducer.clear(accumulators, count);
        reducer.fold(ports_[operand.access == Access::Bypass ? operand.source : k].base, shape, accumulators);
        if (step + 1 < steps.end) continue;
        if (kernel_.parts_ == 1) {
          reducer.finish(accumulators, data_[k] + offset * operand.size, count);
        } else {
          std::copy_n(accumulators, count * total_size, partials + (row * totals + offset) * total_size);
        }
      }
    }
  }

 private:
  /// What an input's buffer holds.
  struct Buffered {
    const std::byte* source = nullptr;
    int64_t entries = 0;
  };

  /// Sets the offsets, and returns the number of the tile's entries.
  int64_t locate(int64_t tile) {
    const LoopNest& loops = kernel_.loops_;
    const int64_t length = loops.size(kernel_.axis_);
    const int64_t chunks = ceil_div(length, kernel_.chunk_);
    const int64_t first = tile % chunks * kernel_.chunk_;
    loops.locate(tile / chunks, kernel_.axis_, offsets_);
    for (int k = 0; k < code_.inputs + 2; ++k) offsets_[k] += first * loops.stride(kernel_.axis_, k);
    return std::min(kernel_.chunk_, length - first);
  }

  void fetch(int input, int64_t entries) {
    const Operand& operand = kernel_.operands_[input];
    std::byte* source = data_[input] + offsets_[input] * operand.size;
    if (operand.access == Access::Direct) {
      ports_[input].base = source;
      return;
    }
    if (buffered_[input].source == source && buffered_[input].entries >= entries) return;
    buffered_[input] = {source, entries};
    if (operand.access == Access::Uniform) return fill_elements(operand.size, source, ports_[input].base, kMaxStrip);
    gather_tile(kernel_.loops_, input, operand.size, kernel_.axis_, entries, source, ports_[input].base);
  }

  /// A tile of `count` elements as [kept, reduced, kept].
  AroundAxis shape_of_tile(int64_t count) const {
    const auto [outer, length, inner] = kernel_.extent_;
    if (length == 1 || count <= inner) return {1, 1, count};
    if (count <= length * inner) return {1, count / inner, inner};
    return {count / (length * inner), length, inner};
  }

  const Pointwise& kernel_;
  const Bytecode& code_;
  std::span<std::byte* const> data_;
  std::byte* memory_;
  std::byte* padding_;
  Port* ports_;
  Buffered* buffered_;
  int64_t* offsets_;
};

Pointwise::Pointwise(const PointwiseProblem& problem, int threads)
    : loops_(loops_of(problem)),
      first_reduced_(static_cast<int>(problem.input_types.size() + problem.formula.results.size()) -
                     problem.reduced_results),
      extent_(extent_of(problem)) {
  const int inputs = static_cast<int>(problem.input_types.size());
  const std::vector<int>& results = problem.formula.results;
  operands_.reserve(inputs + results.size());
  for (const DType dtype : problem.input_types) operands_.push_back({static_cast<int64_t>(size_of(dtype))});
  for (const int result : results) operands_.push_back({static_cast<int64_t>(size_of(type_of(problem, result)))});
  if (problem.reduced_results > 0) reducer_.emplace(problem.combine, type_of(problem, results.back()));
  const int64_t elements = loops_.count(0, loops_.rank());
  if (elements == 0) return;

  const int64_t least = min_tile(loops_, inputs);
  for (const int64_t limit : {kPlainTile, kBufferedTile}) {
    choose_tile(inputs, least, std::max(least, limit));
    for (int k = 0; k < inputs; ++k) operands_[k].access = access_of(k);
    for (size_t k = first_reduced_; k < operands_.size(); ++k) {
      const int source = results[k - inputs];
      // An output that is written may be the input's memory.
      const bool bypass = source < inputs && first_reduced_ == inputs && operands_[source].access != Access::Uniform;
      operands_[k].access = bypass ? Access::Bypass : Access::Buffered;
      operands_[k].source = source;
    }
    if (std::none_of(operands_.begin(), operands_.end(),
                     [](const Operand& o) { return o.access == Access::Buffered; })) {
      break;
    }
  }
  tiles_ = {loops_.count(0, axis_) * ceil_div(loops_.size(axis_), chunk_), 1, 1};
  if (reducer_) {
    Formula computed = problem.formula;
    for (size_t k = first_reduced_; k < operands_.size(); ++k) {
      if (operands_[k].access == Access::Bypass) computed.results[k - inputs] = -1;
    }
    code_ = assemble(computed, problem.input_types);
    split_reduction(threads);
  } else {
    code_ = assemble(problem.formula, problem.input_types);
  }
  is_large_ = bypasses_cache(elements, threads);
  if (is_large_) add_prefetches();
  workers_ = elements > kTaskElements ? threads : 1;
  lay_out_memory();
}

void Pointwise::choose_tile(int inputs, int64_t least, int64_t limit) {
  // Rows that are long and a whole number of strips need no buffer to join them, unless it is to reduce them. Shorter
  // ones will do for each input that is a slice, as a recurrent layer's gates are, since it would be copied for each
  // tile.
  const int last = loops_.rank() - 1;
  int64_t strips = 4;
  for (int k = 0; k < inputs && last > 0 && strips > 1; ++k)
    strips -= loops_.stride(last, k) == 1 && loops_.stride(last - 1, k) > loops_.size(last) ? 1 : 0;
  const auto stands_alone = [&](int64_t count) {
    return !reducer_ && count >= std::max<int64_t>(least, strips * kMaxStrip) && count % kMaxStrip == 0;
  };
  axis_ = last;
  entry_ = 1;
  while (axis_ > 0 && 2 * entry_ * loops_.size(axis_) <= limit && !stands_alone(entry_ * loops_.size(axis_))) {
    entry_ *= loops_.size(axis_--);
  }
  chunk_ = std::min(loops_.size(axis_), limit / entry_);
  if (chunk_ == loops_.size(axis_)) return;
  for (const int64_t strip : {kMaxStrip, kMaxStrip / 2}) {
    const int64_t whole_strips = strip / std::gcd(entry_, strip);
    if (whole_strips > chunk_) continue;
    chunk_ -= chunk_ % whole_strips;
    return;
  }
}

Pointwise::Access Pointwise::access_of(int input) const {
  bool dense = true;
  bool uniform = true;
  for (int axis = axis_; axis < loops_.rank(); ++axis) {
    dense = dense && loops_.stride(axis, input) == loops_.count(axis + 1, loops_.rank());
    uniform = uniform && loops_.stride(axis, input) == 0;
  }
  return dense ? Access::Direct : uniform ? Access::Uniform : Access::Buffered;
}

void Pointwise::split_reduction(int threads) {
  const int64_t tiles = tiles_.outer;
  const auto [outer, length, inner] = extent_;
  if (length == 1 || entry_ >= length * inner) return;
  tiles_ = entry_ >= inner ? AroundAxis{outer, tiles / outer, 1} : AroundAxis{outer, length, tiles / outer / length};
  // A part must have enough rows to repay the merging of its accumulators.
  constexpr int64_t kMinRows = 64;
  const int64_t wanted = task_count(outer * length * inner, threads) / (tiles_.outer * tiles_.inner);
  parts_ = std::clamp<int64_t>(std::min(wanted, length / kMinRows), 1, tiles_.length);
}

// The interpreter loads in bursts, and the hardware prefetcher idles through the arithmetic between them.
void Pointwise::add_prefetches() {
  constexpr int kBytesAhead = 2048;
  for (int k = 0; k < code_.inputs && !code_.instructions.empty(); ++k) {
    if (operands_[k].access != Access::Direct || operands_[k].size != sizeof(float)) continue;
    code_.instructions.insert(code_.instructions.begin(), {Opcode::Prefetch, k, kBytesAhead});
  }
}

void Pointwise::lay_out_memory() {
  const auto reserve = [this](size_t bytes) { return std::exchange(worker_bytes_, worker_bytes_ + aligned(bytes)); };
  const int64_t tile = chunk_ * entry_;
  reserve(Worker::fixed_bytes(code_));
  for (Operand& operand : operands_) {
    if (operand.access == Access::Uniform) operand.buffer = reserve(kMaxStrip * operand.size);
    if (operand.access == Access::Buffered) operand.buffer = reserve(tile * operand.size);
  }
  const int64_t totals = extent_.outer * extent_.inner;
  for (size_t k = first_reduced_; k < operands_.size(); ++k) {
    const size_t total_size = size_of(reducer_->accumulator_type);
    operands_[k].accumulators = reserve(std::min(tile, totals) * total_size);
    if (parts_ > 1) partials_bytes_ += aligned(parts_ * totals * total_size);
  }
}

void Pointwise::merge_parts(std::span<std::byte* const> operands, std::byte* partials, ThreadPool& pool) const {
  const int64_t totals = extent_.outer * extent_.inner;
  const size_t size = size_of(reducer_->accumulator_type);
  for (size_t k = first_reduced_; k < operands_.size(); ++k, partials += parts_ * totals * size) {
    pool.run_ranges(totals, grain_for(parts_), [&](int64_t begin, int64_t end, int) {
      std::byte* first = partials + begin * size;
      for (int64_t part = 1; part < parts_; ++part)
        reducer_->merge(first + part * totals * size, {1, 1, end - begin}, first);
      reducer_->finish(first, operands[k] + begin * operands_[k].size, end - begin);
    });
  }
}

void Pointwise::run(std::span<std::byte* const> operands, std::byte* scratch, ThreadPool& pool) const {
  if (tiles_.outer == 0) {
    for (size_t k = first_reduced_; k < operands_.size(); ++k) {
      uint64_t identity = 0;
      reducer_->finish(&reducer_->identity, &identity, 1);
      fill_elements(operands_[k].size, &identity, operands[k], extent_.outer * extent_.inner);
    }
    return;
  }
  const int64_t tasks = tiles_.outer * parts_ * tiles_.inner;
  const int64_t grain = workers_ == 1 ? tasks : parts_ > 1 ? 1 : grain_for(tiles_.length * chunk_ * entry_);
  pool.run_ranges(tasks, grain, [&](int64_t begin, int64_t end, int index) {
    Worker worker(*this, operands, scratch + partials_bytes_ + index * worker_bytes_);
    for (int64_t task = begin; task < end; ++task) {
      if (reducer_) {
        worker.reduce(task, scratch);
      } else {
        worker.compute(task);
      }
    }
    if (is_large_) finish_streaming();
  });
  if (parts_ > 1) merge_parts(operands, scratch, pool);
}

}  // namespace burnish::kernels
