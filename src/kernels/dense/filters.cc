#include "kernels/dense/filters.h"

#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

int64_t groups_per_bundle(int64_t groups, int64_t group_outputs) {
  int64_t count = std::clamp<int64_t>(tile_shape().lanes / group_outputs, 1, groups);
  while (groups % count != 0) --count;
  return count;
}

}  // namespace

Filters::Filters(const ConvShape& shape, ConvPass pass)
    : transposed_(pass == ConvPass::InputGrad),
      taps_(shape.taps()),
      group_inputs_((transposed_ ? shape.y : shape.x).channels / shape.groups),
      group_outputs_((transposed_ ? shape.x : shape.y).channels / shape.groups),
      bundled_(groups_per_bundle(shape.groups, group_outputs_)),
      bundles_(shape.groups / bundled_),
      panels_(outputs()),
      piece_inputs_(std::clamp<int64_t>(4096 / (taps_ * panels_.usual_width()), 1, inputs())) {}

std::string Filters::format() const { return to_string(Shape{transposed_, bundles_, bundled_, panels_.usual_width()}); }

void Filters::read_piece(const float* filters, int64_t bundle, int64_t panel, Range inputs, float* rows) const {
  const Range columns = panels_.columns(panel);
  const int64_t width = panels_.width(panel);
  const int64_t input_stride = transposed_ ? group_outputs_ * taps_ : taps_;
  const int64_t output_stride = transposed_ ? taps_ : group_inputs_ * taps_;
  const int64_t group_floats = group_inputs_ * group_outputs_ * taps_;
  const Matrix first{filters + bundle * bundled_ * group_floats + columns.begin * output_stride, 1, output_stride};
  if (bundled_ == 1 && !transposed_) {
    return copy_matrix(first.at(inputs.begin * taps_, 0), inputs.size() * taps_, columns.size(), rows, width, true);
  }
  if (bundled_ > 1) std::fill_n(rows, inputs.size() * taps_ * width, 0.F);
  for (int64_t input = inputs.begin; input < inputs.end; ++input, rows += taps_ * width) {
    const int64_t group = input / group_inputs_;
    const Matrix source = first.at(group * group_floats + input % group_inputs_ * input_stride, 0);
    copy_matrix(source, taps_, bundled_ > 1 ? group_outputs_ : columns.size(), rows + group * group_outputs_, width,
                bundled_ == 1);
  }
}

void Filters::for_each_piece(const float* filters, ThreadPool& pool, float* scratch, Consumer consume) const {
  const int64_t pieces = ceil_div(inputs(), piece_inputs_);
  pool.run_ranges(bundles_ * panels_.count() * pieces, 4, [&](int64_t begin, int64_t end, int worker) {
    float* const rows = scratch + worker * piece_floats();
    for (int64_t i = begin; i < end; ++i) {
      const int64_t bundle = i / pieces / panels_.count();
      const int64_t panel = i / pieces % panels_.count();
      const Range piece = even_part(inputs(), pieces, i % pieces);
      read_piece(filters, bundle, panel, piece, rows);
      consume(bundle, panel, piece, rows);
    }
  });
}

void Filters::for_each_piece_of(int64_t bundle, int64_t panel, const float* filters, float* scratch,
                                Consumer consume) const {
  for (int64_t first = 0; first < inputs(); first += piece_inputs_) {
    const Range piece{first, std::min(first + piece_inputs_, inputs())};
    read_piece(filters, bundle, panel, piece, scratch);
    consume(bundle, panel, piece, scratch);
  }
}

void Filters::write_gradient(float* partial, int64_t parts, ThreadPool& pool, float* gradient) const {
  const int64_t row_floats = partial_row_floats();
  pool.run_ranges(bundles_ * outputs(), ceil_div(8192, row_floats * parts), [&](int64_t begin, int64_t end, int) {
    for (int64_t output = begin; output < end; ++output) {
      float* const row = partial + output * row_floats;
      add_parts(row, taps_ * inputs(), parts, partial_floats());
      const int64_t group = output / group_outputs_ % bundled_;
      copy_matrix({row + group * group_inputs_, 1, inputs()}, group_inputs_, taps_,
                  gradient + output * group_inputs_ * taps_, taps_);
    }
  });
}

}  // namespace burnish::kernels::dense
