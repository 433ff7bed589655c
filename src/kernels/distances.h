#pragma once

#include "base/thread_pool.h"
#include "burnish/tensor.h"

namespace burnish::kernels {

/// From float32 x [rows, features] and points [features, count] to distances [rows, count]. It takes differences: by
/// way of a matrix product, the digits would cancel between near neighbours, which count the most.
void squared_distances(const Tensor& x, const Tensor& points, Tensor& distances, ThreadPool& pool);

}  // namespace burnish::kernels
