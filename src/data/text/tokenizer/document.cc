#include "data/text/tokenizer/document.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/wording.h"
#include "data/text/tokenizer/utf8.h"

namespace burnish::data::tokenizing {
namespace {

constexpr size_t kLargestFile = 128 << 20;
constexpr size_t kMostValues = 8'000'000;
constexpr size_t kDeepestNesting = 32;
constexpr std::string_view kBrokenFileRemedy = "download tokenizer.json again, or save it again with `tokenizers`";

/// As the reference's JSON library reads a number: the digits that fit 64 bits, and then one scaling. That may be off
/// by a last bit, which decides between Unigram's paths of the same tokens in another order.
double number_as_reference(std::string_view written) {
  const size_t digits_end = std::min(written.find_first_of("eE"), written.size());
  std::uint64_t digits = 0;
  double exponent = digits_end < written.size() ? std::atof(std::string(written.substr(digits_end + 1)).c_str()) : 0;
  bool is_fraction = false, is_full = false;
  for (const char c : written.substr(0, digits_end)) {
    if (c < '0' || c > '9') {
      is_fraction = c != '-';
      continue;
    }
    is_full = is_full || digits > (std::numeric_limits<std::uint64_t>::max() - (c - '0')) / 10;
    if (!is_full) digits = digits * 10 + (c - '0');
    exponent += is_full ? !is_fraction : -int{is_fraction};
  }
  const double scale = std::pow(10.0, std::abs(exponent));
  const double size = digits == 0 ? 0 : exponent < 0 ? digits / scale : digits * scale;
  return written.starts_with('-') ? -size : size;
}

/// nlohmann-json's own builder shows no number's digits, and has no limits.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(Json& root) : next_(&root) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double, const std::string& written) { return add(number_as_reference(written)); }
  bool string(std::string& value) { return add(value); }
  bool binary(Json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Json::value_t::object); }
  bool start_array(size_t) { return open(Json::value_t::array); }
  bool end_object() { return end_array(); }
  bool end_array() { return open_.pop_back(), true; }
  bool key(std::string& name) { return next_ = &(*open_.back())[name], true; }
  bool parse_error(size_t byte, const std::string&, const std::exception&) {
    fail("the tokenizer is not valid JSON at byte {}; {}", counted(byte), kBrokenFileRemedy);
  }

 private:
  template <typename Value>
  bool add(const Value& value) {
    if (++values_ > kMostValues) {
      fail("the tokenizer has more than {} values, which is the limit; use a smaller one", counted(kMostValues));
    }
    if (!open_.empty() && open_.back()->is_array()) return next_ = &open_.back()->emplace_back(value), true;
    return *next_ = value, true;
  }

  bool open(Json::value_t kind) {
    require(open_.size() < kDeepestNesting, "the tokenizer is more than {} levels deep, which is the limit; {}",
            kDeepestNesting, kBrokenFileRemedy);
    add(kind);
    open_.push_back(next_);
    // Most lists are pairs.
    if (kind == Json::value_t::array) next_->get_ref<Json::array_t&>().reserve(2);
    return true;
  }

  std::vector<Json*> open_;
  Json* next_;
  size_t values_ = 0;
};

/// Paths are looked for only when a message needs one, so that a Field costs nothing.
bool find_path(const Json& from, const Json* wanted, std::string& path) {
  if (&from == wanted) return true;
  if (!from.is_structured()) return false;
  for (auto inner = from.begin(); inner != from.end(); ++inner) {
    if (!find_path(*inner, wanted, path)) continue;
    if (from.is_array()) return path.insert(0, fmt::format("[{}]", inner - from.begin())), true;
    const std::string& key = inner.key();
    const bool is_name = key.size() < 40 && key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
    return path.insert(0, is_name ? "." + key : "[" + in_quotes(key) + "]"), true;
  }
  return false;
}

void add_steps(Field part, std::string_view key, std::vector<Field>& steps) {
  if (part["type"].text() != "Sequence") return steps.push_back(part);
  for (size_t i = 0; i < part[key].size(); ++i) add_steps(part[key].item(i), key, steps);
}

}  // namespace

