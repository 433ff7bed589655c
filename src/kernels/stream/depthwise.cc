#include "kernels/stream/depthwise.h"

#include <bit>
#include <numeric>

#include "base/memory.h"
#include "kernels/activate.h"
#include "kernels/dense/block.h"
#include "kernels/stream/copy.h"
#include "kernels/stream/reducer.h"

namespace burnish::kernels {

namespace {

constexpr int64_t kMostTileRows = 4;

/// Cuts the rows evenly into rows of tiles.
template <typename Visit>
void for_each_tile_row(Range rows, int64_t most, const Visit& visit) {
  const int64_t count = ceil_div(rows.size(), most);
  for (int64_t i = 0; i < count; ++i) {
    const Range own = share_of(rows.size(), i, count);
    visit(Range{rows.begin + own.begin, rows.begin + own.end});
  }
}

}  // namespace

/// Visits the tiles of target rows, keeping their tables of sources in a worker's memory.
class Depthwise::RowWalker {
 public:
  RowWalker(const Depthwise& kernel, Rows rows, Range channels, const float* source, std::byte* memory)
      : kernel_(kernel), source_(source), like_source_(rows.like_source), like_target_(rows.like_target) {
    const int64_t size = kernel.sliding_.rows.size;
    for (int64_t i = 0; i < kMostTileRows; ++i) {
      auto* words = reinterpret_cast<int64_t*>(memory + i * kernel.table_bytes() / kMostTileRows);
      auto** pointers = reinterpret_cast<const float**>(words + 2 * size);
      tables_[i] = {words, words + size, pointers, pointers + size};
    }
    tile_.block_size = kernel.taps() * kFilterBlock;
    tile_.first_channel = channels.begin;
    tile_.end_channel = channels.end;
    tile_.pixel_stride = kernel.target_step_ * kernel.sliding_.channels;
  }

  /// Calls `visit(loops, tile, offset of its first pixel)` for a row of tiles. Rows are counted through all images.
  template <typename Visit>
  void walk(Range rows, const Visit& visit) {
    const int64_t channels = kernel_.sliding_.channels;
    const int64_t line = kernel_.target_width_ * channels;
    const int64_t count = rows.size();
    tile_.rows = {rows_, static_cast<size_t>(count)};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t filter_rows = find_rows(rows.begin + i, count, tables_[i]);
      rows_[i] = {filter_rows, tables_[i].filter_offsets, tables_[i].sources, i * line, nullptr, nullptr};
    }
    int64_t next_target = rows.end * line;
    for (const Phase& phase : kernel_.phases_) {
      tile_.shape = phase.shape;
      for (int64_t i = 0; i < count; ++i) {
        const Table& table = tables_[i];
        for (int64_t k = 0; k < rows_[i].filter_rows; ++k)
          table.filter_offsets[k] =
              (table.filter_rows[k] * kernel_.sliding_.columns.size + phase.first_tap) * kFilterBlock;
      }
      bool table_is_inside = false;
      for (int64_t pixel = 0; pixel < phase.count; pixel += phase.shape.pixels) {
        const int64_t advance = pixel * kernel_.source_step_;
        const bool inside = !phase.columns.empty() && phase.columns.front() + advance >= 0 &&
                            phase.columns.back() + advance < kernel_.source_width_;
        if (inside && table_is_inside) {
          tile_.shift += phase.shape.pixels * kernel_.source_step_ * channels;
        } else {
          for (int64_t i = 0; i < count; ++i) fill_table(phase, advance, rows_[i].filter_rows, tables_[i]);
          tile_.shift = 0;
        }
        table_is_inside = inside;
        tile_.valid = static_cast<int>(std::min<int64_t>(phase.shape.pixels, phase.count - pixel));
        for (int64_t i = 0; i < count && like_source_ != nullptr; ++i)
          rows_[i].source_ahead = like_source_ + tables_[i].next_source + advance * kernel_.source_step_ * channels;
        for (int64_t i = 0; i < count && like_target_ != nullptr; ++i)
          rows_[i].target_ahead = like_target_ + next_target + i * line;
        next_target += tile_.valid * channels;
        visit(phase.loops, tile_, rows.begin * line + (phase.first + pixel * kernel_.target_step_) * channels);
      }
    }
  }

