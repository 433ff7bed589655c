#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace burnish::report {

struct Curve {
  struct Point {
    double across;
    double value;
  };

  /// For the legend, which a lone curve lacks.
  std::string name;
  /// Counts from 0, and goes round.
  int color = 0;
  bool has_marks = false;
  std::vector<Point> points;
};

/// The horizontal axis, which starts at 0.
struct Across {
  const char* name;
  double end;
  bool is_whole = false;
  /// Where to draw a dashed line.
  std::optional<double> mark;
};

/// An SVG line chart. The `title` is our own text.
std::string chart(const std::string& title, const std::vector<Curve>& curves, const Across& axis);

}  // namespace burnish::report
