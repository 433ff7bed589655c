#pragma once

#include <mpi.h>

#include <span>
#include <vector>

namespace burnish::mpi {

/// A sum over all ranks in which each adds up one slice and hands it round, so that none sends more than twice the
/// values, however many ranks there are. Open MPI's MPI_Iallreduce, when in place, sends everything through rank 0.
///
/// Several may be under way at once if all ranks start them, and call `hand_round`, in the same order.
class SplitSum {
 public:
  /// The tags from here up are this class's.
  static constexpr int kFirstTag = 2;

  /// Sends each slice to its owner. The object may be used again, and keeps its memory.
  void start(std::span<float> values, MPI_Comm ranks);
  /// False while slices are still on their way. Else adds up this rank's and starts the exchange of the sums, whose
  /// requests it appends.
  bool hand_round(std::vector<MPI_Request>& requests);

 private:
  std::span<float> slice(int rank) const;
  /// Sends `outgoing(other)` to each other rank, and receives `incoming(other)` from it.
  template <typename Outgoing, typename Incoming>
  void exchange(int tag, const Outgoing& outgoing, const Incoming& incoming, std::vector<MPI_Request>& requests) const;

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::span<float> values_;
  /// The other ranks' values for this one's slice.
  std::vector<float> received_;
  std::vector<MPI_Request> slices_;
};

}  // namespace burnish::mpi