void check_file_size(std::uint64_t bytes) {
  require(bytes <= kLargestFile, "the tokenizer has more than {} MB, which is the limit; use a smaller one",
          kLargestFile >> 20);
}

Json parse_document(std::string_view text) {
  check_file_size(text.size());
  require(!text.starts_with("version https://git-lfs"),
          "the tokenizer is a Git LFS pointer, and not the file itself; run `git lfs pull`");
  Json root;
  DocumentBuilder builder(root);
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return root;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kShown = 60;
  return json_line(std::string(text.substr(0, kShown)) + (text.size() > kShown ? "..." : ""), false);
}

Field Field::operator[](std::string_view key) const {
  const auto& members = expect(value_->is_object(), "an object").get_ref<const Json::object_t&>();
  const auto found = members.find(key);
  if (found != members.end()) return {root_, &found->second};
  return {root_, value_, key.empty() ? "\"\"" : key};
}

Field Field::item(size_t index) const {
  if (index >= size()) malformed("is too short");
  return {root_, &(*value_)[index]};
}

size_t Field::size() const { return expect(value_->is_array(), "a list").size(); }

void Field::for_each_member(FunctionRef<void(const std::string&, Field)> visit) const {
  for (const auto& [key, value] : expect(value_->is_object(), "an object").get_ref<const Json::object_t&>()) {
    visit(key, Field(root_, &value));
  }
}

const std::string& Field::text(size_t most_bytes) const {
  const auto& text = expect(value_->is_string(), "a string").get_ref<const std::string&>();
  if (text.size() > most_bytes) unsupported(fmt::format("is past the limit of {}", counted(most_bytes, "byte")));
  return text;
}

char32_t Field::character() const {
  expect(!text().empty() && byte_count(text()[0]) == text().size(), "one character");
  return character_at(text(), 0);
}

bool Field::flag() const { return expect(value_->is_boolean(), "true or false").get<bool>(); }

double Field::number() const { return expect(value_->is_number(), "a number").get<double>(); }

std::int64_t Field::count() const {
  const auto count = expect(value_->is_number_unsigned(), "a whole number from 0").get<std::uint64_t>();
  return std::min<std::uint64_t>(count, std::numeric_limits<std::int64_t>::max());
}

std::int32_t Field::id() const {
  expect(count() <= std::numeric_limits<std::int32_t>::max(), "below 2,147,483,648");
  return static_cast<std::int32_t>(count());
}

void Field::malformed(std::string_view fault) const { fail("{} {}; {}", path(), fault, kBrokenFileRemedy); }

void Field::unsupported(std::string_view fault) const {
  fail("{} {}; use another tokenizer, or feed the model the ids that `tokenizers` gives", path(), fault);
}

void Field::unknown() const { unsupported(fmt::format("is {}, which burnish does not have", in_quotes(text()))); }

const Json& Field::expect(bool is_right, std::string_view kind) const {
  if (!missing_key_.empty()) malformed("is missing");
  if (!is_right) malformed(fmt::format("must be {}", kind));
  return *value_;
}

size_t Field::place_among(std::initializer_list<std::string_view> names) const {
  const auto found = std::find(names.begin(), names.end(), text());
  if (found == names.end()) unknown();
  return found - names.begin();
}

std::string Field::path() const {
  std::string path;
  find_path(*root_, value_, path);
  if (!missing_key_.empty()) path += fmt::format(".{}", missing_key_);
  return path.empty() ? "the tokenizer" : "the tokenizer's " + path.substr(path.starts_with('.'));
}

std::vector<Field> steps_of(Field part, std::string_view key) {
  std::vector<Field> steps;
  if (part.is_given()) add_steps(part, key, steps);
  if (steps.size() > kMostSteps) part.unsupported(fmt::format("is past the limit of {} steps", kMostSteps));
  return steps;
}

}  // namespace burnish::data::tokenizing
