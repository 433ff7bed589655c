#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "burnish/tensor.h"

namespace burnish {

/// Reads NumPy's formats, compressed or not, in either byte order and either axis order. Pickled arrays are refused.
Tensor read_npy(const std::filesystem::path& path);
TensorMap read_npz(const std::filesystem::path& path);

/// Each replaces the file atomically.
void write_npy(const std::filesystem::path& path, const Tensor& array);
void write_npz(const std::filesystem::path& path, const TensorMap& arrays);

/// Class names from a UTF-8 text file, one a line.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace burnish
