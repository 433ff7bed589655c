#include "base/hash.h"

#include <array>
#include <cstring>

namespace burnish {

std::uint64_t hash_bytes(const void* data, std::size_t bytes) {
  // Four independent chains hide the latency of the multiplications.
  using Block = std::array<std::uint64_t, 4>;
  Block state = {1, 2, 3, 4};
  const auto absorb = [&state](const char* from, std::size_t count) {
    Block block{};
    std::memcpy(block.data(), from, count);
    state = {mix_bits(state[0] + block[0]) + 1, mix_bits(state[1] + block[1]) + 1, mix_bits(state[2] + block[2]) + 1,
             mix_bits(state[3] + block[3]) + 1};
  };
  const char* text = static_cast<const char*>(data);
  std::size_t done = 0;
  for (; done + sizeof(Block) <= bytes; done += sizeof(Block)) absorb(text + done, sizeof(Block));
  if (done < bytes) absorb(text + done, bytes - done);
  std::uint64_t hash = bytes;
  for (const std::uint64_t word : state) hash = hash_combine(hash, word);
  return hash;
}

}  // namespace burnish
