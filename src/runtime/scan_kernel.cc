#include "runtime/scan_kernel.h"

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
      : body_(body, sizes, runtime),
        length_(attrs.length),
        carries_(attrs.carries),
        sequences_(attrs.sequences),
        reverse_(attrs.reverse),
        input_bytes_(sizes_in_bytes(body.input_types, sizes)),
        output_bytes_(sizes_in_bytes(body.output_types, sizes)),
        scratch_bytes_(body_.arena_bytes()) {
    for (size_t carry = 0; carry < carries_; ++carry) {
      spare_offsets_.push_back(round_up(scratch_bytes_, runtime.device().alignment()));
      scratch_bytes_ = spare_offsets_.back() + input_bytes_[carry];
    }
  }

  std::string name() const override { return "scan"; }
  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    constexpr int64_t kTurnsBetweenPolls = 1024;
    std::vector<Address> in(inputs.begin(), inputs.end());
    std::vector<Address> out(outputs.size());
    for (int64_t turn = 0; turn < length_; ++turn) {
      const auto entry = static_cast<size_t>(reverse_ ? length_ - 1 - turn : turn);
      // Carries alternate between a spare buffer and their output, in such an order that the last iteration writes the
      // output.
      const bool to_spare = (length_ - turn) % 2 == 0;
      for (size_t i = 0; i < carries_; ++i) out[i] = to_spare ? advanced(scratch, spare_offsets_[i]) : outputs[i];
      for (size_t i = carries_; i < out.size(); ++i) out[i] = advanced(outputs[i], entry * output_bytes_[i]);
      for (size_t i = carries_; i < carries_ + sequences_; ++i) in[i] = advanced(inputs[i], entry * input_bytes_[i]);
      body_.run(in, out, {&scratch, 1}, {});
      std::copy_n(out.begin(), carries_, in.begin());
      if (turn % kTurnsBetweenPolls == kTurnsBetweenPolls - 1) poll_interrupt();
    }
  }

 private:
  KernelList body_;
  int64_t length_;
  size_t carries_;
  size_t sequences_;
  bool reverse_;
  std::vector<size_t> input_bytes_;
  std::vector<size_t> output_bytes_;
  std::vector<size_t> spare_offsets_;
  size_t scratch_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> compile_scan(const Operation& operation, const GraphSchedule& body, const Sizes& sizes,
                                     Runtime& runtime) {
  return std::make_unique<ScanKernel>(operation.attrs<ScanAttrs>(), body, sizes, runtime);
}

}  // namespace burnish
