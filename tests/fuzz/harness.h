// What the fuzzers share. A finding is a crash, a leak, a sanitizer's report, an exception that is no Error, a huge
// allocation, or work that does not yield to an interrupt.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/function_ref.h"
#include "burnish/trainer.h"

namespace burnish::fuzz {

/// Defined by each fuzzer.
void try_input(std::string_view bytes);

/// Whether `work` ended without an Error. It is interrupted, as by Ctrl-C, once the input has had its time.
bool succeeds(FunctionRef<void()> work);

/// It has "weights.bin", for external data.
const std::filesystem::path& scratch_folder();

/// A file with these bytes, in that folder.
std::filesystem::path as_file(std::string_view bytes, const std::filesystem::path& name);

/// Small numbers of each input's type. Open sizes are 2.
TensorMap feeds_for(const Model& model);

/// One micro-batch, with a target that suits the trainer's loss.
void take_step(Trainer& trainer, const Model& model);

}  // namespace burnish::fuzz
