#include "opencl/gemm.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "opencl/blocks.h"
#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

int count_of(const Extents& extents) {
  int64_t count = 1;
  for (const Extent& extent : extents) count *= extent.size;
  return narrow(count);
}

int column_stride(const Matrices& matrices) {
  return count_of(matrices.columns) == 1 ? 1 : strided_index(matrices.columns).stride[2];
}

/// Splits the depth (split-K). A weight's gradient is a small matrix with a very long sum. Unsplit, it would leave most
/// of a GPU idle and overflow a CPU's cache. `helpful` splits would fill the device.
void split_depth(GemmLayout& p, int64_t helpful) {
  constexpr int64_t kShortestChunk = 256;
  constexpr int64_t kCachedDepth = 1024;
  constexpr int64_t kMaxPartials = int64_t{1} << 23;
  const int64_t results = int64_t{p.batches} * p.rows * p.columns;
  const int64_t splits =
      std::max(p.depth > 8 * kCachedDepth ? p.depth / kCachedDepth : 1, std::min(helpful, p.depth / kShortestChunk));
  const int64_t depth = std::max(p.depth, 1);
  p.chunk = narrow(round_up(ceil_div(depth, std::max<int64_t>(std::min(splits, kMaxPartials / results), 1)), 32));
  p.splits = narrow(ceil_div(depth, p.chunk));
}

/// A copy of `b` with contiguous rows.
Matrices row_major(LaunchBuilder& builder, const Matrices& b) {
  const int64_t rows = count_of(b.rows);
  const int64_t stride = round_up(count_of(b.columns), builder.tiling().width);
  return {pack(builder, b, stride), {{count_of(b.batch), rows * stride}}, {{rows, stride}}, {{count_of(b.columns), 1}}};
}

/// The launches of one product.
class ProductLauncher {
 public:
  ProductLauncher(LaunchBuilder& builder, const Matrices& a, const Matrices& y, const EpilogueBinding* binding)
      : builder_(builder),
        a_(a),
        p_{.batches = count_of(y.batch),
           .rows = count_of(y.rows),
           .columns = count_of(y.columns),
           .depth = count_of(a.columns),
           .a_batch = strided_index(a.batch),
           .a_row = strided_index(a.rows),
           .a_depth = strided_index(a.columns),
           .y_batch = strided_index(y.batch),
           .y_row = strided_index(y.rows),
           .y_column_stride = column_stride(y),
           .bias_batch_stride = binding != nullptr ? narrow(binding->bias_stride) : 0} {
    add_epilogue_arguments(builder, y.array, binding, epilogue_);
  }

  void multiply_by(const Matrices& b) {
    constexpr int kFewRows = 4;
    const Style style = builder_.hardware().style;
    const bool is_plain = !a_.frame && merged(a_.columns).size() <= 1 && merged(b.rows).size() <= 1;
    if (style != Style::Cpu && is_plain && p_.rows <= kFewRows && p_.depth >= builder_.tiling().team) return by_rows(b);
    style == Style::Desktop ? in_blocks(b) : in_panels(b);
  }

 private:
  void by_rows(Matrices b) {
    // A team reads whole cache lines only along the depth.
    if (column_stride(b.transposed()) != 1 && builder_.is_constant_weight(b.array))
      b = row_major(builder_, b.transposed()).transposed();
    Arguments arguments = with_epilogue({a_.array, b.array, p_});
    arguments.insert(arguments.end(), {strided_index(b.batch), column_stride(b.transposed()), column_stride(b)});
    builder_.launch_teams(builder_.function("gemm.cl", "multiply_row"),
                          p_.batches * p_.rows * builder_.vectors(p_.columns), std::move(arguments));
  }

  void in_blocks(Matrices b) {
    if (!is_plain_matrix(b)) b = row_major(builder_, b);
    const BlockProduct product(builder_, p_, a_, b);
    with_splits(b.array, product.helpful_splits(),
                [&](const Arguments& arguments) { product.launch(builder_, p_, arguments); });
  }

  void in_panels(const Matrices& b) {
    constexpr int64_t kMaxBandTiles = 16;
    const bool is_cpu = builder_.hardware().style == Style::Cpu;
    const Tiling& tiling = builder_.tiling();
    const int64_t panels = p_.batches * ceil_div(p_.columns, tiling.panel);
    const int64_t helpful = is_cpu ? 1 : 8 * builder_.hardware().compute_units / (panels * ceil_div(p_.rows, 64));
    with_splits(pack(builder_, b, tiling.panel), helpful, [&](Arguments arguments) {
      const Function& function = builder_.function("gemm.cl", "multiply");
      const int64_t tiles = ceil_div(p_.rows, tiling.panel_rows);
      const int64_t band = ceil_div(tiles, ceil_div(tiles, kMaxBandTiles));
      arguments.emplace_back(band);
      const int64_t items = panels * p_.splits * round_up(tiles, band);
      if (is_cpu) return builder_.launch_groups(function, items, 1, std::move(arguments));
      builder_.launch(function, items, std::move(arguments));
    });
  }

