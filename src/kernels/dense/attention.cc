#include "kernels/dense/attention.h"

#include "kernels/dense/attention_rows.h"
#include "kernels/dense/bf16.h"
#include "kernels/dense/block.h"
#include "kernels/dense/microkernel.h"
#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

// With at most this many queries, the keys are read in place and not packed.
constexpr int64_t kFewQueries = 3;

double multiply_adds(const AttentionShape& shape) {
  return static_cast<double>(shape.batch * shape.heads * std::max(shape.queries, TileShape::kMr)) * shape.keys *
         (shape.key_size + shape.value_size + 16);
}

/// Each part packs the keys and values again, so heads are cut only where threads would otherwise idle.
int64_t choose_parts(const AttentionShape& shape, int threads) {
  const int64_t heads = shape.batch * shape.heads;
  if (heads % threads == 0 || heads >= 8 * threads) return 1;
  const int64_t wanted = std::min<int64_t>(wanted_tasks(multiply_adds(shape), threads), 2 * threads);
  return std::clamp<int64_t>(shape.queries / 18, 1, std::max(ceil_div(wanted, heads), std::min<int64_t>(wanted, 2)));
}

/// The backward pass adds to the gradients of all keys after each block, so it gains more from large ones.
int64_t max_block_rows(int64_t keys, Attention::Pass pass) {
  return std::clamp<int64_t>(cache_floats() / keys, 48, pass == Attention::Pass::Forward ? 96 : 200);
}

/// A head's rows are short and far apart, so the hardware prefetcher misses them.
[[gnu::always_inline]] inline void prefetch_rows(Matrix matrix, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += 16) prefetch(matrix.at(i, j).data);
  }
}

void multiply_all(Matrix a, int64_t rows, int64_t depth, const OperandB& b, const Output& output,
                  float* scratch = nullptr) {
  multiply({a, rows, depth}, b, b.panels.all(), output, {}, scratch);
}

}  // namespace

/// Some queries of one head.
struct Attention::Task {
  int64_t batch;
  int64_t head;
  int64_t part;
  Range queries;
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix mask;
  float* scratch;

  Matrix mask_from(int64_t query) const { return mask.data != nullptr ? mask.at(query, 0) : mask; }
  /// Where this head's rows start in [batch, length, heads, size], whose tokens lie `stride` apart.
  int64_t offset(int64_t length, int64_t stride, int64_t size) const { return batch * length * stride + head * size; }
};

Attention::Attention(const AttentionShape& shape, Pass pass, ThreadPool& pool, bool bf16)
    : shape_(shape),
      pass_(pass),
      pool_(pool),
      bf16_(bf16 && pass == Pass::Forward && shape.queries >= kRowsThatRepayBf16 &&
            bf16_pays(shape.keys, shape.key_size)),
      lanes_(tile_shape().lanes),
      parts_(choose_parts(shape, pool.size())),
      block_rows_(std::min<int64_t>(shape.queries, max_block_rows(shape.keys, pass))),
      score_stride_(spread_stride(shape.keys)),
      packed_floats_(round_up(shape.keys, 16) * round_up(std::max(shape.key_size, shape.value_size), 16)),
      worker_floats_(pass == Pass::Forward
                         ? 2 * packed_floats_ + block_rows_ * (score_stride_ + (bf16_ ? kBf16RowStride : 0))
                         : 5 * packed_floats_ + 2 * block_rows_ * score_stride_ +
                               block_rows_ * (round_up(shape.key_size, 16) + round_up(shape.value_size, 16))) {}

int64_t Attention::key_gradient_floats() const { return shape_.batch * shape_.keys * shape_.heads * shape_.key_size; }
int64_t Attention::value_gradient_floats() const {
  return shape_.batch * shape_.keys * shape_.heads * shape_.value_size;
}

int64_t Attention::scratch_floats() const {
  const int64_t partial =
      pass_ == Pass::Backward && parts_ > 1 ? parts_ * (key_gradient_floats() + value_gradient_floats()) : 0;
  return worker_floats_ * pool_.size() + partial;
}

