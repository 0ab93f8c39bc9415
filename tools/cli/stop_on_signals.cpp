#include "tools/cli/stop_on_signals.h"

#include <condition_variable>
#include <csignal>
#include "experiments/run/checkpoint.h"
#include "sim/base/log.h"
#include "sim/dataflow/distributed/rank_messages.h"
#include "tools/cli/commands.h"

namespace starling {
namespace {

struct Signalled {
  static inline std::atomic<Study*> study = nullptr;
  static inline std::atomic<bool> has_come = false;
};

void end_if_stopping_drags(const std::stop_token& is_over, const Study& study) {
  constexpr std::chrono::milliseconds kTick(20);
  constexpr std::chrono::milliseconds kPatience(800);
  // When a rank dies, mpirun sends the others SIGTERM, and kills them half a second after it died.
  constexpr double kLostAfterSeconds = 0.28;
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  bool has_lost_a_rank = false;
  for (std::chrono::milliseconds waited(0); waited < kPatience;) {
    never.wait_for(lock, is_over, kTick, [] { return false; });
    if (is_over.stop_requested()) return;
    waited = Signalled::has_come && !Checkpoint::is_being_written() ? waited + kTick
                                                                    : std::chrono::milliseconds(0);
    if (waited.count() == 0 || has_lost_a_rank) continue;
    const Transport::Silence silence = study.longest_silence();
    has_lost_a_rank = silence.seconds > kLostAfterSeconds;
    if (has_lost_a_rank) log_error(rank_protocol::about_lost_rank(silence.rank));
  }
  if (has_lost_a_rank) std::_Exit(kExitRunFailed);
  log_warning(
      "interrupted in the middle of a long step; --resume keeps the finished runs, and goes on "
      "from the last checkpoints");
  std::_Exit(kExitInterrupted);
}

}  // namespace

StopOnSignals::StopOnSignals(Study& study, bool only_computes) {
  Signalled::study = &study;
  Signalled::has_come = false;
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {
    Signalled::has_come = true;
    if (Study* running = Signalled::study) running->interrupt();
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  action.sa_handler = [](int /*signal*/) {
    if (Study* running = Signalled::study) running->interrupt();
  };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGUSR1, SIGUSR2, SIGXCPU}) sigaction(signal, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then reads as a full disk does.
  if (!only_computes) watchdog_ = std::jthread(end_if_stopping_drags, std::cref(study));
}

StopOnSignals::~StopOnSignals() { Signalled::study = nullptr; }

}  // namespace starling
