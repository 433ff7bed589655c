#include "data/annotated/mask_coding.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/annotated/class_map.h"

namespace burnish::data {
namespace {

using Counts = MaskCensus::Counts;

constexpr MaskValue kWhite = 255;
constexpr size_t kMostUnnamedColors = 256;

void add_count(Counts& counts, MaskValue value, const MaskCensus::Count& count) {
  MaskCensus::Count& sum = counts[value];
  if (sum.pixels == 0 || count.file < sum.file) sum.file = count.file;
  sum.pixels += count.pixels;
}

int64_t pixels_where(const Counts& counts, FunctionRef<bool(MaskValue)> holds) {
  int64_t pixels = 0;
  for (const auto& [value, count] : counts) pixels += holds(value) ? count.pixels : 0;
  return pixels;
}

int color_distance(MaskValue a, MaskValue b) {
  int sum = 0;
  for (const int shift : {0, 8, 16}) {
    const int difference =
        static_cast<int>(color_of_value(a) >> shift & 255) - static_cast<int>(color_of_value(b) >> shift & 255);
    sum += difference * difference;
  }
  return sum;
}

std::string color_name(MaskValue value) { return fmt::format("#{:06x}", color_of_value(value)); }

bool is_black_and_white(const Counts& counts) {
  return counts.contains(kWhite) && counts.size() == 1 + counts.count(0);
}

/// Black and white, with the levels between them that compression or resampling leaves along edges.
bool is_blurred_black_and_white(const MaskCensus& census) {
  const auto near = [&](MaskValue level, int most) {
    return pixels_where(census.shown, [&](MaskValue value) {
      return (value <= kWhite || value >= kColorFlag) && color_distance(value, level) <= 3 * most * most;
    });
  };
  const auto light_levels = std::distance(census.shown.lower_bound(128), census.shown.lower_bound(kWhite));
  const int64_t all = pixels_where(census.shown, [](MaskValue) { return true; });
  const int64_t white = near(kWhite, 63), between = all - white - near(0, 63);
  return (census.is_lossy || light_levels >= 16) && between < white && near(0, 15) + near(kWhite, 15) >= 0.8 * all;
}

/// Black fits any table, so it does not count.
bool table_fits(const Legend& legend, const MaskCensus& census) {
  if (!legend.has_colors()) return false;
  std::set<MaskValue> colors;
  for (const Legend::Entry& entry : legend.entries) colors.insert(value_of_color(*entry.color));
  const int64_t listed =
      pixels_where(census.shown, [&](MaskValue value) { return value != 0 && colors.contains(value); });
  return census.is_lossy || 2 * listed >= pixels_where(census.shown, [](MaskValue value) { return value != 0; });
}

int class_of_entry(const Legend::Entry& entry, ClassNames& names) {
  return is_one_of(lower_case(entry.name), {"void", "ignore", "ignored"}) ? kVoidClass : names.named(entry.name);
}

MaskCoding coding_by_table(const Legend& legend, const MaskCensus& census, ClassNames& names,
                           const RunContext& context) {
  MaskCoding coding{.reads_colors = true, .takes_nearest = census.is_lossy};
  for (const Legend::Entry& entry : legend.entries)
    coding.classes[value_of_color(*entry.color)] = class_of_entry(entry, names);
  std::vector<std::string> strays;
  for (const auto& [value, count] : census.shown) {
    if (!census.is_lossy && !coding.classes.contains(value))
      strays.push_back(fmt::format("{} in {}", color_name(value), count.file));
  }
  if (!strays.empty()) {
    context.warn(fmt::format("pixels of {} that {} lacks are left out: {}", counted(strays.size(), "color"),
                             legend.file, listed(strays, 3)));
  }
  return coding;
}

MaskCoding coding_of_two(std::vector<std::string> given, ClassNames& names) {
  MaskCoding coding{.reads_colors = true, .takes_nearest = true};
  if (given.empty()) given = names.known() == 2 ? names.all() : std::vector<std::string>{"foreground"};
  coding.classes[0] = given.size() == 2 ? names.named(given[0]) : names.background(given);
  coding.classes[kWhite] = names.named(given.back());
  return coding;
}

/// A class for each value of indices or colors. `classes` has those that are settled.
class ValueNamer {
 public:
  ValueNamer(const Counts& counts, ClassNames& names, std::map<MaskValue, int>& classes)
      : counts_(counts), names_(names), classes_(classes) {}

