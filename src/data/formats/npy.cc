// The format is described in numpy.lib.format.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "data/formats/arrays.h"
#include "data/text/tokenizer/utf8.h"

namespace burnish::data {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16;
constexpr const char* kBadHeader = "the array's header is damaged; save it again with numpy.save";
constexpr const char* kArrayCutOff = "the array is cut off; copy or save it again";
constexpr const char* kNoNumbers = "the array holds no numbers; convert it with astype()";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f2", DType::Float16}, {"f4", DType::Float32}, {"f8", DType::Float64}, {"b1", DType::Bool},
    {"i1", DType::Int8},    {"i2", DType::Int16},   {"i4", DType::Int32},   {"i8", DType::Int64},
    {"u1", DType::UInt8},   {"u2", DType::UInt16},  {"u4", DType::UInt32},  {"u8", DType::UInt64},
};

struct Header {
  DType dtype = DType::Float32;
  /// Stored as this machine's long double, and read as float64.
  bool extended = false;
  /// For strings: how many characters each has room for, and the bytes of a character.
  uint32_t characters = 0;
  size_t character_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(characters)));
}

/// The rest of the header, a Python dictionary, from the key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  require(colon != std::string_view::npos, kBadHeader);
  return without_leading(header.substr(colon + 1), " ");
}

void parse_type(std::string_view text, Header& header) {
  require(!text.starts_with('['), "the array has named fields; save each as an array of its own");
  text = without_leading(text, "'\"");
  header.big_endian = text.starts_with('>');
  const std::string_view code = without_leading(text.substr(0, text.find_first_of("'\"")), "<>|=");
  require(
      !code.starts_with('O'),
      "the array holds pickled Python objects; save rows of one length in a number type, and names with astype(str)");
  if (code.starts_with('U') || code.starts_with('S')) {
    constexpr uint32_t kLongestString = 1 << 20;
    std::from_chars(code.data() + 1, code.data() + code.size(), header.characters);
    require(header.characters > 0 && header.characters <= kLongestString, kBadHeader);
    header.character_bytes = code.starts_with('U') ? 4 : 1;
    return;
  }
  header.extended = code == "f16" && sizeof(long double) == 16;
  for (const auto& [known, dtype] : kTypeCodes) {
    header.dtype = dtype;
    if (known == (header.extended ? "f8" : code)) return;
  }
  require(!code.starts_with('c'), "the array is complex; save its real and imaginary parts along an axis");
  fail(kNoNumbers);
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('('), kBadHeader);
  Shape shape;
  // Python 2 wrote 3L for 3.
  for (text = without_leading(text, "( "); !text.starts_with(')'); text = without_leading(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    require(error == std::errc(), kBadHeader);
    text.remove_prefix(end - text.data());
  }
  return shape;
}

Header parse_header(std::string_view text) {
  Header header;
  parse_type(value_of(text, "descr"), header);
  const std::string_view order = value_of(text, "fortran_order");
  header.fortran_order = order.starts_with("True");
  require(header.fortran_order || order.starts_with("False"), kBadHeader);
  header.shape = parse_shape(value_of(text, "shape"));
  return header;
}

