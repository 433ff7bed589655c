#include "kernels/dense/conv.h"

#include "dense/harness.h"

namespace burnish::kernels::dense {
namespace {

std::string describe(const ConvShape& s) {
  const auto window = [](const Window& w) {
    return to_string({w.size, w.stride, w.dilation, w.pad_before, w.pad_after});
  };
  return to_string({s.batch, s.x.height, s.x.width, s.x.channels, s.y.channels, s.groups}) + window(s.rows) +
         window(s.columns);
}

ConvShape make_shape(int64_t batch, ImageShape x, int64_t outputs, int64_t groups, Window rows, Window columns) {
  x.height = std::max(x.height, rows.span());
  x.width = std::max(x.width, columns.span());
  return {batch, x, {rows.output_size(x.height), columns.output_size(x.width), outputs}, groups, rows, columns};
}

/// Random operands, and all three passes by the definition.
struct Problem {
  /// With `sparse`, the later outputs lack most of their weights, so that some panels cannot be paired.
  Problem(const ConvShape& s, Dice& dice, bool sparse)
      : x(dice.floats(s.batch * s.x.height * s.x.width * s.x.channels)),
        dy(dice.floats(s.batch * s.y.height * s.y.width * s.y.channels)),
        filters(dice.floats(s.y.channels * s.x.channels / s.groups * s.taps())),
        y(dy.size()),
        dx(x.size()),
        dfilters(filters.size()) {
    for (int64_t i = filters.size() / 2; i < filters.size() && sparse; ++i) filters[i] *= i / s.taps() % 3 == 0 ? 1 : 0;
    for (int64_t pixel = 0; pixel < dy.size() / s.y.channels; ++pixel) {
      for (int64_t tap = 0; tap < s.taps(); ++tap) {
        const int64_t row =
            pixel / s.y.width % s.y.height * s.rows.stride + tap / s.columns.size * s.rows.dilation - s.rows.pad_before;
        const int64_t column =
            pixel % s.y.width * s.columns.stride + tap % s.columns.size * s.columns.dilation - s.columns.pad_before;
        if (row < 0 || row >= s.x.height || column < 0 || column >= s.x.width) continue;
        add_tap(s, (pixel / s.y.width / s.y.height * s.x.height + row) * s.x.width + column, pixel, tap);
      }
    }
  }

  void add_tap(const ConvShape& s, int64_t x_pixel, int64_t y_pixel, int64_t tap) {
    const int64_t inputs = s.x.channels / s.groups;
    for (int64_t output = 0; output < s.y.channels; ++output) {
      const int64_t at_y = y_pixel * s.y.channels + output;
      const int64_t first_x = x_pixel * s.x.channels + output / (s.y.channels / s.groups) * inputs;
      for (int64_t input = 0; input < inputs; ++input) {
        const int64_t at_filter = (output * inputs + input) * s.taps() + tap;
        y[at_y] += double{x[first_x + input]} * filters[at_filter];
        dx[first_x + input] += double{dy[at_y]} * filters[at_filter];
        dfilters[at_filter] += double{dy[at_y]} * x[first_x + input];
      }
    }
  }

