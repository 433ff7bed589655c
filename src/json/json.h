#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace burnish {

/// A JSON value to print. It keeps the JSON library, which is slow to compile, in one source file.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  /// null
  Json();
  Json(bool value);
  Json(int value) : Json(long{value}) {}
  Json(long value);
  Json(unsigned long value);
  /// null unless it is finite.
  Json(double value);
  Json(const std::string& value);
  Json(const char* value) : Json(std::string(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <typename T>
  Json(const std::vector<T>& values) : Json(array()) {
    for (const T& value : values) append(value);
  }

  static Json array();
  static Json object(const Members& members = {});
  void append(const Json& item);
  void set(const std::string& name, const Json& member);

  /// One line of ASCII.
  std::string text() const;

 private:
  struct Value;
  std::shared_ptr<Value> value_;
};

}  // namespace burnish
