#include "tests/support/files/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <utility>

#include "sim/base/memory_limit.h"

namespace starling {

Process::Process(const std::string& folder, std::vector<std::string> command) {
  command.insert(command.begin(), {"env", "-C", folder});
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, streams_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 2, streams_.write("err", "").c_str(), O_WRONLY, 0);
  // A child's peak starts at its parent's, so this process first lowers its own.
  give_back_memory();
  std::ofstream("/proc/self/clear_refs") << "5";
  const int error = posix_spawnp(&id_, "env", &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + command[3]);
}

Process::~Process() {
  if (id_ == 0) return;
  signal(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (id_ != 0) kill(id_, number);
}

Finished Process::wait() {
  int status = 0;
  rusage usage{};
  wait4(std::exchange(id_, 0), &status, 0, &usage);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          contents(streams_.path("out")), contents(streams_.path("err")),
          1024 * static_cast<double>(usage.ru_maxrss)};
}

std::vector<std::string> starling_with(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), STARLING_PROGRAM);
  return arguments;
}

}  // namespace starling