 private:
  /// What a TileRow points to, and what that is made from.
  struct Table {
    int64_t* filter_rows;
    int64_t* filter_offsets;
    const float** source_rows;
    const float** sources;
    /// The offset of the source row to prefetch.
    int64_t next_source = 0;
  };

  /// Returns how many filter rows meet the image.
  int64_t find_rows(int64_t overall_row, int64_t tile_rows, Table& table) const {
    const int64_t target_row = overall_row % kernel_.target_height_;
    const int64_t top = overall_row / kernel_.target_height_ * kernel_.source_height_;
    const Window& window = kernel_.sliding_.rows;
    const int64_t line = kernel_.source_width_ * kernel_.sliding_.channels;
    int64_t count = 0;
    for (int64_t k = 0; k < window.size; ++k) {
      int64_t row = window_start(window, target_row) + k * window.dilation;
      if (kernel_.is_transposed()) {
        const int64_t start = target_row + window.pad_before - k * window.dilation;
        row = window.stride == 1 ? start : start % window.stride == 0 ? start / window.stride : -1;
      }
      if (row < 0 || row >= kernel_.source_height_) continue;
      table.filter_rows[count] = k;
      table.source_rows[count++] = source_ + (top + row) * line;
    }
    // What its counterpart in the next row of tiles adds; past the image's end, that is a row of the next image.
    const int64_t last = target_row + tile_rows - 1;
    const int64_t next = kernel_.is_transposed() ? (last + window.pad_before) / window.stride + 1
                                                 : window_start(window, last) + window.span();
    table.next_source = (top + next) * line;
    return count;
  }

  void fill_table(const Phase& phase, int64_t advance, int64_t rows, const Table& table) const {
    const auto count = std::ssize(phase.columns);
    const float* zeros = kernel_.zeros_.data();
    for (int64_t j = 0; j < count; ++j) {
      const int64_t column = phase.columns[j] + advance;
      const bool inside = column >= 0 && column < kernel_.source_width_;
      const int64_t offset = column * kernel_.sliding_.channels;
      for (int64_t i = 0; i < rows; ++i) table.sources[i * count + j] = inside ? table.source_rows[i] + offset : zeros;
    }
  }

  const Depthwise& kernel_;
  const float* source_;
  const float* like_source_;
  const float* like_target_;
  Table tables_[kMostTileRows];
  TileRow rows_[kMostTileRows];
  DepthwiseTile tile_{};
};

Depthwise::Depthwise(const SlidingWindow& sliding, Direction direction, int threads)
    : sliding_(sliding),
      direction_(direction),
      threads_(threads),
      source_height_(is_transposed() ? sliding.y_height : sliding.height),
      source_width_(is_transposed() ? sliding.y_width : sliding.width),
      target_height_(is_transposed() ? sliding.height : sliding.y_height),
      target_width_(is_transposed() ? sliding.width : sliding.y_width),
      source_step_(is_transposed() ? 1 : sliding.columns.stride),
      target_step_(is_transposed() ? sliding.columns.stride : 1),
      zeros_(sliding.channels) {
  const Window& window = sliding.columns;
  for (int64_t first = 0; first < std::min(target_step_, target_width_); ++first) {
    std::vector<int64_t> taps;
    std::vector<int64_t> columns;
    for (int64_t i = 0; i < window.size; ++i) {
      const int64_t tap = is_transposed() ? window.size - 1 - i : i;
      const int64_t reach = tap * window.dilation - window.pad_before;
      if (is_transposed() && (first - reach) % window.stride != 0) continue;
      taps.push_back(tap);
      columns.push_back(is_transposed() ? (first - reach) / window.stride : reach);
    }
    add_phase(first, taps, columns);
  }
  split_work();
}

