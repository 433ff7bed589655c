#include "runtime/scan_kernel.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/kernel_list.h"

namespace burnish {
namespace {

std::vector<size_t> sizes_in_bytes(const std::vector<Type>& types, const Sizes& sizes) {
  std::vector<size_t> bytes;
  for (const Type& type : types) bytes.push_back(element_count(sizes(type.shape)) * size_of(type.dtype));
  return bytes;
}

Address advanced(Address address, size_t bytes) { return {address.buffer, address.offset + bytes}; }

class ScanKernel final : public Kernel {
 public:
  ScanKernel(const ScanAttrs& attrs, const GraphSchedule& body, const Sizes& sizes, Runtime& runtime)
      : device_(runtime.device()),
        body_(body, sizes, runtime),
        length_(attrs.length),
        carries_(attrs.carries),
        sequences_(attrs.sequences),
        reverse_(attrs.reverse),
        shares_(attrs.shares),
        splits_invariants_(attrs.splits_invariants),
        input_bytes_(sizes_in_bytes(body.input_types, sizes)),
        output_bytes_(sizes_in_bytes(body.output_types, sizes)),
        share_bytes_(round_up(body_.arena_bytes(), device_.alignment())) {
    for (size_t carry = 0; carry < carries_; ++carry) {
      spare_offsets_.push_back(share_bytes_);
      share_bytes_ += round_up(input_bytes_[carry], device_.alignment());
    }
  }

  std::string name() const override { return "scan"; }
  size_t scratch_bytes() const override { return shares_ * share_bytes_; }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    constexpr int64_t kTurnsBetweenPolls = 1024;
    for (int64_t first = 0; first < length_; first += kTurnsBetweenPolls) {
      if (first > 0) poll_interrupt();
      device_.run_tasks(shares_, [&](int64_t share) {
        run_turns(inputs, outputs, advanced(scratch, share * share_bytes_), share, first,
                  std::min(first + kTurnsBetweenPolls, length_));
      });
    }
  }

 private:
  void run_turns(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch, size_t share,
                 int64_t first, int64_t end) const {
    // Carries alternate between a spare buffer and their output, in such an order that the last turn writes the output.
    const auto carry_before = [&](int64_t turn, size_t i) {
      if (turn > 0 && (length_ - turn) % 2 == 1) return advanced(scratch, spare_offsets_[i]);
      return advanced(turn == 0 ? inputs[i] : outputs[i], share * input_bytes_[i]);
    };
    std::vector<Address> in(inputs.begin(), inputs.end());
    for (size_t i = carries_ + sequences_; splits_invariants_ && i < in.size(); ++i)
      in[i] = advanced(in[i], share * input_bytes_[i]);
    std::vector<Address> out(outputs.size());
    for (int64_t turn = first; turn < end; ++turn) {
      const size_t entry = static_cast<size_t>(reverse_ ? length_ - 1 - turn : turn) * shares_ + share;
      for (size_t i = 0; i < carries_; ++i) {
        in[i] = carry_before(turn, i);
        out[i] = carry_before(turn + 1, i);
      }
      for (size_t i = carries_; i < out.size(); ++i) out[i] = advanced(outputs[i], entry * output_bytes_[i]);
      for (size_t i = carries_; i < carries_ + sequences_; ++i) in[i] = advanced(inputs[i], entry * input_bytes_[i]);
      body_.run(in, out, {&scratch, 1}, {});
    }
  }

  Device& device_;
  KernelList body_;
  int64_t length_;
  size_t carries_;
  size_t sequences_;
  bool reverse_;
  int shares_;
  bool splits_invariants_;
  std::vector<size_t> input_bytes_;
  std::vector<size_t> output_bytes_;
  std::vector<size_t> spare_offsets_;
  size_t share_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> compile_scan(const Operation& operation, const GraphSchedule& body, const Sizes& sizes,
                                     Runtime& runtime) {
  return std::make_unique<ScanKernel>(operation.attrs<ScanAttrs>(), body, sizes, runtime);
}

}  // namespace burnish
