#include "models/data/formats/child_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

namespace starling {

ChildProcess::ChildProcess(std::vector<std::string> command, const std::array<int, 3>& streams) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < std::ssize(streams); ++stream)
    posix_spawn_file_actions_adddup2(&actions, streams.at(stream), stream);
  if (posix_spawnp(&id_, arguments.front(), &actions, nullptr, arguments.data(), environ) != 0)
    id_ = 0;
  posix_spawn_file_actions_destroy(&actions);
}

ChildProcess::~ChildProcess() {
  if (!has_started()) return;
  kill(id_, SIGKILL);
  succeeds();
}

bool ChildProcess::succeeds() {
  int status = 0;
  return has_started() && waitpid(std::exchange(id_, 0), &status, 0) > 0 && status == 0;
}

}  // namespace starling