/// `columns` has the source column of each tap, for the phase's first pixel.
void Depthwise::add_phase(int64_t first, const std::vector<int64_t>& taps, const std::vector<int64_t>& columns) {
  Phase phase{first, ceil_div(target_width_ - first, target_step_), std::ssize(column_order_)};
  column_order_.insert(column_order_.end(), taps.begin(), taps.end());
  const int pixels = ceil_div(phase.count, 8) < ceil_div(phase.count, 7) ? 8 : 7;
  const int64_t count = std::ssize(taps);
  if (count > 0 && columns.back() - columns.front() + 1 == count && source_step_ <= count) {
    phase.shape = {pixels, count, source_step_, 1};
    phase.columns.resize(phase.shape.sources());
    std::iota(phase.columns.begin(), phase.columns.end(), columns.front());
  } else {
    phase.shape = {pixels, count, 1, pixels};
    for (const int64_t column : columns) {
      for (int p = 0; p < pixels; ++p) phase.columns.push_back(column + p * source_step_);
    }
  }
  phase.loops = tile_loops(phase.shape);
  phases_.push_back(std::move(phase));
}

void Depthwise::split_work() {
  const int64_t rows = sliding_.batch * target_height_;
  const int64_t pixels = rows * target_width_;
  const int64_t tasks = task_count(pixels * sliding_.channels * ceil_div(taps(), 9), threads_);
  bands_ = std::min(rows, tasks);
  if (direction_ == Direction::FilterGradient) {
    // Each band sums into filters of its own in float32, so it has neither very few pixels nor very many.
    constexpr int64_t kMostPixels = 16384;
    const auto affordable = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(pixels / (8 * taps()) + 1)));
    bands_ = std::min(rows, std::max(std::min(bands_, affordable), pixels / kMostPixels));
  }
  constexpr int64_t kMinChannels = 64;
  groups_ = std::clamp<int64_t>(sliding_.channels / kMinChannels, 1, ceil_div(tasks, bands_));
  // Where the target fits in the threads' own caches, a prefetch would only pull the next thread's rows out of that
  // thread's cache.
  prefetches_ = groups_ == 1 && pixels * sliding_.channels > 2 * dense::cache_floats() * threads_;
}

Depthwise::Rows Depthwise::rows_of(int64_t band, const float* source, const float* target) const {
  return {share_of(sliding_.batch * target_height_, band, bands_), prefetches_ ? source : nullptr,
          prefetches_ ? target : nullptr};
}

Range Depthwise::channels_of(int64_t group) const {
  const Range blocks = share_of(ceil_div(sliding_.channels, kFilterBlock), group, groups_);
  return {blocks.begin * kFilterBlock, std::min(blocks.end * kFilterBlock, sliding_.channels)};
}

size_t Depthwise::table_bytes() const {
  size_t sources = 0;
  for (const Phase& phase : phases_) sources = std::max(sources, phase.columns.size());
  return kMostTileRows *
         round_up(static_cast<int64_t>((3 + sources) * sliding_.rows.size * sizeof(int64_t)), 2 * kAlignment);
}

size_t Depthwise::scratch_bytes() const {
  return threads_ * table_bytes() + (direction_ == Direction::FilterGradient ? bands_ * packed_bytes() : 0);
}

void Depthwise::pack(const float* filters, float* packed, ThreadPool& pool) const {
  const int64_t width = sliding_.columns.size;
  const int64_t size = taps();
  const auto pack_blocks = [&](int64_t begin, int64_t end, int) {
    std::fill(packed + begin * size * kFilterBlock, packed + end * size * kFilterBlock, 0.F);
    for (int64_t c = begin * kFilterBlock; c < std::min(end * kFilterBlock, sliding_.channels); ++c) {
      float* lane = packed + c / kFilterBlock * size * kFilterBlock + c % kFilterBlock;
      for (int64_t row = 0; row < size; row += width) {
        int64_t tap = row;
        for (const int64_t column : column_order_) lane[kFilterBlock * tap++] = filters[c * size + row + column];
      }
    }
  };
  pool.run_ranges(ceil_div(sliding_.channels, kFilterBlock), grain_for(2 * size * kFilterBlock), pack_blocks);
}

