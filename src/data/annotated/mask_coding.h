// What the values in mask files stand for. It is decided for a whole part, since one mask shows too little.
#pragma once

#include <map>
#include <string>

#include "api/run_context.h"
#include "data/annotated/class_names.h"
#include "data/formats/legend.h"
#include "data/formats/masks.h"

namespace burnish::data {

/// The values in some masks. It does not depend on the order in which they are included.
struct MaskCensus {
  struct Count {
    int64_t pixels = 0;
    /// The first by name that has the value.
    std::string file;
  };
  using Counts = std::map<MaskValue, Count>;

  MaskCensus() = default;
  MaskCensus(const StoredMask& mask, const std::string& file);
  void include(const MaskCensus& other);

  /// As they are stored, and as a palette shows them.
  Counts stored, shown;
  std::map<MaskValue, MaskValue> palette;
  bool palettes_differ = false;
  bool is_lossy = false;
};

struct MaskCoding {
  /// Not turned.
  Tensor classes_of(const StoredMask& mask) const;
  uint64_t hash() const;

  std::map<MaskValue, int> classes;
  /// Whether a palette's colors count, and not its indices.
  bool reads_colors = false;
  /// Whether another value is taken for the nearest of these, as along blurred edges. Otherwise it is void.
  bool takes_nearest = false;
};

/// Gives the parts of one run their codings.
class MaskInterpreter {
 public:
  /// `legends` are those near the part. Throws Error where the values cannot be classes.
  MaskCoding interpret(const MaskCensus& census, const std::vector<Legend>& legends, ClassNames& names,
                       const std::string& origin, const RunContext& context);

 private:
  std::map<MaskValue, int> earlier_classes_;
  Legend earlier_legend_;
};

}  // namespace burnish::data
