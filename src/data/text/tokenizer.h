// Texts to token ids, as Hugging Face's `tokenizers` gives them. See docs/reference/tokenizers.md.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace burnish::data {

struct Encoding {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> type_ids;
  bool truncated = false;
};

/// Immutable, cheap to copy, and safe to use from many threads.
class Tokenizer {
 public:
  /// Takes the text of tokenizer.json. Throws Error, whose message does not name the file.
  explicit Tokenizer(std::string json);

  /// At most `max_length` tokens, with the special ones and without padding. Bytes that are not UTF-8 count as U+FFFD.
  /// Throws Error if the special tokens alone are too many, or if the file cannot encode this text.
  Encoding encode(std::string_view text, std::optional<std::string_view> pair, std::int64_t max_length) const;

  /// The id that the file pads with; else that of a token such as [PAD] or <pad>; else 0.
  std::int32_t pad_id() const;
  /// The largest id, plus 1.
  std::int64_t id_count() const;
  /// The length at which the file itself truncates, if it does.
  std::optional<std::int64_t> max_length() const;
  const std::string& json() const;

 private:
  struct Pipeline;
  std::shared_ptr<const Pipeline> pipeline_;
};

}  // namespace burnish::data
