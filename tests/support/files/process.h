#pragma once

#include <string>
#include <vector>

#include "tests/support/files/scratch.h"

namespace starling {

struct Finished {
  int status = 0;  ///< The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
  double peak_bytes = 0;  ///< Of its resident memory, as the kernel saw it.
};

/// A program that a test starts in `folder`. It is killed if it outlives this object.
class Process {
 public:
  Process(const std::string& folder, std::vector<std::string> command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void signal(int number) const;
  Finished wait();

 private:
  Scratch streams_;
  int id_ = 0;
};

/// The built program with these arguments.
std::vector<std::string> starling_with(std::vector<std::string> arguments);

}  // namespace starling
