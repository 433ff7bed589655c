#include "opencl/attention_tiles.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "opencl/gemm.h"

namespace burnish::opencl {
namespace {

/// A kernel of attention.cl, and the tokens that each of its work-groups owns.
struct TileKernel {
  const Function* function = nullptr;
  int64_t rows = 0;
  std::string source{};
};

Arguments joined(std::initializer_list<Arguments> parts) {
  Arguments all;
  for (const Arguments& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// What TOKENS declares, for [B, tokens, H, size].
Arguments tokens_of(Array array, const View& view) {
  return {array, strided_index({{view.shape[0], view.strides[0]}, {view.shape[2], view.strides[2]}}), view.strides[1]};
}

class TileLauncher {
 public:
  /// `first` is the slot of q, which k, v and the mask follow.
  TileLauncher(LaunchBuilder& builder, size_t first)
      : builder_(builder),
        first_(first),
        heads_(view(first).shape[0] * view(first).shape[2]),
        queries_(view(first).shape[1]),
        keys_(view(first + 1).shape[1]),
        key_size_(view(first).shape[3]),
        value_size_(view(first + 2).shape[3]) {}

  bool forward() {
    const auto arguments = [&](const Arguments& y, Array statistics, int64_t chunk) {
      return joined({y, {builder_.output(1), statistics, chunk}});
    };
    const TileKernel attend = choose("attend", queries_, 1, arguments(output(0), {}, keys_));
    if (attend.function == nullptr) return false;
    const int64_t chunk = chunk_for(groups(attend, queries_));
    const int64_t chunks = ceil_div(keys_, chunk);
    if (chunks == 1) {
      launch(attend, groups(attend, queries_), arguments(output(0), {}, chunk));
      return true;
    }
    const Array sums = builder_.scratch(heads_ * chunks * queries_ * value_size_);
    const Array statistics = builder_.scratch(heads_ * chunks * queries_ * 2);
    const View by_chunk = dense_view(DType::Float32, {heads_ * chunks, queries_, 1, value_size_});
    launch(attend, groups(attend, queries_) * chunks, arguments(tokens_of(sums, by_chunk), statistics, chunk));
    builder_.launch(
        builder_.generated(attend.source, "merge_chunks"), heads_ * queries_ * builder_.vectors(value_size_),
        joined({{sums, statistics}, output(0), {builder_.output(1), heads_, chunks, queries_, value_size_}}));
    return true;
  }

  bool backward() {
    const auto for_queries = [&](Array statistics) {
      return joined({input(0), input(5), {builder_.input(6)}, output(0), {statistics}});
    };
    const auto for_keys = [&](Array statistics) { return joined({input(0), {statistics}, output(1), output(2)}); };
    const TileKernel by_query = choose("attend_query_grad", queries_, 1, for_queries({}));
    if (by_query.function == nullptr) return false;
    const TileKernel by_key = choose("attend_key_grads", keys_, 2, for_keys({}));
    if (by_key.function == nullptr) return false;
    const Array statistics = builder_.scratch(heads_ * queries_ * 3);
    launch(by_query, groups(by_query, queries_), for_queries(statistics));
    launch(by_key, groups(by_key, keys_), for_keys(statistics));
    return true;
  }

 private:
  // THREADS, ROW_LANES, COLUMNS and the floats of one of VECTORS, in attention.cl.
  static constexpr int kThreads = 128;
  static constexpr int64_t kRowLanes = 16;
  static constexpr int64_t kColumns = 64;
  static constexpr int64_t kVectorFloats = 32;

  const View& view(size_t slot) const { return builder_.operation().inputs[slot]; }
  Arguments input(size_t slot) const { return tokens_of(builder_.input(slot), view(slot)); }
  Arguments output(size_t slot) const { return tokens_of(builder_.output(slot), builder_.operation().outputs[slot]); }

  /// What OPERANDS declares.
  Arguments operands(int64_t queries, int64_t keys) const {
    const View& mask = view(first_ + 3);
    const auto stride = [&](size_t axis) { return mask ? mask.strides[axis] : 0; };
    const Shape& q = view(first_).shape;
    return joined(
        {input(first_),
         input(first_ + 1),
         input(first_ + 2),
         {builder_.input(first_ + 3), strided_index({{q[0], stride(0)}, {q[2], stride(1)}}), stride(2), stride(3)},
         {queries, keys, key_size_, value_size_, builder_.operation().attrs<AttentionAttrs>().scale}});
  }

  /// The kernel `name`, whose groups own some of `tokens` and sum `results` matrices for them. It has the tallest tile
  /// that fits the registers, is more than half full, and leaves no compute unit idle. `arguments` follow OPERANDS.
  TileKernel choose(const std::string& name, int64_t tokens, int results, const Arguments& arguments) const {
    constexpr int64_t kLargestHead = 256;
    constexpr int64_t kQuadsOfSums = 16;
    const Hardware& hardware = builder_.hardware();
    const int64_t size = std::max(key_size_, value_size_);
    if (hardware.style != Style::Desktop || size > kLargestHead) return {};
    const int64_t vectors = ceil_div(size, kVectorFloats);
    std::string wanted = name;
    for (char& letter : wanted) letter = static_cast<char>(std::toupper(letter));
    for (const int64_t tile_rows : {4, 2, 1}) {
      TileKernel kernel{.rows = tile_rows * kRowLanes};
      const bool is_too_tall = tile_rows * vectors * results > kQuadsOfSums || 2 * tokens <= kernel.rows ||
                               groups(kernel, tokens) < hardware.compute_units;
      if (is_too_tall && tile_rows > 1) continue;
      kernel.source = fmt::format("#define {}\n#define TILE_ROWS {}\n#define VECTORS {}\n{}{}", wanted, tile_rows,
                                  vectors, preamble(builder_.tiling(), DType::Float32), kernel_file("attention.cl"));
      kernel.function = &builder_.generated(kernel.source, name);
      if (builder_.can_start(*kernel.function, kThreads, joined({operands(0, 0), arguments}))) return kernel;
    }
    return {};
  }

  int64_t groups(const TileKernel& kernel, int64_t tokens) const { return heads_ * ceil_div(tokens, kernel.rows); }

  /// The keys that a group takes. A few queries fill the device only if their keys are shared out.
  int64_t chunk_for(int64_t unsplit_groups) const {
    constexpr int64_t kGroupsPerUnit = 4;
    constexpr int64_t kShortestChunk = 2 * kColumns;
    const int64_t helpful = kGroupsPerUnit * builder_.hardware().compute_units / unsplit_groups;
    return round_up(ceil_div(keys_, std::max<int64_t>(std::min(helpful, keys_ / kShortestChunk), 1)), kColumns);
  }

  void launch(const TileKernel& kernel, int64_t count, const Arguments& arguments) {
    builder_.launch_groups(*kernel.function, count, kThreads, joined({operands(queries_, keys_), arguments}));
  }

  LaunchBuilder& builder_;
  size_t first_;
  int64_t heads_;
  int64_t queries_;
  int64_t keys_;
  int64_t key_size_;
  int64_t value_size_;
};

}  // namespace

bool attend_in_tiles(LaunchBuilder& builder) { return TileLauncher(builder, 0).forward(); }

bool attend_grad_in_tiles(LaunchBuilder& builder) { return TileLauncher(builder, 1).backward(); }

}  // namespace burnish::opencl
