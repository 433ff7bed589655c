#include "data/text/text_format.h"

#include <algorithm>
#include <bit>

#include "api/model_access.h"
#include "base/bounded_cache.h"
#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/shallow_json.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/image/preprocessing.h"
#include "data/text/tokenizer/document.h"
#include "edit/heads/backbone.h"
#include "edit/metadata/metadata.h"
#include "edit/weights/token_table.h"

namespace burnish::data {
namespace {

constexpr const char* kTokenizerKey = "burnish.tokenizer";
/// Few encoders are trained on more, and attention's cost grows with the square.
constexpr int64_t kUsualMostTokens = 512;

/// Beside the model or one folder up, as Hugging Face lays files out. Empty if it is in neither place.
std::filesystem::path file_near_model(const Model& model, const std::filesystem::path& name) {
  const std::filesystem::path source = ModelAccess::unwrap(model)->source_path;
  const std::filesystem::path folder = source.lexically_normal().parent_path();
  for (const std::filesystem::path& path : {folder / name, folder.parent_path() / name}) {
    if (std::error_code ignored; !source.empty() && std::filesystem::is_regular_file(path, ignored)) return path;
  }
  return {};
}

Tokenizer tokenizer_from(std::string json, const std::string& origin) {
  // Reading one takes longer than answering a text, and each call of `predict` needs it.
  static BoundedCache<Tokenizer> recent(4);
  const uint64_t key = hash_text(json);
  if (const std::optional<Tokenizer> known = recent.find(key); known && known->json() == json) return *known;
  try {
    const Tokenizer tokenizer(std::move(json));
    recent.insert(key, tokenizer);
    return tokenizer;
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
}

Tokenizer find_tokenizer(const Model& model, const std::filesystem::path& given, const RunContext& context) {
  const auto read = [](const std::filesystem::path& path) {
    tokenizing::check_file_size(InputFile(path).size());
    return std::string(without_byte_order_mark(read_file(path)));
  };
  if (std::optional<std::string> own = edit::metadata(*ModelAccess::unwrap(model), kTokenizerKey)) {
    if (!given.empty() && read(given) != *own)
      context.warn(format_message("--tokenizer is not used, since the model carries the one that it was trained with"));
    return tokenizer_from(std::move(*own), "the model's tokenizer");
  }
  const std::filesystem::path path = given.empty() ? file_near_model(model, "tokenizer.json") : given;
  require(!path.empty(),
          "the model takes tokens, and there is no tokenizer.json beside it or one folder up; give --tokenizer");
  if (given.empty()) context.note("The tokenizer is " + path.string());
  return tokenizer_from(read(path), path.string());
}

}  // namespace

bool takes_texts(const Model& model) {
  const std::vector<TensorInfo> inputs = model.inputs();
  const bool has_mask = std::ranges::count(inputs, "attention_mask", &TensorInfo::name) > 0;
  const auto takes_tokens = [&](const TensorInfo& input) {
    return !is_float(input.dtype) && input.shape.size() == 2 &&
           (input.shape[1] < 0 || input.name == "input_ids" || has_mask);
  };
  const auto is_image = [](const TensorInfo& input) { return input.shape.size() > 3; };
  return std::ranges::any_of(inputs, takes_tokens) && std::ranges::none_of(inputs, is_image);
}

TextRecord recorded_text(const Model& model) {
  const std::optional<std::string> text = edit::metadata(*ModelAccess::unwrap(model), kPreprocessKey);
  if (!text) return {};
  const Json json = shallow_json(*text);
  const auto entry = [&](const char* key, Json otherwise) { return json.contains(key) ? json[key] : otherwise; };
  const Json length = entry("max_length", {}), pairs = entry("pairs", false), pooling = entry("pooling", {});
  require<ModelError>(length.is_number_unsigned() && length > 0 && length <= INT32_MAX && pairs.is_boolean() &&
                          (pooling.is_null() || pooling == "mean" || pooling == "cls"),
                      "the model's metadata entry {} is damaged; remove it", kPreprocessKey);
  return {length.get<int64_t>(), pairs.get<bool>(), pooling.is_null() ? std::nullopt : std::optional(pooling == "cls")};
}

bool pools_first_token(const Model& model) {
  if (const std::optional<bool> recorded = recorded_text(model).pools_first_token) return *recorded;
  const std::filesystem::path path = file_near_model(model, "1_Pooling/config.json");
  if (path.empty()) return false;
  Json json = shallow_json(read_file(path));
  require(json.is_object(), "{} is damaged; download it again, or remove it", path.string());
  return json["pooling_mode_cls_token"] == true || json["pooling_mode"] == "cls";
}

std::optional<bool> takes_pairs(const Model& model) {
  if (const std::optional<bool> recorded = recorded_text(model).takes_pairs) return recorded;
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const bool is_encoder = !file.graph.outputs.empty() && edit::gives_text_features(file, file.graph.outputs[0].name);
  return is_encoder ? std::optional(false) : std::nullopt;
}

TextFormat::TextFormat(const Model& model, const TextOptions& options, const RunContext& context,
                       const std::optional<Model>& checkpoint)
    : inputs_(token_inputs(model)),
      tokenizer_(find_tokenizer(checkpoint.value_or(model), options.tokenizer, context)),
      takes_pairs_(takes_pairs(model)) {
  choose_length(model, options.max_length);
  check_vocabulary(model, context);
}

/// By their names; and where an exporter has made those up, in the order of transformers' arguments.
std::vector<TextFormat::TokenInput> TextFormat::token_inputs(const Model& model) {
  require(takes_texts(model), "the model takes no tokens, so it cannot read texts; pass what it takes");
  std::vector<TokenInput> inputs;
  for (const TensorInfo& info : model.inputs()) {
    const std::string name = lower_case(info.name);
    const Feed feed = contains(name, "mask")                                ? Feed::Mask
                      : contains(name, "type") || contains(name, "segment") ? Feed::Types
                      : contains(name, "position")                          ? Feed::Positions
                      : contains(name, "ids") || contains(name, "token")    ? Feed::Ids
                                                                            : static_cast<Feed>(inputs.size());
    require(info.shape.size() == 2 && feed <= Feed::Positions &&
                std::ranges::count(inputs, feed, &TokenInput::feed) == 0 &&
                (feed == Feed::Mask || !is_float(info.dtype)),
            "the model's input \"{}\" cannot be made from a text; export it with only input_ids, attention_mask and "
            "token_type_ids, or pass arrays",
            info.name);
    inputs.push_back({info, feed});
  }
  require(std::ranges::count(inputs, Feed::Ids, &TokenInput::feed) == 1,
          "none of the model's inputs is named for tokens; export it with input_ids, or pass arrays");
  return inputs;
}

std::string TextFormat::input_for(Feed feed) const {
  const auto found = std::ranges::find(inputs_, feed, &TokenInput::feed);
  return found != inputs_.end() ? found->info.name : "";
}

void TextFormat::choose_length(const Model& model, std::optional<int64_t> given) {
  for (const TokenInput& input : inputs_) fixed_length_ = std::max(fixed_length_, input.info.shape[1]);
  const int64_t most =
      fixed_length_ > 0 ? fixed_length_ : edit::most_positions(*ModelAccess::unwrap(model)).value_or(INT32_MAX);
  require(given <= most, "--max-length is {}, and the model takes {} tokens at most; give no more", given.value_or(0),
          most);
  const int64_t usual = std::min(tokenizer_.max_length().value_or(kUsualMostTokens), kUsualMostTokens);
  max_length_ = given.value_or(std::min(recorded_text(model).max_length.value_or(usual), most));
}

void TextFormat::check_vocabulary(const Model& model, const RunContext& context) const {
  const std::optional<int64_t> known = edit::vocabulary_size(*ModelAccess::unwrap(model), ids_input());
  if (!known) return;
  const std::string counts =
      fmt::format("the tokenizer has {}, and the model {}", counted(tokenizer_.id_count(), "token"), counted(*known));
  require(tokenizer_.id_count() <= *known, "{}; give the model's own as --tokenizer", counts);
  // Tables are often padded to a round size.
  constexpr int64_t kMostSpareRows = 512;
  if (tokenizer_.id_count() + kMostSpareRows < *known) context.warn(counts + "; check that it is the model's own");
}

void TextFormat::check_pairs(std::span<const Text> texts) const {
  for (const Text& text : texts) {
    require(takes_pairs_ != true || text.pair, "the model reads two texts together; give each text its second");
    require(takes_pairs_ != false || !text.pair, "the model reads one text at a time; give each by itself");
  }
}

Encodings TextFormat::encode(int64_t count, FunctionRef<TextView(int64_t)> text_at, const std::string& origin,
                             RunContext& context) const {
  constexpr int64_t kTextsAtOnce = 4096;
  Encodings encodings;
  int64_t cut = 0;
  for (int64_t first = 0; first < count; first += kTextsAtOnce) {
    poll_interrupt();
    std::vector<Encoding> some(std::min(kTextsAtOnce, count - first));
    context.pool.run(std::ssize(some), [&](int64_t i, int /*worker*/) {
      const auto [text, pair] = text_at(first + i);
      some[i] = tokenizer_.encode(text, pair, max_length_);
    });
    for (const Encoding& one : some) encodings.add(one);
    cut += std::ranges::count(some, true, &Encoding::truncated);
    require(encodings.bytes() <= memory_limit() / 2,
            "the tokens of {} take over half of the memory that this process may use; use fewer texts, or a lower "
            "--max-length",
            origin);
  }
  if (cut > 0) {
    context.warn(format_message("{} of {} in {} {} cut short at {} tokens; --max-length sets that", counted(cut),
                                counted(count, text_at(0).pair ? "pair" : "text"), origin, cut == 1 ? "was" : "were",
                                max_length_));
  }
  return encodings;
}

int64_t TextFormat::padded_length(int64_t tokens, bool is_least) const {
  if (fixed_length_ > 0) return fixed_length_;
  if (is_least || minds_padding()) return std::max<int64_t>(tokens, 1);
  // Four steps for each doubling: 8, 10, 12, 14, 16, 20, 24, 28, 32, 40 and so on.
  constexpr int64_t kShortest = 8;
  const int64_t length = std::max(tokens, kShortest);
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)) / 4);
  return std::min(round_up(length, step), max_length_);
}

