// The norms and softmax, over a matrix of `rows` by `width`.
//
// Along a row, a team works together. Down the columns, each work-item takes one vector of them over a band of BAND
// rows, and leaves its sums in a matrix with a row for each band. Variances are always taken about a mean.
//
// Memory limits all of these, so each kernel's comment counts its loads and stores for an element of the matrix. A
// later pass over a row or a band should find it in the cache. A TEAM_KERNEL has one vector of local memory for each
// member, which is 1 KB on a GPU, and the others have none.

typedef struct {
  int column;
  // The columns from there on.
  int left;
  int first_row;
  int end_row;
  // Its place among the bands' sums.
  int sum_at;
} Band;

INLINE Band own_band(int rows, int width) {
  int index = get_global_id(0);
  Band band;
  band.column = take(&index, ceil_div(width, WIDTH)) * WIDTH;
  band.left = width - band.column;
  band.first_row = index * BAND;
  band.end_row = min(band.first_row + BAND, rows);
  band.sum_at = index * width + band.column;
  return band;
}

#define FOR_BAND(at, band) \
  for (int at = band.first_row * width + band.column; at < band.end_row * width; at += width)

// Two loads, in two passes, and 2/BAND stores.
kernel void band_moments(IN(float, x), OUT(float, means), OUT(float, squares), int rows, int width) {
  const Band band = own_band(rows, width);
  if (band.first_row >= rows) return;
  x += x_at;
  vec mean = 0;
  FOR_BAND(at, band) mean += load(x + at, band.left);
  mean /= (float)(band.end_row - band.first_row);
  vec square = 0;
  FOR_BAND(at, band) {
    const vec deviation = load(x + at, band.left) - mean;
    square += deviation * deviation;
  }
  store(mean, means + means_at + band.sum_at, band.left);
  store(square, squares + squares_at + band.sum_at, band.left);
}

// A team for each vector of columns. 3/BAND loads.
TEAM_KERNEL void batch_statistics(IN(float, means), IN(float, squares), OUT(float, mean), OUT(float, variance), int rows,
                                  int width) {
  local vec shared[TEAM];
  const int column = get_group_id(0) * WIDTH;
  const int left = width - column;
  const int bands = ceil_div(rows, BAND);
  means += means_at + column;
  squares += squares_at + column;
  // Sums about the first band's mean stay small, however many bands there are.
  const vec origin = load(means, left);
  vec total = 0;
  for (int band = get_local_id(0); band < bands; band += TEAM) {
    total += (float)min(BAND, rows - band * BAND) * (load(means + band * width, left) - origin);
  }
  const vec centre = origin + combine_team(kSum, total, shared) / (float)rows;
  total = 0;
  for (int band = get_local_id(0); band < bands; band += TEAM) {
    const vec deviation = load(means + band * width, left) - centre;
    total += load(squares + band * width, left) + (float)min(BAND, rows - band * BAND) * deviation * deviation;
  }
  total = combine_team(kSum, total, shared);
  if (get_local_id(0) > 0) return;
  store(centre, mean + mean_at + column, left);
  store(total / (float)rows, variance + variance_at + column, left);
}

typedef struct {
  vec mean;
  vec inverse_deviation;
  vec scale;
  vec bias;
} Channels;

#define CHANNEL_ARGUMENTS \
  IN(float, scale), IN(float, bias), IN(float, mean), IN(float, variance), float epsilon, ActivationArgs activation
#define OWN(vector) load(vector + vector##_at + band.column, band.left)
#define CHANNELS \
  { OWN(mean), 1 / sqrt(OWN(variance) + epsilon), OWN(scale), OWN(bias) }

INLINE vec normalized(const Channels* c, vec x) { return (x - c->mean) * c->inverse_deviation; }

// The gradient before the activation, for which the forward pass is computed again.
INLINE vec gated(const Channels* c, ActivationArgs activation, vec normal, vec dy) {
  const vec sum = normal * c->scale + c->bias;
  return times_derivative_vec(activation, dy, activation.kind <= kTanh ? activate_vec(activation, sum) : sum);
}

// One load, or two with a residual, and one store. The channels add 4/BAND loads.
kernel void batch_norm(IN(float, x), IN(float, residual), OUT(float, y), CHANNEL_ARGUMENTS, int rows, int width) {
  const Band band = own_band(rows, width);
  if (band.first_row >= rows) return;
  const Channels c = CHANNELS;
  FOR_BAND(at, band) {
    vec sum = normalized(&c, load(x + x_at + at, band.left)) * c.scale + c.bias;
    if (residual) sum += load(residual + residual_at + at, band.left);
    store(activate_vec(activation, sum), y + y_at + at, band.left);
  }
}

