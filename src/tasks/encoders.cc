#include "tasks/encoders.h"

#include <algorithm>

#include "base/error.h"
#include "data/text/text_dataset.h"
#include "edit/convert/dequantize.h"
#include "edit/heads/backbone.h"
#include "edit/heads/pooling.h"
#include "edit/weights/token_table.h"
#include "edit/weights/weights.h"

namespace burnish::tasks {

bool make_trainable(onnx::Model& model) {
  edit::join_token_table(model);
  edit::remove_embedding(model);
  const bool was_quantized = edit::dequantize(model);
  edit::untie_weights(model);
  return was_quantized;
}

std::string token_features(onnx::Model& model, const std::string& output, const RunContext& context) {
  if (!edit::scores_tokens(model, output)) return output;
  context.note(fmt::format("The output \"{}\" scores each token, and gives way to the features behind it", output));
  return edit::drop_token_head(model, output);
}

void learn_only_used_tokens(onnx::Model& model, const data::TextFormat& format, const data::Samples& train) {
  const auto& texts = static_cast<const data::TextDataset&>(*train.dataset);
  edit::split_token_table(model, format.ids_input(), texts.used_tokens(train.indices));
}

void settle_text_options(const data::TextFormat& format, const data::Samples& train, int usual_batch_size,
                         TrainOptions& settings) {
  // The longest batch decides how much memory a run takes.
  constexpr int64_t kMostTokensInBatch = 4096;
  constexpr int kLeastBatchSize = 8;
  settings.text.max_length = static_cast<int>(format.max_length());
  if (settings.batch_size) return;
  int64_t longest = 0;
  for (const int64_t sample : train.indices) longest = std::max(longest, train.dataset->length(sample, {}));
  int size = usual_batch_size;
  while (size > kLeastBatchSize && size * longest > kMostTokensInBatch) size /= 2;
  settings.batch_size = size;
}

double encoder_rate(int64_t width) { return width <= 512 ? 1e-4 : width <= 768 ? 4e-5 : 2e-5; }

}  // namespace burnish::tasks
