#include "graph/primitives.h"

#include "base/symbols.h"
#include "graph/graph.h"

namespace burnish {
namespace {

/// Calls `visit` with each Dim of the attributes, but for those of a Scan's body.
template <typename MaybeConstAttributes, typename Visit>
void for_each_dim(MaybeConstAttributes& attributes, const Visit& visit) {
  const auto each = [&](auto& sizes) {
    for (auto& size : sizes) visit(size);
  };
  std::visit(
      [&](auto& attrs) {
        if constexpr (requires { attrs.shape; }) each(attrs.shape);
        if constexpr (requires { attrs.starts; }) each(attrs.starts);
        if constexpr (requires { attrs.k; }) visit(attrs.k);
        if constexpr (requires { attrs.length; }) visit(attrs.length);
        if constexpr (requires { attrs.height; }) {
          visit(attrs.height);
          visit(attrs.width);
        }
        if constexpr (requires { attrs.arguments; }) {
          each(attrs.type.shape);
          each(attrs.arguments);
        }
        if constexpr (requires { attrs.results[0].shape; }) {
          for (auto& result : attrs.results) each(result.shape);
        }
      },
      attributes);
}

}  // namespace

bool has_open_sizes(const Attributes& attributes) {
  bool is_open = false;
  for_each_dim(attributes, [&](Dim size) { is_open = is_open || size.is_open(); });
  const auto* scan = std::get_if<ScanAttrs>(&attributes);
  return is_open || (scan != nullptr && scan->body->has_open_sizes());
}

Attributes with_sizes(Attributes attributes, const Sizes& sizes) {
  for_each_dim(attributes, [&](Dim& size) { size = sizes(size); });
  return attributes;
}

}  // namespace burnish
