// Depthwise convolution and pooling, over [N, H, W, C]. A work-item takes one vector of channels.
//
// No kernel here uses local memory: where windows overlap, the cache serves the loads that they share.

typedef struct {
  int channel;
  // The channels from there on.
  int left;
  int column;
  int row;
  int image;
} Spot;

// This work-item's spot in images of the given size; past the last one, `image` is out of range.
INLINE Spot own_spot(int channels, int height, int width) {
  Spot spot;
  spot.image = get_global_id(0);
  spot.channel = take(&spot.image, ceil_div(channels, WIDTH)) * WIDTH;
  spot.left = channels - spot.channel;
  spot.column = take(&spot.image, width);
  spot.row = take(&spot.image, height);
  return spot;
}

#define X_AT(g, spot, row, column) \
  ((((spot).image * (g).rows.input + (row)) * (g).columns.input + (column)) * (g).channels + (spot).channel)
#define Y_AT(g, spot, row, column) \
  ((((spot).image * (g).rows.output + (row)) * (g).columns.output + (column)) * (g).channels + (spot).channel)

INLINE int source_of(WindowAxis s, int output, int tap) { return output * s.stride + tap * s.dilation - s.pad_before; }

// The number of steps of a size that it takes to cover a distance, which may be negative.
INLINE int steps_to(int distance, int step) { return distance <= 0 ? 0 : step == 1 ? distance : ceil_div(distance, step); }

// The taps [x, y) of an output's window that lie in [begin, end) of the input.
INLINE int2 taps_within(WindowAxis s, int output, int begin, int end) {
  const int first = source_of(s, output, 0);
  return min((int2)(steps_to(begin - first, s.dilation), steps_to(end - first, s.dilation)), (int2)s.size);
}

// The outputs [x, y) whose windows span an input.
INLINE int2 outputs_over(WindowAxis s, int input) {
  const int last_start = input + s.pad_before;
  return min((int2)(steps_to(last_start - (s.size - 1) * s.dilation, s.stride), steps_to(last_start + 1, s.stride)),
             (int2)s.output);
}

// The tap with which one of those meets the input, or -1 if it falls between two.
INLINE int tap_of(WindowAxis s, int output, int input) {
  const int distance = input - source_of(s, output, 0);
  return s.dilation == 1 ? distance : distance % s.dilation == 0 ? distance / s.dilation : -1;
}

// One load and one store for each element.
kernel void pad_images(IN(float, x), OUT(float, y), Images g) {
  const Spot spot = own_spot(g.channels, g.rows.output, g.columns.output);
  if (spot.image >= g.batch) return;
  const int row = spot.row - g.rows.pad_before;
  const int column = spot.column - g.columns.pad_before;
  const bool inside = row >= 0 && row < g.rows.input && column >= 0 && column < g.columns.input;
  const vec value = inside ? load(x + x_at + X_AT(g, spot, row, column), spot.left) : (vec)0;
  store(value, y + y_at + Y_AT(g, spot, spot.row, spot.column), spot.left);
}

// Filters are packed like the B of a GEMM, with the taps for its depth.
INLINE global const float* filters_of(global const float* packed, Images g, int channel) {
  return packed + channel / PANEL * g.rows.size * g.columns.size * PANEL + channel % PANEL;
}

// A work-item computes STRIP outputs along a row, which share each filter vector. That makes 1 + 1/STRIP loads for
// each multiply-add.
kernel void depthwise(IN(float, x), IN(float, filters), Images g, EPILOGUE_ARGUMENTS) {
  const Spot spot = own_spot(g.channels, g.rows.output, ceil_div(g.columns.output, STRIP));
  if (spot.image >= g.batch) return;
  filters = filters_of(filters + filters_at, g, spot.channel);
  const int first = spot.column * STRIP;
  const int leftmost = source_of(g.columns, first, 0);
  const bool is_plain = spot.left >= WIDTH && leftmost >= 0 &&
                        source_of(g.columns, first + STRIP - 1, g.columns.size - 1) < g.columns.input;
  vec sums[STRIP];
  UNROLLED for (int i = 0; i < STRIP; ++i) sums[i] = 0;
  const int2 row_taps = taps_within(g.rows, spot.row, 0, g.rows.input);
  for (int row_tap = row_taps.x; row_tap < row_taps.y; ++row_tap) {
    global const float* line = x + x_at + X_AT(g, spot, source_of(g.rows, spot.row, row_tap), 0);
    for (int tap = 0; tap < g.columns.size; ++tap) {
      const vec weight = vload(0, filters + (row_tap * g.columns.size + tap) * PANEL);
      UNROLLED for (int i = 0; i < STRIP; ++i) {
        const int column = source_of(g.columns, first + i, tap);
        if (is_plain) {
          sums[i] += weight * vload(0, line + column * g.channels);
        } else if (column >= 0 && column < g.columns.input) {
          sums[i] += weight * load(line + column * g.channels, spot.left);
        }
      }
    }
  }
  vec strip[STRIP];
  UNROLLED for (int i = 0; i < STRIP; ++i) strip[i] = sums[i];
  const Epilogue e = EPILOGUE;
  for (int i = 0; i < min(STRIP, g.columns.output - first); ++i) {
    emit(&e, strip[i], Y_AT(g, spot, spot.row, first + i), spot.channel, spot.left);
  }
}

