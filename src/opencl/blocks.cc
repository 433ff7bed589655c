#include "opencl/blocks.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace burnish::opencl {
namespace {

/// Small enough for any device, however many registers its compiler takes.
constexpr Block kLastResort{16, 16, 8, 4, 4};

/// The product with `factor`, of which the kernel takes the upper half, is exact for all indices below 2³¹.
Divisor divisor_of(int size) {
  const int shift = std::bit_width(static_cast<uint32_t>(size - 1));
  const uint64_t excess = (uint64_t{1} << shift) - size;
  return {size, static_cast<int>(static_cast<uint32_t>((excess << 32) / size + 1)), shift};
}

ImageWalk image_walk(const Extents& extents) {
  const StridedIndex index = strided_index(extents);
  ImageWalk walk{divisor_of(index.size[1]), divisor_of(index.size[2])};
  std::ranges::copy(index.stride, walk.stride);
  const Extents axes = merged(extents);
  for (size_t i = 0; i < axes.size(); ++i) {
    walk.down[3 - axes.size() + i] = narrow(axes[i].down);
    walk.across[3 - axes.size() + i] = narrow(axes[i].across);
  }
  return walk;
}

/// Whether the innermost axis runs through memory, and through no image.
bool ends_in_a_run(const Extents& extents) {
  const Extents axes = merged(extents);
  return axes.empty() || (axes.back().stride == 1 && axes.back().down == 0 && axes.back().across == 0);
}

/// How the kernel reads A.
struct Reading {
  explicit Reading(const Matrices& a) : along_depth(ends_in_a_run(a.columns) || !ends_in_a_run(a.rows)) {
    const Extents along = merged(along_depth ? a.columns : a.rows);
    const bool is_plain = !a.frame && merged(a.rows).size() <= 1 && merged(a.columns).size() <= 1;
    is_nested = !is_plain || !ends_in_a_run(along);
    has_quads = !is_nested || (!along.empty() && ends_in_a_run(along) && along.back().size % 4 == 0);
  }

  bool along_depth;
  bool is_nested;
  bool has_quads;
};

int64_t count_groups(const GemmLayout& p, const Block& block) {
  return p.batches * ceil_div(p.rows, block.rows) * ceil_div(p.columns, block.columns);
}

/// The work-groups that keep the device busy.
int64_t wanted_groups(const Hardware& hardware, const Block& block) {
  constexpr int kItemsPerUnit = 512;
  return hardware.compute_units * ceil_div(kItemsPerUnit, block.group());
}

/// A time in arbitrary units: the padded work, slowed by the reads of local memory, and by units that would idle.
double estimate(const Hardware& hardware, const GemmLayout& p, const Block& block) {
  constexpr int64_t kCheapSplit = 1024;
  const auto groups = static_cast<double>(count_groups(p, block));
  const double busy = groups * static_cast<double>(ceil_div(std::max(p.depth, 1), kCheapSplit));
  return groups * block.rows * block.columns * (1 + 4. / block.tile_rows + 4. / block.tile_columns) *
         std::max(static_cast<double>(wanted_groups(hardware, block)) / busy, 1.);
}

/// Of a product without rows or depth.
Arguments idle_arguments(const LaunchBuilder& builder, GemmLayout p, const BlockOperands& operands) {
  p.rows = p.depth = 0;
  p.splits = 1;
  Arguments arguments = {Array(), Array(), Array(), p};
  add_epilogue_arguments(builder, {}, nullptr, arguments);
  arguments.emplace_back(operands);
  return arguments;
}

}  // namespace

bool is_plain_matrix(const Matrices& b) {
  return merged(b.rows).size() <= 1 && (ends_in_a_run(b.rows) || ends_in_a_run(b.columns));
}

BlockProduct::BlockProduct(const LaunchBuilder& builder, const GemmLayout& p, const Matrices& a, const Matrices& b) {
  const Hardware& hardware = builder.hardware();
  const Reading reading(a);
  const bool b_along_depth = !ends_in_a_run(b.columns);
  const Frame frame = a.frame.value_or(Frame{0, 0, 0, 1, 1});
  operands_ = {
      image_walk(a.rows),  image_walk(a.columns),  narrow(frame.origin),
      narrow(frame.top),   narrow(frame.left),     narrow(frame.height),
      narrow(frame.width), strided_index(b.batch), strided_index(b_along_depth ? b.columns : b.rows).stride[2]};

  const Arguments idle = idle_arguments(builder, p, operands_);

  std::vector<Block> blocks = builder.tiles().blocks;
  std::ranges::stable_sort(blocks, {}, [&](const Block& block) { return estimate(hardware, p, block); });
  blocks.push_back(kLastResort);
  for (const Block& block : blocks) {
    if (block.group() > hardware.largest_group || block.local_bytes() > hardware.local_memory) continue;
    const std::string definitions = fmt::format(
        "#define BLOCK_ROWS {}\n#define BLOCK_COLUMNS {}\n#define BLOCK_DEPTH {}\n#define TILE_ROWS {}\n"
        "#define TILE_COLUMNS {}\n#define A_ALONG_DEPTH {:d}\n#define A_NESTED {:d}\n#define A_QUADS {:d}\n"
        "#define B_ALONG_DEPTH {:d}\n",
        block.rows, block.columns, block.depth, block.tile_rows, block.tile_columns, reading.along_depth,
        reading.is_nested, reading.has_quads, b_along_depth);
    function_ = &builder.generated(definitions + program_source(builder.tiling(), "blocks.cl", DType::Float32),
                                   "multiply_blocks");
    block_ = block;
    // A kernel that needs many registers can have a lower limit than its device.
    if (builder.can_start(*function_, block.group(), idle)) break;
  }
  helpful_splits_ = wanted_groups(hardware, block_) / count_groups(p, block_);
}

void BlockProduct::launch(LaunchBuilder& builder, const GemmLayout& p, Arguments arguments) const {
  arguments.emplace_back(operands_);
  builder.launch_groups(*function_, count_groups(p, block_) * p.splits, block_.group(), std::move(arguments));
}

}  // namespace burnish::opencl
