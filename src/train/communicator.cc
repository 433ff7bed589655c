#include "train/communicator.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/modules.h"

namespace burnish::training {
namespace {

using Facts = std::map<std::string, std::string>;

/// Names and values, each ended by a zero byte.
std::string encode(const Facts& facts) {
  std::string text;
  const auto append = [&](std::string part) {
    std::replace(part.begin(), part.end(), '\0', ' ');
    text += part + '\0';
  };
  for (const auto& [name, value] : facts) {
    append(name);
    append(value);
  }
  return text;
}

Facts decode(const std::string& text) {
  Facts facts;
  for (size_t at = 0; at < text.size();) {
    const std::string name = text.c_str() + at;
    const std::string value = text.c_str() + at + name.size() + 1;
    at += name.size() + value.size() + 2;
    facts.emplace(name, value);
  }
  return facts;
}

std::string shown(const Facts& facts, const std::string& name) {
  constexpr size_t kLongest = 120;
  const auto found = facts.find(name);
  if (found == facts.end()) return "not given";
  if (found->second.size() <= kLongest) return found->second;
  return fmt::format("{:.{}}...", found->second, kLongest);
}

}  // namespace

bool was_launched() {
  // Open MPI's mpirun, MPICH's, and Slurm's srun. SLURM_NTASKS would also be set for a batch script's own commands.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(variable)) return std::strtol(size, nullptr, 10) > 1;
  }
  return false;
}

Communicator* join_job() {
  static Communicator* const job = []() -> Communicator* {
    if (!was_launched()) return nullptr;
    const auto join =
        reinterpret_cast<JoinFunction>(engine::load_module("mpi", kJoinFunction,
                                                           "training under a launcher needs it: install Open MPI (apt "
                                                           "install openmpi-bin, and libopenmpi-dev before building "
                                                           "burnish), or run one process without the launcher"));
    Communicator* ranks = join();
    require(ranks->size() > 1,
            "a launcher started several processes, but MPI sees only one; start them with Open MPI's mpirun, or with "
            "srun --mpi=pmix");
    return ranks;
  }();
  return job;
}

void sum_over(Communicator* ranks, std::span<double> values) {
  if (ranks == nullptr) return;
  ranks->start_sum(values);
  ranks->wait();
}

std::vector<std::string> gather_from(Communicator* ranks, const std::string& text) {
  if (ranks == nullptr) return {text};
  std::vector<double> lengths(ranks->size());
  lengths[ranks->rank()] = static_cast<double>(text.size());
  sum_over(ranks, lengths);
  std::vector<std::string> texts(ranks->size(), text);
  for (int rank = 0; rank < ranks->size(); ++rank) {
    texts[rank].resize(static_cast<size_t>(lengths[rank]));
    ranks->start_broadcast(std::as_writable_bytes(std::span(texts[rank])), rank);
  }
  ranks->wait();
  return texts;
}

void require_agreement(Communicator* ranks, const Facts& facts) {
  const std::vector<std::string> texts = gather_from(ranks, encode(facts));
  const auto other =
      std::find_if(texts.begin(), texts.end(), [&](const std::string& text) { return text != texts[0]; });
  if (other == texts.end()) return;
  const Facts first = decode(texts[0]);
  const Facts second = decode(*other);
  Facts both = first;
  both.insert(second.begin(), second.end());
  std::string differences;
  for (const auto& [name, value] : both) {
    if (first.contains(name) && second.contains(name) && second.at(name) == value) continue;
    differences += fmt::format("\n  {}: {} on rank 0, {} on rank {}", name, shown(first, name), shown(second, name),
                               other - texts.begin());
  }
  fail("the ranks differ; give each the same model, data and options{}", differences);
}

int threads_for(const Communicator* ranks) {
  return std::max(1, available_cores() / (ranks != nullptr ? ranks->ranks_on_same_cores() : 1));
}

}  // namespace burnish::training
