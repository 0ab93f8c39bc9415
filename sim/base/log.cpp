#include "sim/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "sim/base/notes.h"

namespace starling {
namespace {

constexpr const char* kPattern = "%^%l%$: %v";

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("starling", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern(kPattern);
    return made;
  }();
  return instance;
}

struct LogState {
  static inline std::mutex mutex;
  static inline std::set<std::string> said;
  static inline bool are_warnings_muted = false;
  static inline CapturedLog::Lines* captured = nullptr;
};

void log_at(spdlog::level::level_enum level, const std::string& message,
            bool is_said_once = false) {
  const std::scoped_lock lock(LogState::mutex);
  if (is_said_once && !LogState::said.insert(message).second) return;
  if (level == spdlog::level::warn && LogState::are_warnings_muted) return;
  if (LogState::captured != nullptr) {
    LogState::captured->emplace_back(spdlog::level::to_string_view(level).data(), message);
  } else {
    logger().log(level, message);
  }
}

void capture_log_in(CapturedLog::Lines* lines) {
  const std::scoped_lock lock(LogState::mutex);
  LogState::said.clear();
  LogState::captured = lines;
}

}  // namespace

void log_info(const std::string& message) { log_at(spdlog::level::info, message); }
void log_info_once(const std::string& message) { log_at(spdlog::level::info, message, true); }
void log_warning(const std::string& message) {
  if (Notes* notes = Notes::current()) notes->add(message);
  log_at(spdlog::level::warn, message, true);
}
void log_error(const std::string& message) { log_at(spdlog::level::err, message); }

Notes*& Notes::current() {
  struct OfThread {
    Notes* notes = nullptr;
  };
  thread_local OfThread own;
  return own.notes;
}

CapturedLog::CapturedLog() { capture_log_in(&lines_); }
CapturedLog::~CapturedLog() { capture_log_in(nullptr); }

CapturedLog::Lines CapturedLog::take() {
  const std::scoped_lock lock(LogState::mutex);
  return std::exchange(lines_, {});
}

void quieten_log() { logger().set_level(spdlog::level::warn); }

void mute_warnings(bool mute) {
  const std::scoped_lock lock(LogState::mutex);
  LogState::are_warnings_muted = mute;
}

void wipe_line_before_logging(bool wipe) {
  logger().set_pattern(std::string(wipe ? "\r\033[K" : "") + kPattern);
}

}  // namespace starling