void Attention::for_each_task(const AttentionInputs& inputs, float* scratch,
                              FunctionRef<void(const Task&)> visit) const {
  const int64_t count = shape_.batch * shape_.heads * parts_;
  const int64_t tasks = std::min(count, wanted_tasks(multiply_adds(shape_), pool_.size()));
  pool_.run(tasks, [&](int64_t index, int worker) {
    const Range own = even_part(count, tasks, index);
    for (int64_t i = own.begin; i < own.end; ++i) {
      const int64_t batch = i / parts_ / shape_.heads;
      const int64_t head = i / parts_ % shape_.heads;
      const auto rows = [&](const float* data, const AttentionShape::Strides& strides) {
        return Matrix{data + batch * strides[0] + head * strides[2], strides[1]};
      };
      const AttentionShape::Strides& m = shape_.mask;
      visit({batch, head, i % parts_, even_part(shape_.queries, parts_, i % parts_), rows(inputs.q, shape_.q),
             rows(inputs.k, shape_.k), rows(inputs.v, shape_.v),
             inputs.mask != nullptr ? Matrix{inputs.mask + batch * m[0] + head * m[1], m[2], m[3]} : Matrix{},
             scratch + worker * worker_floats_});
    }
  });
}

OperandB Attention::pack(Matrix matrix, int64_t rows, int64_t columns, float* target) const {
  const Panels panels(columns);
  const OperandB packed{.data = target, .panels = panels, .packed_rows = round_up(rows, bf16_ ? 2 : 1), .bf16 = bf16_};
  pack_panels(matrix, {0, rows}, panels.all(), packed);
  for (int64_t panel = 0; panel < panels.count() && bf16_; ++panel) narrow_panel(target, panels, panel, rows);
  return packed;
}

void Attention::forward(const AttentionInputs& inputs, float* y, float* log_sum_exp, float* scratch) const {
  for_each_task(inputs, scratch, [&](const Task& task) { forward_task(task, y, log_sum_exp); });
}

void Attention::forward_task(const Task& task, float* y, float* log_sum_exp) const {
  const auto& s = shape_;
  float* const scores = task.scratch + 2 * packed_floats_;
  float* const narrowed = scores + block_rows_ * score_stride_;
  const bool is_few = task.queries.size() <= kFewQueries;
  prefetch_rows(task.q.at(task.queries.begin, 0), block_rows_, s.key_size);
  const OperandB keys{is_few ? nullptr : pack(task.k.transposed(), s.key_size, s.keys, task.scratch).data,
                      Panels(round_up(s.keys, lanes_)),
                      s.key_size,
                      0,
                      0,
                      bf16_};
  const OperandB values =
      is_few && s.value_size % lanes_ == 0 && task.v.row_stride != 0
          ? OperandB{.data = task.v.data, .panels = Panels(s.value_size), .row_stride = task.v.row_stride}
          : pack(task.v, s.keys, s.value_size, task.scratch + packed_floats_);
  const Output output{y + task.offset(s.queries, s.heads * s.value_size, s.value_size), s.heads * s.value_size};
  const int64_t blocks = ceil_div(task.queries.size(), block_rows_);
  for (int64_t block = 0; block < blocks; ++block) {
    const Range part = even_part(task.queries.size(), blocks, block);
    const int64_t first = task.queries.begin + part.begin;
    const int64_t rows = part.size();
    if (is_few) {
      for (int64_t i = 0; i < rows; ++i)
        dot_rows(task.q.at(first + i, 0).data, task.k, s.keys, s.key_size, scores + i * score_stride_);
    } else {
      multiply_all(task.q.at(first, 0), rows, s.key_size, keys, {scores, score_stride_}, narrowed);
    }
    if (block + 1 < blocks) prefetch_rows(task.q.at(first + rows, 0), rows, s.key_size);
    softmax_scores({scores, score_stride_, rows, s.keys}, s.scale, task.mask_from(first),
                   log_sum_exp + (task.batch * s.heads + task.head) * s.queries + first);
    const int64_t depth = bf16_ ? values.packed_rows : s.keys;
    for (int64_t i = 0; i < rows && depth > s.keys; ++i) scores[i * score_stride_ + s.keys] = 0;
    multiply_all({scores, score_stride_}, rows, depth, values, output.at(first, 0), narrowed);
  }
}

