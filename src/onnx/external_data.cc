#include "onnx/external_data.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/shape.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;

// A larger file holds its weights itself.
constexpr uintmax_t kLargestModelWithExternalData = uintmax_t{256} << 20;

bool stays_inside(const fs::path& relative) {
  return !relative.empty() && relative.is_relative() && *relative.lexically_normal().begin() != "..";
}

bool mentions(const fs::path& file, const std::string& location) {
  std::error_code error;
  if (fs::file_size(file, error) > kLargestModelWithExternalData) return false;
  try {
    return MappedFile(file).bytes().find(location) != std::string_view::npos;
  } catch (const Error&) {
    return false;
  }
}

// Models may share a data file, and one that was renamed still names its old one.
bool used_by_another_model(const fs::path& model, const std::string& location) {
  std::error_code error;
  if (!fs::exists(model.parent_path() / location, error)) return false;
  for (fs::directory_iterator entry(model.parent_path(), error), end; entry != end; entry.increment(error)) {
    const fs::path& other = entry->path();
    if (other.extension() == ".onnx" && !fs::equivalent(other, model, error) && mentions(other, location)) return true;
  }
  return false;
}

// The first of model.onnx.data, model.onnx.data1, ... that `is_free` accepts.
std::string numbered_location(const fs::path& model, FunctionRef<bool(const std::string&)> is_free) {
  const std::string stem = model.filename().string() + ".data";
  std::string location = stem;
  for (int number = 1; !is_free(location); ++number) location = stem + std::to_string(number);
  return location;
}

}  // namespace

fs::path find_data_file(const fs::path& model, const std::string& location) {
  require(stays_inside(location) && location.find('\0') == std::string::npos,
          "its external data '{}' is not inside the model's folder; save the model again with its data beside it",
          location);
  // In a Hugging Face cache, the model and its data are both links into one other folder.
  const fs::path folders[] = {fs::canonical(fs::absolute(model).parent_path()), fs::canonical(model).parent_path()};
  for (const fs::path& folder : folders) {
    std::error_code missing;
    fs::path file = fs::canonical(folder / location, missing);
    if (missing) continue;
    const auto holds_file = [&](const fs::path& allowed) { return stays_inside(file.lexically_relative(allowed)); };
    require(std::any_of(std::begin(folders), std::end(folders), holds_file),
            "its external data '{}' is a link that leads out of the model's folder; put a copy in its place", location);
    return file;
  }
  fail("its external data '{}' is missing; put that file in {}", location, folders[0].string());
}

uint64_t DataFile::add(const Tensor& tensor) {
  // Other engines map the file, and use the elements where they lie.
  const uint64_t offset = round_up(bytes_, size_of(tensor.dtype()));
  parts_.emplace_back(offset, tensor);
  bytes_ = offset + tensor.bytes();
  return offset;
}

void DataFile::write(const fs::path& path) const {
  FileReplacement file(path);
  uint64_t written = 0;
  for (const auto& [offset, tensor] : parts_) {
    file.write(std::string(offset - written, '\0'));
    file.write(tensor.data(), tensor.bytes());
    written = offset + tensor.bytes();
  }
  file.commit();
}

void DataFile::save(const fs::path& model, const std::string& old_location,
                    FunctionRef<void(const std::string&)> write_model) const {
  const fs::path folder = model.parent_path();
  std::error_code error;
  const auto is_ours = [&](const std::string& name) { return !used_by_another_model(model, name); };
  const auto is_new = [&](const std::string& name) { return !fs::exists(fs::symlink_status(folder / name, error)); };
  const std::string wanted =
      !old_location.empty() && is_ours(old_location) ? old_location : numbered_location(model, is_ours);

  // One rename, the model's, switches from the old pair to the new one. So the new data needs a name of its own.
  const std::string interim = is_new(wanted) ? wanted : numbered_location(model, is_new);
  write(folder / interim);
  try {
    write_model(interim);
  } catch (const Error&) {
    fs::remove(folder / interim, error);
    throw;
  }
  if (interim == wanted) return;

  // The same step once more gives the data its usual name. Without hard links, the interim name does as well.
  fs::remove(folder / wanted, error);
  fs::create_hard_link(folder / interim, folder / wanted, error);
  if (error) return;
  write_model(wanted);
  fs::remove(folder / interim, error);
}

}  // namespace burnish::onnx
