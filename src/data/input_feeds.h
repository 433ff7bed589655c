// From what the user gives `run` or `predict` to a model's feeds, a few samples at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/run_context.h"
#include "data/image/preprocessing.h"
#include "data/text/text_format.h"

namespace burnish::data {

struct Input {
  /// What the user calls it.
  std::string name;
  /// Fetches a photo, on any thread, or throws Error. Empty for a text or a row of numbers.
  std::function<ImageSource()> open;
  /// For a text: why it cannot be answered, or "".
  std::string error;
};

struct Inputs {
  bool are_photos() const { return !samples.empty() && rows.empty() && texts.empty(); }
  void add_text(Text text);

  /// Photos, texts, or the rows of a table. Without any, the model runs once on `arrays`.
  std::vector<Input> samples;
  /// A table's numbers, with a row for each sample.
  TensorMap rows;
  /// They go with every run.
  TensorMap arrays;
  /// None, or one for each sample.
  std::vector<Text> texts;
};

/// Its path, or else its `number`, which counts from 1.
std::string name_of_image(const ImageSource& source, int64_t number);
/// False if the image is sure to have 8 bits, or cannot be opened.
bool may_be_deep_image(const ImageSource& source);

/// Some inputs that follow each other, decoded.
struct Chunk {
  /// Which of all inputs is at a position of the chunk.
  int64_t input_at(int64_t position) const { return order.empty() ? first + position : order[position]; }

  int64_t first = 0;
  /// For each, why it cannot be read, or "".
  std::vector<std::string> errors;
  /// Another photo stands in for one that cannot be read, so that every batch keeps its shape.
  std::vector<Picture> pictures;
  /// For the thread that started the work to pass on.
  std::vector<std::string> warnings;
  /// Empty unless the inputs are sorted by length, as texts are.
  std::vector<int64_t> order;
  /// For each text, the tokens that are no padding to the model, and the length of its batch.
  std::vector<int64_t> tokens, lengths;
};

class InputFeeds {
 public:
  /// The `preprocessing` is not read for a table's numbers. Throws Error if its normalization is open. Where it has no
  /// range for deep images, all the inputs get one together.
  InputFeeds(const Inputs& inputs, const Preprocessing& preprocessing, RunContext& context);
  /// For texts. With `in_order`, they are neither sorted nor padded to unlike lengths, so that outputs can be joined.
  InputFeeds(const Inputs& inputs, TextFormat format, bool in_order, RunContext& context);

  /// How many inputs to run together, where the model allows any number; and how many to load together at least.
  int64_t batch_size() const;
  int64_t least_chunk_size() const;
  const Inputs& inputs() const { return inputs_; }
  const InputFormat& format() const { return format_; }

  /// Decodes on the context's threads. Calls must take turns, and the first throws Error if no input can be read.
  /// Texts are padded for batches of `batch`.
  Chunk load(int64_t first, int64_t count, int64_t batch = 1);
  /// The feeds of `count` of the chunk's inputs, from `offset` on.
  TensorMap feeds(const Chunk& chunk, int64_t offset, int64_t count) const;
  /// An input decoded anew at its own upright `size`, on any thread.
  Image whole_photo(int64_t input, Size size) const;

 private:
  Chunk decode(int64_t first, int64_t count) const;
  Chunk sort_texts(int64_t first, int64_t count, int64_t batch) const;
  Range common_range() const;
  Picture find_stand_in(const Chunk& first) const;

  const Inputs& inputs_;
  RunContext& context_;
  InputFormat format_;
  Picture stand_in_;
  std::optional<TextFormat> text_format_;
  Encodings encodings_;
  /// That of all texts, if they must stay in order.
  std::optional<int64_t> common_length_;
};

}  // namespace burnish::data