  Guarded x;
  Guarded dy;
  Guarded filters;
  std::vector<double> y;
  std::vector<double> dx;
  std::vector<double> dfilters;
};

void check_every_algorithm(const ConvShape& shape, Dice& dice, ThreadPool& pool) {
  SCOPED_TRACE(describe(shape));
  const GemmOptions options = dice.options(pool);
  const Problem p(shape, dice, dice.one_in(3));
  const auto check = [&](ConvPass pass, const GemmPtr& gemm) {
    SCOPED_TRACE("pass " + std::to_string(static_cast<int>(pass)));
    if (pass == ConvPass::Forward) check_gemm(*gemm, p.x.data(), p.filters.data(), p.y, shape.y.channels, true, dice);
    if (pass == ConvPass::InputGrad)
      check_gemm(*gemm, p.dy.data(), p.filters.data(), p.dx, shape.x.channels, true, dice);
    if (pass == ConvPass::FilterGrad) {
      check_gemm(*gemm, p.dy.data(), p.x.data(), p.dfilters, p.filters.size() / shape.y.channels, false, dice);
    }
  };
  for (const ConvPass pass : {ConvPass::Forward, ConvPass::InputGrad, ConvPass::FilterGrad}) {
    const bool of_filters = pass == ConvPass::FilterGrad;
    if (shape.taps() == 1 || has_narrow_groups(shape)) check(pass, make_conv(shape, pass, options));
    check(pass, of_filters ? make_direct_filter_grad(shape, options) : make_direct_conv(shape, pass, options));
    if (can_widen(shape, pass) && (pass == ConvPass::Forward ? shape.y : shape.x).channels <= 8)
      check(pass, make_widened_conv(shape, pass, dice.among({1, 2, 5, 16}), options));
    if (!of_filters && can_stay_compact(shape)) check(pass, make_compact_winograd(shape, pass, options));
    for (const WinogradTile tile : winograd_tiles(shape)) {
      check(pass, of_filters ? make_winograd_filter_grad(shape, tile, options)
                             : make_winograd_conv(shape, pass, tile, options));
    }
  }
}

ConvShape random_shape(Dice& dice, const std::function<Window(bool is_rows)>& window) {
  const int64_t groups = dice.one_in(3) ? dice.between(2, 6) : 1;
  const auto channels = [&] {
    return groups * (groups > 1 ? dice.between(1, 9) : dice.among({1, 3, 8, 16, 17, 24, 35, 50}));
  };
  const Shape sizes{dice.between(1, 2), dice.between(1, 12), dice.between(1, 12), channels(), channels()};
  const Window rows = window(true);
  return make_shape(sizes[0], {sizes[1], sizes[2], sizes[3]}, sizes[4], groups, rows, window(false));
}

TEST(Conv, AnyWindow) {
  for_each_trial(200, [](Dice& dice, ThreadPool& pool) {
    const bool is_point = dice.one_in(10);
    const auto window = [&](bool) {
      if (is_point) return Window{};
      return Window{dice.between(1, 4), dice.among({1, 1, 2, 3}), dice.among({1, 1, 2}), dice.among({0, 0, 1, 4}),
                    dice.among({0, 0, 1, 2})};
    };
    check_every_algorithm(random_shape(dice, window), dice, pool);
  });
}

TEST(Conv, WindowsThatWinogradTakes) {
  for_each_trial(100, [](Dice& dice, ThreadPool& pool) {
    const auto window = [&](bool is_rows) {
      return Window{is_rows && dice.one_in(4) ? 1 : 3, 1, dice.among({1, 1, 2, 3}), dice.between(0, 3),
                    dice.between(0, 3)};
    };
    check_every_algorithm(random_shape(dice, window), dice, pool);
  });
}

TEST(Conv, SmallImagesWithManyChannels) {
  for_each_trial(6, [](Dice& dice, ThreadPool& pool) {
    const Window window{3, 1, 1, 1, 1};
    const Shape sizes{dice.between(1, 9), dice.between(3, 9), dice.between(60, 100), dice.between(60, 100)};
    check_every_algorithm(make_shape(1, {sizes[0], sizes[1], sizes[2]}, sizes[3], 1, window, window), dice, pool);
  });
}

TEST(Conv, LongWindowsInOneDimension) {
  for_each_trial(40, [](Dice& dice, ThreadPool& pool) {
    const Window window{dice.among({3, 5, 7}), 1, dice.among({1, 1, 3, 12}), dice.between(0, 9), dice.between(0, 9)};
    const Shape sizes{dice.between(1, 2), dice.between(1, dice.one_in(4) ? 900 : 90), dice.among({5, 16, 32}),
                      dice.among({1, 16, 20})};
    check_every_algorithm(make_shape(sizes[0], {1, sizes[1], sizes[2]}, sizes[3], 1, {}, window), dice, pool);
  });
}

TEST(Conv, NarrowGroups) {
  for_each_trial(60, [](Dice& dice, ThreadPool& pool) {
    const auto window = [&] {
      return Window{dice.between(1, 4), dice.among({1, 1, 2, 3}), dice.among({1, 1, 2}), dice.between(0, 2),
                    dice.between(0, 2)};
    };
    const Shape sizes{dice.between(1, 2), dice.between(1, 18), dice.between(1, 18), dice.between(2, 11),
                      dice.among({2, 4, 8})};
    const int64_t channels = sizes[3] * sizes[4];
    const Window rows = window();
    check_every_algorithm(make_shape(sizes[0], {sizes[1], sizes[2], channels}, channels, sizes[3], rows, window()),
                          dice, pool);
  });
}

TEST(Conv, FewChannels) {
  for_each_trial(80, [](Dice& dice, ThreadPool& pool) {
    const auto window = [&](int64_t longest) {
      return Window{dice.between(1, longest), dice.among({1, 1, 2, 5}), 1, dice.among({0, 1, 7}), dice.between(0, 3)};
    };
    const bool is_signal = dice.one_in(4);
    const Shape sizes{dice.between(1, 2), is_signal ? 1 : dice.between(1, 9), dice.between(1, is_signal ? 3000 : 40),
                      dice.among({1, 1, 2, 3, 20}), dice.among({1, 1, 2, 8, 20})};
    const Window rows = is_signal ? Window{} : window(4);
    check_every_algorithm(make_shape(sizes[0], {sizes[1], sizes[2], sizes[3]}, sizes[4], 1, rows, window(12)), dice,
                          pool);
  });
}

TEST(Conv, ShapesThatPair) {
  const Window same{3, 1, 1, 1, 1};
  const Window halving{3, 2, 1, 1, 1};
  const std::vector<ConvShape> shapes = {make_shape(1, {5, 6, 125}, 130, 1, same, same),
                                         make_shape(2, {17, 14, 35}, 140, 1, halving, halving),
                                         make_shape(1, {1, 3, 550}, 100, 1, {}, same),
                                         make_shape(1, {1, 2, 70}, 530, 1, {}, same),
                                         make_shape(1, {1, 150, 112}, 112, 1, {}, same),
                                         make_shape(1, {9, 20, 3}, 150, 1, {7, 2, 1, 3, 3}, {7, 2, 1, 3, 3})};
  size_t next = 0;
  for_each_trial(
      11, [&](Dice& dice, ThreadPool& pool) { check_every_algorithm(shapes[next++ % shapes.size()], dice, pool); });
}

TEST(Conv, ShapesThatAreCutIntoBlocks) {
  const Window same{3, 1, 1, 1, 1};
  const Window halving{3, 2, 1, 1, 1};
  const Window stem{7, 2, 1, 3, 3};
  const Window patch{16, 16};
  const std::vector<ConvShape> shapes = {
      make_shape(2, {50, 47, 8}, 20, 1, same, same),     make_shape(1, {5, 6, 530}, 40, 1, same, same),
      make_shape(1, {7, 7, 72}, 150, 1, same, same),     make_shape(2, {21, 20, 70}, 32, 1, halving, halving),
      make_shape(1, {45, 50, 3}, 32, 1, stem, stem),     make_shape(1, {64, 48, 3}, 96, 1, patch, patch),
      make_shape(2, {14, 14, 160}, 160, 40, same, same), make_shape(1, {9, 9, 140}, 144, 2, same, same)};
  size_t next = 0;
  for_each_trial(
      16, [&](Dice& dice, ThreadPool& pool) { check_every_algorithm(shapes[next++ % shapes.size()], dice, pool); });
}

}  // namespace
}  // namespace burnish::kernels::dense
