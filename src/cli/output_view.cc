#include "cli/output_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/elements.h"
#include "base/error.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "cli/text.h"
#include "data/formats/arrays.h"
#include "data/text/tokenizer/utf8.h"

namespace burnish::cli {
namespace {

constexpr std::int64_t kMostListed = 10;

template <typename T>
std::string each_value(const Tensor& tensor, fmt::string_view format) {
  std::string text;
  for (const T value : elements_of<T>(tensor)) text += fmt::vformat(format, fmt::make_format_args(value));
  return text;
}

std::string values_text(const Tensor& tensor) {
  if (is_float(tensor.dtype())) return each_value<double>(tensor, "{:.6g} ");
  return tensor.dtype() == DType::UInt64 ? each_value<std::uint64_t>(tensor, "{} ")
                                         : each_value<std::int64_t>(tensor, "{} ");
}

/// A scalar counts as a row.
Shape joined_shape(Shape whole, Shape part, const std::string& name) {
  if (whole.empty()) whole = {1};
  if (part.empty()) part = {1};
  require(std::equal(whole.begin() + 1, whole.end(), part.begin() + 1, part.end()),
          "the shape of \"{}\" differs between samples; run them one by one", name);
  whole[0] += part[0];
  return whole;
}

Json values_json(const Tensor& tensor) {
  if (is_float(tensor.dtype())) return elements_of<double>(tensor);
  return tensor.dtype() == DType::UInt64 ? Json(elements_of<std::uint64_t>(tensor))
                                         : Json(elements_of<std::int64_t>(tensor));
}

std::u32string as_utf32(const std::string& bytes) {
  const std::string text = data::tokenizing::as_valid_utf8(bytes);
  std::u32string wide;
  for (size_t at = 0; at < text.size();) wide += data::tokenizing::take_character(text, at);
  return wide;
}

}  // namespace

OutputView::OutputView(const Model& model, std::optional<std::filesystem::path> spool_folder)
    : boundary_(model), spool_folder_(std::move(spool_folder)) {
  if (!boundary_.strings.empty()) codes_.emplace(model);
}

void OutputView::add_outputs(const TensorMap& outputs) {
  for (const auto& [name, part] : outputs) {
    const auto [entry, is_new] = outputs_.try_emplace(name, spool_folder_.value_or(""));
    Output& output = entry->second;
    data::SpooledArray& array = output.array;
    array.dtype = part.dtype();
    array.shape = is_new ? part.shape() : joined_shape(array.shape, part.shape(), name);
    if (spool_folder_)
      array.elements.write(array.elements.size(), {static_cast<const char*>(part.data()), part.bytes()});
    if (boundary_.strings.contains(name)) {
      for (int64_t place = element_count(array.shape) - part.size(); const std::string& text : codes_->decode(part)) {
        if (place++ < kMostListed) output.first_values += json_line(text, false) + ' ';
      }
      continue;
    }
    if (element_count(array.shape) <= kMostListed) output.first_values += values_text(part);
    for (const double value : elements_of<double>(part)) {
      output.least = std::min(output.least, value);
      output.most = std::max(output.most, value);
      output.sum += value;
    }
  }
}

std::string OutputView::text(const std::vector<TensorInfo>& declared) const {
  Table table("<<<<");
  for (const TensorInfo& info : declared) {
    const auto& [array, first_values, least, most, sum] = outputs_.at(info.name);
    const int64_t count = element_count(array.shape);
    if (boundary_.strings.contains(info.name)) {
      table.add({info.name, "string", shape_text(array.shape), first_values + (count > kMostListed ? "..." : "")});
      continue;
    }
    table.add({info.name, std::string(name_of(array.dtype)), shape_text(array.shape),
               count <= kMostListed ? first_values
                                    : fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}", least, sum / count, most)});
  }
  return table.text();
}

void OutputView::write_json(const Write& write, bool with_values) const {
  write("{");
  for (const auto& [name, output] : outputs_) {
    const bool has_strings = boundary_.strings.contains(name);
    write(fmt::format(R"({}{}:{{"dtype":"{}","shape":{})", name == outputs_.begin()->first ? "" : ",", json_line(name),
                      has_strings ? "string" : name_of(output.array.dtype), json_line(output.array.shape)));
    if (boundary_.maps.contains(name)) write(R"(,"keys":)" + json_line(boundary_.maps.at(name).keys.names));
    if (with_values) {
      write(R"(,"values":[)");
      const char* comma = "";
      output.array.for_each_piece([&](const Tensor& piece) {
        const std::string list = json_line(has_strings ? Json(codes_->decode(piece)) : values_json(piece));
        write(std::exchange(comma, ",") + list.substr(1, list.size() - 2));
      });
      write("]");
    }
    write("}");
  }
  write("}\n");
}

void OutputView::spell_out(const data::SpooledArray& codes, data::SpooledArray& strings) const {
  strings.shape = codes.shape;
  strings.characters = 1;
  codes.for_each_piece([&](const Tensor& piece) {
    for (const std::string& text : codes_->decode(piece))
      strings.characters = std::max(strings.characters, as_utf32(text).size());
  });
  codes.for_each_piece([&](const Tensor& piece) {
    std::u32string all;
    for (const std::string& text : codes_->decode(piece)) {
      const std::u32string wide = as_utf32(text);
      all.append(wide).append(strings.characters - wide.size(), 0);
    }
    strings.elements.write(strings.elements.size(), {reinterpret_cast<const char*>(all.data()), 4 * all.size()});
  });
}

void OutputView::write_npz(const std::filesystem::path& path) const {
  std::map<std::string, const data::SpooledArray*> arrays;
  std::deque<data::SpooledArray> strings;
  for (const auto& [name, output] : outputs_) {
    const bool has_strings = boundary_.strings.contains(name);
    if (has_strings) spell_out(output.array, strings.emplace_back(spool_folder_.value_or("")));
    arrays[name] = has_strings ? &strings.back() : &output.array;
  }
  data::write_npz(path, arrays);
}

}  // namespace burnish::cli
