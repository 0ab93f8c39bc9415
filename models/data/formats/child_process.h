#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

namespace starling {

/// Another program, which is ended if it is still running when this goes away.
class ChildProcess {
 public:
  /// The program is looked for on PATH unless it has a slash. `streams` become its standard input,
  /// output and error.
  ChildProcess(std::vector<std::string> command, const std::array<int, 3>& streams);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  bool has_started() const { return id_ != 0; }
  /// Waits for its end.
  bool succeeds();

 private:
  pid_t id_ = 0;
};

}  // namespace starling