// Visits each output (row, column) whose window has a tap on the input at `spot`.
#define FOR_WINDOWS_OVER(g, spot, body)                                  \
  const int2 rows = outputs_over(g.rows, spot.row);                      \
  const int2 columns = outputs_over(g.columns, spot.column);             \
  for (int row = rows.x; row < rows.y; ++row) {                          \
    const int row_tap = tap_of(g.rows, row, spot.row);                   \
    for (int column = columns.x; column < columns.y; ++column) {         \
      const int column_tap = tap_of(g.columns, column, spot.column);     \
      const int tap = row_tap * g.columns.size + column_tap;             \
      if (row_tap >= 0 && column_tap >= 0) body                          \
    }                                                                    \
  }

// Two loads for each multiply-add.
kernel void depthwise_input_grad(IN(float, dy), IN(float, filters), Images g, EPILOGUE_ARGUMENTS) {
  const Spot spot = own_spot(g.channels, g.rows.input, g.columns.input);
  if (spot.image >= g.batch) return;
  filters = filters_of(filters + filters_at, g, spot.channel);
  vec total = 0;
  FOR_WINDOWS_OVER(g, spot, {
    total += vload(0, filters + tap * PANEL) * load(dy + dy_at + Y_AT(g, spot, row, column), spot.left);
  })
  const Epilogue e = EPILOGUE;
  emit(&e, total, X_AT(g, spot, spot.row, spot.column), spot.channel, spot.left);
}

// A work-item sums one tap over `band` rows of one image, into partials [images · bands][C][taps]. Two loads for each
// multiply-add.
kernel void depthwise_filter_grad(IN(float, x), IN(float, dy), OUT(float, partials), Images g, int band) {
  const int taps = g.rows.size * g.columns.size;
  const int bands = ceil_div(g.rows.output, band);
  const Spot spot = own_spot(g.channels, bands, taps);
  if (spot.image >= g.batch) return;
  const int tap = spot.column;
  const int leftmost = source_of(g.columns, 0, tap % g.columns.size);
  const int begin = steps_to(-leftmost, g.columns.stride);
  const int end = min(steps_to(g.columns.input - leftmost, g.columns.stride), g.columns.output);
  vec total = 0;
  for (int row = spot.row * band; row < min((spot.row + 1) * band, g.rows.output); ++row) {
    const int source = source_of(g.rows, row, tap / g.columns.size);
    if (source < 0 || source >= g.rows.input) continue;
    for (int column = begin; column < end; ++column) {
      total += load(x + x_at + X_AT(g, spot, source, leftmost + column * g.columns.stride), spot.left) *
               load(dy + dy_at + Y_AT(g, spot, row, column), spot.left);
    }
  }
  const int part = spot.image * bands + spot.row;
  store_apart(total, partials + partials_at + (part * g.channels + spot.channel) * taps + tap, taps, spot.left);
}

// As the host numbers PoolKind.
enum { kMaxPool, kAverage, kAverageWithPadding };

INLINE float averaged_along(WindowAxis s, int kind, int output) {
  const int2 taps = kind == kAverage ? taps_within(s, output, 0, s.input)
                                     : taps_within(s, output, -s.pad_before, s.input + s.pad_after);
  return max(taps.y - taps.x, 1);
}

// Writes the result, or else, for the gradient of a max pool, the tap that holds it, as one vector per work-item.
// One load for each tap, and one store.
kernel void pool(IN(float, x), OUT(float, y), OUT(int, winners), Images g, int kind) {
  const Spot spot = own_spot(g.channels, g.rows.output, g.columns.output);
  if (spot.image >= g.batch) return;
  const int2 rows = taps_within(g.rows, spot.row, 0, g.rows.input);
  const int2 columns = taps_within(g.columns, spot.column, 0, g.columns.input);
  vec result = kind == kMaxPool ? -INFINITY : 0;
  ivec winner = rows.x * g.columns.size + columns.x;
  for (int row = rows.x; row < rows.y; ++row) {
    for (int column = columns.x; column < columns.y; ++column) {
      const int at = X_AT(g, spot, source_of(g.rows, spot.row, row), source_of(g.columns, spot.column, column));
      const vec value = load(x + x_at + at, spot.left);
      const ivec wins = !(value <= result) && result == result;
      winner = wins ? (ivec)(row * g.columns.size + column) : winner;
      result = kind != kMaxPool ? result + value : wins ? value : result;
    }
  }
  if (kind != kMaxPool) result /= averaged_along(g.rows, kind, spot.row) * averaged_along(g.columns, kind, spot.column);
  if (y) store(result, y + y_at + Y_AT(g, spot, spot.row, spot.column), spot.left);
  if (winners) vstore(winner, get_global_id(0), winners + winners_at);
}

// For each window over an input, one load of dy, and in a max pool one of the winner. One store.
kernel void pool_grad(IN(float, dy), IN(int, winners), OUT(float, dx), Images g, int kind) {
  const Spot spot = own_spot(g.channels, g.rows.input, g.columns.input);
  if (spot.image >= g.batch) return;
  vec total = 0;
  FOR_WINDOWS_OVER(g, spot, {
    const vec value = load(dy + dy_at + Y_AT(g, spot, row, column), spot.left);
    const int pixel = (spot.image * g.rows.output + row) * g.columns.output + column;
    if (kind == kMaxPool) {
      const ivec winner = vload(pixel * ceil_div(g.channels, WIDTH) + spot.channel / WIDTH, winners + winners_at);
      total += winner == tap ? value : (vec)0;
    } else {
      total += value / (averaged_along(g.rows, kind, row) * averaged_along(g.columns, kind, column));
    }
  })
  store(total, dx + dx_at + X_AT(g, spot, spot.row, spot.column), spot.left);
}
