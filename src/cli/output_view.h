// The outputs that `burnish run` computed, as they are.
#pragma once

#include <cmath>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/boundary.h"
#include "burnish/string_codes.h"
#include "cli/answer_writers.h"
#include "data/formats/spool.h"

namespace burnish::cli {

/// Joins each output along its first axis.
class OutputView final : public recipe::Sink {
 public:
  /// The values are kept in `spool_folder`. Without one, only a summary is.
  OutputView(const Model& model, std::optional<std::filesystem::path> spool_folder);

  void add_outputs(const TensorMap& outputs) override;

  /// For each output its type and shape, and its values if they are few, else their range and mean.
  std::string text(const std::vector<TensorInfo>& declared) const;
  void write_json(const Write& write, bool with_values) const;
  void write_npz(const std::filesystem::path& path) const;

 private:
  struct Output {
    explicit Output(const std::filesystem::path& folder) : array(folder) {}

    data::SpooledArray array;
    std::string first_values;
    double least = INFINITY, most = -INFINITY, sum = 0;
  };

  /// An output of strings as NumPy stores it.
  void spell_out(const data::SpooledArray& codes, data::SpooledArray& strings) const;

  Boundary boundary_;
  /// Only for a model that has strings there.
  std::optional<StringCodes> codes_;
  std::optional<std::filesystem::path> spool_folder_;
  std::map<std::string, Output> outputs_;
};

}  // namespace burnish::cli