  void with_splits(Array b, int64_t helpful, FunctionRef<void(Arguments)> launch) {
    split_depth(p_, helpful);
    const int64_t rows = int64_t{p_.batches} * p_.rows;
    const Array partials = p_.splits > 1 ? builder_.scratch(p_.splits * rows * p_.columns) : Array();
    launch(with_epilogue({a_.array, b, partials, p_}));
    if (p_.splits == 1) return;
    builder_.launch(builder_.function("gemm.cl", "add_splits"), rows * builder_.vectors(p_.columns),
                    with_epilogue({partials, p_}));
  }

  Arguments with_epilogue(Arguments arguments) const {
    arguments.insert(arguments.end(), epilogue_.begin(), epilogue_.end());
    return arguments;
  }

  LaunchBuilder& builder_;
  const Matrices& a_;
  GemmLayout p_;
  Arguments epilogue_;
};

Matrices matrices_of(Array array, const View& view) {
  Extents batch;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) batch.push_back({view.shape[axis], view.strides[axis]});
  const Extents rows = {batch.end()[-2]};
  const Extents columns = {batch.back()};
  batch.resize(batch.size() - 2);
  return {array, batch, rows, columns};
}

/// A kernel walks three batch axes; those before them are taken one entry at a time.
void multiply_batches(LaunchBuilder& builder, const Matrices& a, const Matrices& b, const Matrices& y,
                      EpilogueBinding binding) {
  if (merged(a.batch).size() <= 3 && merged(b.batch).size() <= 3) return multiply(builder, a, b, y, &binding);
  for (int64_t i = 0; i < y.batch[0].size; ++i, binding.offset += y.batch[0].stride) {
    const auto entry = [i](const Matrices& all) {
      return Matrices{
          all.array + i * all.batch[0].stride, {all.batch.begin() + 1, all.batch.end()}, all.rows, all.columns};
    };
    multiply_batches(builder, entry(a), entry(b), entry(y), binding);
  }
}

}  // namespace

Extents merged(const Extents& extents) {
  Extents result;
  for (const Extent& extent : extents) {
    if (extent.size == 1) continue;
    if (!result.empty() && result.back().stride == extent.size * extent.stride &&
        result.back().down == extent.size * extent.down && result.back().across == extent.size * extent.across) {
      result.back() = {result.back().size * extent.size, extent.stride, extent.down, extent.across};
    } else {
      result.push_back(extent);
    }
  }
  return result;
}

StridedIndex strided_index(const Extents& extents) {
  StridedIndex walk{{1, 1, 1}, {0, 0, 0}};
  const Extents axes = merged(extents);
  for (size_t i = 0; i < axes.size(); ++i) {
    walk.size[3 - axes.size() + i] = narrow(std::max<int64_t>(axes[i].size, 1));
    walk.stride[3 - axes.size() + i] = narrow(axes[i].stride);
  }
  return walk;
}

void add_epilogue_arguments(const LaunchBuilder& builder, Array y, const EpilogueBinding* binding,
                            Arguments& arguments) {
  if (binding == nullptr) {
    arguments.insert(arguments.end(), {Array(), Array(), Array(), y, Array(), ActivationArgs(), ActivationArgs()});
    return;
  }
  arguments.insert(arguments.end(), {builder.input(kBiasSlot), builder.input(kResidualSlot) + binding->offset,
                                     builder.input(kSavedActivationSlot) + binding->offset, y,
                                     builder.output(1) + binding->offset, activation_args(binding->epilogue.activation),
                                     activation_args(binding->epilogue.backward_activation)});
}

Array pack(LaunchBuilder& builder, const Matrices& b, int64_t width) {
  struct {
    int batches, depth, columns, column_stride;
    StridedIndex batch, rows;
  } const form{count_of(b.batch), count_of(b.rows),       count_of(b.columns),
               column_stride(b),  strided_index(b.batch), strided_index(b.rows)};
  const int64_t count = int64_t{form.batches} * form.depth * round_up(form.columns, width);
  if (count == 0) return {};
  return builder.derived(
      b.array, fmt::format("panels of {} {}", width, hash_bytes(&form, sizeof form)), count, [&](Array from, Array to) {
        builder.launch(
            builder.function("gemm.cl", "pack"), builder.vectors(count),
            {from, to, form.batches, form.depth, form.columns, form.batch, form.rows, form.column_stride, width});
      });
}

void multiply(LaunchBuilder& builder, const Matrices& a, const Matrices& b, const Matrices& y,
              const EpilogueBinding* binding) {
  builder.with_own_scratch([&] { ProductLauncher(builder, a, y, binding).multiply_by(b); });
}

void build_matmul(LaunchBuilder& builder) {
  const Operation& operation = builder.operation();
  builder.set_name("matmul");
  multiply_batches(builder, matrices_of(builder.input(0), operation.inputs[0]),
                   matrices_of(builder.input(1), operation.inputs[1]),
                   matrices_of(builder.output(0), operation.outputs[0]), {operation.attrs<Epilogue>()});
}

}  // namespace burnish::opencl
