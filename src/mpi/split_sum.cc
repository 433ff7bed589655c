#include "mpi/split_sum.h"

namespace burnish::mpi {

std::span<float> SplitSum::slice(int rank) const {
  const auto boundary = [this](size_t index) { return values_.size() * index / size_; };
  return values_.subspan(boundary(rank), boundary(rank + 1) - boundary(rank));
}

// Each rank begins with its neighbour, so that they do not all turn to the same one.
template <typename Outgoing, typename Incoming>
void SplitSum::exchange(int tag, const Outgoing& outgoing, const Incoming& incoming,
                        std::vector<MPI_Request>& requests) const {
  for (int distance = 1; distance < size_; ++distance) {
    const int other = (rank_ + distance) % size_;
    const std::span<float> in = incoming(other);
    const std::span<float> out = outgoing(other);
    MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_FLOAT, other, tag, ranks_, &requests.emplace_back());
    MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_FLOAT, other, tag, ranks_, &requests.emplace_back());
  }
}

void SplitSum::start(std::span<float> values, MPI_Comm ranks) {
  ranks_ = ranks;
  values_ = values;
  MPI_Comm_rank(ranks, &rank_);
  MPI_Comm_size(ranks, &size_);
  const size_t length = slice(rank_).size();
  received_.resize(length * (size_ - 1));
  slices_.clear();
  const auto place = [&](int other) {
    return std::span(received_).subspan(length * (other - (other > rank_)), length);
  };
  exchange(
      kFirstTag, [this](int other) { return slice(other); }, place, slices_);
}

bool SplitSum::hand_round(std::vector<MPI_Request>& requests) {
  int done = 0;
  MPI_Testall(static_cast<int>(slices_.size()), slices_.data(), &done, MPI_STATUSES_IGNORE);
  if (done == 0) return false;
  const std::span<float> own = slice(rank_);
  for (size_t at = 0; at < received_.size(); at += own.size()) {
    MPI_Reduce_local(&received_[at], own.data(), static_cast<int>(own.size()), MPI_FLOAT, MPI_SUM);
  }
  exchange(
      kFirstTag + 1, [&](int) { return own; }, [this](int other) { return slice(other); }, requests);
  return true;
}

}  // namespace burnish::mpi
