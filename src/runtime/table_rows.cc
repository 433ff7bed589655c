#include "runtime/table_rows.h"

#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <mutex>

#include "base/deferred.h"
#include "base/error.h"
#include "base/hash.h"
#include "runtime/shared_memory.h"

namespace burnish {
namespace {

/// A smaller table is read whole, and then owes nothing to its file.
constexpr size_t kSmallestTableReadByRows = size_t{32} << 20;
/// Short rows are read together with their neighbours.
constexpr int64_t kBytesReadAtOnce = 16 << 10;

/// The tensor that the table is, or is widened from. Null if there is none.
const Tensor* stored_table(Value table) {
  const bool is_widened =
      table.is(Fn::Cast) && table.dtype() == DType::Float32 && table.operand(0).dtype() == DType::Float16;
  const Value stored = is_widened ? table.operand(0) : table;
  return stored.is(Op::Constant) ? &stored.node().attrs<ConstantAttrs>().tensor : nullptr;
}

// Small pages, so that only those which are written take memory.
void* map_sparse(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, "cannot get {} MB of memory for a table; use a larger machine", bytes >> 20);
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return start;
}

/// The table, of which only the fetched rows hold anything.
class TableRows final : public Buffer {
 public:
  TableRows(Tensor stored, DType dtype)
      : Buffer(stored.size() * size_of(dtype), map_sparse(stored.size() * size_of(dtype))),
        stored_(std::move(stored)),
        dtype_(dtype),
        rows_(stored_.shape()[0]),
        width_(stored_.size() / rows_),
        rows_in_block_(ceil_div(kBytesReadAtOnce, static_cast<int64_t>(bytes()) / rows_)),
        is_fetched_(ceil_div(rows_, rows_in_block_)) {}
  ~TableRows() override { munmap(host(), bytes()); }
  TableRows(const TableRows&) = delete;
  TableRows& operator=(const TableRows&) = delete;

  /// An index out of range is left for the Gather to report.
  void fetch(std::span<const int64_t> indices) {
    for (const int64_t index : indices) {
      if (index < -rows_ || index >= rows_) continue;
      const int64_t block = (index < 0 ? index + rows_ : index) / rows_in_block_;
      if (!is_fetched_[block].load(std::memory_order_acquire)) fetch_block(block);
    }
  }

 private:
  void fetch_block(int64_t block) {
    const int64_t first = block * rows_in_block_;
    const int64_t count = std::min(rows_in_block_, rows_ - first);
    // Not read into its place, which another thread may have filled by now, and be using.
    const Tensor part = read_part(stored_, first * width_, count * width_).as(dtype_);
    const std::lock_guard lock(mutex_);
    if (is_fetched_[block]) return;
    std::memcpy(host() + first * width_ * size_of(dtype_), part.data(), part.bytes());
    is_fetched_[block].store(true, std::memory_order_release);
  }

  Tensor stored_;
  DType dtype_;
  int64_t rows_;
  int64_t width_;
  int64_t rows_in_block_;
  std::vector<std::atomic<bool>> is_fetched_;
  ForkSafeMutex mutex_;
};

class RowFetchingKernel final : public Kernel {
 public:
  RowFetchingKernel(std::unique_ptr<Kernel> gather, std::shared_ptr<TableRows> table, size_t index_count)
      : gather_(std::move(gather)), table_(std::move(table)), index_count_(index_count) {}

  std::string name() const override { return gather_->name(); }
  size_t scratch_bytes() const override { return gather_->scratch_bytes(); }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    table_->fetch({inputs[1].as<const int64_t>(), index_count_});
    const Address operands[] = {{table_.get()}, inputs[1]};
    gather_->run(operands, outputs, scratch);
  }

 private:
  std::unique_ptr<Kernel> gather_;
  std::shared_ptr<TableRows> table_;
  size_t index_count_;
};

}  // namespace

bool reads_by_rows(const Operation& operation, Value table, const Device& device) {
  if (operation.attrs<AxisAttrs>().axis != 0) return false;
  const Tensor* stored = stored_table(table);
  return stored != nullptr && starts_unread(*stored) && stored->bytes() >= kSmallestTableReadByRows &&
         operation.inputs[0].shape == stored->shape() && device.name() == "cpu";
}

std::unique_ptr<Kernel> reading_by_rows(std::unique_ptr<Kernel> gather, const Operation& operation, Value table,
                                        Runtime& runtime) {
  const BufferPtr rows = runtime.constants().find_or_make(hash_combine(table.key(), hash_text("rows")), [&] {
    return std::make_shared<TableRows>(*stored_table(table), table.dtype());
  });
  return std::make_unique<RowFetchingKernel>(std::move(gather), std::static_pointer_cast<TableRows>(rows),
                                             operation.inputs[1].size());
}

}  // namespace burnish
