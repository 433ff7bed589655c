#include "onnx/file_kind.h"

#include <algorithm>

#include "base/text.h"

namespace burnish::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* explanation;
};

constexpr const char* kWebPage = "it is a web page, not a model; download the file itself, by its raw or direct link";
constexpr const char* kUtf16 = "it is UTF-16 text; save it as UTF-8";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "it is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"},
    {0, "PK\x03\x04", "it is a zip archive, as PyTorch's and Keras's own files are; unpack it, or export it to ONNX"},
    {0, "\x80\x02", "it is a Python pickle, as old PyTorch files are; export it with torch.onnx.export"},
    {0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
    {0, "\x89HDF", "it is an HDF5 file, as Keras writes; export it to ONNX"},
    {0, "GGUF", "it is a GGUF file; use an ONNX export of the model"},
    {4, "TFL3", "it is a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "it is in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {7, "\0{\""sv, "it is a safetensors file, which holds weights but no graph; use an ONNX export of the model"},
    {0, "\xff\xd8\xff", "it is a JPEG image; give the model first"},
    {0, "\x89PNG", "it is a PNG image; give the model first"},
    {0, "\xff\xfe", kUtf16},
    {0, "\xfe\xff", kUtf16},
};

}  // namespace

bool has_text_ending(const std::filesystem::path& path) {
  const std::string ending = lower_case(path.extension().string());
  return ending == ".prototxt" || ending == ".textproto" || ending == ".txtpb" || ending == ".pbtxt";
}

std::optional<std::string> recognize_other_format(std::string_view content) {
  if (content.empty()) return "it is empty; export or download it again";
  for (const auto& [offset, bytes, explanation] : kSignatures) {
    if (content.substr(std::min(offset, content.size())).starts_with(bytes)) return explanation;
  }
  const std::string start = lower_case(content.substr(0, 256));
  if (start.find("<!doctype html") != std::string::npos || start.find("<html") != std::string::npos) return kWebPage;
  return std::nullopt;
}

bool looks_like_text_model(std::string_view content) {
  const std::string_view start = content.substr(0, 1024);
  return start.find("ir_version") != std::string_view::npos || start.find("graph {") != std::string_view::npos;
}

}  // namespace burnish::onnx