  void by_color() {
    for (const auto& [value, count] : counts_) {
      if (!classes_.contains(value))
        classes_[value] = value == 0 ? names_.background({}) : names_.named(color_name(value));
    }
  }

  void by_legend(const Legend& legend, const RunContext& context) {
    std::vector<std::string> given = legend.names();
    if (given.size() == 1) given.insert(given.begin(), kBackgroundName);
    const bool lists_values = legend.entries.back().value + 1 != std::ssize(legend.entries);
    // As 1, 2, 3 or 0, 128, 255 for three names.
    const bool are_no_indices = largest() >= (counts_.contains(0) ? 2 : 1) * given.size();
    if (!lists_values && classes_.empty() && counts_.size() == given.size() && are_no_indices) {
      for (size_t i = 0; const auto& [value, count] : counts_) classes_[value] = names_.named(given[i++]);
    } else if (lists_values) {
      if (counts_.contains(0) && std::ranges::count(legend.entries, 0, &Legend::Entry::value) == 0) {
        classes_.emplace(0, names_.background(given));
      }
      for (const Legend::Entry& entry : legend.entries) classes_.emplace(entry.value, class_of_entry(entry, names_));
    } else if (classes_.empty()) {
      for (size_t value = 0; value < given.size(); ++value) classes_[value] = names_.named(given[value]);
    }
    std::vector<std::string> unnamed;
    for (const auto& [value, count] : counts_) {
      if (classes_.contains(value) || value == kWhite) continue;
      unnamed.push_back(fmt::format("{} has the value {}", count.file, value));
      classes_[value] = names_.named(std::to_string(value));
    }
    if (unnamed.empty()) return;
    context.warn(fmt::format("{}, which {} does not name, so each is a class of its own; the first name is for 0",
                             listed(unnamed, 3), legend.file));
  }

  void by_number() {
    // Indices keep their places, though the part may lack some. Levels that lie far apart are taken as they come.
    if (names_.known() == 0 && counts_.contains(0) && largest() < std::max<size_t>(32, 2 * counts_.size())) {
      names_.named(kBackgroundName);
      for (MaskValue value = 1; value <= largest(); ++value)
        names_.named(largest() == 1 ? "foreground" : std::to_string(value));
      names_.settle();
    }
    for (const auto& [value, count] : counts_) {
      const bool is_void = value == kWhite && largest() < kWhite;
      if (!is_void && !classes_.contains(value)) classes_[value] = names_.numbered(static_cast<int>(value));
    }
  }

 private:
  /// But for 255.
  MaskValue largest() const {
    const auto last =
        std::find_if(counts_.rbegin(), counts_.rend(), [](const auto& count) { return count.first != kWhite; });
    return last == counts_.rend() ? 0 : last->first;
  }

