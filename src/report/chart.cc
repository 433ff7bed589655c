#include "report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "report/html.h"

namespace burnish::report {
namespace {

// The plot's edges in a picture of 320 by 200.
constexpr double kLeft = 48;
constexpr double kRight = 310;
constexpr double kTop = 10;
constexpr double kBottom = 166;
constexpr size_t kMostMarkedPoints = 40;

/// The least of 1, 2 or 5 times a power of ten that covers the span in five steps.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5 * factor * power >= span * (1 - 1e-9)) return factor * power;
  }
  return 10 * power;
}

const char* color_of(int64_t index) {
  constexpr const char* kColors[] = {"#2f7ed8", "#d9730d", "#2a9d4b", "#d6336c", "#8a5cf5",
                                     "#12a4b5", "#b08900", "#8d6e63", "#e64ad4", "#74a816"};
  return kColors[index % std::ssize(kColors)];
}

struct Axis {
  double low;
  double high;
  double step;

  int steps() const { return static_cast<int>((high - low) / step + 1e-6); }
  double place(double value, double from, double to) const { return from + (to - from) * (value - low) / (high - low); }
};

Axis value_axis(const std::vector<Curve>& curves) {
  double low = INFINITY;
  double high = -INFINITY;
  for (const Curve& curve : curves) {
    for (const Curve::Point& point : curve.points) {
      low = std::min(low, point.value);
      high = std::max(high, point.value);
    }
  }
  if (low > high) return {0, 1, 1};
  const bool is_flat = high - low <= 1e-6 * std::abs(high);
  if (is_flat || (low > 0 && low < high / 2)) low = std::min(low, 0.0);
  if (high - low <= 1e-6 * std::abs(high)) high = low + std::max(1.0, std::abs(low));
  const double step = round_step(high - low);
  return {std::floor(low / step) * step, std::ceil(high / step - 1e-9) * step, step};
}

}  // namespace

std::string chart(const std::string& title, const std::vector<Curve>& curves, const Across& axis) {
  const Axis across{0, axis.end, std::max(axis.is_whole ? 1.0 : 0.0, round_step(axis.end))};
  const Axis up = value_axis(curves);
  const auto x = [&](double value) { return across.place(value, kLeft, kRight); };
  const auto y = [&](double value) { return up.place(value, kBottom, kTop); };

  std::string svg = "<figure><figcaption>" + title;
  for (const Curve& curve : curves) {
    if (curves.size() > 1)
      svg += fmt::format(R"( <small style="color:{}">{}</small>)", color_of(curve.color), user_name(curve.name));
  }
  svg += fmt::format(R"(</figcaption><svg viewBox="0 0 320 200" role="img" aria-label="{} by {}">)", title, axis.name);
  for (int i = 0; i <= up.steps(); ++i) {
    const double value = up.low + i * up.step;
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:.4g}</text>)", kLeft,
                       y(value), kRight, kLeft - 5, y(value) + 4, std::abs(value) < up.step / 2 ? 0 : value);
  }
  for (int i = 0; i <= across.steps(); ++i) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}">{:g}</text>)", x(i * across.step), kBottom + 15, i * across.step);
  }
  svg += fmt::format(R"(<text x="{}" y="197">{}</text>)", (kLeft + kRight) / 2, axis.name);
  if (axis.mark) svg += fmt::format(R"(<path class="best" d="M{:.1f} {}V{}"/>)", x(*axis.mark), kTop, kBottom);
  for (const Curve& curve : curves) {
    std::string line;
    std::string marks;
    for (const auto& [place, value] : curve.points) {
      line += fmt::format("{:.1f},{:.1f} ", x(place), y(value));
      if (!curve.has_marks || curve.points.size() > kMostMarkedPoints) continue;
      marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{:.4g}</title></circle>)", x(place),
                           y(value), value);
    }
    svg += fmt::format(R"(<g style="color:{}"><polyline points="{}"/>{}</g>)", color_of(curve.color), line, marks);
  }
  return svg + "</svg></figure>\n";
}

}  // namespace burnish::report
