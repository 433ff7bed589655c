#include "api/batch_runner.h"

#include <algorithm>

#include "api/model_access.h"
#include "base/error.h"
#include "base/rows.h"
#include "base/shape.h"
#include "train/batching.h"

namespace burnish {
namespace {

int64_t batch_size_for(const Model& model, const TensorMap& feeds, int64_t preferred) {
  return training::required_batch_size(*ModelAccess::outline(model), model.inputs(), feeds).value_or(preferred);
}

/// Runs `count` samples as one batch of `batch`, which the last of them fills. The outputs include the filling.
/// A model for one image gets its feed without the batch axis, and its outputs gain one.
std::vector<Tensor> run_filled(const Session& session, TensorMap feeds, int64_t count, int64_t batch,
                               const TensorMap& shared_feeds, const std::vector<std::string>& outputs) {
  std::vector<int64_t> rows = axis_range(0, count);
  rows.resize(batch, count - 1);
  bool is_one_image = false;
  for (const TensorInfo& input : session.model().inputs()) {
    const auto entry = feeds.find(input.name);
    if (entry == feeds.end() || entry->second.shape().empty()) continue;
    Tensor& feed = entry->second;
    if (count < batch) feed = take_rows(feed, rows);
    if (!training::lacks_batch_axis(input, feed.shape().size())) continue;
    feed = feed.reshaped({feed.shape().begin() + 1, feed.shape().end()});
    is_one_image = true;
  }
  feeds.insert(shared_feeds.begin(), shared_feeds.end());
  std::vector<Tensor> results = session.run(feeds, outputs);
  for (Tensor& result : results) {
    Shape shape = result.shape();
    if (!is_one_image || (!shape.empty() && shape[0] == 1)) continue;
    shape.insert(shape.begin(), 1);
    result = result.reshaped(shape);
  }
  return results;
}

bool has_rows(const Tensor& output, int64_t rows) { return !output.shape().empty() && output.shape()[0] == rows; }

}  // namespace

int64_t smallest_batch(const Model& model, const TensorMap& feeds) { return batch_size_for(model, feeds, 1); }

TensorMap run_samples(const Session& session, SampleFeeds feeds, int64_t samples,
                      const std::vector<std::string>& outputs) {
  const int64_t batch = batch_size_for(session.model(), feeds(0, 0), samples);
  std::vector<std::vector<Tensor>> parts(outputs.size());
  for (int64_t first = 0; first < samples; first += batch) {
    const int64_t count = std::min(batch, samples - first);
    const std::vector<Tensor> results = run_filled(session, feeds(first, count), count, batch, {}, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor rows = results[i];
      if (!has_rows(rows, batch)) {
        require(batch == 1, "\"{}\" has the shape {} for {} samples; its first axis must count them", outputs[i],
                to_string(rows.shape()), batch);
        rows = rows.reshaped({1, rows.size()});
      }
      parts[i].push_back(count < batch ? take_rows(rows, axis_range(0, count)) : rows);
    }
  }
  TensorMap joined;
  for (size_t i = 0; i < outputs.size(); ++i) joined[outputs[i]] = join_rows(parts[i], outputs[i]);
  return joined;
}

Tensor run_samples(const Session& session, SampleFeeds feeds, int64_t samples, const std::string& output) {
  return run_samples(session, feeds, samples, std::vector{output}).at(output);
}

Tensor run_samples(const Session& session, const TensorMap& feeds, int64_t samples, const std::string& output) {
  const auto some = [&](int64_t first, int64_t count) {
    TensorMap part = feeds;
    for (auto& [name, feed] : part) {
      if (count < samples && !feed.shape().empty()) feed = take_rows(feed, axis_range(first, first + count));
    }
    return part;
  };
  return run_samples(session, some, samples, output);
}

void run_each_sample(const Session& session, SampleFeeds feeds, int64_t samples, const TensorMap& shared_feeds,
                     FunctionRef<void(int64_t first, int64_t count, TensorMap outputs)> take) {
  const int64_t batch = smallest_batch(session.model(), feeds(0, 0));
  const std::vector<TensorInfo> declared = session.model().outputs();
  for (int64_t first = 0; first < samples; first += batch) {
    const int64_t count = std::min(batch, samples - first);
    const std::vector<Tensor> results = run_filled(session, feeds(first, count), count, batch, shared_feeds, {});
    TensorMap outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      require(count == batch || has_rows(results[i], batch),
              "the model takes {0} samples at once, and \"{1}\" has no row for each; give a multiple of {0}", batch,
              declared[i].name);
      outputs[declared[i].name] = count < batch ? take_rows(results[i], axis_range(0, count)) : results[i];
    }
    take(first, count, std::move(outputs));
  }
}

}  // namespace burnish
