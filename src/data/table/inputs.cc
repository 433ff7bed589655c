#include "data/table/inputs.h"

#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "data/formats/table_numbers.h"
#include "data/string_arrays.h"
#include "data/table/photo_column.h"
#include "data/table/recorded_columns.h"
#include "data/table/text_columns.h"
#include "data/text/text_format.h"
#include "edit/heads/estimators.h"

namespace burnish::data {
namespace {

template <typename T>
Tensor read_cells(const Table& table, std::span<const size_t> columns, const TensorInfo& input, bool may_be_missing) {
  require_room(table, columns.size(), sizeof(T), "number");
  std::vector<NumberColumn> numbers;
  for (const size_t column : columns) {
    poll_interrupt();
    numbers.emplace_back(table, column);
  }
  Tensor array(dtype_of<T>(), {static_cast<int64_t>(table.rows()), std::ssize(columns)});
  T* next = array.values<T>().data();
  for (size_t row = 0; row < table.rows(); ++row) {
    if (row % 4096 == 0) poll_interrupt();
    for (size_t i = 0; i < columns.size(); ++i) {
      std::optional<double> value = numbers[i].at(row);
      if (!value && may_be_missing && is_float(input.dtype)) value = NAN;
      if (!value) fail("{} has no value; fill it in, or remove the row", table.place(row, columns[i]));
      if (!is_float(input.dtype)) {
        double narrow = 0, converted = 0;
        convert_elements(&*value, DType::Float64, &narrow, input.dtype, 1);
        convert_elements(&narrow, input.dtype, &converted, DType::Float64, 1);
        if (converted != *value) {
          fail("{} holds {}, but the model's input \"{}\" takes {}; correct it", table.place(row, columns[i]), *value,
               input.name, name_of(input.dtype));
        }
      }
      *next++ = static_cast<T>(*value);
    }
  }
  return array.as(input.dtype);
}

Tensor read_string_cells(const Table& table, std::span<const size_t> columns, const StringReader& reader) {
  require_room(table, columns.size(), sizeof(std::string), "string");
  std::vector<std::string> cells;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (const size_t column : columns) cells.emplace_back(table.cell(row, column));
  }
  return reader.encode(cells).reshaped({static_cast<int64_t>(table.rows()), std::ssize(columns)});
}

TableInputs read_text_inputs(const Table& whole, const Model& model, const std::vector<std::string>& given) {
  const std::optional<bool> pairs = takes_pairs(model);
  const size_t count = !pairs ? 0 : *pairs ? 2 : 1;
  const auto [table, columns, targets] = choose_text_columns(whole, model, {given}, TextUse::Answers, count);
  const std::optional<size_t> id = table.find_column("id");
  if (const std::string doubt = doubt_about_header(table, columns, model, given); !doubt.empty()) warn(doubt);
  TableInputs inputs;
  inputs.texts.reserve(table.rows());
  inputs.names.reserve(table.rows());
  for (size_t row = 0; row < table.rows(); ++row) {
    Text& text = inputs.texts.emplace_back(Text{std::string(table.cell(row, columns[0]))});
    if (columns.size() > 1) text.pair = table.cell(row, columns[1]);
    inputs.names.push_back(id ? std::string(table.cell(row, *id)) : name_of_text(text));
    const size_t gap = text.text.empty() ? columns[0] : columns.back();
    if (table.cell(row, gap).empty()) inputs.errors[row] = table.place(row, gap) + " has no text";
  }
  return inputs;
}

}  // namespace

std::string name_of_text(const Text& text) { return text.pair ? text.text + " | " + *text.pair : text.text; }

TensorMap read_row_arrays(const Table& table, const Columns& columns, const Model& model) {
  TensorMap arrays;
  const StringReaders strings = string_input_readers(model);
  const bool may_be_missing = edit::takes_missing_values(*ModelAccess::outline(model));
  std::span<const size_t> rest = columns;
  for (const TensorInfo& input : model.inputs()) {
    const int64_t declared = row_width(input);
    const auto own = rest.first(declared < 0 ? rest.size() : declared);
    rest = rest.subspan(own.size());
    Tensor& array = arrays[input.name] =
        strings.contains(input.name)    ? read_string_cells(table, own, strings.at(input.name))
        : input.dtype == DType::Float32 ? read_cells<float>(table, own, input, may_be_missing)
                                        : read_cells<double>(table, own, input, may_be_missing);
    if (declared < 0 || input.shape.empty() || (input.shape.size() == 1 && declared > 1)) continue;
    Shape shape = input.shape;
    shape[0] = static_cast<int64_t>(table.rows());
    array = array.reshaped(shape);
  }
  return arrays;
}

TableInputs read_table_inputs(const std::filesystem::path& path, const Model& model,
                              const std::vector<std::string>& columns, const FileTree& files) {
  const Table table = Table::read(path, files);
  if (takes_texts(model)) return read_text_inputs(table, model, columns);
  TableInputs inputs;
  if (takes_rows(model, table)) {
    const ColumnOptions known = with_recorded_columns({columns}, model, table);
    inputs.arrays = read_row_arrays(table, choose_row_columns(table, model, known, false).inputs, model);
    const std::optional<size_t> id = table.find_column("id");
    for (size_t row = 0; row < table.rows(); ++row) {
      inputs.names.push_back(id ? std::string(table.cell(row, *id)) : fmt::format("row {}", table.row_number(row)));
    }
    return inputs;
  }
  PhotoColumn photos = find_photos(table, columns, files);
  for (size_t row = 0; row < photos.table.rows(); ++row) {
    const std::string& name = inputs.names.emplace_back(photos.table.cell(row, photos.column));
    if (photos.paths[row].empty() && !name.empty()) photos.paths[row] = path.parent_path() / name;
  }
  inputs.photos = std::move(photos.paths);
  return inputs;
}

}  // namespace burnish::data