  const Counts& counts_;
  ClassNames& names_;
  std::map<MaskValue, int>& classes_;
};

}  // namespace

MaskCensus::MaskCensus(const StoredMask& mask, const std::string& file) : is_lossy(mask.is_lossy) {
  // Only a JPEG or a photo has more. Levels are all counted, since each may be a class.
  constexpr size_t kMostColors = 4096;
  std::unordered_map<MaskValue, int64_t> pixels;
  for (auto run = mask.values.begin(), end = run; run != mask.values.end(); run = end) {
    while (end != mask.values.end() && *end == *run) ++end;
    if (*run < kColorFlag || pixels.size() < kMostColors || pixels.contains(*run)) pixels[*run] += end - run;
  }
  for (const auto& [value, count] : pixels) {
    add_count(stored, value, {count, file});
    add_count(shown, mask.shown(value), {count, file});
    if (!mask.palette.empty()) palette[value] = mask.shown(value);
  }
}

void MaskCensus::include(const MaskCensus& other) {
  for (const auto& [value, count] : other.stored) add_count(stored, value, count);
  for (const auto& [value, count] : other.shown) add_count(shown, value, count);
  for (const auto& [index, color] : other.palette)
    palettes_differ |= palette.emplace(index, color).first->second != color;
  palettes_differ |= other.palettes_differ;
  is_lossy |= other.is_lossy;
}

Tensor MaskCoding::classes_of(const StoredMask& mask) const {
  std::unordered_map<MaskValue, int> nearest;
  const auto class_of = [&](MaskValue value) {
    if (const auto same = classes.find(value); same != classes.end()) return same->second;
    if (!takes_nearest) return kVoidClass;
    const auto distance = [&](const auto& entry) { return color_distance(value, entry.first); };
    const auto [found, is_new] = nearest.try_emplace(value);
    if (is_new) found->second = std::ranges::min_element(classes, {}, distance)->second;
    return found->second;
  };
  Tensor map = filled_map(mask.size, kVoidClass);
  int16_t* target = map.values<int16_t>().data();
  const std::vector<MaskValue>& values = mask.values;
  for (size_t i = 0; i < values.size(); ++i) {
    target[i] = i > 0 && values[i] == values[i - 1] ? target[i - 1]
                                                    : class_of(reads_colors ? mask.shown(values[i]) : values[i]);
  }
  return map;
}

uint64_t MaskCoding::hash() const {
  uint64_t result = 0;
  for (const auto& [value, index] : classes) result = hash_combine(hash_combine(result, value), index);
  return result;
}

MaskCoding MaskInterpreter::interpret(const MaskCensus& census, const std::vector<Legend>& legends, ClassNames& names,
                                      const std::string& origin, const RunContext& context) {
  const auto table = std::ranges::find_if(legends, [&](const Legend& legend) { return table_fits(legend, census); });
  const Legend& legend = table != legends.end() ? *table : legends.empty() ? earlier_legend_ : legends[0];
  if (legend.entries != earlier_legend_.entries) earlier_classes_.clear();
  earlier_legend_ = legend;
  if (table_fits(legend, census)) return coding_by_table(legend, census, names, context);

  const size_t class_count = legend.entries.empty() ? names.known() : legend.entries.size();
  const bool has_colored_classes =
      std::ranges::any_of(names.all(), [](const std::string& name) { return name.starts_with('#'); });
  const bool has_two_levels = is_black_and_white(census.shown) || is_blurred_black_and_white(census) ||
                              (census.is_lossy && census.shown.size() == census.shown.count(0));
  const bool white_is_void = earlier_classes_.contains(kWhite) && earlier_classes_[kWhite] == kVoidClass;
  if (has_two_levels && class_count <= 2 && !has_colored_classes && !white_is_void) {
    std::vector<std::string> given;
    for (const Legend::Entry& entry : legend.entries) given.push_back(entry.name);
    const MaskCoding coding = coding_of_two(given, names);
    earlier_classes_ = {{0, coding.classes.at(0)}, {1, coding.classes.at(kWhite)}, {kWhite, coding.classes.at(kWhite)}};
    return coding;
  }
  require(!census.is_lossy,
          "{} has JPEG masks that are not black and white, and compression has changed their values; use PNG masks, or "
          "give the classes' colors in class_dict.csv",
          origin);

  const bool reads_colors = census.palettes_differ || census.stored.rbegin()->first >= kColorFlag;
  const Counts& counts = reads_colors ? census.shown : census.stored;
  ValueNamer namer(counts, names, earlier_classes_);
  if (const auto& [last, count] = *counts.rbegin();
      last >= kColorFlag || (has_colored_classes && census.palette.empty())) {
    require(counts.size() <= kMostUnnamedColors,
            "the masks of {} have {}, as {} in {}, so they are no classes; give the classes' colors in class_dict.csv",
            origin, counted(counts.size(), "color"), color_name(last), count.file);
    if (!legend.entries.empty()) {
      context.warn(fmt::format(
          "{} does not give the colors of the masks, so the classes are named by color; write its lines as name,r,g,b",
          legend.file));
    }
    namer.by_color();
  } else if (legend.entries.empty()) {
    namer.by_number();
  } else {
    namer.by_legend(legend, context);
  }
  if (counts.contains(kWhite)) earlier_classes_.emplace(kWhite, kVoidClass);
  return {earlier_classes_, reads_colors};
}

}  // namespace burnish::data
