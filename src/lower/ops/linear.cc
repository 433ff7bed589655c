// Products of matrices, Einsum among them.
#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

Value lower_mat_mul(const Context& node) { return numpy_matmul(node.input(0), node.input(1)); }

Value scaled(Value x, float factor) {
  return is_float(x.dtype()) || factor == 1 ? x * factor : cast(cast(x, DType::Float64) * factor, x.dtype());
}

Value lower_gemm(const Context& node) {
  Value a = node.opset() < 29 ? node.input(0, 2) : node.input(0);
  if (node.flag("transA") && a.rank() > 1) a = transposed(a);
  const Value b = node.input(1, 2);
  const Value product = scaled(numpy_matmul(a, node.flag("transB") ? transposed(b) : b), node.real("alpha", 1));
  const Value c = node.optional_input(2);
  const float beta = node.real("beta", 1);
  if (!c || beta == 0) return product;
  require(broadcast_shapes(c.shape(), product.shape()) == product.shape(), "input 2 is larger than the product");
  return product + scaled(c, beta);
}

Value lower_grouped_mat_mul(const Context& node) {
  const Value x = node.input(0, 2);
  const Value stored = node.input(1, 3);
  const auto arranged = [&](Value matrices) { return node.flag("transB") ? transposed(matrices) : matrices; };
  const Value groups = checked_indices(node.input(2, 2), stored.dim(0));
  require(groups.dim(0) == x.dim(0), "it needs one row of indices for each of {} tokens", x.dim(0));
  Value y;
  if (groups.size() <= stored.dim(0)) {
    y = squeeze(matmul(unsqueeze(unsqueeze(x, 1), 1), arranged(gather(stored, groups, 0))), 2);
  } else {
    // Gathering a matrix for each choice would take more memory than the weights. So every token is multiplied with
    // every group, and the results are picked.
    const Value products = merge_axes(matmul(x, arranged(stored)), 0, 2);
    y = gather(products, groups * x.dim(0) + positions(node.graph(), groups.shape(), 0), 0);
  }
  if (!node.has_input(3)) return y;
  require(node.input(3).shape() == Dims{stored.dim(0), y.dim(2)}, "it needs one row of biases for each group");
  return y + gather(node.input(3), groups, 0);
}

/// One character for each axis. The axes of an ellipsis are numbered from the last, below all letters.
using Labels = std::string;

bool contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels ellipsis_labels(int64_t count) {
  Labels labels;
  for (int64_t i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

Labels expand_ellipsis(std::string term, int64_t ellipsis_axes) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const char letter : term) {
    require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'), "its equation is malformed");
  }
  return dots == std::string::npos ? term : term.insert(dots, ellipsis_labels(ellipsis_axes));
}

struct Term {
  Value value;
  Labels labels;

  Dims sizes(const Labels& wanted) const {
    Dims shape;
    for (const char label : wanted) shape.push_back(value.dim(static_cast<int64_t>(labels.find(label))));
    return shape;
  }

  Value arranged(const Labels& order) const {
    Axes axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return transpose(value, axes);
  }

  /// Where a label is there twice, keeps the diagonal.
  void take_diagonals() {
    for (int64_t axis = value.rank() - 1; axis > 0; --axis) {
      const auto twin = static_cast<int64_t>(labels.find(labels[axis]));
      if (twin == axis) continue;
      const Dim size = value.dim(axis);
      require(value.dim(twin) == size, "the axes of a diagonal differ in size");
      value = slice(merge_axes(move_axis(value, axis, twin + 1), twin, twin + 2), twin, 0, size, size + 1);
      labels.erase(axis, 1);
    }
  }

  void sum_all_but(const Labels& kept) {
    Axes summed;
    Labels remaining;
    for (int64_t axis = 0; axis < value.rank(); ++axis) {
      if (contains(kept, labels[axis])) {
        remaining += labels[axis];
      } else {
        summed.push_back(axis);
      }
    }
    *this = {reshape(sum(value, summed), sizes(remaining)), remaining};
  }

  /// Drops the axes of size 1 that broadcast against `other`.
  void drop_broadcast_axes(const Term& other) {
    Labels kept;
    for (const char label : labels) {
      if (!contains(other.labels, label) || sizes({label})[0] != 1 || other.sizes({label})[0] == 1) kept += label;
    }
    sum_all_but(kept);
  }
};

/// The product of two terms as one matmul, summed over the labels that are not needed `later`.
Term contract(Term a, Term b, const Labels& later) {
  a.drop_broadcast_axes(b);
  b.drop_broadcast_axes(a);
  a.sum_all_but(b.labels + later);
  b.sum_all_but(a.labels + later);
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const char label : a.labels)
    (!contains(b.labels, label) ? rows : contains(later, label) ? batch : inner) += label;
  for (const char label : b.labels) {
    if (!contains(a.labels, label)) columns += label;
  }
  require(a.sizes(batch + inner) == b.sizes(batch + inner), "axes with the same letter differ in size");
  const auto matrices = [&batch](const Term& term, const Labels& down, const Labels& across) {
    Dims shape = term.sizes(batch);
    shape.push_back(element_count(term.sizes(down)));
    shape.push_back(element_count(term.sizes(across)));
    return reshape(term.arranged(batch + down + across), shape);
  };
  const Value left = matrices(a, rows, inner);
  const Value right = matrices(b, inner, columns);
  Dims shape = a.sizes(batch + rows);
  for (const Dim size : b.sizes(columns)) shape.push_back(size);
  return {reshape(inner.empty() ? left * right : matmul(left, right), shape), batch + rows + columns};
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
Labels implicit_result(const Labels& all, int64_t ellipsis_axes) {
  Labels result = ellipsis_labels(ellipsis_axes);
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::count(all.begin(), all.end(), letter) == 1) result += letter;
  }
  return result;
}

Value lower_einsum(const Context& node) {
  std::string equation = node.text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow) + ',';
  require(static_cast<size_t>(std::count(operands.begin(), operands.end(), ',')) == node.input_count(),
          "its equation must have one term for each input");

  std::vector<Term> terms;
  Labels all;
  int64_t ellipsis_axes = 0;
  for (size_t start = 0; start < operands.size();) {
    const std::string text = operands.substr(start, operands.find(',', start) - start);
    start += text.size() + 1;
    const Value x = node.input(terms.size());
    const int64_t unnamed = x.rank() - std::ssize(expand_ellipsis(text, 0));
    Term term{x, expand_ellipsis(text, unnamed)};
    require(std::ssize(term.labels) == x.rank(), "the term \"{}\" does not fit input {}", text, terms.size());
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all += term.labels;
    term.take_diagonals();
    terms.push_back(std::move(term));
  }

  const Labels result = arrow == std::string::npos ? implicit_result(all, ellipsis_axes)
                                                   : expand_ellipsis(equation.substr(arrow + 2), ellipsis_axes);
  Term product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels later = result;
    for (size_t j = i + 1; j < terms.size(); ++j) later += terms[j].labels;
    product = contract(product, terms[i], later);
  }
  product.sum_all_but(result);
  require(product.labels.size() == result.size(), "its result repeats a letter, or has one that no input has");
  return product.arranged(result);
}

const Family kLinearFamily(
    "Matrix products",
    {
        {"MatMul", lower_mat_mul},
        {"Gemm", lower_gemm},
        {"GroupedMatMul",
         lower_grouped_mat_mul,
         {.note = "With more choices than groups, it takes the time of every token in every group."}},
        {"Einsum", lower_einsum},
    });

}  // namespace
}  // namespace burnish::lower