// Two loads and 2/BAND stores. The channels add 4/BAND loads.
kernel void batch_norm_grad_sums(IN(float, dy), IN(float, x), OUT(float, dscales), OUT(float, dbiases),
                                 CHANNEL_ARGUMENTS, int rows, int width) {
  const Band band = own_band(rows, width);
  if (band.first_row >= rows) return;
  const Channels c = CHANNELS;
  vec dscale = 0;
  vec dbias = 0;
  FOR_BAND(at, band) {
    const vec normal = normalized(&c, load(x + x_at + at, band.left));
    const vec gradient = gated(&c, activation, normal, load(dy + dy_at + at, band.left));
    dscale += gradient * normal;
    dbias += gradient;
  }
  store(dscale, dscales + dscales_at + band.sum_at, band.left);
  store(dbias, dbiases + dbiases_at + band.sum_at, band.left);
}

// Two loads and one store. The channels add 6/BAND loads.
kernel void batch_norm_grad(IN(float, dy), IN(float, x), IN(float, dscale), IN(float, dbias), OUT(float, dx),
                            CHANNEL_ARGUMENTS, int rows, int width) {
  const Band band = own_band(rows, width);
  if (band.first_row >= rows) return;
  const Channels c = CHANNELS;
  const vec stretch = OWN(dscale) / (float)rows;
  const vec shift = OWN(dbias) / (float)rows;
  FOR_BAND(at, band) {
    const vec normal = normalized(&c, load(x + x_at + at, band.left));
    const vec gradient = gated(&c, activation, normal, load(dy + dy_at + at, band.left));
    store((gradient - shift - normal * stretch) * c.scale * c.inverse_deviation, dx + dx_at + at, band.left);
  }
}

// Where this team's row starts.
#define ROW(matrix) (matrix + matrix##_at + get_group_id(0) * width)

INLINE vec load_optional(global const float* vector, long at, int left, float absent) {
  return vector ? load(vector + at, left) : (vec)absent;
}

// Writes the result, or else, for the gradient, the row's mean and inverse deviation. Three passes load x, and the
// last one also loads the scale and the bias, and stores once.
TEAM_KERNEL void layer_norm(IN(float, x), IN(float, scale), IN(float, bias), OUT(float, y), OUT(float, moments), int width,
                            float epsilon, int centered) {
  local vec shared[TEAM];
  x = ROW(x);
  vec total = 0;
  FOR_TEAM(i, 0, centered ? width : 0) total += load(x + i, width - i);
  const float mean = combine_all(kSum, total, shared) / width;
  total = 0;
  FOR_TEAM(i, 0, width) {
    const vec deviation = load_or(x + i, width - i, mean) - mean;
    total += deviation * deviation;
  }
  const float inverse_deviation = 1 / sqrt(combine_all(kSum, total, shared) / width + epsilon);
  if (moments && get_local_id(0) == 0) vstore2((float2)(mean, inverse_deviation), get_group_id(0), moments + moments_at);
  FOR_TEAM(i, 0, y ? width : 0) {
    const int left = width - i;
    const vec normal = (load(x + i, left) - mean) * inverse_deviation;
    store(normal * load_optional(scale, scale_at + i, left, 1) + load_optional(bias, bias_at + i, left, 0), ROW(y) + i, left);
  }
}

// Two loads and 2/BAND stores. A row's moments add two floats for each vector.
kernel void layer_norm_grad_sums(IN(float, dy), IN(float, x), IN(float, moments), OUT(float, dscales),
                                 OUT(float, dbiases), int rows, int width) {
  const Band band = own_band(rows, width);
  if (band.first_row >= rows) return;
  vec dscale = 0;
  vec dbias = 0;
  for (int row = band.first_row; row < band.end_row; ++row) {
    const float2 own = vload2(row, moments + moments_at);
    const vec gradient = load(dy + dy_at + row * width + band.column, band.left);
    dscale += gradient * (load(x + x_at + row * width + band.column, band.left) - own.x) * own.y;
    dbias += gradient;
  }
  store(dscale, dscales + dscales_at + band.sum_at, band.left);
  store(dbias, dbiases + dbiases_at + band.sum_at, band.left);
}