void Attention::backward(const AttentionInputs& inputs, const float* dy, const AttentionGradients& gradients,
                         float* scratch) const {
  float* const partial = scratch + worker_floats_ * pool_.size();
  const int64_t part_floats = key_gradient_floats() + value_gradient_floats();
  const auto sums_of = [&](int64_t part) {
    float* const own = partial + part * part_floats;
    return AttentionGradients{gradients.dq,
                              {own, shape_.heads * shape_.key_size},
                              {own + key_gradient_floats(), shape_.heads * shape_.value_size}};
  };
  for_each_task(inputs, scratch,
                [&](const Task& task) { backward_task(task, dy, parts_ == 1 ? gradients : sums_of(task.part)); });
  if (parts_ == 1) return;
  const auto add_up = [&](Tokens sums, Tokens result) {
    pool_.run_ranges(shape_.batch * shape_.keys, ceil_div(4096, sums.stride), [&](int64_t begin, int64_t end, int) {
      float* const first = sums.data + begin * sums.stride;
      add_parts(first, (end - begin) * sums.stride, parts_, part_floats);
      copy_matrix({first, sums.stride}, end - begin, sums.stride, result.data + begin * result.stride, result.stride);
    });
  };
  add_up(sums_of(0).dk, gradients.dk);
  add_up(sums_of(0).dv, gradients.dv);
}

void Attention::backward_task(const Task& task, const float* dy, const AttentionGradients& gradients) const {
  const auto& s = shape_;
  const Panels padded_keys(round_up(s.keys, lanes_));
  const OperandB key_columns{pack(task.k.transposed(), s.key_size, s.keys, task.scratch).data, padded_keys, s.key_size};
  const OperandB value_columns{pack(task.v.transposed(), s.value_size, s.keys, task.scratch + packed_floats_).data,
                               padded_keys, s.value_size};
  const OperandB key_rows = pack(task.k, s.keys, s.key_size, task.scratch + 2 * packed_floats_);
  // The gradients of k and v gather in dense rows, which the cache holds better than rows that lie a token apart.
  const Output dk_sums{task.scratch + 3 * packed_floats_, s.key_size};
  const Output dv_sums{task.scratch + 4 * packed_floats_, s.value_size};
  float* const p = task.scratch + 5 * packed_floats_;
  float* const ds = p + block_rows_ * score_stride_;
  float* const packed_q = ds + block_rows_ * score_stride_;
  float* const packed_dy = packed_q + block_rows_ * round_up(s.key_size, 16);

  const Matrix dy_rows{dy + task.offset(s.queries, s.heads * s.value_size, s.value_size), s.heads * s.value_size};
  const Output dq{gradients.dq.data + task.offset(s.queries, gradients.dq.stride, s.key_size), gradients.dq.stride};
  const int64_t blocks = ceil_div(task.queries.size(), block_rows_);
  for (int64_t block = 0; block < blocks; ++block) {
    const Range part = even_part(task.queries.size(), blocks, block);
    const int64_t first = task.queries.begin + part.begin;
    const int64_t rows = part.size();
    const auto add_to = [&](const Output& sums, Tokens result, const float* weights, const OperandB& operand) {
      Output output = sums.piece(block == 0, false);
      if (block + 1 == blocks) {
        output.data = result.data + task.offset(s.keys, result.stride, sums.stride);
        output.stride = result.stride;
      }
      multiply_all({weights, 1, score_stride_}, s.keys, rows, operand, output);
    };
    // Packing comes first because it also brings these rows into the cache.
    const OperandB q_block = pack(task.q.at(first, 0), rows, s.key_size, packed_q);
    const OperandB dy_block = pack(dy_rows.at(first, 0), rows, s.value_size, packed_dy);
    const Scores probabilities{p, score_stride_, rows, s.keys};
    multiply_all(task.q.at(first, 0), rows, s.key_size, key_columns, {p, score_stride_});
    softmax_scores(probabilities, s.scale, task.mask_from(first), nullptr);
    add_to(dv_sums, gradients.dv, p, dy_block);
    multiply_all(dy_rows.at(first, 0), rows, s.value_size, value_columns, {ds, score_stride_});
    softmax_scores_grad(probabilities, s.scale, ds);
    multiply_all({ds, score_stride_}, rows, s.keys, key_rows, dq.at(first, 0));
    add_to(dk_sums, gradients.dk, ds, q_block);
  }
}

}  // namespace burnish::kernels::dense