void Depthwise::unpack(const float* packed, float* filters) const {
  const int64_t size = taps();
  for (int64_t c = 0; c < sliding_.channels; c += kFilterBlock) {
    const Plane block{std::min(kFilterBlock, sliding_.channels - c), size, 1, kFilterBlock, size, 1};
    copy_plane(sizeof(float), packed + c * size, filters + c * size, block);
  }
}

void Depthwise::convolve_block(Rows rows, Range channels, const float* source, const float* packed,
                               const DepthwiseEpilogue& epilogue, float* result, bool streams, std::byte* table) const {
  const Activation& activation = epilogue.activation;
  const bool clamps = activation.kind == Activation::Kind::Clamp && epilogue.z == nullptr;
  const bool activates_later = epilogue.z != nullptr || (activation && !clamps);
  float* sums = epilogue.z != nullptr ? epilogue.z : result;
  streams = streams && !activates_later && !epilogue.backward_activation;
  if (streams) rows.like_target = nullptr;
  RowWalker walker(*this, rows, channels, source, table);
  for_each_tile_row(rows.range, streams ? 1 : kMostTileRows, [&](Range tile_rows) {
    walker.walk(tile_rows, [&](const TileLoops& loops, const DepthwiseTile& tile, int64_t offset) {
      const float* residual = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr;
      loops.convolve(tile, packed,
                     {epilogue.bias, residual, sums + offset, streams, clamps, activation.alpha, activation.beta});
    });
    const Patch patch{tile_rows.size() * target_width_, channels.size(), sliding_.channels};
    const int64_t start = tile_rows.begin * target_width_ * sliding_.channels + channels.begin;
    if (activates_later) activate(activation, sums + start, result + start, patch);
    if (epilogue.backward_activation)
      activate_grad(epilogue.backward_activation, result + start, epilogue.saved_activation + start, result + start,
                    patch);
  });
  if (streams) finish_streaming();
}

void Depthwise::convolve(const float* source, const float* packed, const DepthwiseEpilogue& epilogue, float* result,
                         std::byte* scratch, ThreadPool& pool) const {
  const bool streams =
      groups_ == 1 && bypasses_cache(sliding_.batch * target_height_ * target_width_ * sliding_.channels, threads_);
  const size_t table = table_bytes();
  pool.run(bands_ * groups_, [&](int64_t task, int worker) {
    convolve_block(rows_of(task / groups_, source, epilogue.z != nullptr ? epilogue.z : result),
                   channels_of(task % groups_), source, packed, epilogue, result, streams, scratch + worker * table);
  });
}

void Depthwise::correlate_block(Rows rows, Range channels, const float* x, const float* dy, float* packed,
                                std::byte* table) const {
  std::fill(packed + channels.begin * taps(), packed + round_up(channels.end, kFilterBlock) * taps(), 0.F);
  RowWalker walker(*this, rows, channels, x, table);
  for_each_tile_row(rows.range, kMostTileRows, [&](Range tile_rows) {
    walker.walk(tile_rows, [&](const TileLoops& loops, const DepthwiseTile& tile, int64_t offset) {
      loops.correlate(tile, dy + offset, packed);
    });
  });
}

void Depthwise::filter_gradient(const float* x, const float* dy, float* dfilters, std::byte* scratch,
                                ThreadPool& pool) const {
  const size_t table = table_bytes();
  auto* sums = reinterpret_cast<float*>(scratch + threads_ * table);
  const auto band_floats = static_cast<int64_t>(packed_bytes() / sizeof(float));
  pool.run(bands_ * groups_, [&](int64_t task, int worker) {
    correlate_block(rows_of(task / groups_, x, dy), channels_of(task % groups_), x, dy,
                    sums + task / groups_ * band_floats, scratch + worker * table);
  });
  add_parts(sums, bands_, band_floats, pool);
  unpack(sums, dfilters);
}

}  // namespace burnish::kernels
