// How a model takes texts: its tokenizer, how long they may be, and which of its inputs gets what.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/run_context.h"
#include "base/function_ref.h"
#include "burnish/model.h"
#include "burnish/text.h"
#include "data/text/encodings.h"
#include "data/text/tokenizer.h"
#include "onnx/model.h"

namespace burnish::data {

/// Whether its inputs are tokens.
bool takes_texts(const Model& model);

/// What a model's metadata says of its texts. Each is absent where burnish has not trained it on any.
struct TextRecord {
  std::optional<int64_t> max_length;
  /// Whether it reads two texts together.
  std::optional<bool> takes_pairs;
  /// For an embedder: whether its vector is the first token's, and not the mean of all.
  std::optional<bool> pools_first_token;
};

/// Throws ModelError if it is damaged.
TextRecord recorded_text(const Model& model);

/// Whether an embedder's vector is its first token's: as recorded, else as sentence-transformers says beside it.
bool pools_first_token(const Model& model);

/// Two texts are parts of one sample if the second is present.
struct TextView {
  std::string_view text;
  std::optional<std::string_view> pair;
};

/// Whether the model reads two texts together: as recorded, else not if it is a bare encoder. Absent if it may.
std::optional<bool> takes_pairs(const Model& model);

class TextFormat {
 public:
  /// A run that is resumed gives its `checkpoint`, which has the tokenizer. Throws Error if there is none, or if it
  /// cannot be the model's.
  TextFormat(const Model& model, const TextOptions& options, const RunContext& context,
             const std::optional<Model>& checkpoint = std::nullopt);

  int64_t max_length() const { return max_length_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  /// The names of two of the inputs. That of the attention mask is "" if the model takes none.
  std::string ids_input() const { return input_for(Feed::Ids); }
  std::string mask_input() const { return input_for(Feed::Mask); }
  /// Whether padding a text changes the model's answer.
  bool minds_padding() const { return mask_input().empty() && fixed_length_ == 0; }

  /// Throws Error unless the texts come in pairs just if the model reads those.
  void check_pairs(std::span<const Text> texts) const;
  /// Tokenizes on the context's threads, and says how many of the texts in `origin` were cut short.
  Encodings encode(int64_t count, FunctionRef<TextView(int64_t)> text_at, const std::string& origin,
                   RunContext& context) const;
  /// The length to pad so many tokens to. There are few such lengths, since a program is compiled for each,
  /// unless the least that the model takes is wanted.
  int64_t padded_length(int64_t tokens, bool is_least = false) const;
  /// A row of `length` for each text, which must not be longer.
  TensorMap feeds(std::span<const Encoding> texts, int64_t length) const;

  /// Leaves the tokenizer and the length in the metadata, with the other entries of the `record`.
  void write(const TextRecord& record, onnx::Model& model) const;

 private:
  enum class Feed { Ids, Mask, Types, Positions };
  struct TokenInput {
    TensorInfo info;
    Feed feed;
  };

  static std::vector<TokenInput> token_inputs(const Model& model);
  std::string input_for(Feed feed) const;
  void choose_length(const Model& model, std::optional<int64_t> given);
  void check_vocabulary(const Model& model, const RunContext& context) const;

  std::vector<TokenInput> inputs_;
  Tokenizer tokenizer_;
  /// Absent if the model may take either.
  std::optional<bool> takes_pairs_;
  int64_t max_length_ = 0;
  /// 0 where the model leaves it open.
  int64_t fixed_length_ = 0;
};

}  // namespace burnish::data