// Two passes each load dy, x and the scale. The second also loads any residual, and stores once.
TEAM_KERNEL void layer_norm_grad(IN(float, dy), IN(float, x), IN(float, scale), IN(float, residual), IN(float, moments),
                                 OUT(float, dx), int width, int centered) {
  local vec shared[TEAM];
  const float2 own = vload2(get_group_id(0), moments + moments_at);
  vec shifts = 0;
  vec stretches = 0;
  FOR_TEAM(i, 0, width) {
    const vec gradient = load(ROW(dy) + i, width - i) * load_optional(scale, scale_at + i, width - i, 1);
    shifts += gradient;
    stretches += gradient * (load(ROW(x) + i, width - i) - own.x) * own.y;
  }
  const float shift = combine_all(kSum, centered ? shifts : (vec)0, shared) / width;
  const float stretch = combine_all(kSum, stretches, shared) / width;
  FOR_TEAM(i, 0, width) {
    const int left = width - i;
    const vec gradient = load(ROW(dy) + i, left) * load_optional(scale, scale_at + i, left, 1);
    vec result = (gradient - shift - (load(ROW(x) + i, left) - own.x) * own.y * stretch) * own.y;
    if (residual) result += load(ROW(residual) + i, left);
    store(result, ROW(dx) + i, left);
  }
}

// y = softmax(scale·x + mask), which may overwrite x. Attention gives the scale and the mask, and takes the rows'
// log-sum-exp. Its backward pass takes none, and gets zeros instead of NaN for a row that is wholly masked.
// Three passes load x and any mask once and y three times, and store y three times.
TEAM_KERNEL void softmax(IN(float, x), IN(float, mask), OUT(float, y), OUT(float, log_sums), int width, float scale,
                         StridedIndex mask_row, int mask_stride, int takes_log) {
  local vec shared[TEAM];
  y = ROW(y);
  vec tops = -INFINITY;
  FOR_TEAM(i, 0, width) {
    vec score = load_or(ROW(x) + i, width - i, 0) * scale;
    if (mask) {
      global const float* own = mask + mask_at + offset_of(mask_row, get_group_id(0)) + i * mask_stride;
      score += mask_stride == 1 ? load(own, width - i) : load_apart(own, mask_stride, width - i, 0);
    }
    store(score, y + i, width - i);
    tops = combine(kMax, tops, load_or(y + i, width - i, -INFINITY));
  }
  const float largest = combine_all(kMax, tops, shared);
  const bool is_masked = largest == -INFINITY && mask && !log_sums;
  const float top = is_masked ? 0 : largest;
  vec totals = 0;
  FOR_TEAM(i, 0, width) {
    const vec weight = exp(load_or(y + i, width - i, -INFINITY) - top);
    totals += weight;
    if (!takes_log) store(weight, y + i, width - i);
  }
  const float total = combine_all(kSum, totals, shared);
  float log_total = log(total);
  if (takes_log && total < 1.01f) {  // the other entries have lost their digits in the sum with the largest one's 1
    vec rest = 0;
    FOR_TEAM(i, 0, width) {
      const vec shifted = load_or(y + i, width - i, -INFINITY) - top;
      rest += shifted < 0 ? exp(shifted) : (vec)0;
    }
    log_total = log1p(combine_all(kSum, rest, shared));
  }
  const float inverse = is_masked ? 0 : 1 / total;
  FOR_TEAM(i, 0, width) {
    const vec value = load(y + i, width - i);
    store(takes_log ? value - top - log_total : value * inverse, y + i, width - i);
  }
  if (log_sums && get_local_id(0) == 0) log_sums[log_sums_at + get_group_id(0)] = top + log_total;
}

// Turns the gradient of attention's weights into that of its unscaled scores, in place. Four loads, in two passes, and
// one store.
TEAM_KERNEL void scores_grad(IN(float, weights), OUT(float, gradient), int width, float scale) {
  local vec shared[TEAM];
  vec totals = 0;
  FOR_TEAM(i, 0, width) totals += load(ROW(weights) + i, width - i) * load(ROW(gradient) + i, width - i);
  const float total = combine_all(kSum, totals, shared);
  FOR_TEAM(i, 0, width) {
    const int left = width - i;
    store(scale * load(ROW(weights) + i, left) * (load(ROW(gradient) + i, left) - total), ROW(gradient) + i, left);
  }
}
