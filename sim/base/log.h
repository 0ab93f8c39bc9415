#pragma once

#include <string>
#include <vector>

namespace starling {

/// Logs go to standard error through spdlog, whose headers stay out of every other file.
void log_info(const std::string& message);
/// These two say each distinct message once, since the runs of a sweep share their inputs.
void log_info_once(const std::string& message);
void log_warning(const std::string& message);
void log_error(const std::string& message);

/// Leaves only warnings and errors.
void quieten_log();
/// Meanwhile warnings count as said, since another process says them.
void mute_warnings(bool mute);
/// Makes each message first wipe the terminal line, where a progress bar may stand.
void wipe_line_before_logging(bool wipe);

/// While it lives, messages wait in it instead, and warnings that were said before are said again.
class CapturedLog {
 public:
  /// The level is info, warning or error.
  using Lines = std::vector<std::pair<std::string, std::string>>;

  CapturedLog();
  ~CapturedLog();
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;

  /// The level and the text of each message since the last call.
  Lines take();

 private:
  Lines lines_;
};

}  // namespace starling
