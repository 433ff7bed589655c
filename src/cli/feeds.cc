#include "cli/feeds.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/wording.h"
#include "cli/console.h"
#include "data/formats/arrays.h"
#include "data/formats/folders.h"
#include "data/formats/zip_tree.h"
#include "data/string_arrays.h"
#include "data/table/inputs.h"
#include "engine/feeds.h"
#include "onnx/io.h"

namespace burnish::cli {
namespace {

namespace fs = std::filesystem;

std::string ending_of(const fs::path& path) { return lower_case(path.extension().native()); }

bool holds_one_array(const fs::path& path) { return ending_of(path) == ".npy" || ending_of(path) == ".pb"; }

bool has_input(const std::vector<TensorInfo>& inputs, const std::string& name) {
  return std::ranges::count(inputs, name, &TensorInfo::name) > 0;
}

/// Where NAME ends in NAME=FILE, or npos for a plain path. Both names and paths may hold "=".
size_t name_length(const std::string& word, const std::vector<TensorInfo>& inputs) {
  std::error_code ignored;
  if (fs::exists(word, ignored)) return word.npos;
  for (size_t end = word.rfind('='); end != word.npos && end > 0; end = word.rfind('=', end - 1)) {
    if (has_input(inputs, word.substr(0, end))) return end;
  }
  return holds_one_array(word) ? word.find('=') : word.npos;
}

void add_array(TensorMap& arrays, const std::string& name, const Tensor& array) {
  if (!arrays.emplace(name, array).second) fail("\"{}\" is given twice; leave one out", name);
}

Tensor read_array(const fs::path& path, const data::StringReader& strings) {
  if (!holds_one_array(path)) {
    fail("{} is not a .npy or .pb file; give images and .npz files without NAME=", path.native());
  }
  if (ending_of(path) == ".npy") return data::read_npy(path, strings);
  require(!strings.needs_strings, "the model takes strings, which {} cannot give; use a .npy file", path.native());
  return onnx::load_tensor(path);
}

/// The archive that a word leads into, or null for the disk.
using Archive = std::shared_ptr<const data::FileTree>;

/// A path is held as a string, which takes a fraction of the memory.
data::Input photo_input(std::string name, std::string path, const Archive& archive) {
  return {std::move(name), [path = std::move(path), archive]() -> ImageSource {
            require(!path.empty(), "a row names no image; fill it in, or remove the row");
            if (archive) return EncodedImage{archive->read_image(path)};
            return fs::path(path);
          }};
}

void add_folder(Inputs& inputs, const std::string& folder, const data::FileTree& files, const Archive& archive) {
  data::ClassFolders found = data::list_photos(files, folder);
  require(!found.photos.empty(), "{} holds no images; pass a folder that has some, or name a table or an array in it",
          folder);
  if (!found.other_files.empty()) {
    console().note(fmt::format("Passing over {} without an image: {}", counted(std::ssize(found.other_files), "file"),
                               listed(found.other_files, 3)));
  }
  for (data::Photo& photo : found.photos) {
    const std::string path = std::move(photo.path);
    inputs.samples.push_back(photo_input(path, path, archive));
  }
}

void add_table(Inputs& inputs, data::TableInputs table, const Archive& archive) {
  inputs.rows = std::move(table.arrays);
  inputs.texts.insert(inputs.texts.end(), std::move_iterator(table.texts.begin()),
                      std::move_iterator(table.texts.end()));
  table.texts = std::vector<Text>();
  if (inputs.samples.empty()) inputs.samples.reserve(table.names.size());
  for (size_t row = 0; row < table.names.size(); ++row) {
    std::string& name = table.names[row];
    inputs.samples.push_back(table.photos.empty()
                                 ? data::Input{std::move(name), {}, table.errors.contains(row) ? table.errors[row] : ""}
                                 : photo_input(std::move(name), std::move(table.photos[row]), archive));
  }
}

/// For a word that names no array.
void add_samples(Inputs& inputs, const std::string& word, const Model& model, const std::vector<std::string>& columns) {
  const fs::path zip = data::enclosing_zip(word);
  const Archive archive = zip.empty() ? nullptr : data::open_zip(zip);
  const data::FileTree disk;
  const data::FileTree& files = archive ? *archive : disk;
  require(data::may_be_table(word) || !data::takes_texts(model),
          "the model takes texts, and \"{}\" is no table or array; give a text as --text", word);
  std::error_code ignored;
  if (archive ? !files.is_file(word) : fs::is_directory(word, ignored)) {
    add_folder(inputs, word, files, archive);
  } else if (data::may_be_table(word)) {
    add_table(inputs, data::read_table_inputs(word, model, columns, files), archive);
  } else {
    inputs.samples.push_back(photo_input(word, word, archive));
  }
}

}  // namespace

Inputs read_inputs(const Model& model, const std::vector<std::string>& words, const std::vector<std::string>& columns) {
  require(columns.empty() || std::ranges::any_of(words, data::may_be_table),
          "--input-column is for a table, and no INPUT is one; leave it out");
  const std::vector<TensorInfo> declared = model.inputs();
  data::StringReaders strings = data::string_input_readers(model);
  Inputs inputs;
  for (const std::string& word : words) {
    const size_t length = name_length(word, declared);
    inputs.files.emplace_back(length != word.npos ? word.substr(length + 1) : word);
    if (length != word.npos) {
      add_array(inputs.arrays, word.substr(0, length),
                read_array(inputs.files.back(), strings[word.substr(0, length)]));
    } else if (ending_of(word) == ".npz") {
      // Targets are passed over, so they may be names.
      strings.try_emplace("target", [](const auto& names) { return Tensor(DType::UInt8, {std::ssize(names)}); });
      for (const auto& [name, array] : data::read_npz(word, strings)) {
        if (name != "target" || has_input(declared, name)) add_array(inputs.arrays, name, array);
      }
    } else if (!holds_one_array(word)) {
      add_samples(inputs, word, model, columns);
      require(inputs.rows.empty() || words.size() == 1, "the table {} holds all the inputs; give nothing beside it",
              word);
    } else if (declared.size() == 1) {
      add_array(inputs.arrays, declared[0].name, read_array(word, strings[declared[0].name]));
    } else {
      fail("which input is {0}? Write NAME={0}, with one of {1}", word, engine::quoted_names(declared));
    }
  }
  return inputs;
}

}  // namespace burnish::cli
