// A module of its own, since merely loading MPI's libraries takes longer than the rest of start-up.

#include <mpi.h>

#include <cstdint>
#include <string>
#include <thread>

#include "experiments/cluster/team.h"
#include "tools/cli/cluster/mpi_transport.h"

namespace starling {
namespace {

/// Ranks ask the leader for one run at a time. Results go through the file system, which all share.
class MpiTeam final : public Team {
 public:
  MpiTeam() {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level_);
    MPI_Allreduce(MPI_IN_PLACE, &thread_level_, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_size_);
    MPI_Comm_free(&machine);
  }
  /// A rank that leaves before it has begun makes the launcher end the others.
  ~MpiTeam() override {
    if (has_ended_ || size_ == 1 || !can_use_threads()) MPI_Finalize();
  }
  MpiTeam(const MpiTeam&) = delete;
  MpiTeam& operator=(const MpiTeam&) = delete;

  /// The dealer and the transport call MPI from threads of their own. All ranks give the same
  /// answer.
  bool can_use_threads() const { return thread_level_ >= MPI_THREAD_SERIALIZED; }

  bool leads() const override { return rank_ == 0; }
  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }
  int size() const override { return size_; }

  std::size_t begin(std::vector<std::size_t> runs) override {
    std::uint64_t count = Team::begin(std::move(runs));
    MPI_Bcast(&count, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (leads()) dealer_ = std::jthread([this] { deal(); });
    return count;
  }

  std::optional<Turn> next() override {
    if (leads()) return Team::next();
    const std::scoped_lock lock(mutex_);
    MPI_Send(nullptr, 0, MPI_BYTE, 0, kWantsARun, MPI_COMM_WORLD);
    Turn turn;
    const MPI_Status reply = await(0);
    MPI_Recv(&turn, sizeof turn, MPI_BYTE, 0, reply.MPI_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return reply.MPI_TAG == kRun ? std::optional(turn) : std::nullopt;
  }

  void end() override {
    if (leads()) {
      dealer_.join();
    } else {
      MPI_Send(nullptr, 0, MPI_BYTE, 0, kLeaves, MPI_COMM_WORLD);
    }
    has_ended_ = true;
  }

  std::unique_ptr<Transport> open_transport(std::atomic<bool>& interrupt,
                                            double seconds_until_lost) override {
    return make_mpi_transport(rank_, size_, interrupt, seconds_until_lost, has_ended_);
  }

 private:
  enum Tag : std::uint8_t { kWantsARun, kRun, kNoRun, kLeaves };

  /// MPI's own waits spin, which would take a core from the training.
  static MPI_Status await(int source) {
    MPI_Status status{};
    for (int has_come = 0;
         MPI_Iprobe(source, MPI_ANY_TAG, MPI_COMM_WORLD, &has_come, &status), has_come == 0;)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return status;
  }

  void deal() {
    for (int working = size_ - 1; working > 0;) {
      const MPI_Status request = await(MPI_ANY_SOURCE);
      MPI_Recv(nullptr, 0, MPI_BYTE, request.MPI_SOURCE, request.MPI_TAG, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
      if (request.MPI_TAG == kLeaves) {
        --working;
        continue;
      }
      const std::optional<Turn> turn = Team::next();
      const Turn sent = turn.value_or(Turn());
      MPI_Send(&sent, sizeof sent, MPI_BYTE, request.MPI_SOURCE, turn ? kRun : kNoRun,
               MPI_COMM_WORLD);
    }
  }

  int rank_ = 0, size_ = 1, local_rank_ = 0, local_size_ = 1;
  int thread_level_ = MPI_THREAD_SINGLE;
  bool has_ended_ = false;
  std::mutex mutex_;
  std::jthread dealer_;
};

}  // namespace
}  // namespace starling

/// Null if MPI does not grant the use of threads.
extern "C" starling::Team* starling_mpi_team() {
  auto team = std::make_unique<starling::MpiTeam>();
  return team->can_use_threads() ? team.release() : nullptr;
}

extern "C" const char* starling_mpi_version() {
  static std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  return version.c_str();
}