TensorMap TextFormat::feeds(std::span<const Encoding> texts, int64_t length) const {
  TensorMap feeds;
  for (const auto& [info, feed] : inputs_) {
    Tensor rows(DType::Int64, {std::ssize(texts), length});
    for (size_t i = 0; i < texts.size(); ++i) {
      const std::span<int64_t> row = rows.values<int64_t>().subspan(i * length, length);
      switch (feed) {
        case Feed::Ids:
          std::fill(std::ranges::copy(texts[i].ids, row.begin()).out, row.end(), tokenizer_.pad_id());
          break;
        case Feed::Mask: std::fill_n(row.begin(), texts[i].ids.size(), 1); break;
        case Feed::Types: std::ranges::copy(texts[i].type_ids, row.begin()); break;
        case Feed::Positions: std::ranges::copy(axis_range(0, length), row.begin()); break;
      }
    }
    feeds[info.name] = rows.as(info.dtype);
  }
  return feeds;
}

void TextFormat::write(const TextRecord& record, onnx::Model& model) const {
  Json json = {{"max_length", max_length_}};
  if (record.takes_pairs == true) json["pairs"] = true;
  if (record.pools_first_token) json["pooling"] = *record.pools_first_token ? "cls" : "mean";
  edit::set_metadata(model, kPreprocessKey, json.dump());
  edit::set_metadata(model, kTokenizerKey, tokenizer_.json());
}

}  // namespace burnish::data
