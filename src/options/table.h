// An option is one row, which points at its field in a public struct. The rows are in rows.cc:
//
//   void add_rows(Table& table, LossSettings& options) {
//     table.add("margin", &options.margin, "X", "How far apart the classes must be").within(0, 1).by_default("0");
//   }
//
// Everything else visits the rows of `Table table = table_of(options)`:
//
//   the flag --margin and its help         cli/parser.cc; a test copies the help to docs/reference/command.md
//   Python's keyword margin=               keywords.take(table), in python/binding.h
//   choices and ranges, for all callers    check(table)
//   a checkpoint's record                  to_record(table, keys) and read_record(record, keys, table), in record.h
//   the resume check, the report, MPI      stored_as_text(table)
//
// The rows of a nested struct join those of its owner by a call of its `add_rows`.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "burnish/data.h"

namespace burnish::options {

using Names = std::vector<std::string>;
using ImageSize = std::array<std::int64_t, 2>;
using Milestones = std::vector<std::pair<double, double>>;
using PerWeight = std::vector<std::pair<std::string, std::map<std::string, double>>>;

/// A field of an enumeration, whose values are in the order of the row's choices.
struct Enumerated {
  template <typename Enum>
  explicit Enumerated(Enum* field)
      : get([field] { return static_cast<int>(*field); }), set([field](int i) { *field = static_cast<Enum>(i); }) {}

  std::function<int()> get;
  std::function<void(int)> set;
};

using Field =
    std::variant<bool*, std::optional<bool>*, int*, std::optional<int>*, std::int64_t*, std::uint64_t*,
                 std::optional<std::uint64_t>*, double*, std::optional<double>*, std::string*,
                 std::optional<std::string>*, std::filesystem::path*, Names*, std::vector<float>*, std::vector<double>*,
                 std::optional<ImageSize>*, Milestones*, PerWeight*, std::optional<Data>*, Enumerated>;

struct Row {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  Row& one_of(Names names);
  Row& at_least(double bound) { return within(bound, kInfinity); }
  Row& within(double low, double high) { return least = low, most = high, *this; }
  Row& below(double bound) { return limit = bound, *this; }
  /// What `fill_defaults` gives an optional field, written as on the command line. The help shows it.
  Row& by_default(std::string text) { return default_text = std::move(text), *this; }
  /// The option applies only while an earlier row has one of these values.
  Row& only_with(std::string row, Names values) { return owner = std::move(row), owner_values = values, *this; }
  /// For an option that does not shape the result, so that a resumed run may have another value.
  Row& not_stored() { return is_stored = false, *this; }
  /// Replaces the flag --NAME. `off` clears a switch. Either may be "".
  Row& flags(std::string on, std::string off = "") { return flag = std::move(on), off_flag = std::move(off), *this; }
  Row& required() { return is_required = true, *this; }

  bool is_switch() const;
  /// "batch_size"
  std::string keyword() const;
  /// "--lr 0.1" or "lr=0.1", as the caller would give this value.
  std::string as_given(const std::string& value) const;

  /// "batch-size"
  std::string name;
  Field field;
  /// What the help calls the value, such as "N" or "sgd|adamw".
  std::string placeholder;
  std::string help, group, flag, off_flag, default_text, owner;
  Names choices, owner_values;
  double least = -kInfinity, most = kInfinity, limit = kInfinity;
  bool is_stored = true, is_required = false;
};

class Table {
 public:
  /// The help's heading for the rows that follow.
  void group(std::string title) { group_ = std::move(title); }
  Row& add(const char* name, Field field, const char* placeholder, const char* help);
  /// For a switch, and for a row with choices.
  Row& add(const char* name, Field field, const char* help) { return add(name, std::move(field), "", help); }

  /// The row must exist.
  Row& operator[](std::string_view name);
  const Row& operator[](std::string_view name) const { return const_cast<Table&>(*this)[name]; }

  std::vector<Row> rows;

 private:
  std::string group_ = "Options";
};

/// The table points into `options`.
template <typename Options>
Table table_of(Options& options) {
  Table table;
  add_rows(table, options);
  return table;
}

/// Throws Error for a value that is out of range or none of the choices.
void check(const Row& row);
/// The same for every row, and for an option that does not apply.
void check(const Table& table);

template <typename Options>
void check_options(Options options) {
  check(table_of(options));
}

/// Gives the optional fields that are unset, and that apply, their rows' defaults.
void fill_defaults(const Table& table);

/// The stored options that have a value, by name.
std::map<std::string, std::string> stored_as_text(const Table& table);

}  // namespace burnish::options
