// Paired products: Winograd's inner product, a₁b₁ + a₂b₂ = (a₁ + b₂)(a₂ + b₁) − a₁a₂ − b₁b₂. The last two terms belong
// to a row of A and to a column of B alone, so two multiplications become one and two additions. A processor whose
// adders work beside its multipliers then does three steps along the depth, a pair and a single, in the time of two.
//
// A sum such as a₁ + b₂ keeps the bits of both terms only if they are of one size. So both operands are first
// *balanced* by powers of two: one for each row of A, each column of B, and each position in the depth.
#pragma once

#include "kernels/dense/microkernel.h"

namespace burnish::kernels::dense {

/// The most overhead with which paired products are faster, on this processor and the instruction set in use.
double pairing_budget();

/// What balancing costs a product of that size, as a share of the gain. The rows count only where B must be balanced
/// again in each run, so constant weights have one packed form.
double pairing_overhead(int64_t rows, int64_t columns, int64_t depth, bool constant_weights);

/// Pairing spreads the rounding error of a row's largest input over all of that row's outputs. Zeros in B that are to
/// keep some outputs apart from some inputs, as in a selection or a bank of filters, would no longer do so. A panel
/// with zeros, or with many tiny numbers, therefore stays as it is and is multiplied in the plain way. So does one of
/// whole numbers, and one with a column that the factors of the depth do not suit.
enum class Zeros {
  /// Only whole rows and columns of them.
  None,
  /// For the activations in a weight's gradient, whose zeros are a ReLU's and fall by chance.
  Many,
  /// For the windows of an image in a filter's gradient. Their padding can make any part of a row zero, so no sample
  /// tells a row's size, and the depth is not balanced.
  InRuns,
};

/// A transposed A and a B that is no constant are the operands of a weight's gradient.
inline Zeros allowed_zeros(bool contiguous_a_rows, bool constant_weights) {
  return contiguous_a_rows || constant_weights ? Zeros::None : Zeros::Many;
}

/// Where the factors of a balanced matrix lie. Its depth is cut into pieces, each of which is balanced on its own.
class Balance {
 public:
  static constexpr int64_t kMaxPiece = 528;

  Balance(const Panels& panels, int64_t depth)
      : panels_(panels),
        depth_(depth),
        piece_depth_(
            round_up(ceil_div(std::max<int64_t>(depth, 1), ceil_div(std::max<int64_t>(depth, 1), kMaxPiece)), 48)) {}

  const Panels& panels() const { return panels_; }
  int64_t piece_depth() const { return piece_depth_; }
  int64_t pieces() const { return ceil_div(depth_, piece_depth_); }
  Range rows(int64_t piece) const { return {piece * piece_depth_, std::min((piece + 1) * piece_depth_, depth_)}; }
  /// The panels from which the factors of the depth are chosen.
  Range sample() const { return {0, std::min(panels_.count(), 128 / panels_.usual_width())}; }

  int64_t floats() const { return pieces() * piece_floats(); }
  /// The offset of what multiplies each position in the depth of A. The reciprocals, for B, follow.
  int64_t depth_factors(int64_t piece) const { return piece * piece_floats(); }
  int64_t reciprocals(int64_t piece) const { return depth_factors(piece) + piece_depth_ + 16; }
  /// The offset of what multiplies each of a panel's sums, followed by each column's −Σ b₁b₂.
  int64_t column_factors(int64_t piece, int64_t panel) const {
    return reciprocals(piece) + piece_depth_ + 2 * panels_.first(panel);
  }

 private:
  int64_t piece_floats() const { return round_up(2 * piece_depth_ + 16 + 2 * panels_.padded_columns(), 16); }

  Panels panels_;
  int64_t depth_;
  int64_t piece_depth_;
};

/// Whether a panel with these factors has been balanced, or was left as it is.
inline bool is_balanced(const float* column_factors) { return column_factors[0] >= 0; }

/// Chooses the factors of one piece's depth. Only the sample of `b` must have been packed.
void choose_depth_factors(const OperandB& b, const Balance& balance, int64_t piece, Zeros zeros, float* factors);
/// Then balances that piece of one packed panel in place.
void balance_panel(const OperandB& b, const Balance& balance, int64_t piece, int64_t panel, Zeros zeros,
                   float* factors);
/// Both, for one piece of all panels.
void balance_piece(const OperandB& b, int64_t piece, Zeros zeros, float* factors);

/// A balanced row of A ends with zeros up to a whole cache line. In one more line follow its factor, −Σ a₁a₂, and a
/// number that is not 0 if the row must take plain steps.
inline int64_t row_factors_offset(int64_t depth) { return round_up(depth, 16) + 1; }
inline int64_t balanced_row_stride(int64_t depth) { return ((ceil_div(depth, 16) + 1) | 1) * 16; }

/// Writes balanced copies of `part` of the rows of `a`, which must be contiguous or come through an indirection buffer.
/// Returns whether all of them may be paired. One may not if it is not finite, or if a single number far outweighs all
/// its others, as in a one-hot row.
bool balance_rows(const OperandA& a, Range part, const float* depth_factors, float* target, int64_t target_stride);

/// A is balanced rows. `also_prefetched` is fetched beside the arguments' own range.
void run_paired_microkernel(const MicrokernelArgs& args, const float* column_factors, bool all_rows_pair,
                            const PrefetchRange& also_prefetched);

}  // namespace burnish::kernels::dense