/// Moves elements that are stored with the first axis running fastest to where the last one does.
Tensor to_row_major(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Tensor result = uninitialized_tensor(stored.dtype(), shape);
  const size_t width = size_of(stored.dtype());
  const Shape strides = dense_strides(shape);
  Shape position(shape.size(), 0);
  int64_t target = 0;
  for (int64_t source = 0; source < stored.size(); ++source) {
    std::memcpy(static_cast<char*>(result.data()) + target * width,
                static_cast<const char*>(stored.data()) + source * width, width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      target += strides[axis];
      if (++position[axis] < shape[axis]) break;
      target -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return result;
}

size_t element_bytes(const Header& header) {
  if (header.characters > 0) return header.characters * header.character_bytes;
  return header.extended ? sizeof(long double) : size_of(header.dtype);
}

/// `length` is that of the whole stream, which must end with the elements.
Header read_header(ReadNext read, uint64_t length) {
  const auto next = [&](size_t bytes) {
    require(bytes <= length, kArrayCutOff);
    std::string text(bytes, '\0');
    read(text.data(), bytes);
    length -= bytes;
    return text;
  };
  require(length >= kMagic.size() && next(kMagic.size()) == kMagic, "it is no NumPy array; write it with numpy.save");
  const int version = next(2)[0];
  require(version >= 1 && version <= 3, "version {} of NumPy's format is not known; save it with numpy.save", version);
  std::uint32_t header_bytes = 0;
  next(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
  require(header_bytes <= kMaxHeaderBytes, kBadHeader);
  const Header header = parse_header(next(header_bytes));
  const size_t bytes = element_count(header.shape) * element_bytes(header);
  require(bytes <= length, kArrayCutOff);
  require(bytes == length, "the array's shape {} contradicts its {} bytes; save it again", to_string(header.shape),
          length);
  return header;
}

Tensor read_elements(ReadNext read, const Header& header) {
  const size_t width = element_bytes(header);
  const size_t count = element_count(header.shape);
  check_unpacked_size(count * width);
  const std::shared_ptr<void> memory = allocate(count * width);
  auto* bytes = static_cast<unsigned char*>(memory.get());
  read(bytes, count * width);
  if (header.big_endian) {
    for (size_t i = 0; i < count; ++i) std::reverse(bytes + i * width, bytes + (i + 1) * width);
  }
  if (header.dtype == DType::Bool) {
    for (size_t i = 0; i < count; ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
  }
  if (!header.extended) return {header.dtype, header.shape, memory};
  Tensor result = uninitialized_tensor(DType::Float64, header.shape);
  std::copy_n(static_cast<const long double*>(memory.get()), count, static_cast<double*>(result.data()));
  return result;
}

std::vector<std::string> read_strings(ReadNext read, const Header& header) {
  check_unpacked_size(element_count(header.shape) * (element_bytes(header) + sizeof(std::string)));
  std::vector<std::string> strings(element_count(header.shape));
  std::vector<uint32_t> wide(header.characters);
  for (std::string& text : strings) {
    if (header.character_bytes == 1) {
      text.resize(header.characters);
      read(text.data(), text.size());
    } else {
      read(wide.data(), element_bytes(header));
      for (const uint32_t stored : wide) {
        const uint32_t character = header.big_endian ? __builtin_bswap32(stored) : stored;
        require(character <= 0x10ffff, "a string in the array is no Unicode; save it again");
        tokenizing::append_character(text, character);
      }
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return strings;
}

}  // namespace

void check_unpacked_size(uint64_t bytes) {
  require(bytes <= memory_limit() / 2,
          "it unpacks to {} MB, over half of the {} MB that this process may use; use fewer samples or a smaller type",
          bytes >> 20, memory_limit() >> 20);
}

Tensor parse_npy(ReadNext read, uint64_t length, const StringReader& strings) {
  const Header header = read_header(read, length);
  const bool has_strings = header.characters > 0;
  require(!has_strings || strings.encode != nullptr, kNoNumbers);
  require(has_strings || !strings.needs_strings, "the model takes strings there; convert the array with astype(str)");
  const Tensor stored =
      has_strings ? strings.encode(read_strings(read, header)).reshaped(header.shape) : read_elements(read, header);
  return header.fortran_order ? to_row_major(stored) : stored;
}

Tensor parse_npy(std::string_view bytes, const StringReader& strings) {
  const auto read = [&](void* target, size_t count) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(target), count));
  };
  return parse_npy(read, bytes.size(), strings);
}

Tensor view_npy(std::string_view bytes, const std::shared_ptr<void>& owner) {
  const auto read = [&](void* target, size_t count) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(target), count));
  };
  const Header header = read_header(read, bytes.size());
  if (header.characters > 0) return {};
  if (header.extended || header.big_endian || header.fortran_order || header.dtype == DType::Bool) return {};
  return {header.dtype, header.shape, std::shared_ptr<void>(owner, const_cast<char*>(bytes.data()))};
}

std::string npy_header(DType dtype, const Shape& shape, size_t characters) {
  const auto* type = std::find_if(std::begin(kTypeCodes), std::end(kTypeCodes),
                                  [&](const auto& entry) { return entry.second == dtype; });
  const std::string code = characters > 0 ? fmt::format("U{}", characters) : std::string(type->first);
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  // The magic, the version and the header's length take 10 bytes, and the elements start at a multiple of 64.
  text.resize(round_up(10 + text.size() + 1, 64) - 10, ' ');
  text.back() = '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

Tensor read_npy(const std::filesystem::path& path, const StringReader& strings) {
  return read_array_file(path, [&](std::string_view bytes) { return parse_npy(bytes, strings); });
}

}  // namespace burnish::data
