#include "opencl/steps.h"

namespace burnish::opencl {
namespace {

/// The step's first operand as a matrix, and launches over its rows or its bands; see kernels/norms.cl.
class RowPlanner {
 public:
  RowPlanner(Planner& plan, const char* name)
      : width(plan.step().inputs[0].shape.back()),
        rows_(plan.step().inputs[0].size() / width),
        bands_(ceil_div(rows_, plan.tiling().band)),
        plan_(plan) {
    plan.set_name(name);
  }

  void along_rows(const char* kernel, Arguments arguments) const {
    plan_.launch_teams(plan_.function("norms.cl", kernel), rows_, std::move(arguments));
  }
  void down_bands(const char* kernel, Arguments arguments, const Arguments& more = {}) const {
    arguments.insert(arguments.end(), more.begin(), more.end());
    arguments.insert(arguments.end(), {rows_, width});
    plan_.launch(plan_.function("norms.cl", kernel), bands_ * plan_.vectors(width), std::move(arguments));
  }

  Array two_for_each_row() const { return plan_.scratch(2 * rows_); }
  Array band_sums() const { return plan_.scratch(bands_ * width); }
  /// The gradients of the scale and the bias are the second and third result of both norms.
  void finish_sums(Array dscales, Array dbiases) const {
    reduce_axis(plan_, dscales, plan_.output(1), {1, bands_, width});
    reduce_axis(plan_, dbiases, plan_.output(2), {1, bands_, width});
  }
  void finish_statistics(Array means, Array squares) const {
    plan_.launch_teams(plan_.function("norms.cl", "batch_statistics"), plan_.vectors(width),
                       {means, squares, plan_.output(1), plan_.output(2), rows_, width});
  }

  const int64_t width;

 private:
  int64_t rows_;
  int64_t bands_;
  Planner& plan_;
};

}  // namespace

void plan_batch_norm(Planner& plan) {
  const auto& attrs = plan.step().attrs<NormAttrs>();
  const RowPlanner matrix(plan, "batch norm");
  const Array means = matrix.band_sums();
  const Array squares = matrix.band_sums();
  matrix.down_bands("band_moments", {plan.input(0), means, squares});
  matrix.finish_statistics(means, squares);
  matrix.down_bands("batch_norm", {plan.input(0), plan.input(3), plan.output(0), plan.input(1), plan.input(2),
                                   plan.output(1), plan.output(2), attrs.epsilon, curve_of(attrs.activation)});
}

void plan_batch_norm_grad(Planner& plan) {
  const auto& attrs = plan.step().attrs<NormAttrs>();
  const RowPlanner matrix(plan, "batch norm gradient");
  const Arguments channels = {plan.input(2), plan.input(3), plan.input(4),
                              plan.input(5), attrs.epsilon, curve_of(attrs.activation)};
  const Array dscales = matrix.band_sums();
  const Array dbiases = matrix.band_sums();
  matrix.down_bands("batch_norm_grad_sums", {plan.input(0), plan.input(1), dscales, dbiases}, channels);
  matrix.finish_sums(dscales, dbiases);
  matrix.down_bands("batch_norm_grad", {plan.input(0), plan.input(1), plan.output(1), plan.output(2), plan.output(0)},
                    channels);
}

void plan_layer_norm(Planner& plan) {
  const auto& attrs = plan.step().attrs<NormAttrs>();
  const RowPlanner matrix(plan, "layer norm");
  matrix.along_rows("layer_norm", {plan.input(0), plan.input(1), plan.input(2), plan.output(0), Array(), matrix.width,
                                   attrs.epsilon, int{attrs.centered}});
}

void plan_layer_norm_grad(Planner& plan) {
  const auto& attrs = plan.step().attrs<NormAttrs>();
  const RowPlanner matrix(plan, "layer norm gradient");
  const Array moments = matrix.two_for_each_row();
  const Array dscales = matrix.band_sums();
  const Array dbiases = matrix.band_sums();
  matrix.along_rows("layer_norm", {plan.input(1), Array(), Array(), Array(), moments, matrix.width, attrs.epsilon,
                                   int{attrs.centered}});
  // Before dx, which may overwrite dy.
  matrix.down_bands("layer_norm_grad_sums", {plan.input(0), plan.input(1), moments, dscales, dbiases});
  matrix.finish_sums(dscales, dbiases);
  matrix.along_rows("layer_norm_grad", {plan.input(0), plan.input(1), plan.input(2), plan.input(3), moments,
                                        plan.output(0), matrix.width, int{attrs.centered}});
}

void plan_softmax(Planner& plan) {
  const RowPlanner matrix(plan, "softmax");
  matrix.along_rows("softmax", {plan.input(0), Array(), plan.output(0), Array(), matrix.width, 1.0F, Walk(), 0,
                                int{plan.step().attrs<SoftmaxAttrs>().log}});
}

}  // namespace burnish::opencl
