#include "sim/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <mutex>
#include <set>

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

}  // namespace

void log_info(const std::string& message) { logger().info(message); }

void log_warning(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(message).second) logger().warn(message);
}

void log_error(const std::string& message) { logger().error(message); }

void quieten_log() { logger().set_level(spdlog::level::warn); }

void wipe_line_before_logging(bool wipe) {
  logger().set_pattern(std::string(wipe ? "\r\033[K" : "") + kPattern);
}

}  // namespace starling
