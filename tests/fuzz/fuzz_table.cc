// A folder of tables and photos, which is read for a model of numbers, one of photos and one of texts.
#include "api/model_access.h"
#include "data/table/inputs.h"
#include "data/table/table_parts.h"
#include "data/table/table_reader.h"
#include "edit/metadata/metadata.h"
#include "harness.h"
#include "packed_folder.h"
#include "reading.h"

namespace burnish::fuzz {
namespace {

Model model_of_texts() {
  onnx::Model model = *ModelAccess::unwrap(declaring({"input_ids", DType::Int64, {-1, 8}}, {-1, 3}));
  edit::set_metadata(model, "burnish.tokenizer", R"({"model": {"type": "WordPiece", "unk_token": "?",
      "continuing_subword_prefix": "##", "max_input_chars_per_word": 20, "vocab": {"?": 0, "a": 1}}})");
  return ModelAccess::wrap(std::move(model));
}

}  // namespace

void try_input(std::string_view bytes) {
  static const Model numbers = declaring({"x", DType::Float32, {-1, 2}}, {-1, 1}), texts = model_of_texts();
  static const data::TextFormat format(texts, {}, quiet_context());
  const auto folder = std::make_shared<PackedFolder>(bytes);
  std::vector<std::filesystem::path> tables = folder->list(PackedFolder::kRoot).files;
  std::erase_if(tables, [](const std::filesystem::path& file) { return !data::is_table(file); });
  if (tables.empty()) return;
  const data::Parts parts = data::parts_of_tables(tables, folder);
  for (const Model* model : {&numbers, &model_of_photos(), &texts}) {
    read_samples(parts, *model);
    succeeds([&] { data::read_table_inputs(tables[0], *model, {}, *folder); });
  }
  if (!parts.train) return;
  data::TableReader(texts, {}, std::nullopt, quiet_context()).read_similar_texts(*parts.train, format, quiet_context());
}

}  // namespace burnish::fuzz
