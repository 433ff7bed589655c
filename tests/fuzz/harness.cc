#include "harness.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

#include "api/trainer_access.h"
#include "base/error.h"
#include "base/memory.h"

namespace burnish::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr rlim_t kMemory = 8 << 20;
constexpr std::clock_t kTimeForInput = CLOCKS_PER_SEC / 4;

std::clock_t deadline = 0;

struct Scratch {
  Scratch() {
    fs::create_directories(folder);
    std::ofstream(folder / "weights.bin") << std::string(1024, '\1');
  }
  ~Scratch() { fs::remove_all(folder); }
  fs::path folder = fs::temp_directory_path() / fmt::format("burnish-fuzz-{}", getpid());
};

Tensor small_numbers(DType dtype, Shape shape) {
  std::ranges::replace(shape, -1, 2);
  Tensor numbers = uninitialized_tensor(DType::Int8, shape);
  const std::span<int8_t> values = numbers.values<int8_t>();
  for (size_t i = 0; i < std::min<size_t>(values.size(), 3); ++i) values[i] = static_cast<int8_t>((i + 1) % 3);
  for (size_t done = 3; done < values.size(); done *= 2) {
    std::copy_n(values.begin(), std::min(done, values.size() - done), values.begin() + done);
  }
  return numbers.as(dtype);
}

}  // namespace

bool succeeds(FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  } catch (const Interrupted&) {
    return false;
  }
}

const fs::path& scratch_folder() {
  static const Scratch scratch;
  return scratch.folder;
}

fs::path as_file(std::string_view bytes, const fs::path& name) {
  fs::path path = scratch_folder() / name;
  fs::create_directories(path.parent_path());
  fs::remove(path);  // some file systems flush a file that was truncated
  std::ofstream(path) << bytes;
  return path;
}

TensorMap feeds_for(const Model& model) {
  TensorMap feeds;
  for (const TensorInfo& input : model.inputs()) feeds[input.name] = small_numbers(input.dtype, input.shape);
  return feeds;
}

void take_step(Trainer& trainer, const Model& model) {
  const auto loss = learner_of(trainer)->options().loss;
  const bool takes_indices = std::holds_alternative<Loss>(loss) && std::get<Loss>(loss) == Loss::CrossEntropy;
  trainer.step(feeds_for(model), takes_indices ? small_numbers(DType::Int64, {2})
                                               : small_numbers(DType::Float32, model.outputs().at(0).shape));
}

}  // namespace burnish::fuzz

// AddressSanitizer reserves terabytes, so a real limit would stop it. This one only tells burnish what it may use.
extern "C" int getrlimit(__rlimit_resource_t resource, rlimit* limit) noexcept {
  if (resource != RLIMIT_DATA) return prlimit(0, static_cast<__rlimit_resource>(resource), nullptr, limit);
  *limit = {burnish::fuzz::kMemory, burnish::fuzz::kMemory};
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace burnish;
  set_warning_handler([](const std::string& /*message*/) {});
  set_interrupt_check([] { return std::clock() > fuzz::deadline; });
  fuzz::deadline = std::clock() + fuzz::kTimeForInput;
  fuzz::succeeds([&] { fuzz::try_input({reinterpret_cast<const char*>(data), size}); });
  set_interrupt_check(nullptr);
  return 0;
}
