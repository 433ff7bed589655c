#include "recipe/batch_runner.h"

#include <algorithm>
#include <cstring>

#include "api/model_access.h"
#include "base/error.h"
#include "base/memory.h"
#include "data/dataset.h"
#include "train/batching.h"

namespace burnish::recipe {
namespace {

/// How many samples the model takes at once.
int64_t batch_size_for(const Model& model, const TensorMap& feeds, int64_t samples) {
  const std::vector<TensorInfo> inputs = model.inputs();
  for (const TensorInfo& input : inputs) {
    if (!input.shape.empty() && input.shape[0] > 0) return input.shape[0];
  }
  return training::describe_batch(*ModelAccess::unwrap(model), inputs, feeds, samples).is_wired_to_one ? 1 : samples;
}

}  // namespace

void place_rows(const Tensor& part, int64_t first, int64_t rows, Tensor& whole) {
  Shape shape = part.shape();
  const int64_t count = std::min(std::exchange(shape[0], rows), rows - first);
  if (!whole) whole = uninitialized_tensor(part.dtype(), shape);
  require(whole.shape() == shape, "the shape of the model's output differs between samples; run them one by one");
  const size_t row_bytes = whole.bytes() / rows;
  std::memcpy(static_cast<char*>(whole.data()) + first * row_bytes, part.data(), count * row_bytes);
}

Tensor run_samples(const Session& session, const TensorMap& feeds, int64_t samples) {
  const int64_t batch = batch_size_for(session.model(), feeds, samples);
  const std::string output_name = session.model().outputs().at(0).name;
  Tensor result;
  for (int64_t first = 0; first < samples; first += batch) {
    std::vector<int64_t> rows = axis_range(first, first + batch);
    for (int64_t& row : rows) row = std::min(row, samples - 1);  // the last sample fills a short batch
    TensorMap part = feeds;
    for (auto& [name, feed] : part) {
      if (batch != samples && !feed.shape().empty()) feed = data::take_rows(feed, rows);
    }
    Tensor output = session.run(part, {output_name})[0];
    if (output.shape().empty() || output.shape()[0] != batch) {
      require(batch == 1, "\"{}\" has the shape {} for {} samples; its first axis must count them", output_name,
              to_string(output.shape()), batch);
      output = output.reshaped({1, output.size()});
    }
    if (batch == samples) return output;
    place_rows(output, first, samples, result);
  }
  return result;
}

}  // namespace burnish::recipe
