#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "data/folded_name.h"
#include "data/formats/cells.h"

namespace burnish::data {
namespace {

/// Makes a row of each object or array. Whatever is nested in a value becomes one flat list: ["a",1].
class JsonRowReader final : public nlohmann::json::json_sax_t {
 public:
  /// With `is_list`, one list holds all the rows.
  JsonRowReader(Cells& cells, const std::string& origin, bool is_list)
      : cells_(cells), origin_(origin), is_list_(is_list), depth_(is_list ? -1 : 0) {}

  bool null() override { return put(""); }
  bool boolean(bool value) override { return put(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return put(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return put(std::to_string(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return put(fmt::format("{}", value)); }
  bool string(std::string& value) override {
    const char quote = contains(value, "\"") ? '\'' : '"';
    return put(depth_ > 1 ? quote + value + quote : value);
  }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (depth_ > 1) return true;
    auto known = columns_.find(name);
    if (known == columns_.end()) {
      const auto [folded, is_new] = folded_columns_.emplace(folded_name(name), cells_.keys.size());
      if (is_new) cells_.keys.push_back(name);
      known = columns_.emplace(name, folded->second).first;
    }
    column_ = known->second;
    if (column_ < row_.size() && !row_[column_].empty()) fault = fmt::format("it has \"{}\" twice", name);
    return fault.empty();
  }

  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*e*/) override {
    fault = fmt::format("it is no JSON from character {} on", position);
    return false;
  }

  std::string fault;
  /// Of the row that is being read.
  uint32_t number = 1;

 private:
  std::string& cell() {
    if (column_ >= row_.size()) row_.resize(column_ + 1);
    return row_[column_];
  }

  bool put(const std::string& value) {
    if (depth_ == 0) fault = "it is no object";
    if (depth_ > 1 && cell() != "[") cell() += ',';
    cell() += value;
    if (depth_ == 1) ++column_;
    ++values_;
    return fault.empty();
  }

  bool open(bool is_object) {
    if (depth_ == 0) {
      if (has_objects_.value_or(is_object) != is_object) fault = "objects and arrays are mixed";
      has_objects_ = is_object;
      row_.clear();
      column_ = 0;
    }
    if (++depth_ == 2) cell() = "[";
    if (depth_ == 2 && is_object && has_objects_ == false) fault = "it is a list of objects";
    return fault.empty();
  }

  bool close() {
    if (--depth_ == 1) row_[column_++] += ']';
    if (depth_ != 0) return true;
    require_dense(++rows_, row_.size(), values_, origin_);
    for (const std::string& value : row_) cells_.add(value);
    cells_.close_row(number);
    if (is_list_) ++number;
    return true;
  }

  Cells& cells_;
  const std::string& origin_;
  bool is_list_;
  std::unordered_map<std::string, size_t> columns_, folded_columns_;
  std::vector<std::string> row_;
  size_t column_ = 0;
  /// 1 within a row.
  int64_t depth_;
  size_t rows_ = 0, values_ = 0;
  std::optional<bool> has_objects_;
};

}  // namespace

bool is_list_of_objects(std::string_view text) {
  text = trimmed(text);
  return text.starts_with('[') && trimmed(text.substr(1)).starts_with('{');
}

Cells parse_json_lines(std::string_view text, const std::string& origin) {
  const bool is_list = is_list_of_objects(text);
  Cells cells(text.size());
  JsonRowReader reader(cells, origin, is_list);
  const auto parse = [&](std::string_view json) {
    if (nlohmann::json::sax_parse(json.begin(), json.end(), &reader)) return;
    fail("{}, row {}: {}; write one whole JSON object on each line, or one list of objects", origin, reader.number,
         reader.fault);
  };
  if (is_list) parse(trimmed(text));
  for (uint32_t number = 1; !is_list && !text.empty(); ++number) {
    reader.number = number;
    if (const std::string_view line = trimmed(take_line(text)); !line.empty()) parse(line);
  }
  return cells;
}

}  // namespace burnish::data
