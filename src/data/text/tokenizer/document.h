// Reads tokenizer.json, and says where it is wrong.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/json.h"

namespace burnish::data::tokenizing {

/// Of a token that is searched for at each place of a text, which bounds the time for a byte.
constexpr size_t kLongestToken = 1024;
/// Of what the file inserts into a text.
constexpr size_t kLongestInsertion = 256;
constexpr size_t kMostSteps = 32;

/// Throws Error past the limit.
void check_file_size(std::uint64_t bytes);
Json parse_document(std::string_view text);

/// For a message: in quotes, escaped, and cut short.
std::string in_quotes(std::string_view text);

/// A value in a document, which must outlive it. Each accessor throws if the value is of another kind.
class Field {
 public:
  explicit Field(const Json& root) : Field(&root, &root) {}

  /// The result may be absent. `key` must outlive it.
  Field operator[](std::string_view key) const;
  /// Of a list, which must be long enough.
  Field item(size_t index) const;
  /// Of a list.
  size_t size() const;
  void for_each_member(FunctionRef<void(const std::string& key, Field value)> visit) const;

  /// Neither absent nor null.
  bool is_given() const { return missing_key_.empty() && !value_->is_null(); }
  bool is_list() const { return is_given() && value_->is_array(); }

  const std::string& text(size_t most_bytes = std::string::npos) const;
  std::string text_or_empty(size_t most_bytes) const { return is_given() ? text(most_bytes) : std::string(); }
  char32_t character() const;
  bool flag() const;
  bool flag_or(bool otherwise) const { return is_given() ? flag() : otherwise; }
  double number() const;
  /// A whole number from 0. One past the largest int64 counts as that.
  std::int64_t count() const;
  std::int32_t id() const;
  /// The place of the text among `names`, which is the order of an enumeration.
  template <typename Enum>
  Enum choice(std::initializer_list<std::string_view> names) const {
    return static_cast<Enum>(place_among(names));
  }

  /// These throw "the tokenizer's PATH `fault`", with the remedy for a broken file or for one that asks too much.
  [[noreturn]] void malformed(std::string_view fault) const;
  [[noreturn]] void unsupported(std::string_view fault) const;
  /// For a name that burnish has nothing for.
  [[noreturn]] void unknown() const;

 private:
  Field(const Json* root, const Json* value, std::string_view missing_key = {})
      : root_(root), value_(value), missing_key_(missing_key) {}

  const Json& expect(bool is_right, std::string_view kind) const;
  size_t place_among(std::initializer_list<std::string_view> names) const;
  std::string path() const;

  const Json* root_;
  /// With a `missing_key_`, the object that lacks it.
  const Json* value_;
  std::string_view missing_key_;
};

/// The parts in `part`, which may be absent, one part, or a Sequence that lists parts under `key`.
std::vector<Field> steps_of(Field part, std::string_view key);

}  // namespace burnish::data::tokenizing
