// Runs a Chain. A task takes its bands through all steps, one band after another, and keeps the inner images' rows in
// its worker's scratch memory.
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "cpu/chain/stage.h"

namespace burnish::cpu {
namespace {

size_t reserve_lines(size_t& total, size_t bytes) {
  return std::exchange(total, total + round_up(static_cast<int64_t>(bytes), kAlignment));
}

class ChainKernel final : public Kernel {
 public:
  explicit ChainKernel(const Request& request)
      : chain_(request.operation.attrs<ChainAttrs>().chain),
        pool_(request.pool),
        plan_(*chain_, pool_.size()),
        lines_(chain_->values.size()) {
    const size_t count = lines_.size();
    reserve_lines(shared_bytes_, count * sizeof(float*));
    reserve_lines(worker_bytes_, count * sizeof(float*));
    size_t own_bytes = 0;
    for (size_t index = 0; index < chain_->steps.size(); ++index) {
      const ChainStep& step = chain_->steps[index];
      const StageRequest own{request, *chain_, plan_, index, serial_};
      stages_.push_back(step.is_convolution() ? compile_convolution_stage(own) : compile_channel_stage(own));
      shared_offsets_.push_back(reserve_lines(shared_bytes_, stages_.back()->shared_bytes()));
      own_bytes = std::max(own_bytes, stages_.back()->own_bytes());
      find_lines(step);
    }
    share_prefetches();
    own_offset_ = reserve_lines(worker_bytes_, own_bytes);
    for (size_t value = 0; value < count; ++value) {
      int64_t rows = 0;
      for (const BandPlan::Band& band : plan_.bands) rows = std::max(rows, band.held[value].size());
      buffer_offsets_.push_back(reserve_lines(worker_bytes_, rows * lines_[value] * sizeof(float)));
    }
  }

  std::string name() const override {
    std::string text = "chain";
    for (const StagePtr& stage : stages_) text += (&stage == stages_.data() ? " " : ", ") + std::string(stage->name());
    return text;
  }
  size_t scratch_bytes() const override { return shared_bytes_ + pool_.size() * worker_bytes_; }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    auto* const shared = scratch.as<std::byte>();
    auto** const operands = reinterpret_cast<float**>(shared);
    float** entry = operands;
    for (const Address& input : inputs) *entry++ = input.as<float>();
    for (const Address& output : outputs) *entry++ = output.as<float>();
    const auto whole = [&](size_t index) {
      return Stage::Call{operands, shared + shared_offsets_[index], shared + shared_bytes_ + own_offset_};
    };
    for (size_t index = 0; index < stages_.size(); ++index) stages_[index]->begin(whole(index));
    pool_.run(plan_.parts, [&](int64_t part, int worker) {
      run_part(part, operands, shared, shared + shared_bytes_ + worker * worker_bytes_);
    });
    for (size_t index = 0; index < stages_.size(); ++index) stages_[index]->end(whole(index));
  }

 private:
  void find_lines(const ChainStep& step) {
    const auto find = [&](int value) { lines_[value] = element_count(chain_->values[value], 2, 4); };
    for (size_t slot = 0; slot < step.operands.size(); ++slot) {
      if (step.reads_image(slot)) find(step.operands[slot]);
    }
    for (size_t slot = 0; slot < step.results.size(); ++slot) {
      if (step.writes_image(slot)) find(step.results[slot]);
    }
  }

  /// Deals the images in memory to the stages that can fetch them, the largest first.
  void share_prefetches() {
    std::vector<int> images;
    for (int value = 0; !chain_->is_inner(value); ++value) {
      if (lines_[value] > 0) images.push_back(value);
    }
    std::ranges::stable_sort(images, std::greater(),
                             [this](int value) { return element_count(chain_->values[value]); });
    prefetched_.resize(stages_.size(), {ChainStep::kAbsent, ChainStep::kAbsent});
    for (const size_t slot : {0, 1}) {
      for (size_t index = 0; index < stages_.size(); ++index) {
        const Shape* shape = stages_[index]->prefetched_shapes()[slot];
        const auto found = std::ranges::find_if(images, [&](int value) {
          return shape == &Stage::kAnyShape || (shape != nullptr && *shape == chain_->values[value]);
        });
        if (found == images.end()) continue;
        prefetched_[index][slot] = *found;
        images.erase(found);
      }
    }
  }

  /// After an image's last band, the next is the first of the next image.
  Stage::Ahead ahead_of(const Stage::Call& call, int value) const {
    if (value == ChainStep::kAbsent) return {};
    const Range next = kernels::share_of(chain_->values[value][1], call.band + 1, std::ssize(plan_.bands));
    const int64_t floats = next.size() * lines_[value];
    return {call.values[value] + next.begin * lines_[value], floats, call.values[value] + floats};
  }

  void run_part(int64_t part, float* const* operands, std::byte* shared, std::byte* memory) const {
    const auto bands = std::ssize(plan_.bands);
    const int64_t each = bands / plan_.segments;
    const Range segments = kernels::share_of(plan_.batch * plan_.segments, part, plan_.parts);
    auto** const values = reinterpret_cast<float**>(memory);
    for (int64_t position = segments.begin * each; position < segments.end * each; ++position) {
      Stage::Call call{values, nullptr, memory + own_offset_, {}, position / bands, position % bands, part};
      call.starts_part = position == segments.begin * each;
      for (int value = 0; value < lines_.size(); ++value) {
        const int64_t line = lines_[value];
        values[value] = chain_->is_inner(value)
                            ? slide(value, call.band, reinterpret_cast<float*>(memory + buffer_offsets_[value]))
                            : operands[value] + (line == 0 ? 0 : call.image * chain_->values[value][1] * line);
      }
      for (size_t index = 0; index < stages_.size(); ++index) {
        call.shared = shared + shared_offsets_[index];
        call.rows = plan_.bands[call.band].computed[index];
        // What follows the part's last band belongs to another thread.
        for (const size_t slot : {0, 1})
          call.ahead[slot] =
              position + 1 < segments.end * each ? ahead_of(call, prefetched_[index][slot]) : Stage::Ahead();
        if (call.rows.size() > 0) stages_[index]->run(call);
      }
    }
  }

  /// Moves the rows that the band keeps to the front of the buffer. Returns where row 0 would be.
  float* slide(int value, int64_t band, float* buffer) const {
    const int64_t line = lines_[value];
    const int64_t first = plan_.bands[band].held[value].begin;
    if (const int64_t kept = plan_.bands[band].kept[value]; kept > 0) {
      std::memmove(buffer, buffer + (first - plan_.bands[band - 1].held[value].begin) * line,
                   kept * line * sizeof(float));
    }
    return buffer - first * line;
  }

  std::shared_ptr<const Chain> chain_;
  ThreadPool& pool_;
  ThreadPool serial_{1};
  BandPlan plan_;
  std::vector<StagePtr> stages_;
  /// For each stage, the values that it fetches ahead.
  std::vector<std::array<int, 2>> prefetched_;
  /// For each value, the floats in a row; 0 for what is needed whole.
  std::vector<int64_t> lines_;
  /// The scratch has a shared part and then one for each worker. Each starts with a table of the values' addresses.
  size_t shared_bytes_ = 0;
  size_t worker_bytes_ = 0;
  std::vector<size_t> shared_offsets_;
  std::vector<size_t> buffer_offsets_;
  size_t own_offset_ = 0;
};

}  // namespace

KernelPtr compile_chain(const Request& request) { return std::make_unique<ChainKernel>(request); }

}  // namespace burnish::cpu
