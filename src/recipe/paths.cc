#include "recipe/paths.h"

#include "api/model_access.h"
#include "api/model_files.h"
#include "base/error.h"
#include "base/message.h"
#include "train/losses/names.h"

namespace burnish::recipe {
namespace {

namespace fs = std::filesystem;

/// The files of one call, each with what a message calls it.
class UsedFiles {
 public:
  UsedFiles(const Model& model, const Data& data, const LossOptions& loss, const TextOptions& text) : model_(model) {
    read("the data", data);
    if (loss.name && !built_in_loss(*loss.name)) files_.emplace_back("--loss", *loss.name);
    files_.emplace_back("--tokenizer", text.tokenizer);
  }

  void read(const char* role, const Data& data) {
    if (const auto* path = std::get_if<fs::path>(&data)) files_.emplace_back(role, *path);
  }
  void read_model() { files_.emplace_back("MODEL", ModelAccess::unwrap(model_)->source_path); }

  /// Throws Error if it cannot be written, or is one of the files so far.
  void write(const char* flag, const fs::path& written) {
    if (written.empty()) return;
    check_replaceable(model_, written);
    std::error_code ignored;
    const auto resolved = [&](const fs::path& path) {
      return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    };
    for (const auto& [role, path] : files_) {
      require(path.empty() || (resolved(path) != resolved(written) && !fs::equivalent(path, written, ignored)),
              "{} and {} are both {}; give each a file of its own", spelled(role), spelled(flag), written.string());
    }
    files_.emplace_back(flag, written);
  }

 private:
  const Model& model_;
  std::vector<std::pair<const char*, fs::path>> files_;
};

}  // namespace

void check_paths(const Model& model, const Data& data, const fs::path& output, const TrainOptions& options) {
  require(!output.empty(), "there is no file to write the model to; give --output");
  UsedFiles files(model, data, options.loss, options.text);
  if (options.val) files.read("--val", *options.val);
  // The new model may replace the old one, and a resumed run may take its checkpoint for the model.
  files.write("--output", output);
  if (options.resume) files.write("--checkpoint", options.checkpoint);
  files.read_model();
  if (!options.resume) files.write("--checkpoint", options.checkpoint);
  files.write("--report", options.report);
  check_room(model, output);
  if (!options.checkpoint.empty()) check_room(model, options.checkpoint);
}

void check_paths(const Model& model, const Data& data, const EvaluateOptions& options) {
  UsedFiles files(model, data, options.loss, options.text);
  files.read_model();
  files.write("--report", options.report);
}

}  // namespace burnish::recipe
